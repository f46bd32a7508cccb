"""Which samples stay in the replay buffer.

The kernel adds every sample, and a full buffer is thinned by priority sampling: a sample stays if
its weight divided by its own fixed random number is among the highest. The weight has three parts,
so that the buffer covers the whole history, every class, and the recent past at every time scale.
A plain reservoir would give a ten-minute condition one place after a month at 100 Hz.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.arrays import Arrays, Doubles, Integers, ReplayBuffer

HISTORY_SHARE, CLASS_SHARE, RECENT_SHARE = 0.55, 0.1, 0.35
RECENT_AGE = 30_000  # Samples. Beyond this age, each doubling of it gets the same room.
FREED_SHARE = 1 / 32  # Of the buffer, at each thinning.
CLOSED_SHARE = 1 / 4  # Of the buffer, for all the tasks that "prn" has closed.


def held(replay: ReplayBuffer) -> Integers:
    """The rows in use, oldest first within the closed tasks and within the rest."""
    return replay.order[: replay.span[1]]


def rehearsed(replay: ReplayBuffer) -> Integers:
    return replay.order[replay.span[0] : replay.span[1]]


def rows_in_use(replay: ReplayBuffer) -> int:
    """Rows from here on are untouched, and so take no space."""
    return int(held(replay).max(initial=-1)) + 1


def evenly(numbers: Integers, most: int) -> Integers:
    count = min(most, len(numbers))
    return numbers[np.arange(count) * len(numbers) // max(count, 1)]


def survivors(
    born: Integers, seen: int, capacity: int, seed: int, extra_weights: Doubles | float = 0.0
) -> NDArray[np.bool_]:
    """Which of the samples numbered `born` stay in a full buffer, after `seen` have come."""
    weights = HISTORY_SHARE / seen + RECENT_SHARE / (
        (seen - born + RECENT_AGE) * math.log1p(seen / RECENT_AGE)
    )
    priorities = (weights + extra_weights) / _uniform(born, seed)
    count = min(math.ceil(FREED_SHARE * capacity), len(born))
    stays = np.ones(len(born), np.bool_)
    stays[np.argpartition(priorities, count - 1)[:count]] = False
    return stays


def thin_if_full(arrays: Arrays) -> None:
    if 0 < arrays.replay.span[1] == len(arrays.replay.order):
        counts = None if arrays.config.regression else arrays.scores.taught
        thin(arrays.replay, int(arrays.learned[0]), counts, arrays.config.seed)


def thin(replay: ReplayBuffer, learned: int, class_counts: Integers | None, seed: int) -> None:
    rows, past = rehearsed(replay), replay.samples
    by_class: Doubles | float = 0.0
    if class_counts is not None:
        by_class = CLASS_SHARE / (len(class_counts) * class_counts[past.y[rows, 0].astype(int)])
    stays = survivors(past.born[rows], learned, len(replay.order), seed, by_class)
    _arrange(replay, replay.order[: replay.span[0]], rows[stays], rows[~stays])


def close_task(replay: ReplayBuffer, task: int, seed: int) -> None:
    """Stop rehearsing a task, and keep only enough of it to recognise its inputs by."""
    rows, tasks = held(replay), replay.samples.task
    closed = (np.arange(len(rows)) < replay.span[0]) | (tasks[rows] == task)
    shuffled = rows[closed][np.argsort(_uniform(replay.samples.born[rows[closed]], seed))]
    groups = [shuffled[tasks[shuffled] == each] for each in np.unique(tasks[shuffled])]
    quota = int(CLOSED_SHARE * len(replay.order)) // max(len(groups), 1)
    kept = np.concatenate([rows[:0], *(group[:quota] for group in groups)])
    _arrange(replay, kept, rows[~closed], np.setdiff1d(shuffled, kept))


def _arrange(replay: ReplayBuffer, closed: Integers, open_rows: Integers, freed: Integers) -> None:
    replay.order[: replay.span[1]] = np.concatenate([closed, open_rows, freed])
    replay.span[:] = len(closed), len(closed) + len(open_rows)


def _uniform(born: Integers, seed: int) -> Doubles:
    """A number in (0, 1] for each sample, which looks random and never changes."""
    mixed = (born.astype(np.uint64) + np.uint64(seed + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    uniform: Doubles = ((mixed >> np.uint64(11)).view(np.int64) + 1) / 2.0**53
    return uniform
