"""Named tuples of arrays, which are allocated and sliced by the axes that their fields declare.

An axis is a length, or the name of one in `Sizes`.

>>> from typing import NamedTuple
>>> class Moments(NamedTuple):
...     sums: Annotated[Doubles, "columns", 2]
>>> moments = zeros(Moments, {"columns": 8})
>>> moments.sums.shape, views(moments, {"columns": 5})["sums"].shape
((8, 2), (5, 2))
"""

import ctypes
import math
from functools import cache
from typing import Annotated, Any, TypeVar, cast, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers

T = TypeVar("T")
Sizes = dict[str, int]
Keyed = dict[str, NDArray[Any]]

CACHE_LINE_BYTES = 64
_DTYPES: dict[Any, DTypeLike] = {Floats: "f4", Doubles: "f8", Integers: "i8", Bytes: "u1"}


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Make zeros that start on a cache line, so that no vector straddles two."""
    return _aligned(np.zeros(math.prod(shape) + CACHE_LINE_BYTES, dtype), shape)


def aligned_empty(*shape: int, dtype: DTypeLike) -> NDArray[Any]:
    return _aligned(np.empty(math.prod(shape) + CACHE_LINE_BYTES, dtype), shape)


def _aligned(space: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    address = ctypes.addressof(ctypes.c_char.from_buffer(space.data))  # `.ctypes.data` is slow.
    return np.ndarray(shape, space.dtype, space, -address % CACHE_LINE_BYTES)


def zeros(kind: type[T], sizes: Sizes, **others: Any) -> T:
    """Make a tuple with zeros in each field that has axes. `others` are its other fields."""
    for name, (dtype, axes) in _declared(cast(type, kind)).items():
        shape = [sizes.get(axis, axis) for axis in axes]  # Only float32 is loaded as vectors.
        others[name] = aligned_zeros(*shape) if dtype == "f4" else np.zeros(shape, dtype)
    return kind(**others)


def copied(part: Any) -> Any:
    """Copy a tuple with its arrays."""
    return part._make([each.copy() if type(each) is np.ndarray else each for each in part])


def views(part: Any, sizes: Sizes, prefix: str = "") -> Keyed:
    """View each field that has axes, under its name, cut to any `sizes` that its axes name."""
    return {
        prefix + name: getattr(part, name)[tuple(map(slice, map(sizes.get, axes)))]
        for name, (_, axes) in _declared(part.__class__).items()
    }


@cache
def _declared(kind: type) -> dict[str, tuple[DTypeLike, tuple[Any, ...]]]:
    return {
        name: (_DTYPES[hint.__origin__], hint.__metadata__)
        for name, hint in get_type_hints(kind, include_extras=True).items()
        if get_origin(hint) is Annotated
    }
