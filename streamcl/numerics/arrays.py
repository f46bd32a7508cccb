"""The types of arrays and of stored state, and the ways in which rows follow a schema."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]
State = dict[str, Any]
"""Nested dicts and lists, whose leaves are JSON values or numpy arrays."""


def widened(rows: Doubles, columns: int) -> Doubles:
    """Pad `rows` with NaN for the columns that have come since they were stored."""
    if rows.shape[-1] == columns:
        return rows
    wider = np.full((*rows.shape[:-1], columns), math.nan)
    wider[..., : rows.shape[-1]] = rows
    return wider


def from_ring(ring: NDArray[Any], numbers: Integers) -> NDArray[Any]:
    """Copy the rows with these numbers from a ring buffer, in which row n is at n % its length.

    numpy's own `mode="wrap"` subtracts in a loop, so its time grows with the stream's age.

    >>> from_ring(np.array([5, 6, 7, 8]), np.arange(3) + 10**18 + 3)
    array([8, 5, 6])
    """
    return ring.take(numbers % len(ring), 0)


def renumbered(classes: Doubles, numbers: list[int]) -> Doubles:
    """Turn each class i into `numbers[i]`. NaN stays.

    >>> renumbered(np.array([0, 1, 2, np.nan]), [1, 0, 1])
    array([ 1.,  0.,  1., nan])
    """
    table: Doubles = np.append(numbers, np.nan)
    return table[np.nan_to_num(classes, nan=-1).astype(np.int64)]
