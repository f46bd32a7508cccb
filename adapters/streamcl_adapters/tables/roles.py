"""Tells which columns are times, ids and the like, and so are no readings."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from streamcl_adapters.tables.cells import Column, Role
from streamcl_adapters.tables.header import words_of
from streamcl_adapters.tables.times import epoch_ticks, looks_like_time

CATEGORIES_MAX = 1000  # A model takes no more for one feature.
_EVIDENCE_ROWS = 20  # Fewer show no pattern.
_SETTINGS_ROWS = 25
_SENTINELS = (-200.0, -999.0, -9999.0, -99999.0, -999.9, -32768.0)

_SURE_TIME = re.compile(
    r"(.*\.)?(time\.?stamp|date\.?time|stamp|date|unix\.?time|unix|utc|created\.at)"
    r"(\.(s|ms|us|ns|secs?|nsecs?|nanosec|utc|unix))?"
)
_MAYBE_TIME = re.compile(
    r"(.*\.)?([a-z]*time|[a-z]*zeit|datum|temps|tiempo|elapsed|epoch|clock|ticks?|millis|micros)(\..*)?"
    r"|ts|(t|ts)\.(s|ms|us|ns|sec)|secs?|seconds|ms"
)
_ID = re.compile(
    r"(.*\.)?(id|uuid|udi|uid|index|idx|seq|sequence|counter)|#|i|n|no|nr|unnamed\.\d+"
    r"|(row|line|record|sample|frame|step|serial)\.?(id|no|nr|num|number)?"
)
_REMARKS = re.compile(r"remarks?|comments?|notes")


def is_time_name(name: str) -> bool:
    """Whether the name is enough, where there is no run of values to judge by."""
    return bool(_SURE_TIME.fullmatch(words_of(name))) or words_of(name) in ("time", "ts")


def assign_roles(columns: Sequence[Column]) -> None:
    before = None
    for column in columns:
        if before and _is_stamp(before, column):
            before.role = column.role = "times"
        else:
            column.role = role_of(column, is_first=before is None)
        if column.seen and column.role != "settings beside the first rows":
            before = column


def time_columns(columns: Sequence[Column]) -> list[Column]:
    """The first column of times, with the next if that holds its time of day or its nanoseconds."""
    times = [column for column in columns if column.role == "times"][:2]
    if len(times) == 2 and times[0].form == times[1].form == "category":
        is_date = not any(":" in cell for cell in times[0].seen)
        is_clock = all(len(cell) < 19 and "/" not in cell for cell in times[1].seen)
        return times if is_date and is_clock else times[:1]
    return times if len(times) == 2 and _is_stamp(*times) else times[:1]


def role_of(column: Column, is_first: bool = False) -> Role | None:
    name, some = words_of(column.name), list(islice(column.seen, 50))
    is_unnamed, later = name == str(column.index), column.first[_SETTINGS_ROWS:]
    if is_unnamed and is_first and some and len(later) > 10 and later.unique().to_pylist() == [""]:
        return "settings beside the first rows"
    if _SURE_TIME.fullmatch(name) or sum(map(looks_like_time, some)) > 0.8 * len(some):
        return "times"
    if _REMARKS.fullmatch(name) and column.form != "number":
        return "free text"
    if column.form == "category":
        is_unique = column.seldom_repeats() or len(column.seen) > CATEGORIES_MAX
        is_id = _ID.fullmatch(name) and len(column.seen) == len(column.first) > 2
        return "ids" if is_unique or is_id else None
    if column.form != "number":
        return None
    if not len(column.first_numbers) and all("inf" in cell.lower() for cell in some):
        column.numbers(column.first, faults := dict[int, str]())
        return "always infinite" if faults else None  # In a bag, infinity is only missing.
    return _numeric_role(name, column.first_numbers[:2000], is_first)


def _is_stamp(seconds: Column, nanoseconds: Column) -> bool:
    """Whether two columns are the halves of a ROS time stamp."""
    start = next(iter(seconds.seen), "")
    if not (start.isdecimal() and epoch_ticks(int(start)) == 1 and nanoseconds.form == "number"):
        return False
    whole, parts = seconds.first_numbers, nanoseconds.first_numbers
    is_fraction = len(whole) == len(parts) and not (parts % 1).any() and 1e6 < parts.max() < 1e9
    return bool(is_fraction and np.mean(np.diff(whole + parts / 1e9, prepend=0) >= 0) > 0.9)


def sentinel_of(column: Column) -> float | None:
    """A number that loggers write for a missing reading, if it stands far below all the others."""
    numbers: list[float] = [n for n in np.unique(column.first_numbers)[:2].tolist() if n < 0]
    if numbers and numbers[0] in _SENTINELS and (len(numbers) == 1 or numbers[1] > numbers[0] / 2):
        return numbers[0]
    return None


def _numeric_role(name: str, numbers: Any, is_first: bool) -> Role | None:
    with np.errstate(over="ignore"):
        steps = np.diff(numbers)
    rises, falls, ones = (steps > 0).sum(), (steps < 0).sum(), (steps == 1).sum()
    is_long, is_whole = len(numbers) >= _EVIDENCE_ROWS, not (numbers % 1).any()
    is_ordered = min(rises, falls) <= 0.1 * (rises + falls) and (rises + falls > 0 or not is_long)
    if _MAYBE_TIME.fullmatch(name) and is_ordered and (is_long or is_time_name(name) or not falls):
        return "times"
    if name in ("minutes", "hours") and is_long and not falls and 20 * numbers[0] < numbers[-1]:
        return "times"  # An hour meter does not start from 0.
    if name == "t" and rises > max(2, 0.2 * len(steps)) and falls <= 0.01 * rises:
        return "times"
    if rises > 2 and is_ordered and all(map(epoch_ticks, numbers)):
        return "times"
    if _ID.fullmatch(name) and is_whole:
        is_unique = len(set(numbers)) == len(numbers) and (is_long or len(name) > 1)
        if is_unique or (is_long and ones >= 0.9 * len(steps)):
            return "ids"
    if is_long and is_whole and ones == len(steps):
        return "ids"
    if is_long and is_first and rises == len(steps) and steps.max() < 1.1 * steps.min():
        return "times"
    is_uptime = name.isdecimal() and is_long and is_whole and np.median(numbers) > 1e11  # In ns.
    return "times" if is_uptime and rises > 0.9 * len(steps) else None
