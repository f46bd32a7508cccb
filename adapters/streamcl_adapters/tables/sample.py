"""A row as a sample. Its values stay in Arrow columns until someone asks for that one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from streamcl.samples import as_records
from streamcl_adapters.tables.formats.rows import Block, text_of

COLUMNAR_ROWS_MIN = 64  # Fewer are quicker as dicts.


@dataclass(eq=False)
class Batch:
    """A block's rows as the file has them, and their features."""

    block: Block
    features: pa.Table

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        table, count = self.features, len(self.features) or len(self.block.lines)
        values = (c.to_pylist() if c.null_count else c.to_numpy().tolist() for c in table.columns)
        return as_records(dict(zip(table.column_names, values, strict=True)), count)

    def part(self, rows: list[int]) -> pa.Table:
        is_unbroken = rows[-1] - rows[0] == len(rows) - 1
        return self.features[rows[0] : rows[-1] + 1] if is_unbroken else self.features.take(rows)


class Sample(Struct, gc=False):
    line: int
    y: Any  # None if the row has no label.
    time: float | None
    model: str | None
    source: str | None
    task: str | None
    batch: Batch
    row: int
    own_x: Any = None  # In place of the batch's.
    future: Any = None  # For a forecast, the inputs that are known ahead: a mapping for each lead.

    @property
    def x(self) -> Any:
        return self.batch.records[self.row] if self.own_x is None else self.own_x

    def cell(self, index: int) -> str:
        return text_of(self.batch.block.column(index)[self.row].as_py()).strip()

    def detached(self) -> "Sample":
        """A copy to keep for long, which does not hold its whole block in memory."""
        return replace(self, batch=_NO_BATCH, own_x=self.x)


_NO_BATCH = Batch(Block([], []), pa.table({}))


def inputs_of(samples: Sequence[Sample]) -> Any:
    """The samples' xs, in the form that a model reads fastest."""
    if len(samples) < COLUMNAR_ROWS_MIN or any(s.own_x is not None for s in samples):
        return [sample.x for sample in samples]
    runs = groupby(samples, attrgetter("batch"))
    parts = [batch.part([sample.row for sample in run]) for batch, run in runs]
    return pa.concat_tables(parts, promote_options="default")


def compacted(samples: Sequence[Sample]) -> list[Sample]:
    """Copy samples to keep for long, as `detached` does. The values of many stay in columns."""
    if isinstance(xs := inputs_of(samples), list):
        return [sample.detached() for sample in samples]
    batch = Batch(_NO_BATCH.block, xs.take(list(range(len(samples)))))
    return [replace(sample, batch=batch, row=row) for row, sample in enumerate(samples)]
