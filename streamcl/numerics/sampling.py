"""Bounded samples of an endless stream.

A full buffer is thinned by priority sampling: a sample stays if its weight divided by its own fixed
random number is among the highest. The weight covers the whole history, and the recent past at
every time scale. A plain reservoir would give a ten-minute condition one place after a month at
100 Hz.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamcl.numerics.arrays import Doubles, Integers

HISTORY_SHARE, RECENT_SHARE = 0.55, 0.35
RECENT_AGE = 30_000  # Samples. Beyond this age, each doubling of it gets the same room.
FREED_SHARE = 1 / 32  # Of the buffer, at each thinning.


def evenly(numbers: Integers, most: int) -> Integers:
    """Pick at most `most` of `numbers`, evenly spaced."""
    count = min(most, len(numbers))
    return numbers[np.arange(count) * len(numbers) // max(count, 1)]


def survivors(
    born: Integers, seen: int, capacity: int, seed: int, extra_weights: Doubles | float = 0.0
) -> NDArray[np.bool_]:
    """Choose which of the samples numbered `born` stay in a full buffer, after `seen` have come."""
    weights = HISTORY_SHARE / seen + RECENT_SHARE / (
        (seen - born + RECENT_AGE) * math.log1p(seen / RECENT_AGE)
    )
    priorities = (weights + extra_weights) / uniform(born, seed)
    count = min(math.ceil(FREED_SHARE * capacity), len(born))
    stays = np.ones(len(born), np.bool_)
    stays[np.argpartition(priorities, count - 1)[:count]] = False
    return stays


def uniform(born: Integers, seed: int) -> Doubles:
    """Give each sample a number in (0, 1], which looks random and never changes."""
    mixed = (born.astype(np.uint64) + np.uint64(seed + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    draws: Doubles = ((mixed >> np.uint64(11)).view(np.int64) + 1) / 2.0**53
    return draws
