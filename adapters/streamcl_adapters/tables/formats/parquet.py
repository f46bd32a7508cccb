"""Parquet, with nested fields named by their paths."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import parquet, types

from streamcl.errors import BadInput
from streamcl.samples import index_columns
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Block, Cells, Rows, block_rows

_BUFFER_BYTES = 1 << 16  # Without one, each row group is read whole.


def read(file: IO[bytes], rows: Rows) -> None:
    source = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    rows.blocks, rows.unit, rows.absent, rows.is_typed = _blocks(source, rows), "row", "", True
    rows.spare = index_columns(source.schema_arrow)
    rows.share_read = lambda line: line / source.metadata.num_rows


def _blocks(source: parquet.ParquetFile, rows: Rows) -> Iterator[Block]:
    lines = range(1, 1)
    for batch in source.iter_batches(block_rows(len(source.schema)), use_threads=False):
        leaves = dict(_leaves(batch.to_struct_array(), ""))
        lines = range(lines.stop, lines.stop + len(batch))
        rows.names[:] = dict.fromkeys([*rows.names, *leaves])
        if len(rows.names) > COLUMNS_MAX:
            raise BadInput(f"{rows.name} has over {COLUMNS_MAX:,} values in row {lines.start}")
        yield Block(lines, [leaves.get(name) or pa.nulls(len(batch)) for name in rows.names])


def _leaves(cells: Cells, prefix: str) -> Iterator[tuple[str, Cells]]:
    cells = cells.dictionary_decode() if types.is_dictionary(cells.type) else cells
    kind = cells.type
    if types.is_struct(kind):
        for field, part in zip(kind, cells.flatten(), strict=True):
            yield from _leaves(part, f"{prefix}{field.name}.")
    elif types.is_map(kind):
        yield from _leaves(cells.cast(pa.list_(kind.field(0))), prefix)
    elif types.is_nested(kind):
        for at in range(min(pc.max(pc.list_value_length(cells)).as_py() or 0, COLUMNS_MAX + 1)):
            items = pc.list_slice(cells, at, at + 1, return_fixed_size_list=True).values
            yield from _leaves(items, f"{prefix}{at}.")
    elif types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        yield prefix[:-1], cells.cast("float64") if types.is_floating(kind) else cells
    elif types.is_timestamp(kind) or types.is_decimal(kind) or "string" in str(kind):
        yield prefix[:-1], cells.cast("string")
    else:
        values = [v.decode(errors="replace") if type(v) is bytes else v for v in cells.to_pylist()]
        yield prefix[:-1], pa.array([None if v is None else str(v) for v in values], pa.string())
