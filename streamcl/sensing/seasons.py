"""A season is a cycle, such as a day or a week, and a seasonal profile has a slot for each part.

Seasons follow the local clock, so that 08:00 has the same slot in summer as in winter.
"""

import math
from bisect import bisect_left
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from streamcl.numerics.arrays import Doubles
from streamcl.schema.options import Options

DAY_S, WEEK_S = 86_400, 604_800
UNIX_MIN_S, UNIX_MAX_S = 10**8, 2**32  # 1973 to 2106. Other times are counts, or in other units.


def season_lengths(options: Options, time: float | None) -> tuple[float, ...]:
    """The lengths of the seasons, for a source that has a reading at this time.

    >>> season_lengths(Options.parse({}), 1.7e9), season_lengths(Options.parse({}), 12.0)
    ((86400, 604800), ())
    """
    if options.seasons is not None:
        return options.seasons
    return (DAY_S, WEEK_S) if time is not None and UNIX_MIN_S <= time < UNIX_MAX_S else ()


def season_count(options: Options) -> int:
    """The most seasons that a source can have."""
    return len(season_lengths(options, UNIX_MIN_S))


def naive_name(length: float | None) -> str:
    """What the naive forecast of a season repeats. With no season it is persistence."""
    names: dict[float | None, str] = {None: "the present value", DAY_S: "yesterday"}
    return (names | {WEEK_S: "last week"}).get(length) or f"the last cycle of {length:g}"


@lru_cache(maxsize=64)
def clock_of(timezone: str) -> Doubles:
    """A zone's clock as [2, changes]: the Unix time of each change, and the offset from then on."""
    zone = None if timezone == "UTC" else ZoneInfo(timezone)  # UTC needs no database of zones.

    def offset(time: int) -> float:
        shift = datetime.fromtimestamp(time, zone).utcoffset()
        return shift.total_seconds() if shift else 0.0

    changes = [(-math.inf, offset(UNIX_MIN_S))]
    for start in range(UNIX_MIN_S, UNIX_MAX_S, WEEK_S) if zone else ():
        if (after := offset(start + WEEK_S)) != changes[-1][1]:
            week = range(start, start + WEEK_S)
            changes.append(
                (start + bisect_left(week, True, key=lambda t: offset(t) == after), after)
            )
    return np.array(changes).T.copy()
