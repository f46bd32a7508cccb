"""One worker's ownership of one shard: take the lease, recover, serve, and hand over."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import msgspec

from streamcl.errors import BadFile
from streamcl.monitor.view import ServiceView
from streamcl.service.dispatcher import Dispatcher
from streamcl_adapters.jetstream.config import FleetConfig
from streamcl_adapters.jetstream.connection import Connection
from streamcl_adapters.jetstream.layout import EVENTS_SUBJECT, FleetLayout, LeaseBucket
from streamcl_adapters.jetstream.membership import Lease
from streamcl_adapters.jetstream.remote_copy import RemoteCopier
from streamcl_adapters.jetstream.retry import Abandoned, PermanentError, Retrier
from streamcl_adapters.jetstream.sessions import Fragment, ServerSessions, reject
from streamcl_adapters.jetstream.storage import ShardStorage
from streamcl_adapters.jetstream.wal import Fenced

COMPACT_S = 10.0
_RETRY_S = 5.0  # After a failure that is likely to come again.
_POLL_S = 0.005

log = logging.getLogger(__name__)


class WorkerContext(NamedTuple):
    """What the shards of a worker share."""

    worker: str
    config: FleetConfig
    connection: Connection
    layout: FleetLayout
    leases: LeaseBucket
    """Its calls are retried until the worker exits, so an abandoned shard can still be released."""
    has_expired: Callable[[int, str], bool]
    """Whether a worker's lease on a shard has run out."""
    on_release: Callable[[ServiceView], None]
    copier: RemoteCopier
    schedule: Callable[[Callable[[], None]], None]
    """Queues a turn of work on the event loop, behind the other shards'."""
    threads: Executor


class Shard:
    def __init__(self, number: int, context: WorkerContext) -> None:
        self.number = number
        self.epoch = 0
        self._sessions: ServerSessions | None = None
        """There while it serves."""
        self._dispatcher: Dispatcher | None = None
        self._context = context
        self._retrier = Retrier(context.connection)
        self._storage = ShardStorage(
            self._retrier, number, context.config.nats.sync_interval_s, self.abandon
        )
        self._lease = Lease(context.leases, number, context.worker)
        self._loop = asyncio.get_running_loop()
        self._ending = asyncio.Event()
        self._woken = threading.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._is_quiet = True

    @property
    def is_serving(self) -> bool:
        return self._sessions is not None

    @property
    def replay_bytes(self) -> int:
        return self._storage.manifest.tail_bytes

    def view(self) -> ServiceView:
        return ServiceView() if self._dispatcher is None else self._dispatcher.view()

    def unanswered(self) -> list[float]:
        """When each request that has no reply yet came. Any thread may ask."""
        sessions = self._sessions
        return [] if sessions is None else list(sessions.unanswered.values())

    async def run(self) -> None:
        try:
            if await self._open():
                await self._serve()
        except (Abandoned, Fenced) as error:
            self.abandon(error)
        except Exception as error:
            trace = None if isinstance(error, BadFile | PermanentError) else error
            log.error("shard %d cannot be served: %s", self.number, error, exc_info=trace)
            self._retrier.is_abandoned = True
            await self._is_ending_within(_RETRY_S)
        self._close_sessions()
        await self._stop()
        with suppress(Abandoned, PermanentError):  # It then expires with this worker's heartbeats.
            await self._lease.release()

    def hand_over(self) -> None:
        """Answer what has been accepted, store checkpoints, and give up the lease."""
        self._retrier.is_abandoned |= self.epoch == 0 or self._dispatcher is None
        self._ending.set()

    def abandon(self, cause: object) -> None:
        """Stop at once. What is in memory is no longer the truth, so no reply may leave."""
        if not self._retrier.is_abandoned:
            log.warning("shard %d is lost: %s", self.number, cause)
        self._retrier.is_abandoned = True
        self._close_sessions()
        self._ending.set()

    def receive(self, fragment: Fragment, address: str) -> None:
        if self._sessions is None or fragment.epoch != self.epoch:
            reject(fragment, address, self._context.connection.publish)
            return
        self._sessions.receive(fragment, address)
        self._sessions.flush()
        self._is_quiet = False
        self._schedule()

    async def _open(self) -> bool:
        context, began = self._context, monotonic()
        await context.leases.check_layout(context.layout)
        self.epoch = await self._lease.claim(partial(context.has_expired, self.number)) or 0
        if self.epoch == 0:
            return False
        await self._storage.take_over()
        if not await self._lease.is_held(self.epoch):
            raise Fenced("another worker has its lease")
        elsewhere = partial(context.copier.fetch, self.number)
        self._dispatcher = Dispatcher(
            context.config, self._storage, self._wake, self._publish_event, elsewhere
        )
        await self._loop.run_in_executor(context.threads, self._dispatcher.recover)
        self._dispatcher.is_ready = True
        count, took_s = len(self._storage.manifest.by_model), monotonic() - began
        log.info("shard %d is loaded: %d models in %.2f s", self.number, count, took_s)
        return not self._ending.is_set()

    async def _serve(self) -> None:
        assert self._dispatcher is not None
        connection, config = self._context.connection, self._context.config
        sessions = ServerSessions(
            self.number, connection.fragment_bytes, self._dispatcher.receive, connection.publish
        )
        self._sessions = sessions
        self._schedule()
        interval_s = min(COMPACT_S, config.storage.checkpoint_interval_s or COMPACT_S)
        while not await self._is_ending_within(interval_s):
            try:
                await self._storage.compact()
            except PermanentError as error:
                log.warning("shard %d cannot be trimmed: %s", self.number, error)
        sessions.is_open = False
        while sessions.unanswered and self._sessions is not None:
            await asyncio.sleep(_POLL_S)

    async def _stop(self) -> None:
        """If the shard is abandoned every write fails at once, and this only winds work down."""
        if self._dispatcher is not None:
            await self._loop.run_in_executor(
                self._context.threads, self._dispatcher.stop, self._wait
            )
            with suppress(Abandoned, Fenced, PermanentError):
                await self._storage.supersede()  # The successor, who is waiting, will compact.
            if not self._retrier.is_abandoned:
                log.info("shard %d is handed over", self.number)

    async def _is_ending_within(self, wait_s: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ending.wait(), wait_s)
        return self._ending.is_set()

    def _close_sessions(self) -> None:
        if self._sessions is not None:
            self._sessions.close()
            self._context.on_release(self.view())
        self._sessions = None

    def _schedule(self) -> None:
        self._context.schedule(self._turn)

    def _turn(self) -> None:
        if self._sessions is None or self._dispatcher is None:
            return
        wait_s = self._dispatcher.work(self._is_quiet)
        self._is_quiet = True
        self._sessions.flush()
        if wait_s <= 0:
            self._schedule()
        elif self._timer is None:
            self._timer = self._loop.call_later(wait_s, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._schedule()

    def _wake(self) -> None:
        self._woken.set()
        self._loop.call_soon_threadsafe(self._schedule)

    def _wait(self, timeout_s: float) -> None:
        self._woken.wait(timeout_s)
        self._woken.clear()

    def _publish_event(self, event: dict[str, Any]) -> None:
        if not self._retrier.is_abandoned:
            publish = self._context.connection.publish
            self._loop.call_soon_threadsafe(publish, EVENTS_SUBJECT, msgspec.json.encode(event))
