"""What every format gives: blocks of rows, as Arrow columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute as pc

COLUMNS_MAX = 16_500  # A model's features, and some to spare. A record that adds more is bad.
BLOCK_ROWS = 4096
BLOCK_CELLS = 1 << 18

Cells = Any
"""An Arrow array of text, numbers or booleans. A column's type may differ from block to block."""


class Row(NamedTuple):
    line: int
    cells: list[Any]


class BadRow(NamedTuple):
    line: int
    cause: str


Item = Row | BadRow | None
"""None says that a live input has nothing more just now."""


@dataclass
class Block:
    lines: Sequence[int]
    columns: list[Cells]
    bad: list[BadRow] = field(default_factory=list)
    """The rows among these that the format could not read."""

    def column(self, index: int) -> Cells:
        is_there = index < len(self.columns)
        return self.columns[index] if is_there else pa.nulls(len(self.lines), pa.string())

    def split(self, count: int) -> tuple["Block", "Block"]:
        early = sum(row.line < self.lines[count] for row in self.bad)
        return (
            Block(self.lines[:count], [cells[:count] for cells in self.columns], self.bad[:early]),
            Block(self.lines[count:], [cells[count:] for cells in self.columns], self.bad[early:]),
        )

    @cached_property
    def contents(self) -> list[bytes]:
        """Each row's cells, joined. A row's bytes do not depend on the rows around it."""
        parts = [c if c.type == pa.binary() else c.cast("string") for c in self.columns]
        parts = [cells.cast("binary") for cells in parts]
        joined = pc.binary_join_element_wise(*parts, b"\x1f", null_handling="replace")
        return [b"\n" + row.rstrip(b"\x1f") for row in joined.to_pylist()]


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user said about the file. Whatever is None is worked out."""

    wanted: Sequence[str] = ()
    """Every column that an option names, which shows where the header is."""
    known: Sequence[str] = ()
    """The features of a model that exists already."""
    features: Sequence[str] = ()
    targets: Sequence[str] = ()
    ignore: Sequence[str] = ()
    time: Sequence[str] = ()
    model_column: str | None = None
    source_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    day_first: bool | None = None
    sheet: str | None = None
    every: str | None = None
    max_age_s: float | None = None
    msg_path: Sequence[str] = ()
    encoder: str | None = None
    """If set, the rows are those of images."""
    live: bool = False
    """Pass on the rows of a slow pipe as they come."""
    follow: bool = False
    names: Sequence[str] = ()
    """For a log that lost its header when it was rotated."""


@dataclass(kw_only=True)
class Rows:
    """A table that is read once, in order. Among its blocks, None is a pause in a live input."""

    name: str
    names: list[str] = field(default_factory=list)
    blocks: Iterator[Block | None] = field(default_factory=lambda: iter(()))
    share_read: Callable[[], float | None] = lambda: None
    notes: list[str] = field(default_factory=list)
    passed: Counter[str] = field(default_factory=Counter)
    """How many lines were comments or repeats of the header, so far."""
    unit: str = "line"
    """What a row's number counts."""
    absent: str | None = None
    """If set, `names` may grow, and this is the cell of a column that a row does not reach."""
    target: str | None = None
    """The column that the format marks as the target."""
    categories: set[str] = field(default_factory=set)
    """Columns whose values are declared to be codes."""
    is_typed: bool = False
    """Whether the format has nulls and numbers of its own, so that NA and 01 are text."""
    limits: Mapping[str, tuple[float, float]] | None = None
    """If set, what a column's -inf and +inf stand for. In other columns they are missing."""
    spare: set[str] = field(default_factory=set)
    """Columns that are features only if the user asks."""
    is_regular: bool = True
    """Whether opening it again gives the same rows."""
    image: Callable[[int], Any] | None = None
    """If set, a row's x is the image that this gives for its number. Ask in the rows' order."""


class Columns:
    """Lines up records whose keys may differ, adding to `names` as new ones come."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(dict.fromkeys(names))
        self._known = set(self.names)

    def row(self, line: int, record: Mapping[str, Any]) -> Row | BadRow:
        if not self._known.issuperset(record):
            new = [name for name in record if name not in self._known]
            if len(self.names) + len(new) > COLUMNS_MAX:
                return BadRow(line, f"its fields would make over {COLUMNS_MAX:,} columns")
            self.names += new
            self._known.update(new)
        return Row(line, list(map(record.get, self.names)))


def in_blocks(items: Iterable[Item]) -> Iterator[Block | None]:
    """For the formats whose libraries give a record at a time."""
    held: list[Row | BadRow] = []
    for item in items:
        held += filter(None, [item])
        width = len(item.cells) if isinstance(item, Row) else 1
        if held and (item is None or len(held) >= block_rows(width)):
            yield _block(held)
            held = []
        if item is None:
            yield None
    if held:
        yield _block(held)


def block_rows(width: int) -> int:
    return min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1) + 1)


def cells_of(values: Sequence[Any]) -> Cells:
    """Floats and bytes keep their type, and all else is text."""
    if set(map(type, values)) - {type(None)} in ({float}, {bytes}, {str}):
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def text_of(value: object) -> str:
    return "" if value is None else str(value)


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


def _block(items: Sequence[Row | BadRow]) -> Block:
    rows = [item for item in items if isinstance(item, Row)]
    columns = list(map(cells_of, zip_longest(*(row.cells for row in rows))))
    return Block([row.line for row in rows], columns, [r for r in items if isinstance(r, BadRow)])
