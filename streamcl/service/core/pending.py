"""Predictions that wait for a late label, each kept as it was served."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from time import monotonic, time

import msgspec
from msgspec import Struct

from streamcl.errors import BadInput, brief
from streamcl.model import Served
from streamcl.samples import at_row
from streamcl.sensing.segments import BLOCK_ITEMS, Block, Segments, read_block, stored_block
from streamcl.service.core.settings import Limits
from streamcl.service.core.steps import Steps
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import Id

_WANTED = "wanted-"  # How our own ids begin, for the observed samples that want a label.

Waiting = tuple[float, bytes]
"""When it was served, by `Pending.clock`, and the encoded `Served`."""

encode_served = msgspec.msgpack.Encoder().encode
_decode_served = msgspec.msgpack.Decoder(Served).decode


def decode_served(served: Sequence[bytes]) -> list[Served]:
    return [_decode_served(encoded) for encoded in served]


class StoredPending(Struct):
    """The pending predictions as a checkpoint holds them. The names are stored."""

    blocks: list[Block]
    latest: tuple[float, float]


class Pending:
    """One model's pending predictions, in blocks that a checkpoint can share with the last."""

    def __init__(self, expired: int = 0) -> None:
        self.expired = expired
        """How many were dropped before their label came."""
        self.clock_origin = time() - monotonic()
        self._blocks: dict[int, dict[Id, Waiting]] = {}
        self._block_of: dict[Id, int] = {}
        self._encoded: dict[int, bytes] = {}  # Only while a checkpoint is made.
        self._bytes = 0
        self._latest = (time(), self.clock())  # One moment, by both clocks.
        self._offset_s: float | None = None

    def __len__(self) -> int:
        return len(self._block_of)

    def __iter__(self) -> Iterator[Id]:
        return iter(self._block_of)

    def clock(self) -> float:
        """The time that ages are counted in. Setting the system's clock does not move it."""
        return self.clock_origin + monotonic()

    def take_step_s(self, now: float) -> float:
        """How far the system's clock was set forward since this was last asked."""
        earlier_s, self._offset_s = self._offset_s, now - self.clock()
        return 0.0 if earlier_s is None else self._offset_s - earlier_s

    def resume_clock(self, limits: Limits) -> None:
        """Set the clock after a restart. Downtime is capped: it may be a clock that was set."""
        wall, clock = self._latest
        downtime_s = min(max(time() - wall, 0.0), limits.pending_age_s / 2)
        self.clock_origin = clock + downtime_s - monotonic()

    def check_free(self, ids: Sequence[Id], batch: bool) -> None:
        _check_distinct(ids)
        for row, id in enumerate(ids):
            if id in self._block_of:
                problem = (
                    f"id {brief(id)} already waits for its label; give each prediction its own"
                )
                raise Refused(at_row(row, problem) if batch else problem, "duplicate_id")

    def look_up(self, ids: Sequence[Id], batch: bool) -> list[bytes]:
        _check_distinct(ids)
        for row, id in enumerate(ids):
            if id not in self._block_of:
                problem = (
                    f"no prediction with id {brief(id)} waits for a label: it was never made, is "
                    'labelled already, or has expired; teach the sample with "learn"'
                )
                raise Refused(at_row(row, problem) if batch else problem, "unknown_id")
        return [self._blocks[self._block_of[id]][id][1] for id in ids]

    def add(
        self, ids: Sequence[Id], served: Iterable[bytes], now: float, clock: float, limits: Limits
    ) -> None:
        """Hold predictions, which were served `now` by the system's clock."""
        self.remove(ids)
        self._latest = now, clock
        for id, encoded in zip(ids, served, strict=True):
            self._insert(id, (clock, encoded), self._open_block())
        while len(self) > limits.pending or self._bytes > limits.pending_bytes:
            self._expire_oldest()

    def wanted(self, limit: int) -> list[Id]:
        """The ids that `wanted_ids` made, newest first."""
        ours = (id for id in reversed(self._block_of) if str(id).startswith(_WANTED))
        return [*islice(ours, limit)]

    def remove(self, ids: Iterable[Id]) -> None:
        for id in ids:
            if (number := self._block_of.pop(id, None)) is not None:
                self._bytes -= len(self._blocks[number].pop(id)[1])
                self._encoded.pop(number, None)
                if not self._blocks[number]:
                    del self._blocks[number]

    def has_older(self, before: float) -> bool:
        return bool(self._blocks) and self._oldest()[1][0] < before

    def expire(self, before: float) -> None:
        while self.has_older(before):
            self._expire_oldest()

    def state(self, segments: Segments) -> Steps[StoredPending]:
        """Encode the blocks in steps. Predictions go on, and the state is that at the last."""
        for number in list(self._blocks):
            if number in self._blocks:
                self._encode(number)
                yield None
        blocks = [stored_block(self._encode(number), segments) for number in self._blocks]
        self._encoded.clear()
        return StoredPending(blocks, (time(), self.clock()))

    def restore(self, stored: StoredPending, segments: Segments) -> None:
        self._latest = stored.latest
        for number, block in enumerate(stored.blocks):
            for id, waiting in read_block(block, segments, list[tuple[Id, Waiting]]):
                self._insert(id, waiting, number)

    def _open_block(self) -> int:
        last = next(reversed(self._blocks), 0)
        return last + (len(self._blocks.get(last, ())) >= BLOCK_ITEMS)

    def _insert(self, id: Id, waiting: Waiting, number: int) -> None:
        self._blocks.setdefault(number, {})[id], self._block_of[id] = waiting, number
        self._encoded.pop(number, None)
        self._bytes += len(waiting[1])

    def _encode(self, number: int) -> bytes:
        if number not in self._encoded:
            self._encoded[number] = msgspec.msgpack.encode([*self._blocks[number].items()])
        return self._encoded[number]

    def _oldest(self) -> tuple[Id, Waiting]:
        return next(iter(next(iter(self._blocks.values())).items()))

    def _expire_oldest(self) -> None:
        self.remove([self._oldest()[0]])
        self.expired += 1


def wanted_ids(now: float, position: int, rows: int, batch: bool) -> list[str]:
    """Name each reading of a log record. The time is there since a crash can lose a position.

    An id gives the row, so that it means the same reading even if a replay wants other labels.
    """
    record = f"{_WANTED}{round(now * 1e3)}-{position}"
    return [f"{record}-row{row}" for row in range(rows)] if batch else [f"{record}-0"]


def _check_distinct(ids: Sequence[Id]) -> None:
    rows: dict[Id, int] = {}
    for row, id in enumerate(ids):
        if rows.setdefault(id, row) != row:
            raise BadInput(at_row(row, f"id {brief(id)} is in row {rows[id]} too; give it once"))
