"""Anchors are the centres and spreads that scale the linear model's inputs and targets.

They are copies of the running statistics, since the features must not change under the sums. A
column that has been constant or absent has added nothing to any feature, so it is anchored later.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.parts import Arrays
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import LARGEST, ROUNDING

ANCHOR_VALUES_MIN = 32  # Of a column that comes late or seldom.
UNITS_RATIO = 100.0  # The features tolerate a spread that is wrong by this factor.
LEFT_RATIO = 30.0
QUARTILES_GAP = 1.35  # A Gaussian's, in standard deviations.


class Anchors(NamedTuple):
    """One head's anchors for its inputs, named as in `kernel.linear.Linear`."""

    centred: NDArray[np.bool_]
    centre: Doubles
    inverse: Doubles


def running_anchors(arrays: Arrays, head: int, count: int) -> Anchors:
    """Copy the running statistics of a head that has had `count` samples."""
    inputs = arrays.inputs
    ready = inputs.samples[head] >= min(count / 2, ANCHOR_VALUES_MIN)
    ready &= arrays.encoding.first_row >= 0
    inverse = inputs.inverse[head]
    if not arrays.config.scale and inverse[ready].any():  # One spread for all keeps proportions.
        inverse = 1 / math.sqrt(inputs.variance[head, ready].mean())
    return Anchors(ready, inputs.mean[head].copy(), ready * inverse)


def robust_statistics(xs: Doubles) -> tuple[Doubles, Doubles]:
    """Find each column's median, and its spread from its quartiles. Many gaps make that NaN."""
    low, median, high = np.sort(xs, axis=0)[len(xs) // 4 :: len(xs) // 4].clip(-LARGEST, LARGEST)
    return median, (high - low) / QUARTILES_GAP


def has_left(
    median: Doubles, spread: Doubles, centre: Doubles, inverse: Doubles
) -> NDArray[np.bool_]:
    """Flag the varying columns whose level or spread is plainly not that of these anchors."""
    ratio = spread * inverse
    is_far = np.maximum(abs(median - centre) * inverse, ratio) > LEFT_RATIO
    return (ratio > 0) & (is_far | (ratio < 1 / LEFT_RATIO))


def anchor_all(arrays: Arrays, head: int, count: int) -> None:
    linear = arrays.linear
    anchors = running_anchors(arrays, head, count)
    linear.centred[head], linear.centre[head], linear.inverse[head] = anchors
    linear.weights[head] = linear.unit[head] = 0
    _anchor_targets(arrays, head)


def anchor_late(arrays: Arrays, head: int, xs: Doubles) -> None:
    linear, inputs = arrays.linear, arrays.inputs
    _anchor_targets(arrays, head)
    if linear.inverse[head].all():
        return
    idle = (
        (linear.inverse[head] == 0) & (inputs.inverse[head] > 0) & (arrays.encoding.first_row >= 0)
    )
    for column in np.flatnonzero(idle & (inputs.samples[head] >= ANCHOR_VALUES_MIN)).tolist():
        at = head, column
        if not linear.centred[at]:
            linear.centre[at], linear.inverse[at] = inputs.mean[at], inputs.inverse[at]
            linear.centred[at] = True
            continue
        gaps = abs(xs[:, column].clip(-LARGEST, LARGEST) - linear.centre[at])
        if len(gaps := gaps[gaps > max(ROUNDING * abs(linear.centre[at]), 1 / LARGEST)]):
            linear.inverse[at] = _usual_or(1 / np.median(gaps), linear.inverse[head])


def _usual_or(inverse: float, others: Doubles) -> float:
    """Take the other columns' median 1 / spread, unless this one's units are quite unlike theirs.

    A column's first few changes say little about its spread, and copies of a model would disagree.
    """
    usual = float(np.median(others[others > 0])) if others.any() else math.inf
    return usual if 1 / UNITS_RATIO < inverse / usual < UNITS_RATIO else inverse


def _anchor_targets(arrays: Arrays, head: int) -> None:
    """Anchor the targets that have none yet. The unit only keeps the sums within float32."""
    linear, targets = arrays.linear, arrays.targets
    if arrays.config.regression and not linear.unit[head].all():
        new = (linear.unit[head] == 0) & (linear.taught[head] > 0)
        level = linear.level[head, new] = targets.mean[head, new]
        size = np.maximum(np.sqrt(targets.variance[head, new]), abs(level))
        linear.unit[head, new] = np.where(size > 0, size, 1)
