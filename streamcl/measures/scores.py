"""Scoring the learner on samples that it has not learned from."""

import math
from typing import TypeVar

import numpy as np

from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles, widened
from streamcl.numerics.bounds import LARGEST

T = TypeVar("T", float, Doubles)


def errors_on(
    learner: Learner, task: int, xs: Doubles, ys: Doubles, corrected: bool = False
) -> Doubles:
    """Give errors as [rows, targets]: 1 or 0 for a wrong or right class, or the absolute error.

    By default the short-term correction is left out: it would score a probe on its neighbours.
    """
    xs = widened(xs, len(learner.features.names))
    values = learner.values(task, xs, corrected=corrected)
    if learner.regression:
        values -= widened(ys, values.shape[1]).clip(-LARGEST, LARGEST)
        return abs(values)
    return np.where(values.argmax(axis=1)[:, None] == ys, 0.0, 1.0)


def losses(learner: Learner, task: int, errors: Doubles) -> Doubles:
    """Give each row's loss, from 0 to 1. For regression: the error in standard deviations."""
    return mean_loss(errors, learner.target_scales(task)) if learner.regression else errors[:, 0]


def mean_loss(errors: Doubles, scales: Doubles) -> Doubles:
    """Average each row's scaled errors, of which none counts for more than 1."""
    with np.errstate(over="ignore"):
        shares = np.minimum(errors * scales[: errors.shape[1]], 1)
    present = ~np.isnan(shares)
    means: Doubles = np.nansum(shares, axis=1) / np.maximum(present.sum(axis=1), 1)
    return means


def score_of(error: T, learner: Learner) -> T:
    """Give the score that is reported for a mean error: itself, or a classifier's accuracy."""
    return error if learner.regression else 1 - error


def mean_of(values: Doubles, weights: Doubles | None = None) -> float | None:
    """The mean of those that are not NaN, if there are any."""
    present = ~np.isnan(values)
    if not present.any():
        return None
    return float(np.average(values[present], weights=None if weights is None else weights[present]))


def column_means(values: Doubles) -> Doubles:
    """Average each column's values. One that has none gives NaN."""
    counts = (~np.isnan(values)).sum(axis=0)
    means: Doubles = np.nansum(values, axis=0) / np.where(counts, counts, math.nan)
    return means
