"""A backlog holds the observed readings that wait for a label, in order of time.

A reading that is behind its source's clock either came late, or follows a step back of the clock,
as at a reboot. Late readings fill gaps between those that are held, and join them. Readings that
repeat the times of those that are held begin a new run.

When room runs out, earlier runs go first. In the last, the newest three quarters of the readings
stay whole, and the rest become an ever thinner, even sample of all its past.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from streamcl.numerics.arrays import Doubles, State
from streamcl.sensing.segments import BLOCK_ITEMS, Block, Segments, read_block, stored_block

DROP_DIVISOR = 64  # At least one reading in this many is dropped at a time, as that shifts a list.
STEP_READINGS = 8
"""This many rising times in a row, behind the clock and in no gap, are a step back."""
THINNED_SHARE = 1 / 4
RUNS_MAX = 256  # Past this, the oldest run expires.
_StoredRun = tuple[float, float, float, float, int, int, list[Block]]
_TIME, _NUMBER = attrgetter("time"), attrgetter("number")


class Reading(Struct, array_like=True, gc=False):
    """This is one reading, stored by the fields' order. Its row and its answer are float64."""

    time: float
    number: int
    task: int
    row: bytes
    answer: bytes
    baseline: bytes
    staleness: int = 0


class ClockRun(Struct):
    """A run holds the readings from one step back of the clock to the next, in order of time."""

    first: float
    last: float
    """How far its clock got. It takes two readings to move this on, so a wild one does not."""
    age: float = 0.0
    """The length of the runs that have begun and ended since it ended."""
    expired_until: float = -math.inf
    """The time of the latest reading that it lost."""
    thinned: int = 0
    stride: int = 1
    """Its first `thinned` readings are what is left of one block in every `stride`."""
    readings: list[Reading] = []

    def between(self, start: float, end: float) -> range:
        first = bisect_left(self.readings, start, key=_TIME)
        return range(first, bisect_right(self.readings, end, key=_TIME))

    def is_gap(self, start: float, end: float) -> bool:
        """Whether these times lie between the same two of its readings."""
        places = self.between(start, end)
        return 0 < places.start == places.stop < len(self.readings)

    def insert(self, late: list[Reading], renumbers: bool) -> None:
        """With `renumbers`, the numbers go on rising with the times, as windows need."""
        first = bisect_right(self.readings, late[0].time, key=_TIME)
        for reading in late:
            insort(self.readings, reading, key=_TIME)
        moved = self.readings[first:] if renumbers else []
        for reading, number in zip(moved, sorted(map(_NUMBER, moved)), strict=True):
            reading.number = number

    def take(self, start: int, stop: int) -> list[Reading]:
        taken = self.readings[start:stop]
        del self.readings[start:stop]
        self.thinned -= max(min(stop, self.thinned) - start, 0)
        return taken

    def expire(self, count: int) -> list[Reading]:
        return self._noted(self.take(0, count))

    def thin(self, count: int, block: int) -> list[Reading]:
        """Thin the next `count` readings, or if the thinned ones have their share, those again."""
        start, stop = self.thinned, self.thinned + count
        if start > THINNED_SHARE * len(self.readings):
            start, stop, self.stride = 0, start, 2 * self.stride
        elif not start:
            self.stride = 2
        part = self.readings[start:stop]
        kept = [reading for reading in part if _is_sampled(reading, block, self.stride)]
        lost = [reading for reading in part if not _is_sampled(reading, block, self.stride)]
        self.readings[start:stop], self.thinned = kept, start + len(kept)
        return self._noted(lost)

    def _noted(self, lost: list[Reading]) -> list[Reading]:
        self.expired_until = max(self.expired_until, lost[-1].time) if lost else self.expired_until
        return lost

    def add_age_to(self, earlier: list["ClockRun"]) -> None:
        for run in earlier:
            run.age += self.last - self.first

    def blocks(self) -> Iterator[list[Reading]]:
        """Cut by the readings' numbers, so that a change to one block moves no other's ends."""
        readings, start = self.readings, 0
        while start < len(readings):
            numbers = BLOCK_ITEMS * (self.stride if start < self.thinned else 1)
            following = (readings[start].number // numbers + 1) * numbers
            most = min(start + 2 * BLOCK_ITEMS, len(readings))
            stop = bisect_left(readings, following, start + 1, most, key=_NUMBER)
            yield readings[start:stop]
            start = stop


class BacklogSpan:
    """A span lists the readings that one label is for. It holds until the backlog changes."""

    def __init__(self, parts: list[tuple[ClockRun, range]]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return sum(len(places) for _, places in self._parts)

    def __iter__(self) -> Iterator[Reading]:
        return (run.readings[place] for run, places in self._parts for place in places)

    def take(self, count: int) -> list[Reading]:
        """Remove the first `count` from the backlog."""
        taken: list[Reading] = []
        for run, places in self._parts:
            taken += run.take(places.start, places.start + min(count - len(taken), len(places)))
        return taken


class Backlog:
    """A backlog holds one source's runs, in order of arrival. It returns what it removes."""

    def __init__(self, window: int, hop: int) -> None:
        self.runs: list[ClockRun] = []
        self._windowed, self._last_time = window > 0, -math.inf
        self._block = 2 * window + hop  # Readings that are thinned together, so as to hold windows.
        self._behind = 0
        """Above 0 while the last run may only have come late: its readings that fill no gap."""

    def __len__(self) -> int:
        return sum(len(run.readings) for run in self.runs)

    def __iter__(self) -> Iterator[Reading]:
        return chain.from_iterable(run.readings for run in self.runs)

    def add(self, reading: Reading, age_max: float) -> list[Reading]:
        time, before = reading.time, self._last_time
        self._last_time = time
        if not self.runs:
            self.runs.append(ClockRun(time, time))
        elif self._behind or time < self.runs[-1].last:
            self._follow_clock(before, time)
        run, now = self.runs[-1], min(before, time)
        if run.readings and time < run.readings[-1].time:
            run.insert([reading], self._windowed)
        else:
            run.readings.append(reading)
        run.last = max(run.last, now)
        return [] if self._behind else self._expire(now, age_max)

    def extend(self, readings: list[Reading], age_max: float) -> bool:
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

    def settle(self) -> None:
        """Take the readings that are behind the clock, if they are not yet a run, to be late."""
        if self._behind:
            self._behind, late = 0, self.runs.pop().readings
            if late:
                self.runs[-1].insert(late, self._windowed)

    def span(self, start: float, end: float) -> BacklogSpan:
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
        return BacklogSpan(parts[::-1])

    def skip(self, before: float, after: float, age_max: float) -> None:
        """A clock was set forward. If it is this source's, a new run keeps the rest from ageing."""
        is_own = abs(self._last_time - before) < age_max
        if is_own and after - before > age_max / 2 and self.runs and not self._behind:
            self._last_time += after - before
            self.runs[-1].add_age_to(self.runs[:-1])
            self.runs.append(ClockRun(self._last_time, self._last_time))

    def make_room(self) -> list[Reading]:
        """Take a step toward fewer readings. It may have to be taken again."""
        run = next(run for run in self.runs if run.readings)
        count = len(self) // DROP_DIVISOR + 1
        return run.thin(count, self._block) if run is self.runs[-1] else run.expire(count)

    def stride(self) -> int:
        """One in how many blocks are left where the last run is thinnest."""
        return self.runs[-1].stride if self.runs[-1].thinned else 1

    def is_sampled(self, reading: Reading, stride: int) -> bool:
        return _is_sampled(reading, self._block, stride)

    def has_expired(self, start: float, end: float) -> bool:
        """Whether readings of these times were lost."""
        return any(max(start, run.first) <= min(end, run.expired_until) for run in self.runs)

    def state(self, segments: Segments) -> State:
        runs = []
        for run in self.runs:
            blocks = [stored_block(msgspec.msgpack.encode(b), segments) for b in run.blocks()]
            runs.append([*astuple(run)[:-1], blocks])
        return {"runs": runs, "last_time": self._last_time, "behind": self._behind}

    def restore(self, state: State, segments: Segments) -> None:
        self._behind, self._last_time = int(state["behind"]), float(state["last_time"])
        for stored in msgspec.convert(state["runs"], list[_StoredRun]):
            self.runs.append(run := ClockRun(*stored[:-1]))
            for block in stored[-1]:
                run.readings += read_block(block, segments, list[Reading])
            if not (0 <= run.thinned <= len(run.readings) and run.stride > 0):
                raise ValueError("a source's thinned readings are damaged")
        if self._behind and len(self.runs) < 2:
            raise ValueError("a source's waiting readings are damaged")

    def _follow_clock(self, before: float, time: float) -> None:
        """Make the last run the one for a reading that may be behind the clock."""
        runs = self.runs
        if self._behind and not before <= time < runs[-2].last:
            self.settle()
        if not self._behind:
            if time >= runs[-1].last:
                return
            runs.append(ClockRun(time, time))
        ended = runs[-2]
        self._behind += not (self._behind and ended.is_gap(before, time))
        is_restarted = runs[-1].first == ended.first  # As a counter is, so one more will tell.
        if self._behind >= (2 if is_restarted else STEP_READINGS):
            self._behind = 0
            ended.add_age_to(runs[:-2])

    def _expire(self, now: float, age_max: float) -> list[Reading]:
        expired = []
        while self._is_first_run_over(now, age_max):
            expired += self.runs.pop(0).readings
        run = self.runs[-1]
        if run.readings[0].time < now - age_max:
            count = bisect_left(run.readings, now - age_max, key=_TIME)
            if count >= len(run.readings) // DROP_DIVISOR:
                expired += run.expire(count)
        return expired

    def _is_first_run_over(self, now: float, age_max: float) -> bool:
        runs = self.runs
        return len(runs) > 1 and (
            not runs[0].readings
            or len(runs) > RUNS_MAX
            or runs[0].age + now - runs[-1].first > age_max
        )


def _is_sampled(reading: Reading, block: int, stride: int) -> bool:
    return (reading.number // block + 1) % stride == 0


def row_bytes(rows: Doubles) -> list[bytes]:
    """Each row as bytes, which is quicker than to take the rows one by one."""
    data, size = rows.tobytes(), rows.shape[1] * rows.itemsize
    return [data[row * size : (row + 1) * size] for row in range(len(rows))]


def rows_of(readings: Sequence[Reading], columns: int) -> Doubles:
    """The readings' values, with NaN for the columns that have come since."""
    packed = [reading.row.ljust(8 * columns, b"\xff") for reading in readings]  # That is a NaN.
    rows = np.frombuffer(b"".join(packed), "<f8").reshape(len(readings), columns)
    return np.where(np.isnan(rows), math.nan, rows)
