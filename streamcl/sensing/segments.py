"""These are the stored forms of arrays, and of long queues.

A queue is stored as segments: encoded blocks that seldom change once they are full. A state lists
them under the key `SEGMENTS`, each as an array of its own. So a store can tell those that it has
already, and write only the others.
"""

from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcl.numerics.arrays import Doubles

SEGMENTS = "segments"
BLOCK_ITEMS = 1024
SEGMENT_BYTES_MIN = 2**15

T = TypeVar("T")
Block = bytes | int
"""A small block's MessagePack, or the place of a large one among the segments."""
Segments = list[NDArray[np.uint8]]


def packed(values: NDArray[Any]) -> memoryview:
    """The values as float64, to be encoded at once. A copy of all sources' would be large."""
    return np.ascontiguousarray(values, "<f8").data


def unpacked(data: bytes) -> Doubles:
    return np.frombuffer(data, "<f8").astype(np.float64)


def stored_block(encoded: bytes, segments: Segments) -> Block:
    if len(encoded) < SEGMENT_BYTES_MIN:
        return encoded
    segments.append(np.frombuffer(encoded, np.uint8))
    return len(segments) - 1


def read_block(block: Block, segments: Segments, form: type[T]) -> T:
    encoded = segments[block].tobytes() if isinstance(block, int) else block
    return msgspec.msgpack.decode(encoded, type=form)
