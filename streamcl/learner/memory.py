"""Which samples stay in memory.

The kernel adds every sample, and a full memory is thinned by priority sampling: a sample stays if
its weight divided by its own fixed random number is among the highest. The weight has three parts,
so that the memory covers the whole history, every class, and the recent past at every time scale.
A plain reservoir would give a ten-minute condition one place after a month at 100 Hz.
"""

import math

import numpy as np

from streamcl.learner.kernel.arrays import Doubles, Integers, Memory

HISTORY_SHARE, CLASS_SHARE, RECENT_SHARE = 0.55, 0.1, 0.35
RECENT_AGE = 30_000  # Samples. Beyond this age, each doubling of it gets the same room.
FREED_SHARE = 1 / 32  # Of the memory, at each thinning.
CLOSED_SHARE = 1 / 4  # Of the memory, for all the tasks that "prn" has closed.


def held(memory: Memory) -> Integers:
    """The rows in use, oldest first within the closed tasks and within the rest."""
    return memory.order[: memory.span[1]]


def rehearsed(memory: Memory) -> Integers:
    return memory.order[memory.span[0] : memory.span[1]]


def thin(memory: Memory, learned: int, class_counts: Integers | None, seed: int) -> None:
    rows, past = rehearsed(memory), memory.samples
    born = past.born[rows]
    weights = HISTORY_SHARE / learned + RECENT_SHARE / (
        (learned - born + RECENT_AGE) * math.log1p(learned / RECENT_AGE)
    )
    if class_counts is not None:
        weights += CLASS_SHARE / (len(class_counts) * class_counts[past.y[rows, 0].astype(int)])
    count = min(math.ceil(FREED_SHARE * len(memory.order)), len(rows))
    stays = np.ones(len(rows), np.bool_)
    stays[np.argpartition(weights / _luck(born, seed), count - 1)[:count]] = False
    _arrange(memory, memory.order[: memory.span[0]], rows[stays], rows[~stays])


def close_task(memory: Memory, task: int, seed: int) -> None:
    """Stop rehearsing a task, and keep only enough of it to recognise its inputs by."""
    rows, tasks = held(memory), memory.samples.task
    closed = (np.arange(len(rows)) < memory.span[0]) | (tasks[rows] == task)
    by_luck = rows[closed][np.argsort(_luck(memory.samples.born[rows[closed]], seed))]
    groups = [by_luck[tasks[by_luck] == each] for each in np.unique(tasks[by_luck])]
    quota = int(CLOSED_SHARE * len(memory.order)) // max(len(groups), 1)
    kept = np.concatenate([rows[:0], *(group[:quota] for group in groups)])
    _arrange(memory, kept, rows[~closed], np.setdiff1d(by_luck, kept))


def _arrange(memory: Memory, closed: Integers, open_rows: Integers, freed: Integers) -> None:
    memory.order[: memory.span[1]] = np.concatenate([closed, open_rows, freed])
    memory.span[:] = len(closed), len(closed) + len(open_rows)


def _luck(born: Integers, seed: int) -> Doubles:
    """A number in (0, 1] for each sample, which looks random and never changes."""
    mixed = (born.astype(np.uint64) + np.uint64(seed + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    luck: Doubles = ((mixed >> np.uint64(11)).view(np.int64) + 1) / 2.0**53
    return luck
