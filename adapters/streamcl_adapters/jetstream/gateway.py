"""The gateway process: the sockets of a single node, with a fleet behind them. It is stateless."""

import asyncio
import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any

import msgspec
import zmq
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from streamcl.errors import BadFile
from streamcl.monitor.metrics import family
from streamcl.monitor.view import ServiceView
from streamcl.service.endpoints import check_exposure
from streamcl.service.server import open_monitor
from streamcl.service.telemetry import Telemetry
from streamcl.service.transport import Transport
from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream.config import FleetConfig
from streamcl_adapters.jetstream.connection import Connection, Stopped, connected
from streamcl_adapters.jetstream.layout import EVENTS_SUBJECT, HEARTBEATS_SUBJECT, FleetLayout
from streamcl_adapters.jetstream.membership import Membership, decode_heartbeat
from streamcl_adapters.jetstream.metrics import by_shard, nats_families
from streamcl_adapters.jetstream.proxy import Proxy
from streamcl_adapters.jetstream.router import ROUTE_UPDATE_S, Router

DRAIN_S = 10.0
"""How long a stop waits for the replies that are due."""
_NOTICE_S = 2.0  # How long it waits for a first worker before it says so.
_BURST_S = 0.002  # Reading gives way to replies this often.
_RETRY_S = 0.002

log = logging.getLogger(__name__)


def run_gateway(config: FleetConfig, announce: Callable[[dict[str, str]], None]) -> None:
    """Run until SIGTERM or SIGINT. `announce` gets the bound addresses once a worker is up."""
    check_exposure(config)
    with ExitStack() as stack, suppress(Stopped):
        gateway = _Gateway(config, Transport(config, stack))
        monitor = stack.enter_context(open_monitor(config, gateway.view, gateway))
        bound = gateway.transport.bound
        ready = partial(announce, {"listen": bound["listen"], "http": monitor.url} | bound)
        gc.freeze()
        asyncio.run(gateway.run(ready))
    log.info("stopped")


class _SocketReader:
    """Reads the service's ZeroMQ sockets on an event loop.

    Their descriptors are edge-triggered, and a send can swallow the edge. So `wake` must follow
    anything that may have sent.
    """

    def __init__(self, transport: Transport, proxy: Proxy) -> None:
        self._loop = asyncio.get_running_loop()
        self._outbox = transport.outbox
        self._proxy = proxy
        self._readers: dict[Any, Callable[[], None]] = {**transport.readers(proxy)}
        self._poller = zmq.Poller()
        for socket in self._readers:
            self._poller.register(socket, zmq.POLLIN)
        self._next: asyncio.Handle | None = None
        self._retry: asyncio.Handle | None = None
        self._is_reading = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        for socket in self._readers:
            self._loop.add_reader(socket.fileno(), self.wake)
        self._is_reading = True
        self.wake()
        try:
            yield
        finally:
            self._is_reading = False
            for socket in self._readers:
                self._loop.remove_reader(socket.fileno())

    def wake(self) -> None:
        if self._next is None:
            self._next = self._loop.call_soon(self._read)

    def _read(self) -> None:
        self._next, until = None, monotonic() + _BURST_S
        if self._outbox.held and self._retry is None:
            self._outbox.retry()
            self._retry = self._loop.call_later(_RETRY_S, self._retry_soon)
        while self._is_reading and (readable := self._poller.poll(0)):
            if self._proxy.has_backlog():
                return  # The next reply wakes it again.
            for socket, _ in readable:
                self._readers[socket]()
            if monotonic() >= until:
                self.wake()
                return

    def _retry_soon(self) -> None:
        self._retry = None
        self.wake()


class _Gateway(Collector):
    def __init__(self, config: FleetConfig, transport: Transport) -> None:
        self.transport = transport
        self._nats, self._insecure = config.nats, config.insecure
        self._membership = Membership()
        self._layout: FleetLayout | None = None
        self._is_outdated = False
        self._connection: Connection | None = None
        self._router: Router | None = None
        self._telemetry = Telemetry(transport.publish)

    async def run(self, ready: Callable[[], None]) -> None:
        async with connected(self._nats, "streamcl gateway", self._insecure) as connection:
            self._connection = connection
            await connection.subscribe(HEARTBEATS_SUBJECT, self._on_heartbeat)
            await connection.subscribe(EVENTS_SUBJECT, self._on_event)
            layout = await connection.until_stopped(self._await_layout())
            router = self._router = Router(connection, layout)
            proxy = Proxy(router, self._telemetry)
            reader = _SocketReader(self.transport, proxy)
            await router.subscribe(after=reader.wake)
            try:
                with reader.reading():
                    log.info("ready on %s", self.transport.bound["listen"])
                    ready()
                    await connection.until_stopped(self._serve(router, reader))
            finally:
                deadline = monotonic() + DRAIN_S
                while not proxy.is_idle() and monotonic() < deadline:
                    await self._tick(router, reader)
                router.close(Refused("the gateway is stopping; resend later", "busy"))
                self.transport.outbox.retry()

    def view(self) -> ServiceView:
        has_workers = bool(self._membership.heartbeats) and self._has_store()
        is_ready = self._router is not None and self._is_connected() and has_workers
        return ServiceView(
            ready=is_ready, rejected_total=self._telemetry.view([], {}, False).rejected_total
        )

    def collect(self) -> Iterator[Metric]:
        sessions = dict(enumerate(() if self._router is None else self._router.sessions))
        served = by_shard({shard: session.owner is not None for shard, session in sessions.items()})
        yield family("gateway_shard_served", "1 for each shard that has an owner.", served)
        due = by_shard({shard: len(session) for shard, session in sessions.items()})
        yield family("gateway_waiting_requests", "Requests that have no reply yet.", due)
        workers = len(self._membership.heartbeats)
        yield family("gateway_workers", "Workers whose leases are running.", [({}, workers)])
        yield from nats_families(self._is_connected(), self._has_store())

    async def _await_layout(self) -> FleetLayout:
        """The layout comes with the heartbeats, so a gateway needs no access to JetStream."""
        line = "waiting for a worker of fleet %r; start one with `streamcl worker`"
        notice = asyncio.get_running_loop().call_later(_NOTICE_S, log.info, line, self._nats.fleet)
        while self._layout is None:
            await asyncio.sleep(ROUTE_UPDATE_S)
        notice.cancel()
        self._layout.check(self._nats.fleet)
        return self._layout

    async def _serve(self, router: Router, reader: _SocketReader) -> None:
        while not self._is_outdated:
            self.transport.enforce_revocations()
            await self._tick(router, reader)
        raise BadFile(f"fleet {self._nats.fleet!r} has been made anew; restart this gateway")

    async def _tick(self, router: Router, reader: _SocketReader) -> None:
        self._membership.expire(monotonic())
        router.update_routes(self._membership, monotonic())
        reader.wake()
        await asyncio.sleep(ROUTE_UPDATE_S)

    def _on_heartbeat(self, data: bytes, _: str) -> None:
        heartbeat = decode_heartbeat(data)
        self._layout = self._layout or heartbeat.layout
        if self._layout.is_same_fleet(heartbeat.layout):
            self._membership.record(heartbeat, monotonic())
        else:
            self._is_outdated |= not self._membership.heartbeats

    def _on_event(self, data: bytes, _: str) -> None:
        self.transport.publish(msgspec.json.decode(data))

    def _has_store(self) -> bool:
        return all(each.has_store for each in list(self._membership.heartbeats.values()))

    def _is_connected(self) -> bool:
        return self._connection is not None and self._connection.client.is_connected
