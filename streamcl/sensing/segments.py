"""Long queues in a stored state, as segments: encoded blocks that seldom change once they are full.

A state lists its segments under the key `SEGMENTS`, each as an array of its own. So a store can
tell those that it has already, and write only the others.
"""

from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

SEGMENTS = "segments"
BLOCK_ITEMS = 1024
SEGMENT_BYTES_MIN = 2**15

T = TypeVar("T")
Block = bytes | int
"""A small block's MessagePack, or the place of a large one among the segments."""
Segments = list[NDArray[np.uint8]]


def stored_block(encoded: bytes, segments: Segments) -> Block:
    if len(encoded) < SEGMENT_BYTES_MIN:
        return encoded
    segments.append(np.frombuffer(encoded, np.uint8))
    return len(segments) - 1


def read_block(block: Block, segments: Segments, form: type[T]) -> T:
    encoded = segments[block].tobytes() if isinstance(block, int) else block
    return msgspec.msgpack.decode(encoded, type=form)
