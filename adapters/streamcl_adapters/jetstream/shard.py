"""One worker's time as the owner of one shard: claim it, load it, serve it, let it go."""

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
from nats.js.kv import KeyValue

from streamcl.errors import BadFile
from streamcl.monitor.view import ServiceView
from streamcl.service.dispatcher import Dispatcher
from streamcl_adapters.jetstream.asking import Abandoned, Asker, Refusal
from streamcl_adapters.jetstream.borrowing import Borrower
from streamcl_adapters.jetstream.broker import Broker
from streamcl_adapters.jetstream.desk import Desk, turn_away
from streamcl_adapters.jetstream.journal import Fenced
from streamcl_adapters.jetstream.layout import Layout, check_unchanged
from streamcl_adapters.jetstream.leases import Lease
from streamcl_adapters.jetstream.messages import Piece
from streamcl_adapters.jetstream.settings import FleetConfig
from streamcl_adapters.jetstream.store import ShardStore
from streamcl_adapters.jetstream.turns import Turns
from streamcl_adapters.jetstream.vault import Vault

TIDY_S = 10.0
_RETRY_S = 5.0  # After a failure that is likely to come again.
_POLL_S = 0.005

log = logging.getLogger(__name__)


class Commons(NamedTuple):
    """What the shards of a worker share."""

    worker: str
    config: FleetConfig
    broker: Broker
    layout: Layout
    leases: KeyValue
    asker: Asker
    """Persists until the worker exits."""
    has_lapsed: Callable[[str], bool]
    on_release: Callable[[ServiceView], None]
    borrower: Borrower
    turns: Turns
    threads: Executor


class Shard:
    def __init__(self, number: int, commons: Commons) -> None:
        self.number = number
        self.epoch = 0
        self.desk: Desk | None = None
        """There while it serves."""
        self.dispatcher: Dispatcher | None = None
        self._commons = commons
        self._asker = Asker(commons.broker)
        self.vault = Vault(self._asker, number, self.abandon)
        self._lease = Lease(commons.asker, commons.leases, number, commons.worker)
        self._loop = asyncio.get_running_loop()
        self._ending = asyncio.Event()
        self._woken = threading.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._is_quiet = True

    async def run(self) -> None:
        try:
            if await self._open():
                await self._serve()
        except (Abandoned, Fenced) as error:
            self.abandon(error)
        except Exception as error:
            trace = None if isinstance(error, BadFile | Refusal) else error
            log.error("shard %d cannot be served: %s", self.number, error, exc_info=trace)
            self._asker.is_abandoned = True
            await self._is_ending_within(_RETRY_S)
        self._close_desk()
        await self._stop()
        with suppress(Abandoned, Refusal):  # It then lapses when this worker's beats end.
            await self._lease.release()

    def hand_over(self) -> None:
        """Answer what has been taken, store checkpoints, and give up the lease."""
        self._asker.is_abandoned |= self.epoch == 0 or self.dispatcher is None
        self._ending.set()

    def abandon(self, cause: object) -> None:
        """Stop at once. What is in memory is no longer the truth, so no reply may leave."""
        if not self._asker.is_abandoned:
            log.warning("shard %d is lost: %s", self.number, cause)
        self._asker.is_abandoned = True
        self._close_desk()
        self._ending.set()

    def hear(self, piece: Piece, address: str) -> None:
        if self.desk is None or piece.epoch != self.epoch:
            turn_away(piece, address, self._commons.broker.post)
            return
        self.desk.hear(piece, address)
        self.desk.flush()
        self._is_quiet = False
        self._ask_turn()

    async def _open(self) -> bool:
        commons, began = self._commons, monotonic()
        await check_unchanged(self._asker, commons.leases, commons.layout)
        self.epoch = await self._lease.claim(commons.has_lapsed) or 0
        if self.epoch == 0:
            return False
        await self.vault.take_over()
        if not await self._lease.is_held(self.epoch):
            raise Fenced("another worker has its lease")
        store = ShardStore(self.vault, self._loop)
        elsewhere = partial(commons.borrower.borrow, self.number)
        self.dispatcher = Dispatcher(commons.config, store, self._wake, self._publish, elsewhere)
        await self._loop.run_in_executor(commons.threads, self.dispatcher.recover)
        self.dispatcher.watch.is_ready = True
        count, took_s = len(self.vault.holdings.by_model), monotonic() - began
        log.info("shard %d is loaded: %d models in %.2f s", self.number, count, took_s)
        return not self._ending.is_set()

    async def _serve(self) -> None:
        assert self.dispatcher is not None
        broker, storage = self._commons.broker, self._commons.config.storage
        desk = Desk(self.number, broker.piece_bytes, self.dispatcher.receive, broker.post)
        self.desk = desk
        self._ask_turn()
        while not await self._is_ending_within(min(TIDY_S, storage.checkpoint_interval_s)):
            try:
                await self.vault.tidy()
            except Refusal as error:
                log.warning("shard %d cannot be trimmed: %s", self.number, error)
        desk.is_open = False
        while desk.unanswered and self.desk is not None:
            await asyncio.sleep(_POLL_S)

    async def _stop(self) -> None:
        """If the shard is abandoned every write fails at once, and this only winds work down."""
        if self.dispatcher is not None:
            await self._loop.run_in_executor(
                self._commons.threads, self.dispatcher.stop, self._wait
            )
            with suppress(Abandoned, Fenced, Refusal):
                await self.vault.tidy(with_objects=False)  # Those can wait; its successor cannot.
            if not self._asker.is_abandoned:
                log.info("shard %d is handed over", self.number)

    async def _is_ending_within(self, wait_s: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ending.wait(), wait_s)
        return self._ending.is_set()

    def _close_desk(self) -> None:
        if self.desk is not None and self.dispatcher is not None:
            self.desk.close()
            self._commons.on_release(self.dispatcher.watch.view())
        self.desk = None

    def _ask_turn(self) -> None:
        self._commons.turns.ask(self._turn)

    def _turn(self) -> None:
        if self.desk is None or self.dispatcher is None:
            return
        wait_s = self.dispatcher.work(self._is_quiet)
        self._is_quiet = True
        self.desk.flush()
        if wait_s <= 0:
            self._ask_turn()
        elif self._timer is None:
            self._timer = self._loop.call_later(wait_s, self._ring)

    def _ring(self) -> None:
        self._timer = None
        self._ask_turn()

    def _wake(self) -> None:
        self._woken.set()
        self._loop.call_soon_threadsafe(self._ask_turn)

    def _wait(self, timeout_s: float) -> None:
        self._woken.wait(timeout_s)
        self._woken.clear()

    def _publish(self, event: dict[str, Any]) -> None:
        if not self._asker.is_abandoned:
            post = self._commons.broker.post
            self._loop.call_soon_threadsafe(post, "events", msgspec.json.encode(event))
