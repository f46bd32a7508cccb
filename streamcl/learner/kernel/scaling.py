"""The scalers standardise values online, unharmed by spikes, huge offsets or constant features."""

import math

import numpy as np

from streamcl.learner.kernel.arrays import ONE, Encoding, Pass, Scaler
from streamcl.numerics.arrays import Doubles, Floats
from streamcl.numerics.bounds import ABSURD, LARGEST, ROUNDING, bounded
from streamcl.numerics.jit import inlined, inner

CLIP = 6.0  # Standard deviations that one reading may count for in the statistics.
HORIZON = 100_000.0  # Samples. Older ones fade, so the statistics follow a slow drift.
SOFT_LIMIT = 4.0  # Scaled inputs approach this and never reach it.
KNOT_SPAN = 2.5
CATEGORY_GAP = 2.0  # The scaled value of a category is its row times this.
TARGET_CLIP = 8.0
SETTLED = 256  # Changes of value, after which a column's spread is settled.


def inverse_spreads(means: Doubles, variances: Doubles) -> Doubles:
    """Find 1 / standard deviation, which is 0 for a constant."""
    spreads = np.sqrt(variances)
    varies = spreads > ROUNDING * abs(means)
    inverses: Doubles = np.divide(1, spreads, out=np.zeros_like(spreads), where=varies)
    return inverses


def pooled(counts: Doubles, means: Doubles, variances: Doubles) -> tuple[Doubles, Doubles]:
    """Find each column's mean and variance over all the groups, which are the rows."""
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    # Measured from one group's mean, a constant keeps its exact value and no variance.
    origin = np.take_along_axis(means, counts.argmax(axis=0)[None], axis=0)[0]
    mean = origin + (shares * (means - origin)).sum(axis=0)
    return mean, (shares * (variances + (means - mean) ** 2)).sum(axis=0)


@inlined
def standard(scaler: Scaler, head: int, column: int, value: float) -> float:
    """Standardise a value. It becomes 0 if it is missing, or if the column is constant."""
    z: float = (bounded(value, LARGEST) - scaler.mean[head, column]) * scaler.inverse[head, column]
    return 0.0 if math.isnan(value) else bounded(z, LARGEST)


@inlined
def unscaled(scaler: Scaler, head: int, column: int, z: float) -> float:
    value: float = scaler.mean[head, column] + math.sqrt(scaler.variance[head, column]) * z
    return value


@inlined
def squashed(z: float) -> float:
    """Limit z softly. Common values hardly change, and rare ones keep order."""
    return z * SOFT_LIMIT / (SOFT_LIMIT + abs(z))


@inner
def update_scaler(scaler: Scaler, head: int, values: Doubles, sentinels: bool) -> None:
    """Apply Welford's update, with each deviation clipped.

    With `sentinels`, a settled column's outlier counts once however often it comes, since it is
    most likely a logger's code for "no reading". A target's must count, or it could not be reached.
    """
    for column in range(len(values)):
        if math.isnan(values[column]):
            continue
        value = bounded(values[column], LARGEST)
        count = min(scaler.samples[head, column] + 1, HORIZON)
        scaler.samples[head, column] = count
        scaler.changes[head, column] += value != scaler.last[head, column]
        scaler.last[head, column] = value
        deviation = value - scaler.mean[head, column]
        distance = abs(deviation) * scaler.inverse[head, column]
        if distance > ABSURD:
            continue
        if distance > CLIP:
            settled = scaler.changes[head, column] > SETTLED
            if sentinels and settled and value == scaler.outlier[head, column]:
                continue
            scaler.outlier[head, column] = value
            deviation *= CLIP / distance
        share = 1 / count
        mean = scaler.mean[head, column] = scaler.mean[head, column] + share * deviation
        variance = (1 - share) * (scaler.variance[head, column] + share * deviation * deviation)
        scaler.variance[head, column], spread = variance, math.sqrt(variance)
        scaler.inverse[head, column] = 1 / spread if spread > ROUNDING * abs(mean) else 0.0


@inlined
def _scale(scaler: Scaler, scale: bool, head: int, x: Doubles, scaled: Floats) -> None:
    """Scale every column as if it held numbers. With no branch, these loops are vectorised.

    `bounded` makes a gap finite, and the last factor makes it 0.
    """
    mean, inverse = scaler.mean[head], scaler.inverse[head]
    if scale:
        for column in range(len(x)):
            z = (bounded(x[column], LARGEST) - mean[column]) * inverse[column]
            scaled[column] = squashed(bounded(z, LARGEST)) * (x[column] == x[column])
    else:
        for column in range(len(x)):
            scaled[column] = bounded(x[column], ABSURD) * (x[column] == x[column])


@inner
def encode(
    encoding: Encoding, scaler: Scaler, scale: bool, head: int, x: Doubles, path: Pass
) -> None:
    """Turn a raw row into `path.scaled` and the first layer's inputs.

    A number drives its own row and, by linear interpolation, the two knots on either side of it.
    The knots let one layer learn a threshold or a bump in a single feature, as a tree does.
    """
    _scale(scaler, scale, head, x, path.scaled)
    rows, inputs, scaled = path.rows[0], path.inputs[0], path.scaled
    seen, inverse, count = scaler.samples[head], scaler.inverse[head], ONE
    rows[0], inputs[0] = 0, 1.0
    for column in range(len(x)):
        row, knots, z = encoding.first_row[column], encoding.knots[column], scaled[column]
        if seen[column] == 0:
            scaled[column] = 0.0
        elif row < 0:
            scaled[column] = 0.0 if math.isnan(x[column]) else CATEGORY_GAP * x[column]
            if x[column] > 0:
                rows[count], inputs[count] = int(x[column]), 1.0
                count += ONE
        else:
            rows[count], inputs[count] = row, z
            count += np.uint64(z != 0)
            if knots and inverse[column] > 0:
                place = (bounded(z, KNOT_SPAN) + KNOT_SPAN) * ((knots - 1) / (2 * KNOT_SPAN))
                below = min(int(place), knots - 2)
                rows[count], inputs[count] = row + 1 + below, 1 + below - place
                rows[count + ONE], inputs[count + ONE] = row + 2 + below, place - below
                count += ONE + ONE
    path.listed[0] = count
