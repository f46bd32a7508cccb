"""Mini-batches for the torch path, as plain arrays."""

from typing import NamedTuple

import numpy as np

from streamcl.learner import memory
from streamcl.learner.kernel import entries
from streamcl.learner.kernel.arrays import FREE, Bytes, Core, Doubles, Floats, Integers
from streamcl.learner.kernel.jit import uncompiled
from streamcl.learner.kernel.learning import rehearsal_count
from streamcl.learner.kernel.scaling import LARGEST, TARGET_CLIP


class Rows(NamedTuple):
    slots: Integers
    xs: Doubles
    ys: Doubles


class Group(NamedTuple):
    """The rows of a mini-batch that share a slot."""

    slot: int
    last_owner: int
    known: Bytes
    inputs: Floats
    goals: Floats  # Smoothed probabilities, or standardised targets with NaN for gaps.
    fresh: int  # How many rows, from the first, are not rehearsed.


def encoded(reference: Core, slot: int, xs: Doubles, width: int) -> Floats:
    """The first layer's inputs."""
    inputs = np.zeros((len(xs), width), np.float32)
    entries.encode_rows(reference, slot, xs, inputs)
    return inputs


def with_rehearsal(core: Core, rows: Rows, occasion: int) -> Rows:
    held, past = memory.rehearsed(core.memory), core.memory.samples
    each = uncompiled(rehearsal_count)(core.rule.rehearsals, core.rule.scarce, int(core.learned[0]))
    count = each * int((core.network.last_owner[rows.slots] == FREE).sum())
    if not (count and len(held)):
        return rows
    picks = np.random.default_rng([core.rule.seed, occasion, count]).choice(held, count)
    old = past.slot[picks], past.x[picks], past.y[picks]
    return Rows._make(np.concatenate(pair) for pair in zip(rows, old, strict=True))


def grouped(core: Core, reference: Core, rows: Rows, fresh: int, width: int) -> list[Group]:
    """`fresh` counts the rows, from the first, that are not rehearsed."""
    groups = []
    for slot in np.unique(rows.slots).tolist():
        mine, known = np.flatnonzero(rows.slots == slot), core.network.known[slot]
        if core.rule.regression:
            gaps = rows.ys[mine].clip(-LARGEST, LARGEST) - core.targets.mean[slot]
            with np.errstate(over="ignore"):
                goals = (gaps * core.targets.inverse[slot]).clip(-TARGET_CLIP, TARGET_CLIP)
        else:
            truth = rows.ys[mine] == np.arange(len(known))
            goals = truth + core.rule.smoothing * (known / known.sum() - truth)
        inputs, last_owner = (
            encoded(reference, slot, rows.xs[mine], width),
            core.network.last_owner[slot],
        )
        groups.append(
            Group(
                slot,
                int(last_owner),
                known,
                inputs,
                goals.astype(np.float32),
                int((mine < fresh).sum()),
            )
        )
    return groups
