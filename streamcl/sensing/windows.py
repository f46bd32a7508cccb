"""Turning raw readings into a sample for each window."""

import math
from dataclasses import replace

import numpy as np

from streamcl.learner import Doubles, widened
from streamcl.learner.options import Options
from streamcl.learner.schema import UNSEEN, Entry, Features
from streamcl.sensing.window_features import (
    BANDS,
    NAMES_WITH_BANDS,
    measure_levels,
    measure_spectra,
)


def derived(entries: list[Entry]) -> list[Entry]:
    """The learner's features for these channels. A category stands for itself."""
    features: list[Entry] = []
    for name, category in entries:
        if category is None:
            features += [(f"{name}.{part}", None) for part in NAMES_WITH_BANDS]
        else:
            features.append((name, category))
    return features


class Windows:
    """The raw channels, and how a window of them becomes a row of the learner's `features`."""

    def __init__(self, options: Options, size: int, features: Features) -> None:
        self.channels, self._features = Features(replace(options, knots=0)), features
        self._size = size
        self._taper = np.hanning(size + 2)[1:-1]
        # Bands widen with the square of their number: slow motion needs finer ones than vibration.
        frequencies = np.arange(size // 2 + 1)
        by_square = np.sqrt(np.maximum(frequencies - 1, 0) / (size // 2)) * BANDS
        self._bands = np.zeros(len(frequencies), np.int64)
        self._bands[2:] = np.cumsum(np.diff(by_square[1:].astype(int)) > 0)
        self.match()

    def match(self) -> None:
        """Call this after the channels have grown, and the features with them."""
        channels, features = self.channels, self._features
        self._columns = np.array([*channels.numeric.values()], np.int64)
        places = [
            features.numeric[name] for name, _ in derived([(n, None) for n in channels.numeric])
        ]
        self._places = np.array(places, np.int64)
        self._categories = {row: features.categories[e] for e, row in channels.categories.items()}

    def describe(self, readings: Doubles) -> Doubles:
        """One window's row. A category has its latest value."""
        values = np.empty((len(self._columns), len(NAMES_WITH_BANDS)))
        signals = np.empty((len(self._columns), self._size))
        measure_levels(readings, self._columns, self._taper, values, signals)
        measure_spectra(np.fft.rfft(signals).view(np.float64), self._bands, self._size, values)
        row = np.empty(len(self._features.names))
        row[self._places] = values.ravel()
        for name, column in self.channels.categorical.items():
            given = readings[~np.isnan(readings[:, column]), column]
            latest = self._categories.get(int(given[-1]), UNSEEN) if len(given) else math.nan
            row[self._features.categorical[name]] = latest
        return row

    def named(self, row: Doubles) -> dict[str, float | str]:
        """A window's row, by name."""
        features, values = self._features, row.tolist()
        sample: dict[str, float | str] = {n: values[at] for n, at in features.numeric.items()}
        for (name, category), place in features.categories.items():
            if values[features.categorical[name]] == place:
                sample[name] = str(category)
        return sample


class Buffer:
    """The latest consecutive readings of one source. Windows end on a fixed grid of readings."""

    def __init__(self, size: int, hop: int) -> None:
        self._size, self._hop = size, hop
        self._rows, self._classes, self._end = np.empty((0, 0)), np.empty(0), 0
        self.next = 0
        """The number of the reading that would follow on."""
        self.window: Doubles | None = None
        """The latest complete window, as the learner's row."""

    def completes(self) -> bool:
        """Whether the next reading ends a window."""
        return self._end + 1 >= self._size and (self.next + 1 - self._size) % self._hop == 0

    def add(self, number: int, x: Doubles, label: float) -> bool:
        """Add a reading, with its class or NaN. Returns whether it ends a window."""
        if number != self.next:
            self._end, self.next = 0, number
        if self._end == len(self._rows) or len(x) != self._rows.shape[1]:
            self.hold(*self.held(), len(x))
        ends = self.completes()
        self._rows[self._end], self._classes[self._end] = x, label
        self._end, self.next = self._end + 1, number + 1
        return ends

    def readings(self) -> Doubles:
        """A view of the last window's worth."""
        return self._rows[max(self._end - self._size, 0) : self._end]

    def is_of_one_class(self) -> bool:
        classes = self._classes[self._end - self._size : self._end]
        return not np.fmin.reduce(classes) < np.fmax.reduce(classes)

    def held(self) -> tuple[Doubles, Doubles]:
        """With their classes."""
        return self.readings(), self._classes[max(self._end - self._size, 0) : self._end]

    def hold(self, readings: Doubles, classes: Doubles, columns: int) -> None:
        self._rows, self._classes = np.empty((2 * self._size, columns)), np.empty(2 * self._size)
        self._end = len(readings)
        self._rows[: self._end], self._classes[: self._end] = widened(readings, columns), classes

    def copy(self, columns: int) -> "Buffer":
        twin = Buffer(self._size, self._hop)
        twin.hold(*self.held(), columns)
        twin.next, twin.window = self.next, self.window
        return twin
