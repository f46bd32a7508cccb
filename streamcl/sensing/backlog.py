"""Observed readings that wait for a label."""

from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
from msgspec import Struct

from streamcl.learner import Doubles, widened

DROP_DIVISOR = 64  # At least one reading in this many is dropped at a time, as that shifts a list.
_OVERHEAD_BYTES = 300
_TIME = attrgetter("time")


class Observed(Struct, array_like=True, gc=False):
    """One reading, stored by the fields' order. Its row and its answer are packed as float64."""

    time: float
    number: int
    task: int
    row: bytes
    answer: bytes
    baseline: bytes

    @property
    def nbytes(self) -> int:
        return _OVERHEAD_BYTES + len(self.row) + len(self.answer) + len(self.baseline)

    def values(self, columns: int) -> Doubles:
        return widened(np.frombuffer(self.row, "<f8").astype(float), columns)


@dataclass
class Backlog:
    """One source's readings, in order of time. Methods that remove some return them."""

    readings: list[Observed] = field(default_factory=list)
    last_time: float | None = None

    def add(self, reading: Observed, age_max: float) -> list[Observed]:
        """It takes two readings to move time on, so that one wild timestamp expires nothing."""
        insort(self.readings, reading, key=_TIME)
        before, self.last_time = self.last_time, reading.time
        if before is None or self.readings[0].time >= (
            oldest := min(before, reading.time) - age_max
        ):
            return []
        count = bisect_left(self.readings, oldest, key=_TIME)
        return self.take(slice(count if count >= len(self.readings) // DROP_DIVISOR else 0))

    def span(self, start: float, end: float) -> range:
        readings = self.readings
        return range(
            bisect_left(readings, start, key=_TIME), bisect_right(readings, end, key=_TIME)
        )

    def take(self, part: slice) -> list[Observed]:
        taken = self.readings[part]
        del self.readings[part]
        return taken
