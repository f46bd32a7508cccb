"""Parquet, with nested fields named by their paths."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import parquet, types

from streamcl.errors import brief
from streamcl.samples import index_columns
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Block, Cells, Rows, block_rows
from streamcl_adapters.tables.header import distinct

_BUFFER_BYTES = 1 << 16  # Without one, each row group is read whole.


def read(file: IO[bytes], rows: Rows) -> None:
    source = parquet.ParquetFile(
        file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    rows.blocks, rows.unit, rows.absent, rows.is_typed = _blocks(source, rows), "row", "", True
    rows.spare = index_columns(source.schema_arrow)
    rows.share_read = lambda line: line / source.metadata.num_rows


def _blocks(source: parquet.ParquetFile, rows: Rows) -> Iterator[Block]:
    lines = range(1, 1)
    for at in range(source.num_row_groups):
        group = source.metadata.row_group(at)
        chunks = [group.column(column) for column in range(group.num_columns)]
        rows.check_width(width := sum(c.num_values for c in chunks) // max(group.num_rows, 1))
        for batch in source.iter_batches(block_rows(width), [at], use_threads=False):
            found = [*islice(_leaves(batch.to_struct_array(), "", rows), COLUMNS_MAX + 1)]
            leaves = dict(zip(distinct([n for n, _ in found]), (c for _, c in found), strict=True))
            lines = range(lines.stop, lines.stop + len(batch))
            rows.names[:] = dict.fromkeys([*rows.names, *leaves])
            rows.check_width(len(rows.names))
            if len(chunks) == len(found) == batch.num_columns:
                for chunk, (name, cells) in zip(chunks, found, strict=True):
                    _check_range(name, cells, chunk.statistics)
            yield Block(lines, [leaves.get(name) or pa.nulls(len(batch)) for name in rows.names])


def _check_range(name: str, cells: Cells, stated: Any) -> None:
    """Check a column against the range that the file states, since most have no checksums."""
    if types.is_floating(cells.type) and stated and isinstance(stated.min, float):
        for value in pc.min_max(cells).as_py().values():
            if value is not None and (value < stated.min or value > stated.max):
                raise ValueError(f"{brief(name)} has {value:g}, outside the range that it states")


def _leaves(cells: Cells, prefix: str, rows: Rows) -> Iterator[tuple[str, Cells]]:
    cells = cells.dictionary_decode() if types.is_dictionary(cells.type) else cells
    cells = cells.storage if isinstance(cells, pa.FixedShapeTensorArray) else cells
    kind = cells.type
    if types.is_struct(kind):
        for field, part in zip(kind, cells.flatten(), strict=True):
            yield from _leaves(part, f"{prefix}{field.name}.", rows)
    elif types.is_map(kind):
        for key in cells.keys.unique():
            yield from _leaves(pc.map_lookup(cells, key, "last"), f"{prefix}{key}.", rows)
    elif types.is_nested(kind):
        rows.check_width(length := pc.max(pc.list_value_length(cells)).as_py() or 0)
        for at in range(length):
            items = pc.list_slice(cells, at, at + 1, return_fixed_size_list=True).values
            yield from _leaves(items, f"{prefix}{at}.", rows)
    elif types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        yield prefix[:-1], cells.cast("float64") if types.is_floating(kind) else cells
    elif types.is_timestamp(kind) or types.is_decimal(kind) or "string" in str(kind):
        yield prefix[:-1], cells.cast("string")
    else:
        values = [v.decode(errors="replace") if type(v) is bytes else v for v in cells.to_pylist()]
        yield prefix[:-1], pa.array([None if v is None else str(v) for v in values], pa.string())
