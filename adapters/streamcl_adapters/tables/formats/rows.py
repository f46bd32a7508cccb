"""What every format gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

COLUMNS_MAX = 16_500  # A model's features, and some to spare. A record that adds more is bad.


class Row(NamedTuple):
    line: int
    cells: list[str]


class BadRow(NamedTuple):
    line: int
    cause: str


Item = Row | BadRow | None
"""None says that a live input has nothing more just now."""


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user said about the file. Whatever is None is worked out."""

    wanted: Sequence[str] = ()
    """Every column that an option names, which shows where the header is."""
    features: Sequence[str] = ()
    targets: Sequence[str] = ()
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    every: str | None = None
    max_age_s: float | None = None
    live: bool = False
    """Pass on the rows of a slow pipe as they come."""
    follow: bool = False
    names: Sequence[str] = ()
    """For a log that lost its header when it was rotated."""


@dataclass(kw_only=True)
class Rows:
    """A table that is read once, in order."""

    name: str
    names: list[str]
    items: Iterator[Item]
    share_read: Callable[[], float | None] = lambda: None
    notes: list[str] = field(default_factory=list)
    unit: str = "line"
    """What a row's number counts."""
    absent: str | None = None
    """If set, `names` may grow, and this is the cell of a column that a row does not reach."""
    target: str | None = None
    """The column that the format marks as the target."""
    categories: set[str] = field(default_factory=set)
    """Columns whose numbers are declared to be codes."""
    spare: set[str] = field(default_factory=set)
    """Columns that are features only if the user asks."""
    is_regular: bool = True
    """Whether opening it again gives the same rows."""


class Columns:
    """Lines up records whose keys may differ, adding to `names` as new ones come."""

    def __init__(self, absent: str = "") -> None:
        self.names: list[str] = []
        self._known: set[str] = set()
        self._absent = absent

    def row(self, line: int, record: dict[str, str]) -> Row | BadRow:
        if not self._known.issuperset(record):
            new = [name for name in record if name not in self._known]
            if len(self.names) + len(new) > COLUMNS_MAX:
                return BadRow(line, f"its fields would make over {COLUMNS_MAX:,} columns")
            self.names += new
            self._known.update(new)
        return Row(line, [record.get(name, self._absent) for name in self.names])


def text_of(value: object) -> str:
    """A typed value as a cell, from which a number is read back exactly.

    >>> text_of(0.1), text_of(None), text_of(b"low"), text_of(True)
    ('0.1', '', 'low', 'True')
    """
    if value is None:
        return ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def flattened(record: object, prefix: str = "") -> dict[str, object]:
    """Nested maps and lists as one map, whose keys are paths.

    >>> flattened({"imu": {"acc": [1, 2]}, "on": True})
    {'imu.acc.0': 1, 'imu.acc.1': 2, 'on': True}
    """
    if not isinstance(record, dict | list | tuple):
        return {prefix[:-1]: record}
    flat: dict[str, object] = {}
    for key, value in record.items() if isinstance(record, dict) else enumerate(record):
        if isinstance(value, dict | list | tuple):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
