"""Arrays for the vectorised loops. numpy's own start anywhere within a cache line."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """They start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + CACHE_LINE_BYTES, dtype)
    skip = -spare.ctypes.data % CACHE_LINE_BYTES // spare.itemsize
    return spare[skip : skip + size].reshape(shape)
