"""Turning raw readings into a sample for each window."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamcl.numerics.arrays import Doubles, widened
from streamcl.schema.features import UNSEEN, Entry, Features
from streamcl.schema.options import Options
from streamcl.sensing.lag_features import LagFeatures
from streamcl.sensing.window_features import WindowFeatures


class Windows:
    """The raw channels, and how a window of them becomes a row of the learner's `features`."""

    def __init__(self, options: Options, features: Features) -> None:
        self.channels, self._features = Features(replace(options, knots=0)), features
        self._extractor = (
            LagFeatures(options.forecast)
            if options.forecast
            else WindowFeatures(options.buffered, options.window_features == "basic")
        )
        self.match()

    def derived(self, additions: Iterable[list[Entry]], known: int) -> Iterator[list[Entry]]:
        """The learner's features for channels that follow `known` numeric ones.

        A category stands for itself.
        """
        for entries in additions:
            features: list[Entry] = []
            for name, category in entries:
                if category is None:
                    features += [(f"{name}.{p}", None) for p in self._extractor.parts(known, name)]
                    known += 1
                else:
                    features.append((name, category))
            yield features

    def match(self) -> None:
        """Call this after the channels have grown, and the features with them."""
        channels, features = self.channels, self._features
        self._columns = np.array([*channels.numeric.values()], np.int64)
        cells = [
            (features.numeric[f"{name}.{part}"], channel, column)
            for channel, name in enumerate(channels.numeric)
            for part, column in self._extractor.parts(channel, name).items()
        ]
        self._places, *self._cells = np.array(cells, np.int64).reshape(-1, 3).T.copy()
        self._categories = {row: features.categories[e] for e, row in channels.categories.items()}

    def describe(self, readings: Doubles) -> Doubles:
        """One window's row. A category has its latest value."""
        row = np.empty(len(self._features.names))
        row[self._places] = self._extractor.table(readings, self._columns)[tuple(self._cells)]
        for name, column in self.channels.categorical.items():
            given = readings[~np.isnan(readings[:, column]), column]
            latest = self._categories.get(int(given[-1]), UNSEEN) if len(given) else math.nan
            row[self._features.categorical[name]] = latest
        return row


class Buffer:
    """The latest consecutive readings of one source. Windows end on a fixed grid of readings."""

    def __init__(self, options: Options) -> None:
        self._options, self._size, self._hop = options, options.buffered or 1, options.hop or 1
        self._least = options.window or 1  # A forecast makes do with the lags that it has.
        self._rows, self._classes, self._end = np.empty((0, 0)), np.empty(0), 0
        self.next = 0
        """The number of the reading that would follow on."""
        self.window: Doubles | None = None
        """The latest complete window, as the learner's row."""

    def completes(self) -> bool:
        """Whether the next reading ends a window."""
        return self._end + 1 >= self._least and (self.next + 1 - self._size) % self._hop == 0

    def room(self) -> int:
        """How many readings `extend` may take, none of which ends a hop.

        That holds before the first whole window too, since staleness is counted in hops.
        """
        return min((self._size - self.next - 1) % self._hop, self._size)

    def extend(self, xs: Doubles) -> None:
        """Add the next readings, which have no class."""
        if self._end + len(xs) > len(self._rows) or xs.shape[1] != self._rows.shape[1]:
            self.hold(*self.held(), xs.shape[1])
        rows = slice(self._end, self._end + len(xs))
        self._rows[rows], self._classes[rows] = xs, math.nan
        self._end, self.next = rows.stop, self.next + len(xs)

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
        classes = self.held()[1]
        return not np.fmin.reduce(classes) < np.fmax.reduce(classes)

    def held(self) -> tuple[Doubles, Doubles]:
        """With their classes."""
        return self.readings(), self._classes[max(self._end - self._size, 0) : self._end]

    def hold(self, readings: Doubles, classes: Doubles, columns: int) -> None:
        self._rows, self._classes = np.empty((2 * self._size, columns)), np.empty(2 * self._size)
        self._end = len(readings)
        self._rows[: self._end], self._classes[: self._end] = widened(readings, columns), classes

    def copy(self, columns: int) -> "Buffer":
        twin = Buffer(self._options)
        twin.hold(*self.held(), columns)
        twin.next, twin.window = self.next, self.window
        return twin
