"""Windows turn raw readings into one sample for each hop."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamcl.numerics.arrays import Doubles, widened
from streamcl.schema.features import UNSEEN, Entry, Features
from streamcl.schema.options import Options
from streamcl.sensing.window_features import WindowFeatures


class Windows:
    """This holds the raw channels, and describes a window of them as a row of `features`."""

    def __init__(self, options: Options, features: Features) -> None:
        self.channels, self._features = Features(replace(options, knots=0)), features
        self._extractor = WindowFeatures(options.buffered, options.window_features == "basic")
        self.match()

    def derived(self, additions: Iterable[list[Entry]], known: int) -> Iterator[list[Entry]]:
        """The learner's features for channels that follow `known` numeric ones.

        A category stands for itself.
        """
        for entries in additions:
            features: list[Entry] = []
            for name, category in entries:
                if category is None:
                    features += [(f"{name}.{p}", None) for p in self._extractor.parts(known)]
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
            for part, column in self._extractor.parts(channel).items()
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
    """A buffer holds one source's latest consecutive readings, with their classes and times.

    Windows end on a fixed grid of readings.
    """

    def __init__(self, options: Options) -> None:
        self._options, self._size, self._hop = options, options.buffered or 1, options.hop or 1
        self._rows, self._classes, self._times = np.empty((0, 0)), np.empty(0), np.empty(0)
        self._end = 0
        self.next = 0
        """The number of the reading that would follow on."""
        self.window: Doubles | None = None
        """The latest complete window, as a row."""

    def until(self, hops: int) -> int:
        """How many more readings it takes to end this many hops."""
        return (self._size - self.next - 1) % self._hop + 1 + (hops - 1) * self._hop

    def slide(
        self, number: int, xs: Doubles, classes: Doubles | None, times: Sequence[float] | None
    ) -> Iterator[int]:
        """Add readings from this number on, and pause at the place of each that ends a window."""
        if number != self.next:
            self._end, self.next = 0, number
        done = 0
        while done < len(xs):
            left = self.until(1)
            count = min(left, len(xs) - done, self._size)
            if self._end + count > len(self._rows) or xs.shape[1] != self._rows.shape[1]:
                self.hold(*self.held(), xs.shape[1])
            new, given = slice(self._end, self._end + count), slice(done, done + count)
            self._rows[new] = xs[given]
            self._classes[new] = math.nan if classes is None else classes[given]
            self._times[new] = math.nan if times is None else times[given]
            self._end, self.next, done = new.stop, self.next + count, given.stop
            if count == left and self._end >= self._size:
                yield done - 1

    def in_order(self) -> Doubles:
        """The last window's readings by time, or as they came if the clock stepped back in it."""
        readings, _, times = self.held()
        if times[0] <= times[-1] and (times[1:] < times[:-1]).any():
            return readings[np.argsort(times, kind="stable")]
        return readings

    def is_of_one_class(self) -> bool:
        classes = self.held()[1]
        return not np.fmin.reduce(classes) < np.fmax.reduce(classes)

    def held(self) -> tuple[Doubles, Doubles, Doubles]:
        """Views of the last window's readings, classes and times, with NaN where there are none."""
        last = slice(max(self._end - self._size, 0), self._end)
        return self._rows[last], self._classes[last], self._times[last]

    def hold(self, readings: Doubles, classes: Doubles, times: Doubles, columns: int) -> None:
        """Begin new arrays with what `held` gave."""
        self._rows = np.empty((2 * self._size, columns))
        self._classes, self._times = np.empty((2, 2 * self._size))
        self._end = end = len(readings)
        self._rows[:end] = widened(readings, columns)
        self._classes[:end], self._times[:end] = classes, times

    def copy(self, columns: int) -> "Buffer":
        twin = Buffer(self._options)
        twin.hold(*self.held(), columns)
        twin.next, twin.window = self.next, self.window
        return twin
