"""The replay buffer is filled by the kernel, and thinned here when it is full."""

import numpy as np

from streamcl.learner.kernel.arrays import FREE, ReplayBuffer, Samples
from streamcl.learner.kernel.parts import Arrays
from streamcl.numerics.arrays import Integers, widened
from streamcl.numerics.sampling import NO_CLASSES, thin_in_place, uniform

CLASS_SHARE = 0.1  # Of the weight that `thin_in_place` gives a sample.
CLOSED_SHARE = 1 / 4  # Of the buffer, for all the tasks that "prn" has closed.


def held(replay: ReplayBuffer) -> Integers:
    """List the rows in use, oldest first within the closed tasks and within the rest."""
    return replay.order[: replay.span[1]]


def rehearsed(replay: ReplayBuffer) -> Integers:
    return replay.order[replay.span[0] : replay.span[1]]


def rows_in_use(replay: ReplayBuffer) -> int:
    """Count the rows up to the last in use. The rest are untouched, and so take no space."""
    return int(held(replay).max(initial=-1)) + 1


def all_held(arrays: Arrays, columns: int) -> Samples:
    """Copy the buffer's samples, and those of the latest that it lacks, oldest first."""
    kept = arrays.replay.samples.rows(held(arrays.replay))
    latest = arrays.latest.rows(np.arange(min(arrays.learned[0], len(arrays.latest.x))))
    both = Samples.joined(
        [kept, latest.rows((latest.born >= 0) & ~np.isin(latest.born, kept.born))]
    )
    return both._replace(x=both.x[:, :columns]).rows(np.argsort(both.born, kind="stable"))


def replace_all(arrays: Arrays, samples: Samples) -> None:
    """Undo `all_held`. If they do not fill the ring of the latest, the rest of it is blank."""
    latest, learned, replay = arrays.latest, int(arrays.learned[0]), arrays.replay
    samples = samples._replace(x=widened(samples.x, latest.x.shape[1]))
    latest.x[:], latest.born[:] = np.nan, -1
    latest.y[:] = np.nan if arrays.config.regression else 0
    back = np.arange(-min(len(samples.x), len(latest.x)), 0)
    for ring, values in zip(latest, samples, strict=True):
        ring[(learned + back) % len(ring)] = values[back]
    replay.order[:], replay.span[:] = np.arange(len(replay.order)), 0
    add(arrays, samples)
    for task in np.flatnonzero(arrays.network.last_owner != FREE).tolist():
        close_task(replay, task, arrays.config.seed)


def add(arrays: Arrays, samples: Samples) -> None:
    """Put samples into the buffer, oldest first, and thin it whenever it is full."""
    waiting, replay = np.argsort(samples.born, kind="stable"), arrays.replay
    while len(waiting) and len(replay.order):
        free = replay.order[replay.span[1] :][: len(waiting)]
        for array, values in zip(replay.samples, samples, strict=True):
            array[free] = values[waiting[: len(free)]]
        replay.span[1] += len(free)
        waiting = waiting[len(free) :]
        thin_if_full(arrays)


def thin_if_full(arrays: Arrays) -> None:
    if 0 < arrays.replay.span[1] == len(arrays.replay.order):
        counts = None if arrays.config.regression else arrays.scores.taught
        thin(arrays.replay, int(arrays.learned[0]), counts, arrays.config.seed)


def thin(replay: ReplayBuffer, learned: int, class_counts: Integers | None, seed: int) -> None:
    rows, past, classes = rehearsed(replay), replay.samples, NO_CLASSES
    if class_counts is not None:
        classes = past.y, CLASS_SHARE / len(class_counts) / np.maximum(class_counts, 1)
    kept = thin_in_place(rows, past.born, learned, len(replay.order), seed, classes)
    replay.span[1] -= len(rows) - kept


def close_task(replay: ReplayBuffer, task: int, seed: int) -> None:
    """Stop rehearsing a task, and keep only enough of it to recognise its inputs by."""
    rows, tasks = held(replay), replay.samples.task
    closed = (np.arange(len(rows)) < replay.span[0]) | (tasks[rows] == task)
    shuffled = rows[closed][np.argsort(uniform(replay.samples.born[rows[closed]], seed))]
    groups = [shuffled[tasks[shuffled] == each] for each in np.unique(tasks[shuffled])]
    quota = int(CLOSED_SHARE * len(replay.order)) // max(len(groups), 1)
    kept = np.concatenate([rows[:0], *(group[:quota] for group in groups)])
    staying = np.concatenate([kept, rows[~closed]])
    rows[:] = np.concatenate([staying, np.setdiff1d(shuffled, kept)])
    replay.span[:] = len(kept), len(staying)
