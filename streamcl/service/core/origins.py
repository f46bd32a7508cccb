"""Deduplication of the messages that a bridge passes on, which a broker or a device may repeat."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from streamcl.wire.requests import Origin

MESSAGES_MAX = 4096  # A message that is repeated later than this is taken for a new one.
DEVICES_MAX = 10_000


class _Count(NamedTuple):
    """One run of a device's numbers, from a boot to the next. No other run has its `epoch`."""

    epoch: int
    first: int
    highest: int


class Origins(Struct):
    """One model's latest messages. Each dict is in order of age, and the oldest goes first.

    A device that idles sends the same payloads under the same numbers after each boot, so a content
    is a repeat only within one count. A count ends when the number falls back to where it began.
    """

    deliveries: dict[int, None] = {}
    contents: dict[int, None] = {}
    """Each is a digest, XORed with the epoch of its count."""
    counts: dict[int, _Count] = {}
    epochs: int = 0

    def is_repeat(self, origin: Origin | None) -> bool:
        if origin is None:
            return False
        count = self._continued_count(origin)
        is_resent = count is not None and origin.digest ^ count.epoch in self.contents
        return is_resent or self._is_redelivered(origin)

    def count_new(self, origins: Iterable[Origin | None]) -> int:
        """How many at the front are surely no repeats, even of each other."""
        highest: dict[int, int] = {}

        def is_new(origin: Origin | None) -> bool:
            if origin is None or origin.device is None:
                return origin is None or not origin.redelivered
            if (count := self.counts.get(origin.device)) is not None:
                highest.setdefault(origin.device, count.highest)
            before, highest[origin.device] = highest.get(origin.device, -1), origin.seq
            return origin.seq > before and not origin.redelivered

        return sum(1 for _ in takewhile(is_new, origins))

    def add(self, origin: Origin) -> None:
        if self._is_redelivered(origin):
            return
        if origin.delivery is not None:
            add_newest(self.deliveries, origin.delivery, None, MESSAGES_MAX)
        if origin.device is not None:
            if (count := self._continued_count(origin)) is None:
                self.epochs += 1
                count = _Count(self.epochs, origin.seq, origin.seq)
            count = _Count(count.epoch, count.first, max(count.highest, origin.seq))
            add_newest(self.counts, origin.device, count, DEVICES_MAX)
            add_newest(self.contents, origin.digest ^ count.epoch, None, MESSAGES_MAX)

    def _is_redelivered(self, origin: Origin) -> bool:
        return origin.redelivered and origin.delivery in self.deliveries

    def _continued_count(self, origin: Origin) -> _Count | None:
        count = None if origin.device is None else self.counts.get(origin.device)
        has_ended = count and origin.seq <= count.first and origin.seq < count.highest
        return None if has_ended else count


def add_newest(table: dict[Any, Any], key: Any, value: Any, size_max: int) -> None:
    """Add to a table that is in order of age, and drop its oldest if it is then too large."""
    table.pop(key, None)
    table[key] = value
    if len(table) > size_max:
        del table[next(iter(table))]
