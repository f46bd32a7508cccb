"""A row as a sample. Its values stay in Arrow columns until someone asks for that one row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec import Struct

from streamcl.samples import as_records
from streamcl_adapters.tables.formats.rows import Block, text_of

_COLUMNAR_ROWS_MIN = 64  # Fewer are quicker as dicts.


@dataclass(eq=False)
class Inputs:
    """The features of a block's rows."""

    table: pa.Table

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        values = (
            c.to_pylist() if c.null_count else c.to_numpy().tolist() for c in self.table.columns
        )
        return as_records(dict(zip(self.table.column_names, values, strict=True)), len(self.table))


@dataclass(slots=True, eq=False)
class RowFeatures(Mapping[str, Any]):
    inputs: Inputs
    row: int

    def __getitem__(self, name: str) -> Any:
        return self.inputs.records[self.row][name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.inputs.records[self.row])

    def __len__(self) -> int:
        return len(self.inputs.records[self.row])


class RowCells(Struct, gc=False):
    """A row as the file has it."""

    block: Block
    row: int

    def __getitem__(self, index: int) -> str:
        return text_of(self.block.column(index)[self.row].as_py())

    def __bytes__(self) -> bytes:
        return self.block.contents[self.row]


_NO_CELLS = RowCells(Block([0], []), 0)


class Sample(NamedTuple):
    line: int
    x: Mapping[str, Any]
    y: Any
    """None if the row has no label."""
    cells: RowCells
    time: float | None = None
    model: str | None = None
    source: str | None = None
    task: str | None = None

    def detached(self) -> "Sample":
        """A copy to keep for long, which does not hold its whole block in memory."""
        return self._replace(x=records_of([self])[0], cells=_NO_CELLS)


def records_of(samples: Sequence[Sample]) -> list[Any]:
    """Each sample's x as a plain value."""
    return [x.inputs.records[x.row] if type(x := s.x) is RowFeatures else x for s in samples]


def inputs_of(samples: Sequence[Sample]) -> Any:
    """The samples' xs, in the form that a model reads fastest."""
    xs: list[Any] = [sample.x for sample in samples]
    if len(xs) < _COLUMNAR_ROWS_MIN or set(map(type, xs)) != {RowFeatures}:
        return records_of(samples)
    parts = [own.table.take([x.row for x in run]) for own, run in groupby(xs, attrgetter("inputs"))]
    return pa.concat_tables(parts, promote_options="default")
