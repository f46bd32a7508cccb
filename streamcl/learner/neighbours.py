"""Nearest neighbours in the replay buffer, for task inference and for detecting input drift."""

import math

import numpy as np

from streamcl.learner import replay_buffer
from streamcl.learner.kernel.corrector import MISMATCH
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.scaling import inverse_spreads, pooled, squashed
from streamcl.numerics.arrays import Doubles, Integers, from_ring
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import entry, inlined

TASK_SPREAD_MIN = 0.1  # Of the pooled spread, so that one constant feature cannot decide a task.
COMPARED = 48  # Samples of the replay buffer that the latest inputs are compared with.
OLDER_THAN = 512  # Samples; the comparison leaves the latest ones out.


def infer_task(arrays: Arrays, x: Doubles, known: list[int]) -> int | None:
    """Take the nearest remembered sample's task or, with none, the best fit of a Gaussian each."""
    mean, inverse = _pooled(arrays)
    rows, past = replay_buffer.held(arrays.replay), arrays.replay.samples
    if len(rows):
        return int(past.task[_find_nearest(x, past.x, rows, mean, inverse, mean.copy())[0]])
    if len(arrays.inputs.mean) == 1:
        return None
    used = (inverse > 0) & ~np.isnan(x)
    gaps = (x.clip(-LARGEST, LARGEST) - arrays.inputs.mean[known])[:, used] * inverse[used]
    variances = arrays.inputs.variance[known][:, used] * inverse[used] ** 2 + TASK_SPREAD_MIN**2
    costs = np.minimum(abs(gaps), 1e6) ** 2 / variances + np.log(variances)
    return known[int(costs.sum(axis=1).argmin())] if known else None


def recent_distance(arrays: Arrays, span: int, step: int) -> float | None:
    """Measure the latest inputs' distance from older ones or, with none, from the mean."""
    learned = int(arrays.learned[0])
    if learned < 2 * OLDER_THAN:
        return None
    mean, inverse = _pooled(arrays)
    others, older = arrays.replay.samples.x, replay_buffer.held(arrays.replay)[:-OLDER_THAN]
    if not len(older):
        others, older = (
            np.where(arrays.encoding.first_row < 0, np.nan, mean)[None],
            np.zeros(1, int),
        )
    rows = older[:: len(older) // COMPARED + 1].copy()
    latest = from_ring(arrays.latest.x, np.arange(learned - 1, learned - 1 - span, -step))
    return _mean_distance(latest, others, rows, mean, inverse, mean.copy())


def _pooled(arrays: Arrays) -> tuple[Doubles, Doubles]:
    """Find each column's mean and 1 / standard deviation over all heads; 0 for categories."""
    inputs = arrays.inputs
    mean, inverse = inputs.mean[0], inputs.inverse[0]
    if len(inputs.mean) > 1:
        mean, variance = pooled(inputs.samples, inputs.mean, inputs.variance)
        inverse = inverse_spreads(mean, variance)
    return mean, inverse * (arrays.encoding.first_row >= 0)


@inlined
def _scaled(value: float, mean: float, inverse: float) -> float:
    if math.isnan(value):
        return 0.0
    return squashed(bounded((bounded(value, LARGEST) - mean) * inverse, LARGEST))


@entry
def _find_nearest(
    x: Doubles, xs: Doubles, rows: Integers, mean: Doubles, inverse: Doubles, scaled: Doubles
) -> tuple[int, float]:
    """Find which of `xs[rows]` is nearest to `x`, and the root mean square distance to it.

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


@entry
def _mean_distance(
    xs: Doubles, others: Doubles, rows: Integers, mean: Doubles, inverse: Doubles, scaled: Doubles
) -> float:
    """Average d / (1 + d) over `xs`, for each one's distance d from the nearest other."""
    total = 0.0
    for i in range(len(xs)):
        distance = _find_nearest(xs[i], others, rows, mean, inverse, scaled)[1]
        total += distance / (1 + distance)
    return total / len(xs)
