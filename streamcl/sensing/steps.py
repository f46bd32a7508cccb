"""A step is the usual time between a source's readings, and the unit of a forecast's leads."""

import math
from statistics import median, pstdev

from msgspec import Struct

INTERVALS_KEPT = 64
SETTLED_AT = 32  # Intervals. From then on the step stays while a tenth of the latest agree with it.
LATE_MAX = 2  # Readings in a row. With one more, the clock was set back or runs backwards.
GAP_MAX = 2**24  # Steps. This is beyond any lead, and keeps their count exact as a float.
PHASE_GAIN = 0.2  # The share of a reading's jitter by which the grid follows it.
ARRIVALS_MIN, ARRIVAL_STEP_S_MIN = 8, 2.0  # Quicker arrivals tell of the sender, not of the sensor.
_ROUND_STEPS = [n * unit for unit in (1, 60) for n in (1, 2, 5, 10, 15, 20, 30)]
_ROUND_STEPS += [hours * 3600 for hours in (1, 2, 3, 4, 6, 8, 12, 24)]


class Grid(Struct, array_like=True):
    """A grid places a source's readings on evenly spaced steps, by their times.

    >>> grid = Grid()
    >>> [grid.advance(time) for time in (0, 60, 121, 179, 180, 360, 240, 420)]
    [1, 1, 1, 1, 0, 3, -2, 1]
    >>> [grid.advance(time) for time in (360, 300, 240, 180, 240, 300)]
    [-1, -2, -3, -4, -3, 1]
    """

    every: float | None = None
    """A step's length, once it is known. Until then each reading is a step."""
    is_fixed: bool = False
    time: float = 0.0
    """That of the latest step."""
    last: float | None = None
    """The latest reading's own time."""
    intervals: list[float] = []
    late: int = 0
    """How many readings in a row were behind the latest step, and in order among themselves."""
    previous: float = -math.inf
    """The time that the latest reading had, even if it was late."""
    falling: int = 0
    """How many times in a row were earlier than the previous one."""

    def advance(self, time: float | None, stamped: bool = False) -> int:
        """Count the steps since the latest reading: 0 for a repeat, and less for a late one.

        A `stamped` time is that of arrival. Such readings may come in a burst after a delay, so
        each is at least a step.
        """
        last = self.last
        if time is not None and last is not None and not self.is_fixed and (stamped or time > last):
            self._note_interval(max(time - last, 0.0), stamped)
        if time is None or (stamped and not self.every):
            self.time, self.last = self.time + (self.every or 1), time
            return 1
        self.falling, self.previous = self.falling + 1 if time < self.previous else 0, time
        every = self.every or math.inf
        if last is None or not abs(time - self.time) < 2**52 * every:
            self.time = self.last = time
            return int(time != last)
        steps = round((time - self.time) / every) if self.every else -(time < last)
        self.late = (1 if self.falling else self.late + 1) if steps < 0 else 0
        if steps < 0 and self.late <= LATE_MAX and not stamped:
            return steps
        self.last = time
        if steps < 0 or (stamped and not steps):
            self.time, self.late = time, 0
            return 1
        if steps:
            self.time += steps * every
            self.time += PHASE_GAIN * (time - self.time)
        return min(steps, GAP_MAX)

    def _note_interval(self, interval: float, stamped: bool) -> None:
        intervals, every = self.intervals, self.every
        intervals.append(min(interval, 1e18))
        del intervals[:-INTERVALS_KEPT]
        if every and len(intervals) > SETTLED_AT:
            agreeing = (math.isclose(each, every, rel_tol=0.25) for each in reversed(intervals))
            if next(agreeing) or sum(agreeing) >= len(intervals) / 10:
                return
        if stamped and (len(intervals) < ARRIVALS_MIN or median(intervals) < ARRIVAL_STEP_S_MIN):
            return
        self.every = usual_interval([each for each in intervals if each > 0])
        if self.last is not None:
            self.time = self.last


def usual_interval(intervals: list[float]) -> float:
    """The median of the intervals that span no gap, or a round time within their jitter of it.

    >>> usual_interval([880, 1800, 931, 895, 2700, 910])
    900.0
    """
    limit = 1.6 * sorted(intervals)[len(intervals) // 4]
    single = [each for each in intervals if limit / 3 < each <= limit]
    usual = median(single)
    nearest = min(_ROUND_STEPS, key=lambda step: abs(step - usual))
    return float(nearest if abs(nearest - usual) <= pstdev(single) else usual)
