"""The Bayesian linear model's random features, and its predictive mean and variance.

    z = (x - centre) / spread           by the model's anchors, which never move
    h = relu(W z / sqrt(1 + |z|) + b)   h[0] is always 1
    mean = weights . h                  variance = |inverse(R') h|^2

The square root bounds a spike's leverage and, unlike a limit, still tells values apart when the
stream has moved far from the anchors. `learner.least_squares` describes R.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamcl.learner.kernel.arrays import PANEL, Encoding, Scaler, Work
from streamcl.learner.kernel.scaling import TARGET_CLIP
from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inlined, inner
from streamcl.numerics.simd import fma, larger, load, splat, store, total, wide

GROUP = 4  # Inputs that are added to the features together.
DEVIATIONS_MAX = 1000.0  # From an anchor.
TARGET_UNITS_MAX = 1e15  # From an anchor, so that sums of them fit float32.
LEADING_FEATURES = 128  # Their variance bounds the whole, and is cheap enough for each prediction.
USUAL_HORIZON = 200  # Samples over which that variance is averaged.


class Linear(NamedTuple):
    """The state of the Bayesian linear model that predictions need."""

    projection: Floats  # [1 + inputs, features] The biases, and then each input's weights.
    projection_row: Integers  # [rows of the first layer]
    absorbed_rows: Annotated[Bytes, "heads", "input_rows"]  # Other categories count as missing.
    centred: Annotated[Bytes, "heads", "columns"]  # The column has its centre.
    centre: Annotated[Doubles, "heads", "columns"]
    inverse: Annotated[Doubles, "heads", "columns"]  # 1 / spread; 0 for a column not yet used.
    level: Annotated[Doubles, "heads", "outputs"]  # A regressor's target is level + unit * mean.
    unit: Annotated[Doubles, "heads", "outputs"]
    samples: Annotated[Integers, "heads"]
    taught: Annotated[Integers, "heads", "outputs"]  # Samples of each class or target.
    absorbed: Annotated[Integers, "heads", "outputs"]  # Those of them that the posterior has.
    weights: Annotated[Floats, "heads", "outputs", "features"]  # The posterior's means.
    whitening: Annotated[Floats, "heads", "packed_rows", PANEL]  # inverse(R), for the leading ones.
    usual_variance: Annotated[Doubles, "heads"]


@inlined
def panel_start(panel: int) -> int:
    """Find the first row of a panel in a packed triangle."""
    return PANEL * panel * (panel + 1) // 2


@inner
def expand(
    linear: Linear, encoding: Encoding, head: int, x: Doubles, work: Work, least: float = 0.0
) -> None:
    """Fill `work.features` with h, or with its values before the relu if `least` is -inf."""
    zero = wide()
    rows, inputs, count, width = work.listed_rows, work.listed_inputs, 0, len(work.features)
    centre, inverse = linear.centre[head], linear.inverse[head]
    for column in range(len(x)):  # With no branch, this is vectorised. A gap becomes 0.
        z = bounded(
            (bounded(x[column], LARGEST) - centre[column]) * inverse[column], DEVIATIONS_MAX
        )
        inputs[column] = z / math.sqrt(1 + abs(z)) * (x[column] == x[column])
    for column in range(len(x)):
        row, value = encoding.first_row[column], inputs[column]
        if row < 0 and x[column] > 0 and linear.absorbed_rows[head, int(x[column])]:
            row, value = int(x[column]), 1.0
        if value != 0:
            rows[count], inputs[count] = linear.projection_row[row], value
            count += 1
    for i in range(count, count + GROUP):
        rows[i], inputs[i] = 0, 0.0
    weights, features = linear.projection, work.features
    for i in range(0, max(count, 1), GROUP):  # Rows are read whole, which memory serves fastest.
        at = rows[i] * width, rows[i + 1] * width, rows[i + 2] * width, rows[i + 3] * width
        z0, z1, z2, z3 = inputs[i], inputs[i + 1], inputs[i + 2], inputs[i + 3]
        so_far = features if i else weights[0]
        floor = splat(zero, -math.inf if i + GROUP < count else least)
        for first in range(0, width, PANEL):
            sums = load(zero, so_far, first)
            sums = fma(splat(zero, z0), load(zero, weights, at[0] + first), sums)
            sums = fma(splat(zero, z1), load(zero, weights, at[1] + first), sums)
            sums = fma(splat(zero, z2), load(zero, weights, at[2] + first), sums)
            sums = fma(splat(zero, z3), load(zero, weights, at[3] + first), sums)
            store(larger(sums, floor), features, first)


@inner
def predict_means(linear: Linear, head: int, work: Work) -> None:
    """Fill `work.means` from `work.features`."""
    zero = wide()
    for output in range(len(work.means)):
        weights, sums = linear.weights[head, output], zero
        for first in range(0, len(weights), PANEL):
            sums = fma(load(zero, weights, first), load(zero, work.features, first), sums)
        work.means[output] = total(sums)


@inlined
def leading_variance(whitening: Floats, features: Floats) -> float:
    """Find the variance of a model that had only the leading features."""
    zero = squares = wide()
    for first in range(0, min(len(features), LEADING_FEATURES), PANEL):
        panel, even, odd = whitening[panel_start(first // PANEL) :], zero, zero
        for j in range(0, first + PANEL, 2):
            even = fma(splat(zero, features[j]), load(zero, panel, j * PANEL), even)
            odd = fma(splat(zero, features[j + 1]), load(zero, panel, (j + 1) * PANEL), odd)
        squares = fma(even + odd, even + odd, squares)
    variance: float = total(squares)
    return variance


@inner
def solve_deviations(factor: Floats | Doubles, solving: Floats, deviations: Doubles) -> None:
    """Fill `deviations` with |inverse(R') h| for the first rows h of `solving[0]`.

    This is forward substitution. Reading R takes most of its time, so four rows share each load.
    """
    zero, rests, whitened = wide(), solving[0], solving[1]
    for first in range(0, rests.shape[1], PANEL):
        panel = factor[panel_start(first // PANEL) :]
        a = b = c = d = zero
        for j in range(first):
            row = load(zero, panel, j * PANEL)
            a = fma(splat(zero, whitened[0, j]), row, a)
            b = fma(splat(zero, whitened[1, j]), row, b)
            c = fma(splat(zero, whitened[2, j]), row, c)
            d = fma(splat(zero, whitened[3, j]), row, d)
        store(load(zero, rests[0], first) - a, rests[0], first)
        store(load(zero, rests[1], first) - b, rests[1], first)
        store(load(zero, rests[2], first) - c, rests[2], first)
        store(load(zero, rests[3], first) - d, rests[3], first)
        for j in range(first, first + PANEL):
            row, inverse = load(zero, panel, j * PANEL), np.float32(1 / panel[j, j - first])
            for i in range(len(deviations)):
                value = whitened[i, j] = rests[i, j] * inverse
                store(fma(splat(zero, -value), row, load(zero, rests[i], first)), rests[i], first)
    for i in range(len(deviations)):
        squares = zero
        for first in range(0, rests.shape[1], PANEL):
            part = load(zero, whitened[i], first)
            squares = fma(part, part, squares)
        deviations[i] = math.sqrt(total(squares))


@inner
def count_sample(linear: Linear, regression: bool, head: int, y: Doubles, variance: float) -> None:
    """Count a sample that waits to be absorbed, and add its variance to the usual one."""
    for output in range(linear.taught.shape[1]):
        linear.taught[head, output] += not math.isnan(y[output]) if regression else output == y[0]
    linear.samples[head] += 1
    share = 1 / min(linear.samples[head], USUAL_HORIZON)
    linear.usual_variance[head] += share * (variance - linear.usual_variance[head])


@inlined
def anchored_target(linear: Linear, targets: Scaler, head: int, target: int, value: float) -> float:
    """Put a target in the anchors' units. A spike is clipped, as it would never be forgotten."""
    mean, variance = targets.mean[head, target], targets.variance[head, target]
    value = mean + bounded(bounded(value, LARGEST) - mean, TARGET_CLIP * math.sqrt(variance))
    gap = value - linear.level[head, target]
    return bounded(gap / max(linear.unit[head, target], 1 / LARGEST), TARGET_UNITS_MAX)
