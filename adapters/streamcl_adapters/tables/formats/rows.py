"""What every format gives: blocks of rows, as Arrow columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, zip_longest
from operator import not_
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput
from streamcl_adapters.tables.options import ReadOptions

COLUMNS_MAX = 16_500  # A model's features, and some to spare. A record that adds more is bad.
BLOCK_ROWS = 4096
BLOCK_CELLS = 1 << 18

Cells = Any
"""An Arrow array of text, numbers or booleans. A column's type may differ from block to block."""
Fields = Mapping[str, Any] | str
"""A record's values by name, or why it cannot be read."""
Record = tuple[int, Fields]


class BadRow(NamedTuple):
    line: int
    cause: str


@dataclass
class Block:
    lines: Sequence[int]
    columns: list[Cells]
    bad: list[BadRow] = field(default_factory=list)  # Rows between these, which had no cells.
    faults: dict[int, str] = field(default_factory=dict)  # The first bad cell found in each row.
    infinite: set[int] = field(default_factory=set)  # The rows that have an infinite value.

    def column(self, index: int) -> Cells:
        is_there = index < len(self.columns)
        return self.columns[index] if is_there else pa.nulls(len(self.lines), pa.string())

    def every_bad(self) -> list[BadRow]:
        return sorted(self.bad + [BadRow(self.lines[row], why) for row, why in self.faults.items()])

    @cached_property
    def contents(self) -> list[bytes]:
        """Each row's cells, joined. A row's bytes do not depend on the rows around it."""
        parts = [c if c.type == pa.binary() else c.cast("string") for c in self.columns]
        parts = [cells.cast("binary") for cells in parts]
        joined = pc.binary_join_element_wise(*parts, b"\x1f", null_handling="replace")
        return [b"\n" + row.rstrip(b"\x1f") for row in joined.to_pylist()]


class Rows(ExitStack):
    """A table that is read once, in order. A format fills it in, and gives it what to close."""

    blocks: Iterator[Block | None]  # None is a pause in a live input.
    unit = "line"  # What a row's number counts.
    absent: str | None = None  # If set, `names` may grow, and a row has this for what it lacks.
    target: str | None = None  # The column that the format marks as the target.
    is_typed = False  # Whether the format has nulls and numbers, so that NA and 01 are text.
    is_localised = False  # Whether every number is text that may have a decimal comma.
    is_regular = True  # Whether opening it again gives the same rows.
    limits: Mapping[str, tuple[float, float]] | None = None
    """If set, what a column's -inf and +inf stand for. In other columns they are missing."""
    image: Callable[[int], Any] | None = None
    """If set, a row's x is the image that this gives for its number. Ask in the rows' order."""

    def __init__(self, options: ReadOptions) -> None:
        super().__init__()
        self.options = options
        self.name = "standard input" if options.file == "-" else options.file
        self.names: list[str] = []
        self.notes: list[str] = []
        self.passed = Counter[str]()  # The comments and the repeats of the header, so far.
        self.categories: set[str] = set()  # Columns whose values are declared to be codes.
        self.spare: set[str] = set()  # Columns that are features only if the user asks.
        self.share_read: Callable[[int], float | None] = lambda line: None

    def check_width(self, count: int) -> None:
        if count > COLUMNS_MAX:
            raise BadInput(f"{self.name} has over {COLUMNS_MAX:,} values in a row; remove some")

    def in_blocks(self, records: Iterable[Record | None]) -> Iterator[Block | None]:
        """Gather records into blocks, which end at each pause. New fields become columns."""
        for is_pause, run in groupby(records, not_):
            yield from (None for _ in run) if is_pause else ()
            while (block := self._block(filter(None, run))).lines or block.bad:
                yield block

    def _block(self, records: Iterable[Record]) -> Block:
        """Take records until a block is full."""
        known, lines, values, bad = set(self.names), list[int](), [], []
        for line, fields in records:
            if not (isinstance(fields, str) or known.issuperset(fields)):
                if len(known.union(fields)) > COLUMNS_MAX:
                    fields = f"its fields would make over {COLUMNS_MAX:,} columns"
                else:
                    self.names += [name for name in fields if name not in known]
                    known.update(fields)
            if isinstance(fields, str):
                bad.append(BadRow(line, fields))
            else:
                lines.append(line)
                values.append(list(map(fields.get, self.names)))
            if len(lines) + len(bad) >= block_rows(len(known)):
                break
        return Block(lines, list(map(_cells_of, zip_longest(*values))), bad)


def block_rows(width: int) -> int:
    return min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1) + 1)


def _cells_of(values: Sequence[Any]) -> Cells:
    """Make a column, in which floats and bytes keep their type and all else is text."""
    if set(map(type, values)) - {type(None)} in ({float}, {bytes}, {str}):
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def text_of(value: object) -> str:
    return "" if value is None else str(value)


def texts_of(cells: Cells) -> Cells:
    """Give cells as text without surrounding spaces, which is empty where a cell is null."""
    cells = pc.if_else(cells.is_nan(), None, cells) if cells.type == pa.float64() else cells
    return pc.utf8_trim_whitespace(cells.cast("string")).fill_null("")
