"""The learner's arrays in a stored model: their keys, and the checks on what is read back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.arrays import FREE, Arrays, Linear, Samples, Scaler, Trust
from streamcl.numerics.arrays import Doubles

Keyed = dict[str, NDArray[Any]]
# How the keys begin of the arrays whose second axis is the input columns.
_BY_COLUMN = (
    "inputs.",
    "memory.x",
    "latest.x",
    "correction.inputs",
    "linear.centre",
    "linear.inverse",
)


def stored_arrays(arrays: Arrays, replay_rows: int) -> Keyed:
    """Views of what is learned, other than the posterior. The keys are part of the file format."""
    correction, scores = arrays.correction, arrays.scores
    replay = Samples._make(array[:replay_rows] for array in arrays.replay.samples)
    return {
        **_scaler("inputs", arrays.inputs),
        **_scaler("targets", arrays.targets),
        **_samples("memory", replay),
        "correction.samples": correction.samples,
        "correction.inputs": correction.inputs,
        "correction.errors": correction.errors,
        "correction.live": correction.live,
        "correction.gains": correction.gains,
        "correction.gain_squares": correction.gain_squares,
        "correction.miss": correction.miss,
        "correction.log_stretch": correction.log_stretch,
        "levels": arrays.levels,
        **_samples("latest", arrays.latest),
        "board.samples": scores.samples,
        "board.taught": scores.taught,
        "board.last": scores.last,
        "board.served": scores.served,
        "board.baseline": scores.baseline,
        "board.truth": scores.truth,
        "board.claim": scores.claim,
        "board.loss": scores.loss,
        "memory.order": arrays.replay.order,
        "memory.span": arrays.replay.span,
        "network.last_owner": arrays.network.last_owner,
        "network.known": arrays.network.known,
        "learned": arrays.learned,
        **(_ensemble(arrays.linear, arrays.trust) if arrays.config.combines else {}),
    }


def restore_arrays(arrays: Keyed, stored: Keyed) -> None:
    for key, array in arrays.items():
        if (stored[key].shape, stored[key].dtype) != (array.shape, array.dtype):
            raise ValueError(f"the array {key} has the wrong shape or type")
        array[...] = stored[key]


def without_spare(stored: Keyed, columns: int, rows: int) -> Keyed:
    """Views of what `stored_arrays` gave, for so many columns and rows of the first layer."""
    sizes = {key: columns for key in stored if key.startswith(_BY_COLUMN)}
    sizes |= dict.fromkeys(stored.keys() & {"linear.absorbed_rows"}, rows)
    return stored | {key: stored[key][:, :size] for key, size in sizes.items()}


def copy_resized(old: Keyed, new: Arrays) -> None:
    """Copy what was learned into the arrays of a model that has grown, or has lost a class."""
    replay_rows = len(old["memory.x"])
    for samples, used in ((new.replay.samples, replay_rows), (new.latest, len(new.latest.x))):
        samples.x[:used] = samples.y[:used] = math.nan
    for key, target in stored_arrays(new, replay_rows).items():
        source = old[key]
        is_same = source.shape == target.shape
        shared = ... if is_same else tuple(map(slice, map(min, target.shape, source.shape)))
        target[shared] = source[shared]


def checked_samples(arrays: Arrays) -> list[tuple[Doubles, Doubles]]:
    """Check the indices that kernels use unchecked. Returns the samples held, as (xs, ys)."""
    order, (first, last) = arrays.replay.order, arrays.replay.span
    counters = np.concatenate([arrays.learned, arrays.scores.samples, arrays.correction.samples])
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


def _scaler(prefix: str, scaler: Scaler) -> Keyed:
    return {
        f"{prefix}.samples": scaler.samples,
        f"{prefix}.mean": scaler.mean,
        f"{prefix}.variance": scaler.variance,
        f"{prefix}.inverse": scaler.inverse,
        f"{prefix}.last": scaler.last,
        f"{prefix}.changes": scaler.changes,
        f"{prefix}.wild": scaler.wild,
    }


def _ensemble(linear: Linear, trust: Trust) -> Keyed:
    return {
        "linear.absorbed_rows": linear.absorbed_rows,
        "linear.centred": linear.centred,
        "linear.centre": linear.centre,
        "linear.inverse": linear.inverse,
        "linear.level": linear.level,
        "linear.unit": linear.unit,
        "linear.samples": linear.samples,
        "linear.taught": linear.taught,
        "linear.absorbed": linear.absorbed,
        "linear.weights": linear.weights,
        "linear.scale": linear.scale,
        "linear.offset": linear.offset,
        "trust.recent": trust.recent,
        "trust.usual": trust.usual,
        "trust.gains": trust.gains,
        "trust.gain_squares": trust.gain_squares,
        "trust.ages": trust.ages,
        "trust.fit": trust.fit,
    }


def _samples(prefix: str, samples: Samples) -> Keyed:
    return {
        f"{prefix}.x": samples.x,
        f"{prefix}.y": samples.y,
        f"{prefix}.slot": samples.head,
        f"{prefix}.task": samples.task,
        f"{prefix}.born": samples.born,
    }
