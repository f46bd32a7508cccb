"""Tells which columns are times or ids, and what kind of model a target needs."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from streamcl.results import Kind
from streamcl_adapters.tables.cells import CODES_MAX, Column
from streamcl_adapters.tables.header import folded
from streamcl_adapters.tables.times import epoch_ticks, looks_like_time

CATEGORIES_MAX = 1000  # A model takes no more for one feature.
_EVIDENCE_ROWS = 20  # Fewer show no pattern.
_BALANCED_MAX = 100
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

Role = Literal["time", "id", "remarks"]
REASONS: dict[Role, str] = {"time": "times", "id": "ids", "remarks": "free text"}


def is_time_name(name: str) -> bool:
    """Whether the name is enough, where there is no run of values to judge by."""
    return bool(_SURE_TIME.fullmatch(_words(name))) or _words(name) in ("time", "ts")


def role_of(column: Column, cells: Sequence[str]) -> Role | None:
    """What keeps a column from being a feature, given its first cells in order."""
    name = _words(column.name)
    if _SURE_TIME.fullmatch(name):
        return "time"
    some = list(column.seen)[:50]
    if sum(map(looks_like_time, some)) > 0.8 * len(some):
        return "time"
    if _REMARKS.fullmatch(name) and column.form != "number":
        return "remarks"
    if column.form == "category":
        is_unique = column.seldom_repeats() or len(column.seen) > CATEGORIES_MAX
        is_id = _ID.fullmatch(name) and len(column.seen) == len(cells) > 2
        return "id" if is_unique or is_id else None
    if column.form != "number":
        return None
    return _numeric_role(name, column, column.numbers(cells[:2000]))


def kind_of(target: Column, holds_codes: bool) -> tuple[Kind, str]:
    """The kind of model that would predict this column, and why."""
    if target.form != "number":
        return "classifier", "holds true and false" if target.form == "boolean" else "holds text"
    numbers = set(target.numbers())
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
    numbers = sorted(set(column.numbers(c for c in column.seen if c.startswith("-"))))[:2]
    if numbers and numbers[0] in _SENTINELS and (len(numbers) == 1 or numbers[1] > numbers[0] / 2):
        return numbers[0]
    return None


def _is_balanced(target: Column, numbers: set[float]) -> bool:
    fewest, most = min(target.seen.values()), max(target.seen.values())
    is_full = min(numbers) in (0, 1) and max(numbers) - min(numbers) == len(numbers) - 1
    return is_full and len(numbers) <= _BALANCED_MAX and _EVIDENCE_ROWS <= fewest >= most / 1.5


def _numeric_role(name: str, column: Column, numbers: Sequence[float]) -> Role | None:
    steps = [after - before for before, after in pairwise(numbers)]
    rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    is_long = len(numbers) >= _EVIDENCE_ROWS
    is_ordered = min(rises, falls) <= 0.1 * (rises + falls) and (rises + falls > 0 or not is_long)
    is_whole = all(number.is_integer() for number in numbers)
    if _MAYBE_TIME.fullmatch(name) and is_ordered and (is_long or is_time_name(name) or not falls):
        return "time"
    if name == "t" and rises > max(2, 0.2 * len(steps)) and falls <= 0.01 * rises:
        return "time"
    if numbers and all(map(epoch_ticks, numbers)) and rises > 2 and is_ordered:
        return "time"
    if _ID.fullmatch(name) and is_whole:
        is_unique = len(set(numbers)) == len(numbers) and (is_long or len(name) > 1)
        if is_unique or (is_long and steps.count(1) >= 0.9 * len(steps)):
            return "id"
    if is_long and is_whole and steps.count(1) == len(steps):
        return "id"
    if is_long and column.index == 0 and rises == len(steps) and max(steps) < 1.1 * min(steps):
        return "time"
    return None


def _words(name: str) -> str:
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
