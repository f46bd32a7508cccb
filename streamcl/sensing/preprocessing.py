"""Preprocessing turns raw readings into a model's rows, through health checks and windows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from streamcl.numerics.arrays import Bytes, Doubles, Integers, State, widened
from streamcl.numerics.jit import direct
from streamcl.schema.batches import Batch
from streamcl.schema.features import Entry, Features, SampleEncoder
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.limits import require_within
from streamcl.schema.options import Options
from streamcl.sensing import health
from streamcl.sensing.sources import SOURCE_VALUES_MAX, Note, Source, Sources
from streamcl.sensing.windows import Buffer, Windows

_NO_RECORDS = np.zeros((0, health.FIELDS))


class Inputs(Struct, gc=False):
    """Readings of one source, and the rows that answer for them.

    Without windows, each reading is its own row. With them, a row is a window, which answers for
    the reading that ends it and for those that follow until the next one ends.
    """

    name: str
    source: Source
    readings: Doubles
    rows: Doubles
    starts: Sequence[int]
    """For each row, the first reading that it answers for. Those before the first have none."""
    carried: bool
    """Whether the first row is a window that ended earlier, and so is no new sample."""
    staleness: list[int]
    """For each row, how long the source has had no label, as a level."""
    verdicts: Bytes | None
    """The health of each reading's channels, or None if none is suspect."""
    futures: Sequence[Any] = ()
    stamped: bool = False
    """With `futures`, as in `Batch`."""
    times: Sequence[float] = ()
    """Those of readings that are only predicted, if they were given."""

    def row_of_each(self) -> Integers:
        """The place of each reading's row, or -1 if it has none."""
        places = np.arange(len(self.readings))
        if len(self.rows) == len(places):
            return places
        return np.searchsorted(self.starts, places, "right") - 1


class Preprocessor:
    """A preprocessor holds a model's sources, and makes rows of `features` from their readings.

    `channels` are the features of raw readings. Without windows, they are `features` itself.
    """

    def __init__(self, options: Options, features: Features, note: Note) -> None:
        self._options, self._features = options, features
        self._windows = Windows(options, features) if options.window else None
        self.channels = self._windows.channels if self._windows else features
        self.sources = Sources(options, note)
        self.windowed = self._windows is not None
        self.alters = self.windowed or options.suspect_as_missing
        """Whether a row may differ from its reading."""
        self.match()
        arguments = _NO_RECORDS, self._kinds, self.encoder.rows, self._verdict
        self._judge = direct(health.judge_rows, *arguments)
        self._preview = direct(health.preview_rows, _NO_RECORDS, *arguments)

    # Reading and previewing, which change nothing

    def read(self, xs: Any, labels: Classes | RegressionTargets, grows: bool, lone: bool) -> Batch:
        """Check and encode samples. A `lone` one is a list of one, whose refusal names no row."""
        batch, encoder = Batch(self.channels, labels, grows=grows, numbered=not lone), self.encoder
        if lone and not encoder.read(xs[0]) and self.is_finite(encoder.rows):
            batch.xs = encoder.rows.copy()
        else:
            batch.read_inputs(xs)
        return batch

    def is_finite(self, row: Doubles) -> bool:
        """Whether a [1, channels] array has no infinity, which the encoder lets through."""
        return self._judge(_NO_RECORDS, self._kinds, row, self._verdict)[0] >= 0

    def features_after(self, batch: Batch) -> Features:
        """The features that the batch would leave, unless its windows would pass a limit."""
        if not (self._windows and batch.new_features):
            return self._features if self._windows else batch.features
        values = 4 * len(batch.features.names) * self._options.buffered
        require_within(values, SOURCE_VALUES_MAX, "buffered values", "use a smaller 'window'")
        features, known = self._features.copy(), len(self.channels.numeric)
        for entries in self._windows.derived(batch.new_features.values(), known):
            features.add(entries)
        return features

    def channels_of(self, columns: list[int]) -> list[int]:
        """The channels whose latest values stand in these columns of a row."""
        if not (columns and self.windowed):
            return columns
        names, channels = {self._features.names[column] for column in columns}, self.channels
        numeric = [at for name, at in channels.numeric.items() if f"{name}.last" in names]
        return numeric + [at for name, at in channels.categorical.items() if name in names]

    def preview(self, xs: Doubles, name: str, detail: bool) -> Inputs:
        """The inputs that readings would make, with no change to their source.

        Under windows the readings follow each other. Otherwise each is the source's next.
        """
        source, verdicts = self.sources.find(name), None
        if detail or self._options.suspect_as_missing:
            records, verdicts = source.records_for(self._columns), self._verdicts(xs)
            start = _NO_RECORDS if self.windowed or len(xs) == 1 else records.copy()
            suspects = self._preview(start, records, self._kinds, xs, verdicts)
            verdicts = self._blanked(xs, verdicts) if suspects else None
        if not self.windowed:
            staleness = self.sources.staleness(source, [source.readings]) * len(xs)
            return Inputs(name, source, xs, xs, range(len(xs)), False, staleness, verdicts)
        buffer = source.live.copy(xs.shape[1]) if len(xs) >= source.live.until(1) else None
        return self._windowed(name, source, buffer, xs, None, source.readings, verdicts)

    # Taking readings in

    def add_channels(self, entries: list[Entry]) -> list[Entry]:
        """Returns the features that the caller must add for them, before it calls `match`."""
        if not (self._windows and entries):
            return entries
        (derived,) = self._windows.derived([entries], len(self.channels.numeric))
        self.channels.add(entries)
        return derived

    def match(self) -> None:
        """Follow the channels and the features after they have grown."""
        if self._windows:
            self._windows.match()
        self.encoder = SampleEncoder(self.channels)
        self._kinds = self.channels.layout()[0]
        are_sensors = not (self._options.input_shape or self._options.encoder)  # Pixels are not.
        self._columns = len(self._kinds) * are_sensors
        self._verdict = np.empty((1, self._columns), np.uint8)

    def observe(self, xs: Doubles, times: Sequence[float] | None, name: str) -> Inputs:
        """Take unlabelled readings, up to one at which a sensor's fault begins or ends."""
        if refused := self.sources.refuse(name, len(xs)):
            return Inputs(name, self.sources.find(name), xs[:refused], xs[:0], (), False, [], None)
        source, xs, verdicts = self._take(xs, name)
        first = source.readings - len(xs)
        if self.windowed:
            return self._windowed(name, source, source.live, xs, times, first, verdicts)
        staleness = self.sources.staleness(source, range(first, source.readings))
        return Inputs(name, source, xs, xs, range(len(xs)), False, staleness, verdicts)

    def take_labelled(
        self, xs: Doubles, classes: Doubles | None, name: str
    ) -> tuple[int, Sequence[int], Doubles]:
        """Take labelled readings as `observe` does. Returns their count, and what `samples` does.

        The count is 0, with nothing changed, if a lone reading holds an infinity.
        """
        sources = self.sources
        if self.windowed and (refused := sources.refuse(name, len(xs))):
            return refused * self.is_finite(xs[:1]), (), xs[:0]
        source, xs, _ = self._take(xs, name)
        if count := len(xs):
            sources.note_label(name, source, source.readings - 1)
        if not self.windowed:
            return count, range(count), xs
        return count, *self.samples(source.live, source.live.next, xs, classes)

    def samples(
        self, buffer: Buffer, number: int, xs: Doubles, classes: Doubles | None
    ) -> tuple[Sequence[int], Doubles]:
        """Which labelled readings, from this number on, make a sample, and those samples' rows.

        Under windows they are those that end a window of one class. A regressor has no `classes`.
        """
        if not self._windows:
            return range(len(xs)), xs
        places, rows = [], []
        for place in buffer.slide(number, xs, classes, None):
            buffer.window = self._windows.describe(buffer.in_order())
            if buffer.is_of_one_class():
                places.append(place)
                rows.append(buffer.window)
        return places, self._stacked(rows)

    # Storage

    def state(self) -> State:
        additions = self.channels.additions if self._windows else []
        return {
            "channels": [[list(entry) for entry in added] for added in additions],
            "sources": self.sources.state(),
        }

    def restore(self, state: State) -> None:
        """Raises ValueError, or the error of a missing or mistyped part, if it does not fit."""
        if self._windows:
            for added in state["channels"]:
                self.channels.add([(name, category) for name, category in added])
            if [*self._windows.derived(self.channels.additions, 0)] != self._features.additions:
                raise ValueError("its channels do not match its features")
        self.match()
        self.sources.restore(state["sources"], len(self.channels.names))

    def _take(self, xs: Doubles, name: str) -> tuple[Source, Doubles, Bytes | None]:
        """Judge and count readings until a fault begins or ends. Returns those that were taken."""
        sources, verdicts = self.sources, self._verdicts(xs)
        source = sources.by_name.get(name)
        if source is None or len(source.records) != self._columns:
            if not self.is_finite(xs[:1]):
                return sources.find(name), xs[:0], None
            source = sources.use(name, self._columns, len(self._features.names))
        suspects, until_news = self._judge(source.records, self._kinds, xs, verdicts)
        if suspects < 0:
            return source, xs[:0], None
        if until_news:
            xs = xs[:until_news]
            sources.log_faults(name, source, self.channels.names)
        sources.count(name, source, len(xs))
        return source, xs, self._blanked(xs, verdicts[: len(xs)]) if suspects else None

    def _verdicts(self, xs: Doubles) -> Bytes:
        return self._verdict if len(xs) == 1 else np.empty((len(xs), self._columns), np.uint8)

    def _blanked(self, xs: Doubles, verdicts: Bytes) -> Bytes:
        """The verdicts on `xs`, whose suspect values become missing if the options say so."""
        if self._options.suspect_as_missing:
            xs[verdicts > 0] = math.nan
        return verdicts

    def _windowed(
        self,
        name: str,
        source: Source,
        buffer: Buffer | None,
        xs: Doubles,
        times: Sequence[float] | None,
        first: int,
        verdicts: Bytes | None,
    ) -> Inputs:
        """Slide `buffer` over readings from the number `first` on. With none, no window ends."""
        assert self._windows
        latest, starts, rows = source.live.window, [], []
        for place in buffer.slide(buffer.next, xs, None, times) if buffer else ():
            assert buffer
            buffer.window = self._windows.describe(buffer.in_order())
            starts.append(place)
            rows.append(buffer.window)
        if carried := latest is not None and len(xs) > 0 and starts[:1] != [0]:
            assert latest is not None
            starts, rows = [0, *starts], [widened(latest, len(self._features.names)), *rows]
        staleness = self.sources.staleness(source, [first + start for start in starts])
        return Inputs(name, source, xs, self._stacked(rows), starts, carried, staleness, verdicts)

    def _stacked(self, rows: list[Doubles]) -> Doubles:
        return np.array(rows) if rows else np.empty((0, len(self._features.names)))
