"""numpy's npz and npy files, read a block at a time and never unpickled."""

import math
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Block, Cells, Rows, block_rows

_INPUTS = ("x", "X", "data", "features", "x_train", "X_train")
_TARGETS = ("y", "Y", "labels", "label", "target", "y_train")
_NAMES = ("feature_names", "columns", "names")


def read(files: Mapping[str, IO[bytes]], name: str) -> Rows:
    """The arrays that have a row for each sample, side by side."""
    arrays = {key: a for key, file in files.items() if (a := _mapped(file)) is not None}
    pickled = [key for key in files if key not in arrays]
    if needed := [key for key in pickled if key in (*_INPUTS, *_TARGETS) or not arrays]:
        raise BadInput(
            f"array {brief(needed[0])} of {name} is pickled, which is not safe to read; "
            "save it with .astype(str)"
        )
    inputs = next((key for key in _INPUTS if key in arrays), None)
    main = arrays[inputs or max(arrays, key=lambda key: len(arrays[key]))]
    given = next((arrays.pop(key) for key in _NAMES if key in arrays and inputs), ())
    notes = [f"Left out the array {brief(key)}, which is pickled." for key in pickled]
    for key in [key for key in arrays if len(arrays[key]) != len(main)]:
        notes.append(f"Left out the array {brief(key)}, which has {len(arrays.pop(key)):,} rows.")
    if sum(map(_width, arrays.values())) > COLUMNS_MAX:
        raise BadInput(f"{name} has over {COLUMNS_MAX:,} values in each row")
    target = next((key for key in _TARGETS if key in arrays), None)
    names: list[str] = []
    spare: set[str] = set()
    for key, array in arrays.items():
        prefix = "" if key == inputs or len(arrays) == 1 else f"{key}."
        own = [*(array.dtype.names or (f"{prefix}{at}" for at in range(_width(array))))]
        if key == inputs and len(given) == len(own) and not array.dtype.names:
            own = list(map(str, _columns(given)[0].to_pylist()))
        elif len(own) == 1 and key != inputs and not array.dtype.names:
            own = [key]
        names += own
        if inputs and target and array is not main and _width(main) > 1:
            spare.update(own)
    start, step = 0, block_rows(len(names))

    def blocks() -> Iterator[Block]:
        nonlocal start
        for start in range(0, len(main), step):
            # A mapping of its own for each block, since pages stay in memory while it lasts.
            parts = [_mapped(files[key])[start : start + step] for key in arrays]
            lines = range(start + 1, start + len(parts[0]) + 1)
            yield Block(lines, [cells for part in parts for cells in _columns(part)])

    rows = Rows(name=name, names=names, blocks=blocks(), unit="row", is_typed=True, spare=spare)
    rows.notes, rows.target, rows.share_read = notes, target, lambda: start / max(len(main), 1)
    return rows


def _mapped(file: IO[bytes]) -> Any:
    """None if it is pickled."""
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
