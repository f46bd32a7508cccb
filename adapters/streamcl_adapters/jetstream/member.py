"""A worker among the others: it beats, listens, and holds its share of the shards."""

import asyncio
import logging
from concurrent.futures import Executor
from contextlib import suppress
from time import monotonic

import msgspec
from nats.js.kv import KeyValue

from streamcl_adapters.jetstream.asking import Asker
from streamcl_adapters.jetstream.borrowing import Borrower
from streamcl_adapters.jetstream.desk import turn_away
from streamcl_adapters.jetstream.layout import Layout
from streamcl_adapters.jetstream.messages import decode_piece
from streamcl_adapters.jetstream.roster import BEAT_S, Beat, Roster, decode_beat, encode_beat, share
from streamcl_adapters.jetstream.router import Router
from streamcl_adapters.jetstream.settings import FleetConfig
from streamcl_adapters.jetstream.shard import Commons, Shard
from streamcl_adapters.jetstream.turns import Turns
from streamcl_adapters.jetstream.views import Views

_LISTEN_S = 2 * BEAT_S  # A newcomer claims nothing until it has heard who else there is.

log = logging.getLogger(__name__)


class Member:
    """Await `listen` once, and call `beat` every `BEAT_S`."""

    def __init__(
        self,
        name: str,
        config: FleetConfig,
        asker: Asker,
        layout: Layout,
        leases: KeyValue,
        threads: Executor,
        views: Views,
    ) -> None:
        self.is_leaving = False
        self.shards = views.shards
        self._views = views
        self._broker = asker.broker
        self._roster = Roster()
        self._heard_s = 0.0
        """How long it has been hearing its own beats. Time spent paused or cut off does not count,
        so it never takes its own deafness for another's death."""
        self._echo_at = monotonic()
        self.router = Router(asker.broker, layout, self._roster, lambda: self._heard_s)
        borrower = Borrower(self.router, config.defaults.copy_of)
        self._commons = Commons(
            name,
            config,
            asker.broker,
            layout,
            leases,
            asker,
            self._has_lapsed,
            views.keep_totals,
            borrower,
            Turns(),
            threads,
        )
        self._tasks: set[asyncio.Task[None]] = set()

    async def listen(self) -> None:
        await self._broker.listen(f"worker.{self._commons.worker}", self._hear_piece)
        await self.router.listen()
        await self._broker.listen("beats", self._hear_beat)

    def beat(self) -> None:
        for lapsed in self._roster.expire(self._heard_s):
            if lapsed.epochs:
                log.warning("worker %s has been silent for its whole lease", lapsed.worker)
        for shard in self.shards.values():
            if 0 < shard.epoch < self._roster.epochs.get(shard.number, 0):
                shard.abandon("another worker has its lease")
        if self.is_leaving or self._heard_s >= _LISTEN_S:
            self._take_share()
        self.router.steer()
        commons = self._commons
        epochs = {number: shard.epoch for number, shard in self.shards.items()}
        lease_s = commons.config.nats.lease_s
        beat = Beat(
            commons.layout, commons.worker, lease_s, epochs, self._serving(), self.is_leaving
        )
        self._broker.post("beats", encode_beat(beat))

    def _take_share(self) -> None:
        me = self._commons.worker
        others = [beat for beat in self._roster.beats.values() if beat.worker != me]
        held = {beat.worker: set(beat.epochs) for beat in others if not beat.is_leaving}
        held[me] = set(self.shards)
        mine = set() if self.is_leaving else share(self._commons.layout.shards, held)[me]
        for number in self.shards.keys() - mine:
            self.shards[number].hand_over()
        for number in mine.difference(self.shards, *(beat.epochs for beat in others)):
            self.shards[number] = Shard(number, self._commons)
            task = asyncio.create_task(self._hold(self.shards[number]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._views.has_joined |= not self.is_leaving and mine <= self._serving()

    async def _hold(self, shard: Shard) -> None:
        try:
            await shard.run()
        finally:
            del self.shards[shard.number]

    def _serving(self) -> set[int]:
        return {number for number, shard in self.shards.items() if shard.desk is not None}

    def _has_lapsed(self, worker: str) -> bool:
        has_listened = self._heard_s > self._commons.config.nats.lease_s
        return has_listened and worker not in self._roster.beats

    def _hear_beat(self, data: bytes, _: str) -> None:
        with suppress(msgspec.DecodeError):  # Of another fleet's making, under the same name.
            beat = decode_beat(data)
            if beat.worker == self._commons.worker:
                self._heard_s += min(monotonic() - self._echo_at, 1.5 * BEAT_S)
                self._echo_at = monotonic()
            if beat.layout == self._commons.layout:
                self._roster.hear(beat, self._heard_s)

    def _hear_piece(self, data: bytes, address: str) -> None:
        piece = decode_piece(data)
        if piece.shard in self.shards:
            self.shards[piece.shard].hear(piece, address)
        else:
            turn_away(piece, address, self._broker.post)
