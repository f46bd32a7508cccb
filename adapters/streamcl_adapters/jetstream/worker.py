"""The worker process: join the fleet, own shards until a signal comes, and hand them over."""

import asyncio
import gc
import logging
import os
import re
import socket
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from time import monotonic

import msgspec
import nats.errors

from streamcl.service.core.encoders import Encoders
from streamcl.service.server import SWITCH_INTERVAL_S, load_kernels, open_monitor
from streamcl.storage.saved_model import unpack_model
from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream.config import FleetConfig
from streamcl_adapters.jetstream.connection import Stopped, connected
from streamcl_adapters.jetstream.layout import (
    HEARTBEATS_SUBJECT,
    WORKER_SUBJECT,
    FleetLayout,
    LeaseBucket,
    establish,
    missing_stream,
)
from streamcl_adapters.jetstream.membership import (
    HEARTBEAT_S,
    Heartbeat,
    Membership,
    assign_shards,
    decode_heartbeat,
    encode_heartbeat,
)
from streamcl_adapters.jetstream.metrics import WorkerMetrics
from streamcl_adapters.jetstream.remote_copy import RemoteCopier
from streamcl_adapters.jetstream.retry import Retrier
from streamcl_adapters.jetstream.router import Router
from streamcl_adapters.jetstream.sessions import decode_fragment, reject
from streamcl_adapters.jetstream.shard import Shard, WorkerContext

HAND_OVER_S = 25.0
"""How long a stop may wait for JetStream. Nothing that was acknowledged depends on it."""
_LOADS_AT_ONCE = 4
_POLL_S = 0.05
_LAYOUT_CHECK_S = 5.0
_DISCOVERY_S = 2 * HEARTBEAT_S  # A new worker claims nothing until it knows the others.

log = logging.getLogger(__name__)


def run_worker(config: FleetConfig, announce: Callable[[dict[str, str]], None]) -> None:
    """Run until SIGTERM or SIGINT. `announce` is called once it serves its share of the shards."""
    if (saved := config.defaults.from_file) is not None:
        unpack_model(saved.read_bytes(), str(saved))  # Else each shard would fail on it, later.
    host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname())[:64]
    name, metrics = f"{host}-{os.urandom(4).hex()}", WorkerMetrics()

    async def run(threads: Executor, ready: Callable[[], None]) -> None:
        async with connected(config.nats, f"streamcl worker {name}", config.insecure) as connection:
            retrier = Retrier(connection)
            layout, leases = await connection.until_stopped(establish(retrier, config.nats))
            await _Worker(name, config, retrier, layout, leases, threads, metrics).run(ready)

    with (
        open_monitor(config, metrics.view, metrics) as monitor,
        ThreadPoolExecutor(_LOADS_AT_ONCE, "shard") as threads,
        suppress(Stopped),
    ):
        asyncio.run(run(threads, partial(announce, {"http": monitor.url, "worker": name})))
    log.info("stopped")


class _Worker:
    """Sends heartbeats, and rebalances with each one so that it holds its share of the shards."""

    def __init__(
        self,
        name: str,
        config: FleetConfig,
        retrier: Retrier,
        layout: FleetLayout,
        leases: LeaseBucket,
        threads: Executor,
        metrics: WorkerMetrics,
    ) -> None:
        self._is_leaving = False
        self._has_joined = asyncio.Event()
        """Set once it has served its whole share."""
        metrics.connection, metrics.shard_count = retrier.connection, layout.shards
        self._metrics, self._shards = metrics, metrics.shards
        self._retrier = retrier
        self._connection = retrier.connection
        self._membership = Membership()
        self._online_s = 0.0
        """For how long its own heartbeats have come back. Time spent paused or partitioned does not
        count, so it never takes its own outage for another worker's failure."""
        self._echo_at = 0.0
        self._router = Router(retrier.connection, layout)
        copier = RemoteCopier(self._router, config.defaults.copy_of)
        self._context = WorkerContext(
            name,
            config,
            retrier.connection,
            layout,
            leases,
            self._has_expired,
            metrics.keep_totals,
            copier,
            _Scheduler().submit,
            threads,
        )
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, ready: Callable[[], None]) -> None:
        """Serve until a signal or a failure, and then hand every shard over."""
        await self._connection.until_stopped(asyncio.to_thread(load_kernels))
        encoders = self._context.config.all_encoders  # Now, or a lease could lapse while they load.
        await self._connection.until_stopped(asyncio.to_thread(Encoders, encoders))
        gc.freeze()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        self._echo_at = monotonic()
        inbox = WORKER_SUBJECT.format(worker=self._context.worker)
        await self._connection.subscribe(inbox, self._on_fragment)
        await self._router.subscribe()
        await self._connection.subscribe(HEARTBEATS_SUBJECT, self._on_heartbeat)
        heartbeats = asyncio.create_task(self._send_heartbeats())
        try:
            await self._connection.until_stopped(self._serve(heartbeats, ready))
        finally:
            await self._leave()
            heartbeats.cancel()

    async def _serve(self, heartbeats: asyncio.Task[None], ready: Callable[[], None]) -> None:
        context = self._context
        await self._has_joined.wait()
        line = "worker %s serves %d of %d shards"
        log.info(line, context.worker, len(self._shards), context.layout.shards)
        ready()
        while not (await asyncio.wait([heartbeats], timeout=_LAYOUT_CHECK_S))[0]:
            with suppress(TimeoutError, nats.errors.Error):  # As in an election. It is asked again.
                await asyncio.wait_for(self._check_store(), _LAYOUT_CHECK_S)
        heartbeats.result()

    async def _check_store(self) -> None:
        connection, context = self._connection, self._context
        missing = await missing_stream(connection.js, connection.fleet, [*self._shards])
        self._metrics.has_store = missing is None
        if missing is None:
            await context.leases.check_layout(context.layout)
        else:
            log.error("NATS has lost %s, so nothing is stored; restore its streams", missing)

    async def _leave(self) -> None:
        self._is_leaving = True
        self._tick()
        deadline = monotonic() + HAND_OVER_S
        while self._shards:
            if monotonic() > deadline or self._connection.client.is_closed:
                self._retrier.is_abandoned = True
                self._router.close(Refused("the worker is stopping; resend later", "busy"))
                for shard in self._shards.values():
                    shard.abandon("JetStream does not answer")
            await asyncio.sleep(_POLL_S)
        self._tick()

    async def _send_heartbeats(self) -> None:
        while True:
            self._tick()
            await asyncio.sleep(HEARTBEAT_S)

    def _tick(self) -> None:
        for expired in self._membership.expire(self._online_s):
            if expired.epochs:
                log.warning("worker %s has been silent for its whole lease", expired.worker)
        for shard in self._shards.values():
            if 0 < shard.epoch < self._membership.epochs.get(shard.number, 0):
                shard.abandon("another worker has its lease")
        if self._is_leaving or self._online_s >= _DISCOVERY_S:
            self._rebalance()
        self._router.update_routes(self._membership, self._online_s)
        context = self._context
        epochs = {number: shard.epoch for number, shard in self._shards.items()}
        lease_s = context.config.nats.lease_s
        heartbeat = Heartbeat(
            context.layout,
            context.worker,
            lease_s,
            epochs,
            self._serving(),
            self._is_leaving,
            self._metrics.has_store,
        )
        self._connection.publish(HEARTBEATS_SUBJECT, encode_heartbeat(heartbeat))

    def _rebalance(self) -> None:
        me = self._context.worker
        others = [other for other in self._membership.heartbeats.values() if other.worker != me]
        held = {other.worker: set(other.epochs) for other in others if not other.is_leaving}
        held[me] = set(self._shards)
        mine = set() if self._is_leaving else assign_shards(self._context.layout.shards, held)[me]
        for number in self._shards.keys() - mine:
            self._shards[number].hand_over()
        for number in mine.difference(self._shards, *(other.epochs for other in others)):
            self._shards[number] = Shard(number, self._context)
            task = asyncio.create_task(self._hold(self._shards[number]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        if not self._is_leaving and mine <= self._serving():
            self._metrics.has_joined = True
            self._has_joined.set()

    async def _hold(self, shard: Shard) -> None:
        try:
            await shard.run()
        finally:
            del self._shards[shard.number]

    def _serving(self) -> set[int]:
        return {number for number, shard in self._shards.items() if shard.is_serving}

    def _has_expired(self, shard: int, worker: str) -> bool:
        if (heartbeat := self._membership.heartbeats.get(worker)) is not None:
            return shard not in heartbeat.epochs  # It let go, and a full store took no release.
        return self._online_s > self._context.config.nats.lease_s

    def _on_heartbeat(self, data: bytes, _: str) -> None:
        with suppress(msgspec.DecodeError):  # Of another fleet's making, under the same name.
            heartbeat = decode_heartbeat(data)
            if heartbeat.worker == self._context.worker:
                self._online_s += min(monotonic() - self._echo_at, 1.5 * HEARTBEAT_S)
                self._echo_at = monotonic()
            if self._context.layout.is_same_fleet(heartbeat.layout):
                self._membership.record(heartbeat, self._online_s)

    def _on_fragment(self, data: bytes, address: str) -> None:
        fragment = decode_fragment(data)
        if fragment.shard in self._shards:
            self._shards[fragment.shard].receive(fragment, address)
        else:
            reject(fragment, address, self._connection.publish)


class _Scheduler:
    """Round robin between the dispatchers of a worker's shards.

    It runs one turn in each round of the event loop, so a request waits for one and not for all.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._due: dict[Callable[[], None], None] = {}

    def submit(self, turn: Callable[[], None]) -> None:
        if not self._due:
            self._loop.call_soon(self._run_next)
        self._due[turn] = None

    def _run_next(self) -> None:
        turn = next(iter(self._due))
        del self._due[turn]
        if self._due:
            self._loop.call_soon(self._run_next)
        turn()
