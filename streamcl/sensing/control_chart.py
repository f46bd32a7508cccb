"""EWMA control charts on the residuals of a machine's normal running, a reading at a time.

With C channels there are 2 C series. For a reading x in mode m:

    z = (x - centre[m]) / spread[m]     series 0 to C: each channel's own deviation
    s = relations[m] z                  series C to 2 C: what the other channels leave unexplained
    r = (value - ar[m] . (its lags, and their moving average)) / noise[m]

Each series has a chart of r, which shows a shift, and one of |r|, which shows a rise in noise.
"""

import math
from typing import NamedTuple

from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import ABSURD, LARGEST, bounded
from streamcl.numerics.jit import entry, inlined

ORDER = 8
SMOOTHING = 0.05
RESIDUAL_MAX = 8.0  # A residual approaches this and never reaches it, so a spike raises no alarm.
OUTLIER, STEP_RESIDUAL = 4.0, 6.0  # Residuals.
LARGE_STEP = 3.0  # Spreads.
LASTING = 8  # Readings, after which a large step holds until it has halved.
TREND_SMOOTHING = 0.1
SWITCH_COST = 4.0  # Nats of evidence, before another mode is believed.
MEAN_SIZE = math.sqrt(2 / math.pi)  # Of a standard normal residual.

# A series' running values. Its lags come first, newest first, and then their moving average.
# STREAK counts the outliers in a row.
TREND, SHIFT, SIZE, STREAK, RUNNING = range(ORDER, ORDER + 5)
REGRESSORS = ORDER + 1


class Modes(NamedTuple):
    """What was learned of normal running. The arrays are stored under these names."""

    centre: Doubles
    """[modes, C], with NaN for a channel that the mode does not know."""
    spread: Doubles
    relations: Doubles
    """[modes, C, C], or [modes, 0, C]. A row is 0 if the others explain little of its channel."""
    ar: Doubles
    """[modes, 2 C, REGRESSORS]"""
    noise: Doubles
    """[modes, 2 C], with NaN for a series that is not charted."""


@inlined
def _deviation(x: float, centre: float, spread: float) -> float:
    z = (bounded(x, LARGEST) - centre) / spread
    return math.nan if math.isnan(x) or math.isnan(centre) else bounded(z, ABSURD)


@inlined
def _cheapest(costs: Doubles) -> int:
    """Code that uses numba's `argmin` imports scipy.linalg whenever it is loaded."""
    best = 0
    for mode in range(1, len(costs)):
        if costs[mode] < costs[best]:
            best = mode
    return best


@inlined
def _likeliest(centre: Doubles, spread: Doubles, costs: Doubles, x: Doubles) -> int:
    """A Viterbi step. The tails are heavy, so that one faulty channel cannot choose the mode."""
    for mode in range(len(costs)):
        cost = min(costs[mode], SWITCH_COST)
        for channel in range(len(x)):
            z = _deviation(x[channel], centre[mode, channel], spread[mode, channel])
            if not math.isnan(z):
                cost += math.log(spread[mode, channel]) + 2.5 * math.log1p(z * z / 4)
        costs[mode] = cost
    best = _cheapest(costs)
    least = costs[best]
    for mode in range(len(costs)):
        costs[mode] -= least
    return best


@inlined
def _residual(series: Doubles, value: float, ar: Doubles, noise: float) -> float:
    """Also moves the lags, where the prediction stands in for an outlier.

    So a spike spoils no later prediction, and a step that is large beside the spread stays a
    surprise for as long as it lasts. Any other step is followed at once.
    """
    expected = 0.0
    for lag in range(REGRESSORS):
        expected += ar[lag] * series[lag]
    for lag in range(ORDER - 1, 0, -1):
        series[lag] = series[lag - 1]
    residual: float = (value - expected) / noise
    step, streak, is_outlier = abs(value - expected), series[STREAK], abs(residual) > OUTLIER
    is_large = step > LARGE_STEP and abs(residual) > STEP_RESIDUAL
    if is_large or (is_outlier and not streak) or (streak >= LASTING and step > LARGE_STEP / 2):
        series[0], series[STREAK] = expected, streak + 1
    else:
        series[0], series[STREAK] = value, is_outlier
    series[TREND] += TREND_SMOOTHING * (series[0] - series[TREND])
    return residual


@inlined
def _update(series: Doubles, value: float, ar: Doubles, noise: float, is_new_mode: bool) -> None:
    if is_new_mode:
        series[0] = math.nan
    if math.isnan(noise):
        series[SHIFT] = series[SIZE] = 0.0
    if math.isnan(noise) or math.isnan(value):
        return
    if math.isnan(series[0]):  # With no lags, the value has only its spread to go by.
        residual = value
        for lag in range(REGRESSORS):
            series[lag] = bounded(value, RESIDUAL_MAX)
    else:
        residual = _residual(series, value, ar, noise)
    residual /= math.sqrt(1 + (residual / RESIDUAL_MAX) ** 2)
    series[SHIFT] += SMOOTHING * (residual - series[SHIFT])
    series[SIZE] += SMOOTHING * (abs(residual) - MEAN_SIZE - series[SIZE])


@entry
def chart(
    centre: Doubles,
    spread: Doubles,
    relations: Doubles,
    ar: Doubles,
    noise: Doubles,
    limits: Doubles,
    costs: Doubles,
    running: Doubles,
    x: Doubles,
) -> float:
    """Take a reading into `costs`, [modes], and `running`, [2 C, RUNNING].

    Returns the highest chart as a share of its limit. `limits` is [2 C, 2], for SHIFT and SIZE.
    """
    channels = len(x)
    before = _cheapest(costs)
    mode = _likeliest(centre, spread, costs, x) if len(costs) > 1 else 0
    for own in range(channels):
        z = _deviation(x[own], centre[mode, own], spread[mode, own])
        _update(running[own], z, ar[mode, own], noise[mode, own], mode != before)
    for own in range(relations.shape[1]):
        unexplained, series = 0.0, channels + own
        for other in range(channels):
            if relations[mode, own, other] != 0:
                z = _deviation(x[other], centre[mode, other], spread[mode, other])
                unexplained += relations[mode, own, other] * z
        _update(running[series], unexplained, ar[mode, series], noise[mode, series], mode != before)
    highest = 0.0
    for series in range(len(running)):
        highest = max(highest, abs(running[series, SHIFT]) / limits[series, 0])
        highest = max(highest, running[series, SIZE] / limits[series, 1])
    return highest
