"""The features of a window of readings. docs/signals.md describes them.

numpy's FFT and sort run between the kernels, which fill a table with a row for each channel.
"""

import math

import numpy as np

from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.bounds import LARGEST, ROUNDING, bounded
from streamcl.numerics.jit import entry, inlined

LEVELS = ("last", "mean", "min", "max", "spread", "slope", "peak", "centroid")
SHAPE = ("log_spread", "log_change", "skewness", "log_kurtosis", "q1", "median", "q3")
LAST, MEAN, MIN, MAX, SPREAD, SLOPE, PEAK, CENTROID = range(len(LEVELS))
LOG_SPREAD, LOG_CHANGE, SKEWNESS, LOG_KURTOSIS, Q1 = range(len(LEVELS), len(LEVELS) + 5)
FIRST_CORRELATION = len(LEVELS) + len(SHAPE)

SHORT = 32  # Under this many readings, the shape and the spectrum are mostly noise.
BASIC_BANDS, BANDS_MAX, BAND_READINGS = 8, 32, 32  # There is a band for each so many readings.
LEAST_SHARE = 1e-8  # Of the power, so that an empty band has a logarithm.
ALL_PAIRS_CHANNELS = 4  # Each later channel is paired only with the one before it.
DETAILED_CHANNELS = 32  # Later ones get no bands and no correlations.
FIRST_BAND = FIRST_CORRELATION + ALL_PAIRS_CHANNELS - 1


class WindowFeatures:
    """With `is_basic`, every channel has the levels and eight bands, whatever the size."""

    def __init__(self, size: int, is_basic: bool) -> None:
        self._size, self._is_basic = size, is_basic
        self._is_shaped = not is_basic and size >= SHORT
        self._band_count = BASIC_BANDS if is_basic else min(size // BAND_READINGS + 1, BANDS_MAX)
        self._taper = np.hanning(size + 2)[1:-1]
        # Bands widen with the square of their number: slow motion needs finer ones than vibration.
        frequencies = np.arange(size // 2 + 1)
        by_square = np.sqrt(np.maximum(frequencies - 1, 0) / (size // 2)) * self._band_count
        self._bands = np.zeros(len(frequencies), np.int64)
        self._bands[2:] = np.cumsum(np.diff(by_square[1:].astype(int)) > 0)

    def parts(self, channel: int) -> dict[str, int]:
        """The features of the numeric channel with this place, and their columns in `table`."""
        levels = {part: column for column, part in enumerate(LEVELS)}
        bands = {f"band{band + 1}": FIRST_BAND + band for band in range(self._band_count)}
        if self._is_basic:
            return levels | bands
        if not self._is_shaped:
            return {part: levels[part] for part in ("last", "mean", "spread", "slope", "centroid")}
        shape = {part: column for column, part in enumerate(LEVELS + SHAPE)}
        if channel >= DETAILED_CHANNELS:
            return shape
        others = range(0 if channel < ALL_PAIRS_CHANNELS else channel - 1, channel)
        pairs = {f"correlation{o + 1}": at for at, o in enumerate(others, FIRST_CORRELATION)}
        return shape | pairs | {f"log_{band}": column for band, column in bands.items()}

    def table(self, readings: Doubles, columns: Integers) -> Doubles:
        features = np.empty((len(columns), FIRST_BAND + self._band_count))
        standard, tapered = np.empty((2, len(columns), self._size))
        measure_levels(readings, columns, self._taper, features, standard, tapered)
        spectra = np.fft.rfft(tapered).view(np.float64)
        measure_spectra(spectra, self._bands, self._size, self._is_basic, features)
        if self._is_shaped:
            measure_shapes(standard, np.sort(standard), features)
        return features


@inlined
def _logarithm(value: float) -> float:
    """Missing for a flat signal."""
    return math.log(value) if value > 0 else math.nan


@entry
def measure_levels(
    readings: Doubles,
    columns: Integers,
    taper: Doubles,
    features: Doubles,
    signals: Doubles,
    tapered: Doubles,
) -> None:
    """For each of `columns`: its level and spread, and its standardised signal, also tapered.

    A missing reading counts as the mean, and a column with none present is missing throughout.
    """
    size = len(readings)
    for channel in range(len(columns)):
        column, out, signal = columns[channel], features[channel], signals[channel]
        present, last, low, high = 0, math.nan, math.inf, -math.inf
        for i in range(size):
            signal[i] = math.nan
            if not math.isnan(readings[i, column]):
                signal[i] = last = bounded(readings[i, column], LARGEST)
                present, low, high = present + 1, min(low, last), max(high, last)
        offset, squares, moment = 0.0, 0.0, 0.0
        for i in range(size):
            signal[i] -= last  # Or a large level would round the detail away.
            offset += 0.0 if math.isnan(signal[i]) else signal[i] / present
        for i in range(size):
            signal[i] = 0.0 if math.isnan(signal[i]) else signal[i] - offset
            squares += signal[i] * signal[i] / max(present, 1)
            moment += signal[i] * (i - (size - 1) / 2)
        spread = math.sqrt(squares)
        inverse = 1 / spread if spread > ROUNDING * abs(last) else 0.0
        for i in range(size):
            tapered[channel, i] = signal[i] * (inverse * taper[i])
            signal[i] *= inverse
        out[LAST], out[MEAN], out[MIN], out[MAX] = last, last + offset, low, high
        out[SPREAD], out[SLOPE] = spread, 12 * moment / (size * (size * size - 1))
        for place in range(0 if present else PEAK):
            out[place] = math.nan


@entry
def measure_spectra(
    spectra: Doubles, bands: Integers, size: int, is_basic: bool, features: Doubles
) -> None:
    """From real and imaginary parts in turn: where the power lies, in cycles for each reading.

    `bands` gives each frequency's band. A band's feature is the logarithm of its share of the
    power, or with `is_basic` the root. Shares stay the same when a machine's load changes.
    """
    for channel in range(len(spectra)):
        parts, out = spectra[channel], features[channel]
        for place in range(PEAK, len(out)):
            out[place] = math.nan if math.isnan(out[LAST]) else 0.0
        whole, highest = 0.0, 0.0
        for cycles in range(1, len(bands)):
            power = parts[2 * cycles] ** 2 + parts[2 * cycles + 1] ** 2
            whole += power
            out[CENTROID] += power * cycles / size
            out[FIRST_BAND + bands[cycles]] += power
            if power > highest:
                highest, out[PEAK] = power, cycles / size
        if whole > 0:
            out[CENTROID] /= whole
        for place in range(FIRST_BAND, 0 if math.isnan(out[LAST]) else len(out)):
            share = out[place] / whole if whole > 0 else 0.0
            if is_basic:
                out[place] = math.sqrt(share)
            else:
                out[place] = _logarithm(share + LEAST_SHARE * (whole > 0))


@entry
def measure_shapes(signals: Doubles, ordered: Doubles, features: Doubles) -> None:
    """From standardised signals, as they came and sorted: moments, quartiles and correlations."""
    size = signals.shape[1]
    for channel in range(len(signals)):
        signal, out = signals[channel], features[channel]
        if math.isnan(out[LAST]):
            continue
        change, cubes, fourths = 0.0, 0.0, 0.0
        for i in range(size):
            change += abs(signal[i] - signal[max(i - 1, 0)])
            cubes += signal[i] ** 3
            fourths += signal[i] ** 4
        out[LOG_SPREAD] = _logarithm(out[SPREAD] * (change > 0))
        out[LOG_CHANGE] = _logarithm(out[SPREAD] * change / (size - 1))
        out[SKEWNESS], out[LOG_KURTOSIS] = cubes / size, math.log(max(fourths / size, 1))
        for quartile in range(3):
            out[Q1 + quartile] = ordered[channel, (quartile + 1) * size // 4]
        first = 0 if channel < ALL_PAIRS_CHANNELS else channel - 1
        for other in range(first, channel if channel < DETAILED_CHANNELS else first):
            products = 0.0
            for i in range(size):
                products += signal[i] * signals[other, i]
            out[FIRST_CORRELATION + other - first] = products / size
