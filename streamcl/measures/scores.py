"""Scoring the learner on samples that it has not learned from."""

import math

import numpy as np

from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles, widened
from streamcl.numerics.bounds import LARGEST


def errors_on(learner: Learner, task: int, xs: Doubles, ys: Doubles) -> Doubles:
    """Give errors as [rows, targets]: 1 or 0 for a wrong or right class, or the absolute error.

    The short-term correction is left out. It would score a probe on its neighbours in time.
    """
    xs = widened(xs, len(learner.features.names))
    values = learner.values(task, xs, corrected=False)
    if learner.regression:
        values -= widened(ys, values.shape[1]).clip(-LARGEST, LARGEST)
        return abs(values)
    return np.where(values.argmax(axis=1)[:, None] == ys, 0.0, 1.0)


def losses(learner: Learner, task: int, errors: Doubles) -> Doubles:
    """Give each row's loss, from 0 to 1. For regression: the error in standard deviations."""
    if not learner.regression:
        return errors[:, 0]
    inverse = learner.target_scales(task)[: errors.shape[1]]
    with np.errstate(over="ignore"):
        shares = np.minimum(errors * inverse, 1)
    present = ~np.isnan(shares)
    means: Doubles = np.nansum(shares, axis=1) / np.maximum(present.sum(axis=1), 1)
    return means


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
