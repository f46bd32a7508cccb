"""Tells which columns are times, ids and the like, and so are no readings."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile
from typing import Any

import numpy as np

from streamcl_adapters.tables.cells import EVIDENCE_ROWS, Column, Role
from streamcl_adapters.tables.header import words_of
from streamcl_adapters.tables.times import epoch_ticks, is_time, looks_like_time

CATEGORIES_MAX = 1000  # A model takes no more for one feature.

_STAMP = re.compile(
    r"(.*\.)?((time|date|unix)\.?(stamp|time)|stamp|date|unix|utc|created\.at)(\..*)?"
)
_TIME = re.compile(  # Such a name is a time's only if the numbers are in order.
    r"(.*\.)?([a-z]*time|elapsed|epoch|clock|ticks?|millis|micros)(\..*)?"
    r"|ts?(\.[mun]?s(ec)?)?|ms|sec(ond)?s?|minutes|hours|x\.value"
)
_ID = re.compile(r"(.*\.)?(u?u?id|udi|index|idx|seq|counter|no|nr|number)|#|unnamed\.\d+|row")
_CALENDAR = (
    "year|yr|yyyy|yy",
    "month|mo|mm",
    "day|dd",
    "hour|hr|hh",
    "min(ute)?|mm",
    "sec(ond)?|ss",
)


def is_time_name(name: str) -> bool:
    """Whether the name is enough, where there is no run of values to judge by."""
    return bool(_STAMP.fullmatch(words_of(name))) or words_of(name) in ("time", "ts")


def assign_roles(columns: Sequence[Column]) -> None:
    for column in columns:
        column.role = role_of(column)
    for column in _parts_of_time(columns):
        column.role = "times"
    # An even rise in the first column may be a time or a ramp, unless another column is the time.
    first = next((c for c in columns if c.seen and c.role != "settings"), None)
    if first and first.form == "number" and not first.role and not time_columns(columns):
        steps = np.diff(first.first_numbers)
        if len(steps) >= EVIDENCE_ROWS and 0 < steps.max() < 2 * steps.min():
            first.role = "times" if first.name == str(first.index) else "evenly rising"


def time_columns(columns: Sequence[Column]) -> list[Column]:
    """The columns that together give the time. Of several times, it is the fullest and first."""
    times = [c for c in columns if c.role == "times" and (c.form == "number" or _are_times(c))]
    written = [column for column in times if column.form != "number"]
    dates = [c for c in written if not any(":" in cell or len(cell) > 18 for cell in c.seen)]
    clocks = [c for c in written if all(re.match(r"\d\d?[:.]\d\d[^/]{0,13}$", t) for t in c.seen)]
    pairs = [[date, clock] for date in dates for clock in clocks if date is not clock]
    return _parts_of_time(columns) or next(iter(pairs), sorted(times, key=_gaps)[:1])


def _gaps(column: Column) -> tuple[bool, int]:
    """Whether it never changes, and how many tenths of the first cells are no times."""
    some = column.first[:100].to_pylist()
    return len(column.seen) < 2, round(10 * sum(not is_time(c) for c in some) / len(some))


def role_of(column: Column) -> Role | None:
    name, later = words_of(column.name), column.first[EVIDENCE_ROWS + 5 :]
    is_unnamed = name == str(column.index)
    if is_unnamed and column.index < 2 and len(later) > 10 and later.unique().to_pylist() == [""]:
        return "settings" if column.seen else None
    if _STAMP.fullmatch(name) or _are_times(column):
        return "times"
    if column.form == "category":
        if re.fullmatch("remarks?|comments?|notes", name):
            return "free text"
        is_id = _ID.fullmatch(name) and len(column.seen) == len(column.first) > 2
        is_unique = column.seldom_repeats() or len(column.seen) > CATEGORIES_MAX
        return "ids" if is_unique or is_id else None
    if column.form == "number" and all("inf" in cell.lower() for cell in column.seen):
        return "always infinite" if np.isinf(column.numbers(column.first, {})).any() else None
    return _numeric_role(name, column.first_numbers[:2000]) if column.form == "number" else None


def sentinel_of(column: Column) -> float | None:
    """A round number, or a row of nines, that stands far below all the others."""
    lowest, above = np.append(np.unique(column.first_numbers), [0, 0])[:2]
    is_round = re.fullmatch(r"-(\d00+|999[9.]*|32768)", f"{lowest:g}")
    return float(lowest) if is_round and above > lowest / 2 else None


def _are_times(column: Column) -> bool:
    some = list(islice(column.seen, 50))
    return sum(map(looks_like_time, some)) > 0.8 * len(some)


def _parts_of_time(columns: Sequence[Column]) -> list[Column]:
    """A year, a month, a day and so on; or the seconds and nanoseconds of a ROS time stamp."""
    left = {words_of(c.name) + f" {c.index}": c for c in columns if c.form == "number"}
    named = (next((n for n in left if re.match(f"({part}) ", n)), None) for part in _CALENDAR)
    if len(parts := [left.pop(name or "") for name in takewhile(bool, named)]) >= 3:
        return parts
    return next(([*pair] for pair in pairwise(columns) if _is_stamp(*pair)), [])


def _is_stamp(seconds: Column, nanoseconds: Column) -> bool:
    start = next(iter(seconds.seen), "")
    if not (start.isdecimal() and epoch_ticks(int(start)) == 1 and nanoseconds.form == "number"):
        return False
    whole, parts = seconds.first_numbers, nanoseconds.first_numbers
    is_fraction = len(whole) == len(parts) and not (parts % 1).any() and 1e6 < parts.max() < 1e9
    return bool(is_fraction and np.mean(np.diff(whole + parts / 1e9, prepend=0) >= 0) > 0.9)


def _numeric_role(name: str, numbers: Any) -> Role | None:
    with np.errstate(over="ignore"):
        steps = np.diff(numbers)
    rises, falls, ones = (steps > 0).sum(), (steps < 0).sum(), (steps == 1).sum()
    is_long, is_whole = len(numbers) >= EVIDENCE_ROWS, not (numbers % 1).any()
    is_ordered = rises + falls > 2 and min(rises, falls) <= 0.1 * (rises + falls)
    is_uptime = name.isdecimal() and is_whole and is_ordered and np.median(numbers) > 1e11  # In ns.
    if is_uptime or (is_ordered and all(map(epoch_ticks, numbers))):
        return "times"
    if name == "t":  # It is as often a temperature.
        return "times" if rises > max(2, 0.2 * len(steps)) and falls <= 0.01 * rises else None
    if _TIME.fullmatch(name) and (is_ordered if is_long else is_time_name(name) or not falls):
        return "times"
    is_id = _ID.fullmatch(name) and (len(set(numbers)) == len(numbers) or ones > 0.9 * len(steps))
    return "ids" if is_whole and (is_id or (is_long and ones == len(steps))) else None
