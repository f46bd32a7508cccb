"""numpy's npz and npy files, read a block at a time and never unpickled."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.rows import Block, Cells, Rows, block_rows

_INPUTS = ("x", "X", "data", "features", "x_train", "X_train")
_TARGETS = ("y", "Y", "labels", "label", "target", "y_train")
_NAMES = ("feature_names", "columns", "names")


def read(files: Mapping[str, IO[bytes]], rows: Rows) -> None:
    """The arrays that have a row for each sample, side by side."""
    arrays = {key: a for key, file in files.items() if (a := _mapped(file)) is not None}
    for key in sorted(files.keys() - arrays.keys()):
        if key in (*_INPUTS, *_TARGETS) or not arrays:
            advice = "which is not safe to read; save it with .astype(str)"
            raise BadInput(f"array {brief(key)} of {rows.name} is pickled, {advice}")
        rows.notes.append(f"Left out the array {brief(key)}, which is pickled.")
    inputs = next((key for key in _INPUTS if key in arrays), None)
    count = len(arrays[inputs]) if inputs else max(map(len, arrays.values()))
    given = next((arrays.pop(key) for key in _NAMES if key in arrays and inputs), ())
    for key in [key for key in arrays if len(arrays[key]) != count]:
        rows.notes.append(f"Left out the array {brief(key)}, of {len(arrays.pop(key)):,} rows.")
    rows.check_width(sum(map(_width, arrays.values())))
    rows.target = next((key for key in _TARGETS if key in arrays), None)
    for key, array in arrays.items():
        prefix = "" if key == inputs or len(arrays) == 1 else f"{key}."
        own = [f"{prefix}{at}" for at in range(_width(array))]
        if key == inputs and len(given) == len(own):
            own = list(map(str, _columns(given)[0].to_pylist()))
        own = array.dtype.names or ([key] if len(own) == 1 and key != inputs else own)
        rows.names += own
        if inputs and rows.target and key != inputs and _width(arrays[inputs]) > 1:
            rows.spare.update(own)
    rows.blocks = _blocks([files[key] for key in arrays], count, block_rows(len(rows.names)))
    rows.unit, rows.is_typed, rows.share_read = "row", True, lambda line: line / count


def _blocks(files: Sequence[IO[bytes]], count: int, step: int) -> Iterator[Block]:
    """Map the files anew for each block, since pages stay in memory while a mapping lasts."""
    for at in range(0, count, step):
        columns = [cells for file in files for cells in _columns(_mapped(file)[at : at + step])]
        yield Block(range(1, count + 1)[at : at + step], columns)


def _mapped(file: IO[bytes]) -> Any:
    """Map an array into memory, or give None if it is pickled."""
    try:
        return np.atleast_1d(np.load(file.name, mmap_mode="r", allow_pickle=False))
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        return None


def _width(array: Any) -> int:
    return len(array.dtype.names or ()) or math.prod(array.shape[1:])


def _columns(array: Any) -> list[Cells]:
    if array.dtype.names:
        return [_columns(array[name])[0] for name in array.dtype.names]
    if array.dtype.kind == "S":
        array = np.char.decode(array, errors="replace")
    kind = {"f": float, "i": np.int64, "u": np.uint64, "b": bool}.get(array.dtype.kind, str)
    return list(map(pa.array, np.ascontiguousarray(array.reshape(len(array), -1).T, kind)))
