"""Mini-batches for the torch path, as plain arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamcl.learner import replay_buffer
from streamcl.learner.kernel import entries
from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.kernel.learning import rehearsal_count
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.scaling import TARGET_CLIP
from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers
from streamcl.numerics.bounds import LARGEST
from streamcl.numerics.jit import uncompiled


class MiniBatch(NamedTuple):
    heads: Integers
    xs: Doubles
    ys: Doubles


class Group(NamedTuple):
    """The rows of a mini-batch that share a head."""

    head: int
    last_owner: int
    known: Bytes
    inputs: Floats
    goals: Floats  # Smoothed probabilities, or standardised targets with NaN for gaps.
    fresh: int  # How many rows, from the first, are not rehearsed.


def encoded(reference: Arrays, head: int, xs: Doubles, width: int) -> Floats:
    """Turn rows into the first layer's inputs."""
    inputs = np.zeros((len(xs), width), np.float32)
    entries.encode_rows(reference, head, xs, inputs)
    return inputs


def with_rehearsal(arrays: Arrays, batch: MiniBatch, occasion: int) -> MiniBatch:
    held, past = replay_buffer.rehearsed(arrays.replay), arrays.replay.samples
    config = arrays.config
    each = uncompiled(rehearsal_count)(config.rehearsals, config.scarce, int(arrays.learned[0]))
    count = each * int((arrays.network.last_owner[batch.heads] == FREE).sum())
    if not (count and len(held)):
        return batch
    picks = np.random.default_rng([config.seed, occasion, count]).choice(held, count)
    old = past.head[picks], past.x[picks], past.y[picks]
    return MiniBatch._make(np.concatenate(pair) for pair in zip(batch, old, strict=True))


def split(batch: MiniBatch, fresh: int, size: int) -> Iterator[tuple[MiniBatch, int]]:
    """Yield parts with about `size` rehearsed rows each, and each one's count of fresh rows.

    A step's drop in loss is bounded, so one step on all the rows would learn little from each.
    """
    parts = max((len(batch.xs) - fresh) // size, 1) if size and fresh else 1
    for first in range(parts):
        rows = MiniBatch._make(np.ascontiguousarray(array[first::parts]) for array in batch)
        yield rows, len(range(first, fresh, parts))


def grouped(
    arrays: Arrays, reference: Arrays, batch: MiniBatch, fresh: int, width: int
) -> list[Group]:
    """Group the rows by head. `fresh` counts the rows, from the first, that are not rehearsed."""
    groups = []
    for head in np.unique(batch.heads).tolist():
        mine, known = np.flatnonzero(batch.heads == head), arrays.network.known[head]
        if arrays.config.regression:
            gaps = batch.ys[mine].clip(-LARGEST, LARGEST) - arrays.targets.mean[head]
            with np.errstate(over="ignore"):
                goals = (gaps * arrays.targets.inverse[head]).clip(-TARGET_CLIP, TARGET_CLIP)
        else:
            truth = batch.ys[mine] == np.arange(len(known))
            goals = truth + arrays.config.smoothing * (known / known.sum() - truth)
        inputs = encoded(reference, head, batch.xs[mine], width)
        last_owner, count = int(arrays.network.last_owner[head]), int((mine < fresh).sum())
        groups.append(Group(head, last_owner, known, inputs, goals.astype(np.float32), count))
    return groups
