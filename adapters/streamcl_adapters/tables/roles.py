"""Tells which columns are times or ids, and what kind of model a target needs."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, Literal

import numpy as np

from streamcl.results import Kind
from streamcl_adapters.tables.cells import CODES_MAX, Column
from streamcl_adapters.tables.header import folded
from streamcl_adapters.tables.times import epoch_ticks, looks_like_time

CATEGORIES_MAX = 1000  # A model takes no more for one feature.
_EVIDENCE_ROWS = 20  # Fewer show no pattern.
_BALANCED_MAX = 100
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
_CLASS = re.compile(r"(.*\.)?(class|label|category|activity|object|gesture|species)(\.?id)?")

Role = Literal["time", "id", "remarks", "settings", "infinite"]
REASONS: dict[Role, str] = {
    "time": "times",
    "id": "ids",
    "remarks": "free text",
    "settings": "settings beside the first rows",
    "infinite": "always infinite",
}


def is_time_name(name: str) -> bool:
    """Whether the name is enough, where there is no run of values to judge by."""
    return bool(_SURE_TIME.fullmatch(_words(name))) or _words(name) in ("time", "ts")


def roles_of(columns: Sequence[Column]) -> dict[str, Role]:
    """What keeps each column from being a feature, where something does."""
    roles: dict[str, Role] = {}
    before = None
    for column in columns:
        if before and is_stamp(before, column):
            roles[before.name] = roles[column.name] = "time"
        elif role := role_of(column, is_first=before is None):
            roles[column.name] = role
        if column.seen and roles.get(column.name) != "settings":
            before = column
    return roles


def role_of(column: Column, is_first: bool = False) -> Role | None:
    name, some = _words(column.name), list(islice(column.seen, 50))
    is_unnamed, later = name == str(column.index), column.first[_SETTINGS_ROWS:]
    if is_unnamed and is_first and some and len(later) > 10 and later.unique().to_pylist() == [""]:
        return "settings"
    if _SURE_TIME.fullmatch(name) or sum(map(looks_like_time, some)) > 0.8 * len(some):
        return "time"
    if _REMARKS.fullmatch(name) and column.form != "number":
        return "remarks"
    if column.form == "category":
        is_unique = column.seldom_repeats() or len(column.seen) > CATEGORIES_MAX
        is_id = _ID.fullmatch(name) and len(column.seen) == len(column.first) > 2
        return "id" if is_unique or is_id else None
    if column.form != "number":
        return None
    if all("inf" in cell.lower() for cell in some) and column.numbers(column.first).faults:
        return None if len(column.first_numbers()) else "infinite"
    return _numeric_role(name, column.first_numbers()[:2000], is_first)


def is_stamp(seconds: Column, nanoseconds: Column) -> bool:
    """Whether two columns are the halves of a ROS time stamp."""
    start = next(iter(seconds.seen), "")
    if not (start.isdecimal() and epoch_ticks(int(start)) == 1 and nanoseconds.form == "number"):
        return False
    whole, parts = seconds.first_numbers(), nanoseconds.first_numbers()
    is_fraction = len(whole) == len(parts) and not (parts % 1).any() and 1e6 < parts.max() < 1e9
    return bool(is_fraction and np.mean(np.diff(whole + parts / 1e9, prepend=0) >= 0) > 0.9)


def kind_of(target: Column, holds_codes: bool) -> tuple[Kind, str]:
    """The kind of model that would predict this column, and why."""
    if target.form != "number":
        return "classifier", "holds true and false" if target.form == "boolean" else "holds text"
    numbers = set(target.first_numbers().tolist())
    if holds_codes:
        return "classifier", "is declared as a list of values"
    if not all(number.is_integer() for number in numbers):
        return "regressor", "holds fractions"
    if len(numbers) <= CODES_MAX:
        return "classifier", f"holds no more than {CODES_MAX} different whole numbers"
    if _CLASS.fullmatch(_words(target.name)) and len(numbers) <= target.seen.total() / 5:
        return "classifier", "is named like a class, and its whole numbers repeat"
    if _is_balanced(target, numbers):
        return "classifier", "counts up from 0 or 1, with each number about as common as the next"
    return "regressor", f"holds over {CODES_MAX} different whole numbers"


def sentinel_of(column: Column) -> float | None:
    """A number that loggers write for a missing reading, if it stands far below all the others."""
    numbers: list[float] = [n for n in np.unique(column.first_numbers())[:2].tolist() if n < 0]
    if numbers and numbers[0] in _SENTINELS and (len(numbers) == 1 or numbers[1] > numbers[0] / 2):
        return numbers[0]
    return None


def _is_balanced(target: Column, numbers: set[float]) -> bool:
    fewest, most = min(target.seen.values()), max(target.seen.values())
    is_full = min(numbers) in (0, 1) and max(numbers) - min(numbers) == len(numbers) - 1
    return is_full and len(numbers) <= _BALANCED_MAX and _EVIDENCE_ROWS <= fewest >= most / 1.5


def _numeric_role(name: str, numbers: Any, is_first: bool) -> Role | None:
    with np.errstate(over="ignore"):
        steps = np.diff(numbers)
    rises, falls, ones = (steps > 0).sum(), (steps < 0).sum(), (steps == 1).sum()
    is_long, is_whole = len(numbers) >= _EVIDENCE_ROWS, not (numbers % 1).any()
    is_ordered = min(rises, falls) <= 0.1 * (rises + falls) and (rises + falls > 0 or not is_long)
    if _MAYBE_TIME.fullmatch(name) and is_ordered and (is_long or is_time_name(name) or not falls):
        return "time"
    if name in ("minutes", "hours") and is_long and not falls and 20 * numbers[0] < numbers[-1]:
        return "time"  # An hour meter does not start from 0.
    if name == "t" and rises > max(2, 0.2 * len(steps)) and falls <= 0.01 * rises:
        return "time"
    if rises > 2 and is_ordered and all(map(epoch_ticks, numbers)):
        return "time"
    if _ID.fullmatch(name) and is_whole:
        is_unique = len(set(numbers)) == len(numbers) and (is_long or len(name) > 1)
        if is_unique or (is_long and ones >= 0.9 * len(steps)):
            return "id"
    if is_long and is_whole and ones == len(steps):
        return "id"
    if is_long and is_first and rises == len(steps) and steps.max() < 1.1 * steps.min():
        return "time"
    is_uptime = name.isdecimal() and is_long and is_whole and np.median(numbers) > 1e11  # In ns.
    return "time" if is_uptime and rises > 0.9 * len(steps) else None


def _words(name: str) -> str:
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
