"""A source is silent once it has paused for far longer than it usually does.

Pauses are measured on the latest time that any source has given, so clocks need not agree.
"""

import math
from heapq import heappushpop

from msgspec import Struct, field

PATIENCE = 5.0  # Times the usual pause.
RECURRENCES = 4  # Of a long pause, before it counts as usual.
HEARD_MIN = 32  # Readings, before the pauses are known.


class Cadence(Struct):
    """A cadence holds when a source was last heard from, and its longest pauses."""

    time: float = 0.0
    """Of its latest reading."""
    heard: float | None = None
    """The latest time of any source then. None while no reading is expected."""
    pauses: list[float] = field(default_factory=lambda: [0.0] * RECURRENCES)
    """A heap."""
    times_heard: int = 0
    is_silent: bool = False

    def hear(self, now: float) -> None:
        if self.heard is not None:
            heappushpop(self.pauses, now - self.heard)
        self.heard, self.is_silent = now, False
        self.times_heard += 1

    def deadline(self) -> float:
        """When it will have fallen silent.

        >>> cadence = Cadence()
        >>> for now in (*range(40), 100):
        ...     cadence.hear(now)
        >>> cadence.deadline()
        105.0
        """
        has_usual_pause = self.times_heard >= HEARD_MIN and self.pauses[0]
        if self.heard is None or self.is_silent or not has_usual_pause:
            return math.inf
        return self.heard + PATIENCE * self.pauses[0]
