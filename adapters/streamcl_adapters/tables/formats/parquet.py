"""Parquet, with nested fields named by their paths."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import parquet, types

from streamcl.errors import BadInput
from streamcl_adapters.tables.formats.rows import (
    COLUMNS_MAX,
    BadRow,
    Block,
    Cells,
    Columns,
    Rows,
    block_rows,
    cells_of,
)

_BUFFER_BYTES = 1 << 16  # Without one, each row group is read whole.


def read(file: IO[bytes], name: str) -> Rows:
    columns, line = Columns(), 0

    def blocks() -> Iterator[Block]:
        nonlocal line
        try:
            for batch in source.iter_batches(block_rows(len(source.schema)), use_threads=False):
                leaves = dict(_leaves(batch.to_struct_array(), ""))
                if isinstance(row := columns.row(line + 1, leaves), BadRow):
                    raise BadInput(f"{name}, row {row.line}: {row.cause}")
                cells = [pa.nulls(len(batch)) if each is None else each for each in row.cells]
                line += len(batch)
                yield Block(range(row.line, line + 1), cells)
        except (pa.ArrowException, OSError) as error:
            raise BadInput(f"cannot read {name} past row {line}: {error}") from None

    try:
        source = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise BadInput(f"cannot read {name} as Parquet: {error}") from None
    return Rows(
        name=name,
        names=columns.names,
        blocks=blocks(),
        share_read=lambda: line / max(source.metadata.num_rows, 1),
        unit="row",
        absent="",
        is_typed=True,
        spare={field for field in source.schema_arrow.names if field.startswith("__index_level")},
    )


def _leaves(cells: Cells, prefix: str) -> Iterator[tuple[str, Cells]]:
    cells = cells.dictionary_decode() if types.is_dictionary(cells.type) else cells
    kind = cells.type
    if types.is_struct(kind):
        for field, part in zip(kind, cells.flatten(), strict=True):
            yield from _leaves(part, f"{prefix}{field.name}.")
    elif types.is_map(kind):
        yield from _leaves(cells.cast(pa.list_(kind.field(0))), prefix)
    elif types.is_nested(kind):
        length = min(pc.max(pc.list_value_length(cells)).as_py() or 0, COLUMNS_MAX + 1)
        for at in range(length):
            items = pc.list_slice(cells, at, at + 1, return_fixed_size_list=True).values
            yield from _leaves(items, f"{prefix}{at}.")
    elif types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        yield prefix[:-1], cells.cast("float64") if types.is_floating(kind) else cells
    elif types.is_timestamp(kind) or types.is_decimal(kind) or "string" in str(kind):
        yield prefix[:-1], cells.cast("string")
    else:
        values = (v.decode(errors="replace") if type(v) is bytes else v for v in cells.to_pylist())
        yield prefix[:-1], cells_of(list(values))
