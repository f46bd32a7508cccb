"""The replay buffer is filled by the kernel, and thinned here when it is full."""

import numpy as np

from streamcl.learner.kernel.arrays import ReplayBuffer
from streamcl.learner.kernel.parts import Arrays
from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.sampling import survivors, uniform

CLASS_SHARE = 0.1  # Of the weight that `survivors` gives a sample.
CLOSED_SHARE = 1 / 4  # Of the buffer, for all the tasks that "prn" has closed.


def held(replay: ReplayBuffer) -> Integers:
    """List the rows in use, oldest first within the closed tasks and within the rest."""
    return replay.order[: replay.span[1]]


def rehearsed(replay: ReplayBuffer) -> Integers:
    return replay.order[replay.span[0] : replay.span[1]]


def rows_in_use(replay: ReplayBuffer) -> int:
    """Count the rows up to the last in use. The rest are untouched, and so take no space."""
    return int(held(replay).max(initial=-1)) + 1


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
    shuffled = rows[closed][np.argsort(uniform(replay.samples.born[rows[closed]], seed))]
    groups = [shuffled[tasks[shuffled] == each] for each in np.unique(tasks[shuffled])]
    quota = int(CLOSED_SHARE * len(replay.order)) // max(len(groups), 1)
    kept = np.concatenate([rows[:0], *(group[:quota] for group in groups)])
    _arrange(replay, kept, rows[~closed], np.setdiff1d(shuffled, kept))


def _arrange(replay: ReplayBuffer, closed: Integers, open_rows: Integers, freed: Integers) -> None:
    replay.order[: replay.span[1]] = np.concatenate([closed, open_rows, freed])
    replay.span[:] = len(closed), len(closed) + len(open_rows)
