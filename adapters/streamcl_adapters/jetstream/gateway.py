"""A gateway's life: the sockets of a single node, with a fleet behind them. It stores nothing."""

import asyncio
import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from time import monotonic

import msgspec
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from streamcl.errors import BadFile
from streamcl.monitor.metrics import family
from streamcl.monitor.view import ServiceView
from streamcl.service.chores import TICK_S
from streamcl.service.endpoints import check_exposure
from streamcl.service.server import open_monitor
from streamcl.service.sockets import Sockets
from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream.broker import Broker, connected
from streamcl_adapters.jetstream.layout import Layout
from streamcl_adapters.jetstream.lifetime import Stopped, until_stopped
from streamcl_adapters.jetstream.pump import Pump
from streamcl_adapters.jetstream.relay import Relay
from streamcl_adapters.jetstream.roster import Roster, decode_beat
from streamcl_adapters.jetstream.router import STEER_S, Router
from streamcl_adapters.jetstream.settings import FleetConfig
from streamcl_adapters.jetstream.views import by_shard, connection_family

DRAIN_S = 10.0
"""How long a stop waits for the replies that are due."""
_LONELY_S = 2.0

log = logging.getLogger(__name__)


def relay(config: FleetConfig, announce: Callable[[dict[str, str]], None]) -> None:
    """Run until SIGTERM or SIGINT. `announce` gets the bound addresses once a worker is heard."""
    for endpoint in check_exposure(config):
        log.warning("%s has no keys: anyone who reaches it can teach or drop models", endpoint)
    with ExitStack() as stack, suppress(Stopped):
        gateway = _Gateway(config, Sockets(config, stack))
        monitor = stack.enter_context(open_monitor(config.http, gateway.view, gateway))
        bound = gateway.sockets.bound
        ready = partial(announce, {"listen": bound["listen"], "http": monitor.url} | bound)
        gc.freeze()
        asyncio.run(gateway.run(ready))
    log.info("stopped")


class _Gateway(Collector):
    def __init__(self, config: FleetConfig, sockets: Sockets) -> None:
        self.sockets = sockets
        self._nats = config.nats
        self._roster = Roster()
        self._layout: Layout | None = None
        self._is_outdated = False
        self._broker: Broker | None = None
        self._router: Router | None = None
        self._relay: Relay | None = None

    async def run(self, ready: Callable[[], None]) -> None:
        async with connected(self._nats, "streamcl gateway") as broker:
            self._broker = broker
            await broker.listen("beats", self._hear_beat)
            await broker.listen("events", self._hear_event)
            layout = await until_stopped(broker, self._meet())
            router = self._router = Router(broker, layout, self._roster, monotonic)
            relay = self._relay = Relay(router)
            pump = Pump(self.sockets, relay)
            await router.listen(after=pump.prime)
            try:
                with pump.reading():
                    log.info("ready on %s", self.sockets.bound["listen"])
                    ready()
                    await until_stopped(broker, self._steer(router, pump))
            finally:
                deadline = monotonic() + DRAIN_S
                while not relay.is_idle() and monotonic() < deadline:
                    await self._tick(router, pump)
                router.close(Refused("the gateway is stopping; resend later", "busy"))
                self.sockets.mailbox.retry()

    def view(self) -> ServiceView:
        rejected = {} if self._relay is None else dict(self._relay.rejected)
        is_ready = self._relay is not None and self._is_connected() and bool(self._roster.beats)
        return ServiceView(ready=is_ready, rejected_total=rejected)

    def collect(self) -> Iterator[Metric]:
        links = dict(enumerate(() if self._router is None else self._router.links))
        served = by_shard({number: link.owner is not None for number, link in links.items()})
        yield family("gateway_shard_served", "1 for each shard that has an owner.", served)
        due = by_shard({number: len(link) for number, link in links.items()})
        yield family("gateway_waiting_requests", "Requests that have no reply yet.", due)
        workers = len(self._roster.beats)
        yield family("gateway_workers", "Workers whose leases are running.", [({}, workers)])
        yield connection_family(self._is_connected())

    async def _meet(self) -> Layout:
        """The layout comes with the workers' beats, so a gateway needs no access to JetStream."""
        line = "waiting for a worker of fleet %r; start one with `streamcl worker`"
        notice = asyncio.get_running_loop().call_later(_LONELY_S, log.info, line, self._nats.fleet)
        while self._layout is None:
            await asyncio.sleep(STEER_S)
        notice.cancel()
        self._layout.check(self._nats.fleet)
        return self._layout

    async def _steer(self, router: Router, pump: Pump) -> None:
        keys_at = 0.0
        while not self._is_outdated:
            if monotonic() >= keys_at:
                keys_at = monotonic() + TICK_S
                self.sockets.enforce_revocations()
            await self._tick(router, pump)
        raise BadFile(f"fleet {self._nats.fleet!r} has been made anew; restart this gateway")

    async def _tick(self, router: Router, pump: Pump) -> None:
        self._roster.expire(monotonic())
        router.steer()
        pump.prime()
        await asyncio.sleep(STEER_S)

    def _hear_beat(self, data: bytes, _: str) -> None:
        beat = decode_beat(data)
        self._layout = self._layout or beat.layout
        if beat.layout == self._layout:
            self._roster.hear(beat, monotonic())
        else:
            self._is_outdated |= not self._roster.beats

    def _hear_event(self, data: bytes, _: str) -> None:
        self.sockets.publish(msgspec.json.decode(data))

    def _is_connected(self) -> bool:
        return self._broker is not None and self._broker.client.is_connected
