"""Arrays for the vectorised loops. numpy's own start anywhere within a cache line."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """They start on a cache line, so that no vector straddles two."""
    space = np.zeros(math.prod(shape) + CACHE_LINE_BYTES, dtype)
    return np.ndarray(shape, dtype, space, -_address_of(space) % CACHE_LINE_BYTES)


def _address_of(array: NDArray[Any]) -> int:
    """Several times faster than `array.ctypes.data`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
