"""Predictions that wait for a late label, each kept as it was served."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

import msgspec

from streamcl.errors import BadInput, brief
from streamcl.model import Served
from streamcl.samples import at_row
from streamcl.service.core.settings import Limits
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import Id

Waiting = tuple[float, bytes]
"""When it was served, and the encoded `Served`."""

encode_served = msgspec.msgpack.Encoder().encode
_decode_served = msgspec.msgpack.Decoder(Served).decode


def decode_served(served: Sequence[bytes]) -> list[Served]:
    return [_decode_served(encoded) for encoded in served]


class Pending:
    def __init__(self, items: Iterable[tuple[Id, Waiting]] = (), expired: int = 0) -> None:
        self.by_id = OrderedDict(items)  # Oldest first.
        self.expired = expired
        """How many were dropped before their label came."""
        self._bytes = sum(len(served) for _, served in self.by_id.values())

    def __len__(self) -> int:
        return len(self.by_id)

    def check_free(self, ids: Sequence[Id], batch: bool) -> None:
        _check_distinct(ids)
        for row, id in enumerate(ids):
            if id in self.by_id:
                problem = (
                    f"id {brief(id)} already waits for its label; give each prediction its own"
                )
                raise Refused(at_row(row, problem) if batch else problem, "duplicate_id")

    def look_up(self, ids: Sequence[Id], batch: bool) -> list[bytes]:
        _check_distinct(ids)
        for row, id in enumerate(ids):
            if id not in self.by_id:
                problem = (
                    f"no prediction with id {brief(id)} waits for a label: it was never made, is "
                    'labelled already, or has expired; teach the sample with "learn"'
                )
                raise Refused(at_row(row, problem) if batch else problem, "unknown_id")
        return [self.by_id[id][1] for id in ids]

    def add(self, ids: Sequence[Id], served: Sequence[bytes], now: float, limits: Limits) -> None:
        self.remove(ids)
        for id, encoded in zip(ids, served, strict=True):
            self.by_id[id] = (now, encoded)
            self._bytes += len(encoded)
        while len(self.by_id) > limits.pending or self._bytes > limits.pending_bytes:
            self._expire_oldest()

    def remove(self, ids: Iterable[Id]) -> None:
        for id in ids:
            if (waiting := self.by_id.pop(id, None)) is not None:
                self._bytes -= len(waiting[1])

    def has_older(self, before: float) -> bool:
        return bool(self.by_id) and next(iter(self.by_id.values()))[0] < before

    def expire(self, before: float) -> None:
        while self.has_older(before):
            self._expire_oldest()

    def _expire_oldest(self) -> None:
        _, (_, served) = self.by_id.popitem(last=False)
        self._bytes -= len(served)
        self.expired += 1


def _check_distinct(ids: Sequence[Id]) -> None:
    rows: dict[Id, int] = {}
    for row, id in enumerate(ids):
        if rows.setdefault(id, row) != row:
            raise BadInput(at_row(row, f"id {brief(id)} is in row {rows[id]} too; give it once"))
