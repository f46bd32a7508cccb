"""Bounded samples of an endless stream.

A full buffer is thinned by priority sampling: a sample stays if its weight divided by its own fixed
random number is among the highest. The weight covers the whole history, and the recent past at
every time scale. A plain reservoir would give a ten-minute condition one place after a month at
100 Hz.
"""

import math
from typing import Any

import numpy as np

from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.jit import entry, inlined, uncompiled

HISTORY_SHARE, RECENT_SHARE = 0.55, 0.35
RECENT_AGE = 30_000  # Samples. Beyond this age, each doubling of it gets the same room.
FREED_SHARE = 1 / 32  # Of the buffer, at each thinning.
NO_CLASSES = np.empty((0, 1)), np.empty(0)


def evenly(numbers: Integers, most: int) -> Integers:
    """Pick at most `most` of `numbers`, evenly spaced."""
    count = min(most, len(numbers))
    return numbers[np.arange(count) * len(numbers) // max(count, 1)]


def thin_in_place(
    rows: Integers,
    born: Integers,
    seen: int,
    capacity: int,
    seed: int,
    classes: tuple[Doubles, Doubles] = NO_CLASSES,
) -> int:
    """Move the `rows` that a full buffer gives up to the end, and count those that stay.

    `born` has each row's number among the `seen` samples. `classes` are each row's class, in a
    column, and the weight that each class adds.
    """
    priorities, count = np.empty(len(rows)), min(math.ceil(FREED_SHARE * capacity), len(rows))
    _prioritise(rows, born, seen, seed, *classes, priorities)
    if count:
        limit = np.partition(priorities, count - 1)[count - 1]
        _move_back(rows, priorities, limit, np.empty(count, np.int64))
    return len(rows) - count


def uniform(born: Integers, seed: int) -> Doubles:
    """Give each sample a number in (0, 1], which looks random and never changes."""
    return np.asarray(uncompiled(_draw)(born, seed))


@inlined
def _draw(born: Any, seed: int) -> Any:
    mixed = (np.uint64(born) + np.uint64(seed + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (np.int64(mixed >> np.uint64(11)) + 1) / 2.0**53


@entry
def _prioritise(
    rows: Integers,
    born: Integers,
    seen: int,
    seed: int,
    classes: Doubles,
    class_weights: Doubles,
    priorities: Doubles,
) -> None:
    history, recent = HISTORY_SHARE / seen, RECENT_SHARE / math.log1p(seen / RECENT_AGE)
    for i in range(len(rows)):
        weight = history + recent / (seen - born[rows[i]] + RECENT_AGE)
        if len(class_weights):
            weight += class_weights[int(classes[rows[i], 0])]
        priorities[i] = weight / _draw(born[rows[i]], seed)


@entry
def _move_back(rows: Integers, priorities: Doubles, limit: float, freed: Integers) -> None:
    count = 0
    for i in range(len(rows)):
        if priorities[i] <= limit and count < len(freed):
            freed[count], count = rows[i], count + 1
        else:
            rows[i - count] = rows[i]
    for i in range(count):
        rows[len(rows) - count + i] = freed[i]
