"""Control charts score each reading of a group of channels against their normal running.

With e for the autoregression's whitened residuals, and means taken over the channels:

    SIZE      EWMA of log(1 + mean e^2)             more noise, or a broken relation
    BIAS      log(1 + mean b^2)                     a shift; b is the standardised EWMA of e
    LEVEL     as SIZE, for the whitened values      a state far from all that was normal
    QUIET     log(1 + max (quietest / moves))       a channel that has lost its noise
    CALENDAR  EWMA of log(1 + max (d / 4)^2)        d is the departure from the seasonal profile

The anomaly is the highest of (chart - its median) / (its limit - its median).
"""

import math
from typing import NamedTuple

from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.bounds import ABSURD, bounded
from streamcl.numerics.jit import entry, inlined, inner
from streamcl.sensing.kernel.autoregression import REGRESSORS, TREND_SMOOTHING
from streamcl.sensing.kernel.slots import slot_of

SMOOTHING, BIAS_SMOOTHING = 0.1, 0.08
VALUE_MAX = 1e100  # So that the sums of squares are finite.
RESIDUAL_MAX = 8.0  # In b, a residual approaches this. One beyond it may be a spike.
SPIKES_APART = 32  # Readings, for each to be passed over.
CONSTANT_Z = 6.0  # Of any other value, in a channel that has never moved.
DEPARTURE = 4.0  # From a seasonal profile, in its standard deviations.
STEP = 0.3  # Of a channel's range. A step jumps twice as far, and misses the range by so much.
STEP_READINGS = 8  # After which a step is held until the channel comes back.
WANDERING = 0.15  # A channel with less of its spread in a mode in its residual holds no step.
DIP = 384  # A step or an alarm outlasts one calm reading for each so many that it has lasted.
USUAL_LEVEL = 2.0  # The mean square of whitened values that are of a known state, at most.
CLEAR_BELOW = 0.85
# An alarm that comes back within this many readings must stay under that for longer to clear:
# for the least hold, and then four times as long.
FLAP_READINGS = 100
HOLD_MIN, HOLD_MAX = 16, 64
CYCLE_SHARE = 0.1  # Of a source's later life, in alarm, past which its alarms are a cycle.
WEIGHT_LIMIT = 10.0  # A reading whose mean e^2 is higher is learned with less weight.

SIZE, BIAS, LEVEL, QUIET, CALENDAR, CHARTS = range(6)
# The rest of `status`. CALM counts the readings under the limit, and COUNT all of them.
ANOMALY, ALARMED, CALM, HOLD, SHARE, IS_CYCLE, COUNT, DUE = range(CHARTS, CHARTS + 8)
# WITHIN is the share of the channels' spread that is within modes, so 1 if there is only one.
SINCE_OUTLIER, MAY_BE_SPIKE, SPIKES, WITHIN, STATUS = range(DUE + 1, DUE + 6)
# The columns of `history` after its charts. Its values follow them.
TIME, WEIGHT, VALUES = range(CHARTS, CHARTS + 3)
# The rows of `fit`. Values are held less ORIGIN. QUIETEST is the least mean move between readings.
ORIGIN, MEAN, SCALE, NOISE, RESOLUTION, QUIETEST, LOW, HIGH, FIT = range(9)
# The rows of `running`. The regressors come first, and those from X on are of the latest reading.
LAST, BEFORE, TREND, MEAN_E, MEAN_SQUARE, MOVES, HELD, BLAME = range(8)
X, Z, PREDICTED, RESIDUAL, E, WHITE_Z, EXPECTED, OWN_BLAME, RUNNING = range(8, 17)


class Charts(NamedTuple):
    """These arrays are what the kernel needs of C channels. They are stored under these names."""

    columns: Integers
    """[C], the channels' places in a row."""
    fit: Doubles
    weights: Doubles
    whitening: Doubles
    relations: Doubles
    limits: Doubles
    """[2, CHARTS]: each chart's median, and how far above it the limit is."""
    seasons: Doubles
    profiles: Doubles
    """[seasons, slots, 2, C]: each slot's mean, and its variance or infinity."""
    running: Doubles
    status: Doubles
    history: Doubles
    """A ring of the readings that wait to be learned, in which a spike is a gap."""
    trace: Doubles
    """A ring of [time, the measured values, the expected values]."""


@inlined
def _add_product(total: Doubles, vector: Doubles, matrix: Doubles) -> None:
    for row in range(len(vector)):
        value = vector[row]
        for column in range(len(total)):
            total[column] += value * matrix[row, column]


@inner
def _whiten(whitening: Doubles, xs: Doubles, values: Doubles, white: Doubles) -> float:
    """Returns the mean square. Where `xs` has a gap, `values` gets its mean, given the others."""
    gaps = 0
    for own in range(len(xs)):
        white[own] = 0.0
        if math.isnan(xs[own]):
            values[own], gaps = 0.0, gaps + 1
    _add_product(white, values, whitening)
    for _ in range(min(gaps, 4)):  # Gauss-Seidel sweeps. One is exact for one gap.
        for own in range(len(xs)):
            if math.isnan(xs[own]):
                move = -_dot(whitening[own], white) / _dot(whitening[own], whitening[own])
                values[own] += move
                for other in range(len(xs)):
                    white[other] += move * whitening[own, other]
    return _dot(white, white) / (len(xs) - gaps)


@inlined
def _dot(a: Doubles, b: Doubles) -> float:
    total = 0.0
    for at in range(len(a)):
        total += a[at] * b[at]
    return total


@inner
def _predict(charts: Charts) -> int:
    """Standardise the reading and predict it. Returns how many channels are outliers."""
    fit, running, weights = charts.fit, charts.running, charts.weights
    channels, outliers = len(charts.columns), 0
    for own in range(channels):
        running[PREDICTED, own] = weights[-1, own]
    for lag in range(REGRESSORS):
        for own in range(channels):
            running[Z, own] = running[lag, own] - fit[MEAN, own]
        _add_product(running[PREDICTED], running[Z], weights[lag * channels :])
    for own in range(channels):
        deviation, scale = running[X, own] - fit[MEAN, own], fit[SCALE, own]
        z = deviation / scale if scale else math.copysign(CONSTANT_Z * (deviation != 0), deviation)
        running[Z, own] = z = bounded(z, ABSURD)
        running[RESIDUAL, own] = residual = z - running[PREDICTED, own]
        outliers += not math.isnan(deviation) and abs(residual) > RESIDUAL_MAX * fit[NOISE, own]
    return outliers


@inner
def _move_regressors(charts: Charts) -> float:
    """Returns the QUIET ratio. The prediction stands in for a step, which so stays a surprise."""
    fit, running, quiet = charts.fit, charts.running, 0.0
    for own in range(len(charts.columns)):
        residual, held, quietest = running[RESIDUAL, own], running[HELD, own], fit[QUIETEST, own]
        value = fit[MEAN, own] + fit[SCALE, own] * (running[PREDICTED, own] + residual)
        if not math.isnan(running[X, own]):
            x, low, high = running[X, own], fit[LOW, own], fit[HIGH, own]
            jump, beyond = abs(residual) * fit[SCALE, own], max(x - high, low - x)
            least = STEP * (high - low)
            is_step = (jump if held >= STEP_READINGS else min(jump / 2, beyond)) > least
            is_step &= quietest > 0 and fit[NOISE, own] > WANDERING * charts.status[WITHIN]
            held = min(held + 1, STEP_READINGS * DIP) if is_step else max(held - DIP, 0.0)
            predicted = min(max(value - fit[SCALE, own] * residual, low), high)
            running[HELD, own], value = held, predicted if held else x
            move = abs(value - running[LAST, own])
            if move:  # A stuck sensor is the health check's.
                running[MOVES, own] += SMOOTHING * (move - running[MOVES, own])
        ratio = 0.0
        if quietest and math.isfinite(quietest):
            ratio = 1 / (running[MOVES, own] / quietest + 0.01)
        quiet, running[OWN_BLAME, own] = max(quiet, ratio), ratio**2
        running[BEFORE, own], running[LAST, own] = running[LAST, own], value
        running[TREND, own] += TREND_SMOOTHING * (value - running[TREND, own])
    return quiet


@inner
def _follows_change(charts: Charts, outliers: int) -> bool:
    """Whether outliers are a change to a known state. If so, the regressors begin from it."""
    fit, running = charts.fit, charts.running
    for own in range(len(charts.columns)):
        x, low, high = running[X, own], fit[LOW, own], fit[HIGH, own]
        if max(x - high, low - x) > STEP * (high - low):
            return False
    level = _whiten(charts.whitening[1], running[X], running[Z], running[WHITE_Z])
    if outliers > 1:  # It may be a change of mode, and a rare mode is far from the mean of all.
        level *= charts.status[WITHIN]
    if level > USUAL_LEVEL:
        return False
    for lag in range(REGRESSORS):
        for own in range(len(charts.columns)):
            running[lag, own] = fit[MEAN, own] + fit[SCALE, own] * running[Z, own]
    return True


@inner
def _expect(charts: Charts, clock: Doubles, time: float) -> float:
    """Set the expected values. Returns the highest squared departure from a seasonal profile."""
    fit, running, profiles, highest = charts.fit, charts.running, charts.profiles, 0.0
    expected = running[EXPECTED]
    for own in range(len(expected)):
        expected[own] = 0.0
    _add_product(expected, running[Z], charts.relations)
    for own in range(len(expected)):
        expected[own] = fit[MEAN, own] + fit[SCALE, own] * expected[own]
    for season in range(len(profiles) * math.isfinite(time)):
        slot = profiles[season, slot_of(clock, time, charts.seasons[season], profiles.shape[1])]
        for own in range(len(expected)):
            square = (running[X, own] - slot[0, own]) ** 2 / slot[1, own]
            if square > 0:
                highest = max(highest, min(square, ABSURD))
            if square > DEPARTURE**2:
                expected[own] = slot[0, own]
                running[OWN_BLAME, own] += min(square, ABSURD)
    return highest


@inner
def _chart(charts: Charts, clock: Doubles, time: float) -> float:
    """Move the charts by the predicted reading. Returns the weight to learn it with."""
    running, status, channels = charts.running, charts.status, len(charts.columns)
    size = _whiten(charts.whitening[0], running[X], running[RESIDUAL], running[E])
    level = _whiten(charts.whitening[1], running[X], running[Z], running[WHITE_Z])
    status[SIZE] += SMOOTHING * (math.log1p(size) - status[SIZE])
    status[LEVEL] += SMOOTHING * (math.log1p(level) - status[LEVEL])
    status[QUIET] = math.log1p(_move_regressors(charts))
    departure = _expect(charts, clock, time) / DEPARTURE**2
    status[CALENDAR] += SMOOTHING * (math.log1p(departure) - status[CALENDAR])
    bias, level_share = 0.0, min(_share(charts, LEVEL), 1.0)
    for own in range(channels):
        e = running[E, own]
        clipped = e / math.sqrt(1 + (e / RESIDUAL_MAX) ** 2)
        running[MEAN_E, own] += BIAS_SMOOTHING * (clipped - running[MEAN_E, own])
        running[MEAN_SQUARE, own] += SMOOTHING * (e * e - running[MEAN_SQUARE, own])
        square = running[MEAN_E, own] ** 2 * (2 / BIAS_SMOOTHING - 1)
        bias += square
        square += 2 * running[MEAN_SQUARE, own] + (level_share * running[WHITE_Z, own]) ** 2
        running[OWN_BLAME, own] += square
    status[BIAS] = math.log1p(bias / channels)
    return WEIGHT_LIMIT / max(size, level, WEIGHT_LIMIT)


@inlined
def _share(charts: Charts, which: int) -> float:
    share: float = (charts.status[which] - charts.limits[0, which]) / charts.limits[1, which]
    return max(share, 0.0)


@inner
def _judge(charts: Charts, tolerance: float) -> None:
    """Set the anomaly, and begin, hold or end the alarm."""
    status, anomaly = charts.status, 0.0
    for which in range(CHARTS):
        anomaly = max(anomaly, _share(charts, which) / tolerance)
    if anomaly >= CLEAR_BELOW:  # An alarm that is only held keeps its causes.
        for own in range(len(charts.columns)):
            charts.running[BLAME, own] = charts.running[OWN_BLAME, own]
    if anomaly >= 1 and not status[ALARMED]:
        flaps = status[CALM] < FLAP_READINGS + 2 * status[HOLD]
        status[HOLD] = min(max(4 * status[HOLD], HOLD_MIN), HOLD_MAX) if flaps else 1
        status[IS_CYCLE] = status[SHARE] >= CYCLE_SHARE
    if anomaly >= 1 or status[ALARMED]:
        status[CALM] = status[CALM] + 1 if anomaly < CLEAR_BELOW else 0
        hold = max(status[HOLD], min(1 + status[ALARMED] // DIP, HOLD_MIN))
        status[ALARMED] = 0 if status[CALM] >= hold else status[ALARMED] + 1
    else:
        status[CALM] += 1
    status[SHARE] += ((anomaly >= CLEAR_BELOW) - status[SHARE]) * 3 / (status[COUNT] + 3)
    status[ANOMALY] = anomaly


@inner
def _take(charts: Charts, clock: Doubles, x: Doubles, time: float, tolerance: float) -> None:
    """Chart a reading, unless it has none of the channels. A lone outlier is only counted."""
    running, status, channels = charts.running, charts.status, len(charts.columns)
    is_empty = True
    for own in range(channels):
        value = x[charts.columns[own]] - charts.fit[ORIGIN, own]
        running[X, own] = value if math.isnan(value) else bounded(value, VALUE_MAX)
        is_empty &= math.isnan(value)
    if is_empty:
        return
    outliers = _predict(charts)
    is_outlier = outliers > 0
    is_passed = is_outlier and status[SINCE_OUTLIER] >= SPIKES_APART
    status[SPIKES] += status[MAY_BE_SPIKE] * (not is_outlier)
    is_change = is_passed and _follows_change(charts, outliers)
    status[MAY_BE_SPIKE] = is_outlier and status[SINCE_OUTLIER] > 0 and not is_change
    status[SINCE_OUTLIER] = 0 if is_outlier else status[SINCE_OUTLIER] + 1
    weight = 0.0 if is_passed else _chart(charts, clock, time)
    _judge(charts, tolerance)
    kept = charts.history[int(status[COUNT]) % len(charts.history)]
    traced = charts.trace[int(status[COUNT]) % len(charts.trace)]
    status[COUNT] += 1
    for which in range(CHARTS):
        kept[which] = status[which]
    kept[TIME] = traced[0] = time
    kept[WEIGHT] = -1.0 if status[ALARMED] and not status[IS_CYCLE] else weight
    for own in range(channels):
        kept[VALUES + own] = math.nan if is_passed else running[X, own]
        traced[1 + own] = x[charts.columns[own]]
        traced[1 + channels + own] = running[EXPECTED, own] + charts.fit[ORIGIN, own]


@entry
def chart_rows(
    charts: Charts, clock: Doubles, xs: Doubles, times: Doubles, tolerance: float, scores: Doubles
) -> int:
    """Take readings, up to one that is in alarm, ends an alarm or makes learning due.

    Returns how many it took, and raises their `scores` to their anomalies.
    """
    status = charts.status
    for row in range(len(xs)):
        was_alarmed = status[ALARMED]
        _take(charts, clock, xs[row], times[row], tolerance)
        scores[row] = max(scores[row], status[ANOMALY])
        if was_alarmed or status[ALARMED] or status[COUNT] >= status[DUE]:
            return row + 1
    return len(xs)
