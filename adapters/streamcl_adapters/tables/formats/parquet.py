"""Parquet, through pyarrow."""

from collections.abc import Iterator
from typing import IO

import pyarrow
from pyarrow import parquet

from streamcl.errors import BadInput
from streamcl_adapters.tables.formats.rows import Columns, Item, Rows, flattened, text_of

_BATCH_ROWS = 512
_BUFFER_BYTES = 1 << 16  # Without one, each row group is read whole.


def read(file: IO[bytes], name: str) -> Rows:
    columns, line = Columns(), 0

    def items() -> Iterator[Item]:
        nonlocal line
        try:
            for batch in source.iter_batches(_BATCH_ROWS, use_threads=False):
                for record in _with_times_as_text(batch).to_pylist():
                    line += 1
                    flat = flattened(record)
                    yield columns.row(line, {key: text_of(cell) for key, cell in flat.items()})
        except (pyarrow.ArrowException, OSError) as error:
            raise BadInput(f"cannot read {name} past row {line}: {error}") from None

    try:
        source = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise BadInput(f"cannot read {name} as Parquet: {error}") from None
    return Rows(
        name=name,
        names=columns.names,
        items=items(),
        share_read=lambda: line / max(source.metadata.num_rows, 1),
        unit="row",
        absent="",
        spare={field for field in source.schema_arrow.names if field.startswith("__index_level")},
    )


def _with_times_as_text(batch: "pyarrow.RecordBatch") -> "pyarrow.RecordBatch":
    """Python's own times cannot hold nanoseconds."""
    for at, field in enumerate(batch.schema):
        if pyarrow.types.is_timestamp(field.type):
            batch = batch.set_column(at, field.name, batch.column(at).cast("string"))
    return batch
