"""numpy's npz and npy files, read a row at a time and never unpickled."""

import math
import zlib
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import IO
from zipfile import BadZipFile

import numpy as np
from numpy.lib import format as npy

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Item, Row, Rows, text_of

_CHUNK_BYTES = 1 << 16
_WHOLE_BYTES_MAX = 1 << 30  # An array in Fortran order has no rows to read one by one.
_INPUTS = ("x", "X", "data", "features", "x_train", "X_train")
_TARGETS = ("y", "Y", "labels", "label", "target", "y_train")
_NAMES = ("feature_names", "columns", "names")


class _Array:
    def __init__(self, file: IO[bytes], what: str) -> None:
        self._file, self._what = file, what
        try:
            is_old = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = header(file)
        except (ValueError, BadZipFile, zlib.error) as error:
            raise BadInput(f"cannot read {what}: {error}") from None
        self.length = self.shape[0] if self.shape else 0
        self.width = len(self.dtype.names or ()) or math.prod(self.shape[1:])

    def rows(self) -> Iterator[list[str]]:
        if self.dtype.hasobject:
            raise BadInput(
                f"{self._what} is pickled, which is not safe to read; save it with .astype(str)"
            )
        size = self.dtype.itemsize * math.prod(self.shape[1:])
        step = self.length if self._is_fortran else max(1, _CHUNK_BYTES // max(size, 1))
        if step * size > _WHOLE_BYTES_MAX:
            raise BadInput(f"{self._what} is too large to read; save it with np.ascontiguousarray")
        for start in range(0, self.length, step):
            count = min(step, self.length - start)
            try:
                block = np.frombuffer(self._file.read(count * size), self.dtype)
                block = block.reshape(
                    count, *self.shape[1:], order="F" if self._is_fortran else "C"
                )
            except (ValueError, EOFError, BadZipFile, zlib.error):
                raise BadInput(f"{self._what} is damaged or cut short, at row {start}") from None
            if self.dtype.kind == "M":
                block = block.astype(str)
            for row in (block if self.dtype.names else block.reshape(count, -1)).tolist():
                yield list(map(text_of, row))


def read(files: Mapping[str, IO[bytes]], name: str) -> Rows:
    """The arrays that have a row for each sample, side by side."""
    arrays = {key: _Array(file, f"array {brief(key)} of {name}") for key, file in files.items()}
    inputs = next((key for key in _INPUTS if key in arrays), None)
    main = arrays[inputs or max(arrays, key=lambda key: arrays[key].length)]
    given = next((arrays.pop(key) for key in _NAMES if key in arrays and inputs), None)
    arrays = {key: array for key, array in arrays.items() if array.length == main.length}
    target = next((key for key in _TARGETS if key in arrays), None)
    if sum(array.width for array in arrays.values()) > COLUMNS_MAX:
        raise BadInput(f"{name} has over {COLUMNS_MAX:,} values in each row")
    names: list[str] = []
    spare: set[str] = set()
    for key, array in arrays.items():
        if array.dtype.names:
            own = list(array.dtype.names)
        elif key == inputs and given and given.length == array.width and not given.dtype.hasobject:
            own = [cells[0] for cells in given.rows()]
        elif array.width == 1 and key != inputs:
            own = [key]
        else:
            is_bare = key == inputs or len(arrays) == 1
            own = [str(at) if is_bare else f"{key}.{at}" for at in range(array.width)]
        names += own
        if inputs and target and array is not main and main.width > 1:
            spare.update(own)
    line = 0

    def items() -> Iterator[Item]:
        nonlocal line
        for parts in zip(*(array.rows() for array in arrays.values()), strict=True):
            line += 1
            yield Row(line, list(chain.from_iterable(parts)))

    return Rows(
        name=name,
        names=names,
        items=items(),
        share_read=lambda: line / max(main.length, 1),
        unit="row",
        target=target,
        spare=spare,
    )
