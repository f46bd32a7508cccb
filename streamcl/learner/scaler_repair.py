"""Scaler repair: resetting running statistics from the latest samples.

Clipped updates protect settled statistics. They do not help when the spike comes before there is a
spread to clip by, and they follow a real jump of many standard deviations far too slowly.
"""

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.arrays import Arrays, Scaler
from streamcl.learner.kernel.scaling import CLIP, DWARFED, SETTLED, mark_doubtful
from streamcl.learner.posterior import Posterior
from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.bounds import LARGEST, ROUNDING

VALUES_MIN = 4  # Distinct values. A stuck sensor says nothing about a feature's scale.
YOUNG = SETTLED + VALUES_MIN  # Changes. Every column gets a check with enough values while young.
WHISKER = 20  # Median absolute deviations, beyond which a value is pulled in.
INFLATED = 10  # How far a young spread may exceed the latest samples' before it is replaced.
GROWN = 2  # A target's spread that grows by more than this takes the network's head with it.


def repair_targets(arrays: Arrays, reference: Arrays, head: int, posterior: Posterior) -> None:
    """Check the targets' statistics, and rescale the head so that a wider spread moves no answer.

    This is Pop-Art, from "Learning values across many orders of magnitude". A spread that shrinks
    was set by garbage, and so were the answers, which are not worth keeping.
    """
    scaler, weights = arrays.targets, posterior.view("mu", f"head/{head}")
    mean, spread = scaler.mean[head].copy(), np.sqrt(scaler.variance[head])
    repair_scaler(arrays, reference, head, targets=True)
    inverse = scaler.inverse[head]
    for target in np.flatnonzero(np.sqrt(scaler.variance[head]) * (inverse > 0) > GROWN * spread):
        ratio = spread[target] * inverse[target]
        weights[:, target] *= ratio
        weights[0, target] += (mean[target] - scaler.mean[head, target]) * inverse[target]
        arrays.correction.errors[head, target] *= ratio


def repair_scaler(arrays: Arrays, reference: Arrays, head: int, *, targets: bool) -> None:
    """Check the head's statistics of the inputs, or of the targets."""
    scaler, window = (
        (arrays.targets, arrays.latest.y) if targets else (arrays.inputs, arrays.latest.x)
    )
    doubtful = np.zeros(window.shape[1], np.uint8)
    mark_doubtful(reference, targets, head, doubtful)
    doubtful |= _unstuck(scaler, head, window, int(arrays.learned[0]))
    columns = np.flatnonzero(doubtful if targets else doubtful & (arrays.layout.first_row >= 0))
    if not len(columns):
        return
    rows = np.flatnonzero(arrays.latest.head[: arrays.learned[0]] == head)
    values = window.T[np.ix_(columns, rows)].clip(-LARGEST, LARGEST)  # A row for each column.
    levels = np.sort(values)
    levels[:, 1:][levels[:, 1:] == levels[:, :-1]] = np.nan
    varied = (~np.isnan(levels)).sum(axis=1) >= VALUES_MIN
    middle = _medians(levels)
    reach = WHISKER * _medians(abs(levels - middle))
    # A wild value that opens the window is over, as is the sentinel of a sensor that was starting.
    opening = np.logical_and.accumulate(values == values[:, :1], axis=1)
    values[opening & (abs(values - middle) > reach)] = np.nan
    _repair_columns(
        scaler, (head, columns[varied]), values.clip(middle - reach, middle + reach)[varied]
    )


def _unstuck(scaler: Scaler, head: int, window: Doubles, learned: int) -> NDArray[np.bool_]:
    """The young columns that were stuck, and now change with every sample."""
    changes = scaler.changes[head]
    unstuck: NDArray[np.bool_] = (changes <= YOUNG) & (scaler.samples[head] > changes + 1)
    if unstuck.any():
        newest = window.take(range(learned - VALUES_MIN, learned), 0, mode="wrap")
        unstuck &= (newest[1:] != newest[:-1]).all(axis=0) & ~np.isnan(newest).any(axis=0)
    return unstuck


def _medians(values: Doubles) -> Doubles:
    """Of each row, leaving NaN out. Many times faster than numpy's `nanmedian`."""
    middles = (~np.isnan(values)).sum(axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values), middles, axis=1)


def _repair_columns(scaler: Scaler, at: tuple[int, Integers], values: Doubles) -> None:
    count, mean = (~np.isnan(values)).sum(axis=1), np.nanmean(values, axis=1)
    variance, spread = np.nanvar(values, axis=1), np.sqrt(scaler.variance[at])
    allowed = np.where(scaler.changes[at] <= YOUNG, INFLATED, DWARFED)
    inflated = spread > allowed * np.sqrt(variance)
    moved = _medians(abs(values - scaler.mean[at][:, None]))[:, 0] > CLIP * spread
    # An inflated column starts again from these samples. One whose level has moved for good counts
    # them in full, as Welford's update would have.
    scaler.samples[at] = np.where(inflated, count, scaler.samples[at])
    share = np.minimum(1, count / np.maximum(scaler.samples[at], 1)) * (inflated | moved)
    jump = mean - scaler.mean[at]
    mean = scaler.mean[at] = np.where(share == 1, mean, scaler.mean[at] + share * jump)
    variance = scaler.variance[at] = (1 - share) * (
        scaler.variance[at] + share * jump**2
    ) + share * variance
    spread = np.sqrt(variance)
    scaler.inverse[at] = np.divide(
        1, spread, out=np.zeros_like(spread), where=spread > ROUNDING * abs(mean)
    )
