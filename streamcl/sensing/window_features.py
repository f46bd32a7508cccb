"""The features of a window of readings. numpy's FFT runs between the two kernels."""

import math

from streamcl.learner import Doubles, Integers
from streamcl.learner.kernel.jit import entry
from streamcl.learner.kernel.scaling import LARGEST, ROUNDING, bounded

BANDS = 8
NAMES = ("last", "mean", "min", "max", "spread", "slope", "peak", "centroid")
NAMES_WITH_BANDS = (*NAMES, *(f"band{band + 1}" for band in range(BANDS)))
LAST, MEAN, MIN, MAX, SPREAD, SLOPE, PEAK, CENTROID, FIRST_BAND = range(len(NAMES) + 1)


@entry
def measure_levels(
    readings: Doubles, columns: Integers, taper: Doubles, features: Doubles, signals: Doubles
) -> None:
    """For each of `columns`: its level and spread, and its standardised and tapered signal.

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
            signal[i] *= inverse * taper[i]
        out[LAST], out[MEAN], out[MIN], out[MAX] = last, last + offset, low, high
        out[SPREAD], out[SLOPE] = spread, 12 * moment / (size * (size * size - 1))
        for place in range(0 if present else PEAK):
            out[place] = math.nan


@entry
def measure_spectra(spectra: Doubles, bands: Integers, size: int, features: Doubles) -> None:
    """From real and imaginary parts in turn: where the power lies, in cycles for each reading.

    `bands` gives each frequency's band. A band's feature is the root of its share of the power.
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
            for place in range(FIRST_BAND, len(out)):
                out[place] = math.sqrt(out[place] / whole)
