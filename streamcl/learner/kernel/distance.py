"""Nearest neighbours among raw samples."""

import math

from streamcl.learner.kernel.arrays import Doubles, Integers
from streamcl.learner.kernel.correction import MISMATCH
from streamcl.learner.kernel.jit import entry, inlined
from streamcl.learner.kernel.scaling import LARGEST, bounded, squashed


@inlined
def _scaled(value: float, mean: float, inverse: float) -> float:
    if math.isnan(value):
        return 0.0
    return squashed(bounded((bounded(value, LARGEST) - mean) * inverse, LARGEST))


@entry
def find_nearest(
    x: Doubles, xs: Doubles, rows: Integers, mean: Doubles, inverse: Doubles, scaled: Doubles
) -> tuple[int, float]:
    """Which of `xs[rows]` is nearest to `x`, and the root mean square distance to it.

    Only the columns present in `x` count. Where `inverse` is 0, values either match or do not.
    `scaled` is scratch space.
    """
    best, least, present = -1, math.inf, 0
    for column in range(len(x)):
        scaled[column] = _scaled(x[column], mean[column], inverse[column])
        present += not math.isnan(x[column])
    for row in rows:
        distance = 0.0
        for column in range(len(x)):
            value = xs[row, column]
            if inverse[column] == 0:
                distance += MISMATCH * (abs(value - x[column]) > 1e-9 * abs(value))
            elif not math.isnan(x[column]):
                distance += (_scaled(value, mean[column], inverse[column]) - scaled[column]) ** 2
            if distance >= least:
                break
        if distance < least:
            best, least = row, distance
    return best, math.sqrt(least / max(present, 1))
