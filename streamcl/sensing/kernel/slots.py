"""A slot is one of the equal parts of a season, by the local clock of `seasons.clock_of`."""

from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.jit import entry, inner


@inner
def slot_of(clock: Doubles, time: float, length: float, slots: int) -> int:
    """The slot that begins nearest to a time, of a season's equal `slots`."""
    change, end = -1, clock.shape[1]  # `searchsorted` would load the compiler's library.
    while end - change > 1:
        middle = (change + end) // 2
        change, end = (middle, end) if clock[0, middle] <= time else (change, middle)
    return int((time + clock[1, change]) % length / length * slots + 0.5) % slots


@entry
def fill_slots(
    clock: Doubles, time: float, later: Doubles, seasons: Doubles, slots: Integers
) -> None:
    """Write the slots of the times that are so much `later`, for seasons of (length, slots)."""
    for row in range(len(later)):
        for season in range(len(seasons)):
            length, count = seasons[season, 0], int(seasons[season, 1])
            slots[row, season] = slot_of(clock, time + later[row], length, count)
