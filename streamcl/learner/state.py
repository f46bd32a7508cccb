"""The learner's arrays are stored as "part.field", and are checked when they are read back.

So a field's name is part of the file format, and a new name needs a step in `streamcl.migrations`.
"""

import math

import numpy as np

from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.shapes import Keyed, Sizes, views
from streamcl.numerics.arrays import Doubles

_PARTS = (
    "inputs",
    "network",
    "corrector",
    "calibrator",
    "level_shift",
    "replay",
    "latest",
    "scores",
)


def learned_arrays(arrays: Arrays, sizes: Sizes, replay_rows: int) -> Keyed:
    """View all that is learned, other than the posteriors, without the room beyond `sizes`."""
    learned = views(arrays, {}) | views(arrays.targets, {}, "targets.")
    for part in _PARTS + ("linear", "blend") * arrays.config.blends:
        learned |= views(getattr(arrays, part), sizes, f"{part}.")
    return learned | views(arrays.replay.samples, sizes | {"rows": replay_rows}, "replay.")


def restore_arrays(arrays: Keyed, stored: Keyed) -> None:
    for key, array in arrays.items():
        if (stored[key].shape, stored[key].dtype) != (array.shape, array.dtype):
            raise ValueError(f"the array {key} has the wrong shape or type")
        array[...] = stored[key]


def copy_resized(old: Keyed, new: Arrays) -> None:
    """Copy what was learned into the arrays of a model that has grown, or has lost a class."""
    replay_rows = len(old["replay.x"])
    for samples, used in ((new.replay.samples, replay_rows), (new.latest, len(new.latest.x))):
        samples.x[:used] = samples.y[:used] = math.nan
    for key, target in learned_arrays(new, {}, replay_rows).items():
        source = old[key]
        is_same = source.shape == target.shape
        shared = ... if is_same else tuple(map(slice, map(min, target.shape, source.shape)))
        target[shared] = source[shared]


def checked_samples(arrays: Arrays) -> list[tuple[Doubles, Doubles]]:
    """Check the indices that kernels use unchecked. Returns the samples held, as (xs, ys)."""
    order, (first, last) = arrays.replay.order, arrays.replay.span
    counters = np.concatenate([arrays.learned, arrays.scores.samples, arrays.corrector.samples])
    sound = (
        (np.sort(order) == np.arange(len(order))).all()
        and 0 <= first <= last <= len(order)
        and (counters >= 0).all()
        and (len(arrays.network.owner) or (arrays.network.last_owner == FREE).all())
    )
    if not sound:
        raise ValueError("its counters contradict each other")
    latest = np.arange(min(arrays.learned[0], len(arrays.latest.x)))
    held = (arrays.replay.samples, order[:last]), (arrays.latest, latest)
    for samples, rows in held:
        if not np.isin(samples.head[rows], range(len(arrays.network.known))).all():
            raise ValueError("a stored sample belongs to an unknown task")
    return [(samples.x[rows], samples.y[rows]) for samples, rows in held]
