"""Scaler repair resets the running statistics that no longer fit the latest samples.

Clipped updates protect settled statistics. They do not help when the spike comes before there is a
spread to clip by, and they follow a real jump of many standard deviations far too slowly.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.arrays import FREE, Scaler
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.scaling import CLIP, SETTLED, inverse_spreads
from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers
from streamcl.numerics.bounds import LARGEST
from streamcl.numerics.jit import entry

VALUES_MIN = 4  # Distinct values. A stuck sensor says nothing about a feature's scale.
YOUNG = SETTLED + VALUES_MIN  # Changes. Every column gets a check with enough values while young.
WHISKER = 20  # Median absolute deviations, beyond which a value is pulled in.
# How far a young spread, and a settled one, may exceed the latest samples' before it is replaced.
YOUNG_RATIO_MAX, SETTLED_RATIO_MAX = 10, 1e9
MEAN_DEVIATION_MIN = 0.6  # Less than this suggests an inflated spread. A Gaussian has 0.8.
GROWN = 2  # A target's spread that grows by more than this takes the network's head with it.


def repair_scalers(arrays: Arrays, head: int, head_weights: Floats) -> None:
    """Check a head's statistics, and rescale it so that a target's wider spread moves no answer.

    That is Pop-Art, from "Learning values across many orders of magnitude". A spread that shrinks
    was set by garbage, and so were the answers, which are not worth keeping.
    """
    latest, learned, targets = arrays.latest, int(arrays.learned[0]), arrays.targets
    rows = np.arange(max(learned - len(latest.x), 0), learned) % len(latest.x)
    rows = rows[latest.head[rows] == head]
    if arrays.network.last_owner[head] == FREE:
        _repair(arrays.inputs, head, latest.x, rows, arrays.encoding.first_row >= 0)
    if not arrays.config.regression:
        return
    mean, spread = targets.mean[head].copy(), np.sqrt(targets.variance[head])
    _repair(targets, head, latest.y, rows, True)
    inverse = targets.inverse[head]
    for target in np.flatnonzero(np.sqrt(targets.variance[head]) * (inverse > 0) > GROWN * spread):
        ratio = spread[target] * inverse[target]
        head_weights[:, target] *= ratio
        head_weights[0, target] += (mean[target] - targets.mean[head, target]) * inverse[target]
        arrays.corrector.residuals[head, target] *= ratio


def _repair(
    scaler: Scaler, head: int, window: Doubles, rows: Integers, numeric: NDArray[np.bool_] | bool
) -> None:
    """Check the head's `numeric` columns against these `rows` of the window, the newest last."""
    if len(rows) < VALUES_MIN:
        return
    doubtful = np.zeros(window.shape[1], np.uint8)
    statistics = scaler.mean[head], scaler.inverse[head], scaler.changes[head]
    _mark_doubtful(window, rows, *statistics, CLIP, doubtful)
    columns = np.flatnonzero((doubtful | _unstuck(scaler, head, window, rows)) & numeric)
    if not len(columns):
        return
    values = window.T[np.ix_(columns, rows)].clip(-LARGEST, LARGEST)  # A row for each column.
    levels = np.sort(values)
    levels[:, 1:][levels[:, 1:] == levels[:, :-1]] = np.nan
    varied = (~np.isnan(levels)).sum(axis=1) >= VALUES_MIN
    middle = _medians(levels)
    reach = WHISKER * _medians(abs(levels - middle))
    _repair_columns(
        scaler, (head, columns[varied]), values.clip(middle - reach, middle + reach)[varied]
    )


@entry
def _mark_doubtful(
    window: Doubles,
    rows: Integers,
    means: Doubles,
    inverses: Doubles,
    changes: Doubles,
    clip: float,
    doubtful: Bytes,
) -> None:
    """Mark the columns whose statistics may not fit. This spares most of them the sorting."""
    for column in range(len(doubtful)):
        low, high, present, outside, deviations = math.inf, -math.inf, 0, 0, 0.0
        for row in rows:
            value = window[row, column]
            if not math.isnan(value):
                low, high, present = min(low, value), max(high, value), present + 1
                deviation = abs(value - means[column]) * inverses[column]
                outside += deviation > clip
                deviations += deviation
        span = (high - low) * inverses[column]
        inflated = span * SETTLED_RATIO_MAX < 1
        if changes[column] <= YOUNG:
            inflated = span < 1 or deviations < MEAN_DEVIATION_MIN * present
        doubtful[column] = high > low and (inflated or 2 * outside > present)


def _unstuck(scaler: Scaler, head: int, window: Doubles, rows: Integers) -> NDArray[np.bool_]:
    """Find the young columns that were stuck, and now change with every sample."""
    changes = scaler.changes[head]
    unstuck: NDArray[np.bool_] = (changes <= YOUNG) & (scaler.samples[head] > changes + 1)
    if unstuck.any():
        newest = window[rows[-VALUES_MIN:]]
        unstuck &= (newest[1:] != newest[:-1]).all(axis=0) & ~np.isnan(newest).any(axis=0)
    return unstuck


def _medians(values: Doubles) -> Doubles:
    """Find each row's median, leaving NaN out. numpy's `nanmedian` is many times slower."""
    middles = (~np.isnan(values)).sum(axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values), middles, axis=1)


def _repair_columns(scaler: Scaler, at: tuple[int, Integers], values: Doubles) -> None:
    count, mean = (~np.isnan(values)).sum(axis=1), np.nanmean(values, axis=1)
    variance, spread = np.nanvar(values, axis=1), np.sqrt(scaler.variance[at])
    allowed = np.where(scaler.changes[at] <= YOUNG, YOUNG_RATIO_MAX, SETTLED_RATIO_MAX)
    inflated = spread > allowed * np.sqrt(variance)
    moved = _medians(abs(values - scaler.mean[at][:, None]))[:, 0] > CLIP * spread
    # An inflated column starts again from these samples. One whose level has moved for good counts
    # them in full, as Welford's update would have.
    scaler.samples[at] = np.where(inflated, count, scaler.samples[at])
    share = np.minimum(1, count / np.maximum(scaler.samples[at], 1)) * (inflated | moved)
    jump = mean - scaler.mean[at]
    mean = scaler.mean[at] = np.where(share == 1, mean, scaler.mean[at] + share * jump)
    scaler.variance[at] = (1 - share) * (scaler.variance[at] + share * jump**2) + share * variance
    scaler.inverse[at] = inverse_spreads(mean, scaler.variance[at])
