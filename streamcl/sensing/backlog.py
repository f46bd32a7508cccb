"""Observed readings that wait for a label, in runs: a source's clock may step back."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
from msgspec import Struct

from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.sensing.segments import BLOCK_ITEMS, Block, Segments, read_block, stored_block

DROP_DIVISOR = 64  # At least one reading in this many is dropped at a time, as that shifts a list.
STEP_READINGS = 8
"""This many rising times in a row, all behind the clock, are a step back. Fewer came late."""
RUNS_MAX = 256  # Past this, the oldest run expires.
_OVERHEAD_BYTES = 300
_TIME, _NUMBER = attrgetter("time"), attrgetter("number")


class Observed(Struct, array_like=True, gc=False):
    """One reading, stored by the fields' order. Its row and its answer are packed as float64."""

    time: float
    number: int
    task: int
    row: bytes
    answer: bytes
    baseline: bytes
    staleness: int = 0

    @property
    def nbytes(self) -> int:
        return _OVERHEAD_BYTES + len(self.row) + len(self.answer) + len(self.baseline)

    def values(self, columns: int) -> Doubles:
        return widened(np.frombuffer(self.row, "<f8").astype(float), columns)


class Run(Struct):
    """Readings from one step back of the clock to the next, in order of time."""

    first: float
    last: float
    """How far its clock got. It takes two readings to move this on, so a wild one does not."""
    age: float = 0.0
    """The length of the runs that have begun and ended since it ended."""
    readings: list[Observed] = []

    def between(self, start: float, end: float) -> range:
        readings = self.readings
        return range(
            bisect_left(readings, start, key=_TIME), bisect_right(readings, end, key=_TIME)
        )

    def take(self, start: int, stop: int) -> list[Observed]:
        taken = self.readings[start:stop]
        del self.readings[start:stop]
        return taken

    def add_age_to(self, earlier: list["Run"]) -> None:
        for run in earlier:
            run.age += self.last - self.first

    def blocks(self) -> Iterator[list[Observed]]:
        """Cut by the readings' numbers, so that a change to one block moves no other's ends."""
        readings, start = self.readings, 0
        while start < len(readings):
            following = (readings[start].number // BLOCK_ITEMS + 1) * BLOCK_ITEMS
            most = min(start + 2 * BLOCK_ITEMS, len(readings))
            stop = bisect_left(readings, following, start + 1, most, key=_NUMBER)
            yield readings[start:stop]
            start = stop


class Span:
    """The readings that one label is for, oldest first. It holds until the backlog changes."""

    def __init__(self, parts: list[tuple[Run, range]]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return sum(len(places) for _, places in self._parts)

    def __iter__(self) -> Iterator[Observed]:
        return (run.readings[place] for run, places in self._parts for place in places)

    def take(self, count: int) -> list[Observed]:
        """Remove the first `count` from the backlog."""
        taken: list[Observed] = []
        for run, places in self._parts:
            taken += run.take(places.start, places.start + min(count - len(taken), len(places)))
        return taken


class Backlog:
    """One source's runs, in order of arrival. Methods that remove readings return them."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._last_time = -math.inf
        self._behind = 0
        """The last run's readings so far, while it is not known whether they only came late."""

    def __len__(self) -> int:
        return sum(len(run.readings) for run in self.runs)

    def __iter__(self) -> Iterator[Observed]:
        return chain.from_iterable(run.readings for run in self.runs)

    def add(self, reading: Observed, age_max: float, detects_steps: bool) -> list[Observed]:
        time, before = reading.time, self._last_time
        self._last_time = time
        if not self.runs:
            self.runs.append(Run(time, time))
        elif detects_steps and (self._behind or time < self.runs[-1].last):
            self._follow_clock(before, time)
        run, now = self.runs[-1], min(before, time)
        insort(run.readings, reading, key=_TIME)
        run.last = max(run.last, now)
        return [] if self._behind else self._expire(now, age_max)

    def extend(self, readings: list[Observed], age_max: float) -> bool:
        """Add two or more as `add` would, if that is only to append them. Returns whether it is."""
        if self._behind or not self.runs:
            return False
        run, times = self.runs[-1], [*map(_TIME, readings)]
        held = run.readings or readings[:1]
        if (
            times != sorted(times)
            or times[0] < max(run.last, self._last_time, held[-1].time)
            or held[0].time < times[-2] - age_max
            or self._is_first_run_over(times[-2], age_max)
        ):
            return False
        run.readings += readings
        run.last, self._last_time = times[-2:]
        return True

    def span(self, start: float, end: float) -> Span:
        """Where runs repeat the span's times, it is for the later one."""
        parts = []
        later: list[tuple[float, float]] = []
        for run in reversed(self.runs):
            # A step that is small beside what the span has before it only corrected the clock.
            is_repeated = any(
                run.first <= last and first - max(start, run.first) <= run.last - first
                for first, last in later
            )
            if not is_repeated:
                parts.append((run, run.between(start, end)))
            is_newest = run is self.runs[-1]
            last = max(run.last, self._last_time) if is_newest else run.last
            if run.first <= end and start <= last and not (is_newest and self._behind):
                later.append((run.first, last))
        return Span(parts[::-1])

    def skip(self, before: float, after: float, age_max: float) -> None:
        """A clock was set forward. If it is this source's, a new run keeps the rest from ageing."""
        is_own = abs(self._last_time - before) < age_max
        if is_own and after - before > age_max / 2 and self.runs and not self._behind:
            self._last_time += after - before
            self.runs[-1].add_age_to(self.runs[:-1])
            self.runs.append(Run(self._last_time, self._last_time))

    def take_oldest(self, count: int) -> list[Observed]:
        return Span([(run, range(len(run.readings))) for run in self.runs]).take(count)

    def state(self, segments: Segments) -> State:
        runs = []
        for run in self.runs:
            blocks = [stored_block(msgspec.msgpack.encode(b), segments) for b in run.blocks()]
            runs.append([run.first, run.last, run.age, blocks])
        return {"runs": runs, "last_time": self._last_time, "behind": self._behind}

    def restore(self, state: State, segments: Segments) -> None:
        stored = msgspec.convert(state, _Stored)
        self._behind = stored.behind
        self._last_time = -math.inf if stored.last_time is None else stored.last_time
        for first, last, age, blocks in stored.runs:
            readings = [each for b in blocks for each in read_block(b, segments, list[Observed])]
            self.runs.append(Run(first, last, age, readings))
        if readings := stored.readings:
            self.runs.append(Run(readings[0].time, readings[-2:][0].time, 0.0, readings))
        if self._behind and len(self.runs) < 2:
            raise ValueError("a source's waiting readings are damaged")

    def _follow_clock(self, before: float, time: float) -> None:
        """Make the last run the one for a reading that may be behind the clock."""
        runs = self.runs
        if self._behind and not before <= time < runs[-2].last:
            self._behind = 0
            for late in runs.pop().readings:
                insort(runs[-1].readings, late, key=_TIME)
        if not self._behind:
            if time >= runs[-1].last:
                return
            runs.append(Run(time, time))
        self._behind += 1
        ended = runs[-2]
        if self._behind == STEP_READINGS or runs[-1].first == ended.first:  # As a counter restarts.
            self._behind = 0
            ended.add_age_to(runs[:-2])

    def _expire(self, now: float, age_max: float) -> list[Observed]:
        expired = []
        while self._is_first_run_over(now, age_max):
            expired += self.runs.pop(0).readings
        run = self.runs[-1]
        if run.readings[0].time < now - age_max:
            count = bisect_left(run.readings, now - age_max, key=_TIME)
            if count >= len(run.readings) // DROP_DIVISOR:
                expired += run.take(0, count)
        return expired

    def _is_first_run_over(self, now: float, age_max: float) -> bool:
        runs = self.runs
        return len(runs) > 1 and (
            not runs[0].readings
            or len(runs) > RUNS_MAX
            or runs[0].age + now - runs[-1].first > age_max
        )


class _Stored(Struct):
    """The names are stored."""

    last_time: float | None
    runs: list[tuple[float, float, float, list[Block]]] = []
    behind: int = 0
    readings: list[Observed] = []
    """Format 1 has these in place of runs."""
