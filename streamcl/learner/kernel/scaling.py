"""Online standardisation that spikes, huge offsets and constant features cannot damage."""

import math

import numpy as np

from streamcl.learner.kernel.arrays import ONE, Arrays, Layout, Pass, Scaler
from streamcl.numerics.arrays import Bytes, Doubles, Floats
from streamcl.numerics.bounds import ABSURD, LARGEST, ROUNDING, bounded
from streamcl.numerics.jit import entry, inlined, inner

CLIP = 6.0  # Standard deviations that one reading may count for in the statistics.
HORIZON = 100_000.0  # Samples. Older ones fade, so the statistics follow a slow drift.
SOFT_LIMIT = 4.0  # Scaled inputs approach this and never reach it.
KNOT_SPAN = 2.5
CATEGORY_GAP = 2.0  # The scaled value of a category is its row times this.
TARGET_CLIP = 8.0
DWARFED = 1e9  # A spread this many times the latest samples' was set by garbage.
HUDDLED = 0.6  # A mean distance below this hints at an inflated spread; a Gaussian has 0.8.
SETTLED = 256  # Changes of value after which a column's spread is trusted.


@inlined
def standard(scaler: Scaler, head: int, column: int, value: float) -> float:
    """A value in standard deviations from the mean; 0 if it is missing or the column constant."""
    z: float = (bounded(value, LARGEST) - scaler.mean[head, column]) * scaler.inverse[head, column]
    return 0.0 if math.isnan(value) else bounded(z, LARGEST)


@inlined
def squashed(z: float) -> float:
    """Nearly z for common values. Unlike a clip, it keeps rare ones in order."""
    return z * SOFT_LIMIT / (SOFT_LIMIT + abs(z))


@inlined
def _settle(scaler: Scaler, head: int, column: int, mean: float, variance: float) -> None:
    spread = math.sqrt(variance)
    scaler.mean[head, column] = mean
    scaler.variance[head, column] = variance
    scaler.inverse[head, column] = 1 / spread if spread > ROUNDING * abs(mean) else 0.0


@inner
def update_scaler(scaler: Scaler, head: int, values: Doubles, sentinels: bool) -> None:
    """Welford's update, with each deviation clipped.

    With `sentinels`, a moving column's far value counts once however often it comes, since it is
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
            moving = scaler.changes[head, column] > SETTLED
            if sentinels and moving and value == scaler.wild[head, column]:
                continue
            scaler.wild[head, column] = value
            deviation *= CLIP / distance
        share = 1 / count
        variance = (1 - share) * (scaler.variance[head, column] + share * deviation * deviation)
        _settle(scaler, head, column, scaler.mean[head, column] + share * deviation, variance)


@entry
def mark_doubtful(arrays: Arrays, targets: bool, head: int, doubtful: Bytes) -> None:
    """Mark the columns whose statistics may not fit the head's latest samples.

    A cheap test, which spares most columns the sorting in `scaler_repair`.
    """
    scaler, latest = arrays.targets if targets else arrays.inputs, arrays.latest
    window = latest.y if targets else latest.x
    for column in range(len(doubtful)):
        mean, inverse = scaler.mean[head, column], scaler.inverse[head, column]
        low, high, present, outside, reach = math.inf, -math.inf, 0, 0, 0.0
        for row in range(min(arrays.learned[0], len(window))):
            value = window[row, column]
            if latest.head[row] == head and not math.isnan(value):
                low, high, present = min(low, value), max(high, value), present + 1
                outside += abs(value - mean) * inverse > CLIP
                reach += abs(value - mean) * inverse
        huddled = reach < HUDDLED * present or (high - low) * inverse < 1
        young = huddled and scaler.changes[head, column] <= SETTLED
        dwarfed = (high - low) * inverse * DWARFED < 1
        doubtful[column] = high > low and (young or dwarfed or 2 * outside > present)


@inlined
def _scale(scaler: Scaler, scale: bool, head: int, x: Doubles, scaled: Floats) -> None:
    """Every column as if it held numbers. With no branch, these loops are vectorised.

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
def encode(layout: Layout, scaler: Scaler, scale: bool, head: int, x: Doubles, path: Pass) -> None:
    """Turn a raw row into `path.scaled` and the first layer's inputs.

    A number drives its own row and, by linear interpolation, the two knots on either side of it.
    The knots let one layer learn a threshold or a bump in a single feature, as a tree does.
    """
    _scale(scaler, scale, head, x, path.scaled)
    rows, inputs, scaled = path.rows[0], path.inputs[0], path.scaled
    seen, inverse, count = scaler.samples[head], scaler.inverse[head], ONE
    rows[0], inputs[0] = 0, 1.0
    for column in range(len(x)):
        row, knots, z = layout.first_row[column], layout.knots[column], scaled[column]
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
