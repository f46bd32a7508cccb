"""Preprocessing: from a raw reading to the learner's row, through health checks and windows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamcl import interrupts
from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.numerics.jit import direct
from streamcl.schema.batches import Batch
from streamcl.schema.features import Entry, Features, SampleEncoder
from streamcl.schema.limits import require_within
from streamcl.sensing import health
from streamcl.sensing.reference import values_held
from streamcl.sensing.sources import SOURCE_VALUES_MAX, STALEST, Note, Source, Sources
from streamcl.sensing.windows import Buffer, Windows

Input = tuple[Doubles | None, list[str], int]
"""A reading as the learner's row (None before a window is whole), its suspects, its staleness."""
_NO_RECORDS = np.zeros((0, health.FIELDS))


class Preprocessor:
    """`channels` are the features of raw readings. Without windows, they are the learner's."""

    def __init__(self, learner: Learner, note: Note) -> None:
        options, self._learner = learner.options, learner
        self._windows = Windows(options, learner.features) if options.buffered else None
        self.channels = self._windows.channels if self._windows else learner.features
        self.sources = Sources(options, note)
        self.windowed = self._windows is not None
        self.alters = self.windowed or options.suspect_as_missing
        """Whether the learner's row may differ from the reading."""
        self._blanks = options.suspect_as_missing
        self._judges = not (options.input_shape or options.encoder)  # Pixels are not sensors.
        self._match()
        self._judge = direct(health.judge_rows, _NO_RECORDS, self._kinds, self.reader.rows, True)

    # Checking, which changes nothing

    def read_batch(self, xs: Any, grows: bool, numbered: bool = True) -> Batch:
        batch = Batch(self.channels, self._learner.labels, grows=grows, numbered=numbered)
        batch.read_inputs(xs)
        return batch

    def check_growth(self, batch: Batch) -> None:
        if not (batch.new_features or batch.new_labels):
            return
        features = batch.features
        if self._windows:
            values = 4 * len(features.names) * self._learner.options.buffered
            require_within(values, SOURCE_VALUES_MAX, "buffered values", "use a smaller 'window'")
            features = self._learner.features.copy()
            known = len(self.channels.numeric)
            for entries in self._windows.derived(batch.new_features.values(), known):
                features.add(entries)
        watched, fix = self._watched(features), "use a smaller 'normal', or fewer features"
        require_within(watched, SOURCE_VALUES_MAX, "values of normal running", fix)
        self._learner.check_size(features, batch.labels)

    def untaught(self, task: int) -> list[int]:
        """The channels that have only been observed, and so mean nothing to the learner."""
        columns, channels = self._learner.untaught(task), self.channels
        if not (columns and self.windowed):
            return columns
        names = {self._learner.features.names[column] for column in columns}
        numeric = [at for name, at in channels.numeric.items() if f"{name}.last" in names]
        return numeric + [at for name, at in channels.categorical.items() if name in names]

    def is_finite(self, xs: Doubles) -> bool:
        return self._judge(_NO_RECORDS, self._kinds, xs, False)[0] >= 0

    def refuse_infinity(self, x: Any) -> None:
        """For the sample that `reader` has just read, since its shortcuts let infinity through."""
        if not self.is_finite(self.reader.rows):
            self.channels.fill(x, self.reader.row)  # Raises, with the feature's name.

    def preview(self, xs: Doubles, name: str, detail: bool) -> Iterator[Input]:
        """What the learner would get for each reading, with no change to the source.

        Under windows the readings follow each other. Otherwise each is the source's next.
        """
        source = self.sources.find(name)
        buffer, records = source.live, source.records
        if moves := self.windowed and (len(xs) > 1 or buffer.completes()):
            buffer = buffer.copy(xs.shape[1])
        for at, x in enumerate(xs[:, None]):
            suspects = []
            if detail or self._blanks:
                if not (self.windowed and at):
                    records = source.records_for(self._columns)
                if self._judge(records, self._kinds, x, self._blanks)[0]:
                    suspects = self._suspects(records)
            if moves:
                self._slide(buffer, buffer.next, x[0], math.nan)
            staleness = self.sources.staleness(source, source.readings + at * self.windowed)
            yield self._latest(buffer) if self.windowed else x[0], suspects, staleness

    def staleness(self, name: str) -> int:
        """Of the source's next reading."""
        source = self.sources.by_name.get(name)
        return self.sources.staleness(source, source.readings if source else 0)

    def sharing_an_answer(self, xs: Doubles, name: str, detail: bool) -> Doubles:
        """The first of a source's next readings, or as many as will be answered alike.

        Those end no window, move no alarm and, with `detail`, have no suspect.
        """
        source = self.sources.by_name.get(name)
        if not (self.windowed and source) or (source.watch and not self._learner.options.normal):
            return xs[:1]
        part = xs[: source.live.room()]
        if detail and len(part) > 1 and not source.suspects:
            blanked = part.copy()
            until_fault = self._judge(
                source.records_for(self._columns), self._kinds, blanked, True
            )[1]
            has_suspect = (np.isnan(blanked) != np.isnan(part)).any(axis=1)
            has_suspect[until_fault - 1] = True  # With no fault, this is the last.
            return xs[: max(int(has_suspect.argmax()), 1)]
        return xs[: 1 if detail else max(len(part), 1)]

    def named(self, x: Any, row: Doubles | None) -> Any:
        """What a late label will teach, for a reading that gave `row`: itself, or its window."""
        if not self._windows:
            return x
        return {} if row is None else self._learner.features.named(row)

    # Taking readings in

    @interrupts.deferred()
    def grow(self, entries: list[Entry] | None, labels: list[Any] | None) -> None:
        if self._windows and entries:
            (derived,) = self._windows.derived([entries], len(self.channels.numeric))
            self.channels.add(entries)
            entries = derived
        self._learner.grow(entries, labels)
        self._match()

    def runs(self, batch: Batch, features: Features) -> Iterator[tuple[slice, Doubles]]:
        """Grow at each row that brings something new, and yield the rows between.

        `features` are the model's own, in whose columns the batch was read.
        """
        starts = sorted({0, *batch.new_features, *batch.new_labels}) if len(batch.xs) else []
        for start, stop in zip(starts, [*starts[1:], len(batch.xs)], strict=False):
            if start in batch.new_features or start in batch.new_labels:
                self.grow(batch.new_features.get(start), batch.new_labels.get(start))
            xs = batch.xs[start:stop, : len(features.names)]
            yield slice(start, stop), np.ascontiguousarray(xs)

    def take(self, xs: Doubles, name: str, labelled: bool = True) -> Source | None:
        """Count and judge consecutive readings, and perhaps blank their suspect values.

        None if a lone reading holds an infinity; batches have been checked.
        """
        sources = self.sources
        source = sources.by_name.get(name)
        if source is None or len(source.records) != self._columns:
            if not self.is_finite(xs):
                return None
            source = sources.use(name, self._columns, self._watched(self._learner.features))
        rest = xs
        suspects, taken = self._judge(source.records, self._kinds, rest, self._blanks)
        while taken:
            sources.log_faults(name, source, self.channels.names)
            if not len(rest := rest[taken:]):
                break
            suspects, taken = self._judge(source.records, self._kinds, rest, self._blanks)
        if suspects < 0:
            return None
        if source.watch and labelled:
            sources.note_label(name, source, source.readings)
        sources.by_name.move_to_end(name)
        source.suspects = suspects
        source.readings += len(xs)
        if labelled:
            source.labelled_until = source.readings
        source.seen = sources.readings = sources.readings + len(xs)
        return source

    def unlabelled(self, source: Source, xs: Doubles, detail: bool) -> tuple[Input, bool]:
        """The input to answer for readings that were taken, and whether it is a new sample."""
        suspects = self._suspects(source.records) if detail and source.suspects else []
        staleness = self.sources.staleness(source, source.readings - 1)
        if not self._windows:
            return (xs[0], suspects, staleness), True
        if len(xs) > 1:
            source.live.extend(xs)
        ends = len(xs) == 1 and self._slide(source.live, source.live.next, xs[0], math.nan)
        return (self._latest(source.live), suspects, staleness), ends

    def labelled(self, buffer: Buffer, number: int, x: Doubles, y: Doubles) -> Doubles | None:
        """The row to learn for a reading: itself, or the window of one class that it ends."""
        if not self._windows:
            return x
        # A target may change within a window, so for regression there is no class.
        ends = self._slide(buffer, number, x, math.nan if self._learner.regression else y[0])
        return buffer.window if ends and buffer.is_of_one_class() else None

    # Storage

    def state(self) -> State:
        additions = self.channels.additions if self._windows else []
        return {
            "channels": [[list(entry) for entry in added] for added in additions],
            "sources": self.sources.state(),
        }

    def restore(self, state: State, tasks: int) -> None:
        """Raises ValueError, or the error of a missing or mistyped part, if it does not fit."""
        if self._windows:
            for added in state["channels"]:
                self.channels.add([(name, category) for name, category in added])
            derived = self._windows.derived(self.channels.additions, 0)
            if [*derived] != self._learner.features.additions:
                raise ValueError("its channels do not match its features")
            self._match()
        self.sources.restore(state["sources"])
        for source in self.sources.by_name.values():
            self._check(source, tasks)

    def _slide(self, buffer: Buffer, number: int, x: Doubles, label: float) -> bool:
        """Move a window over one reading. If that ends it, it becomes `buffer.window`."""
        if ends := buffer.add(number, x, label):
            assert self._windows
            buffer.window = self._windows.describe(buffer.readings())
        return ends

    def _latest(self, buffer: Buffer) -> Doubles | None:
        columns = len(self._learner.features.names)
        return None if buffer.window is None else widened(buffer.window, columns)

    def _watched(self, features: Features) -> int:
        normal = self._learner.options.normal
        return values_held(normal, len(features.names)) if normal else 0

    def _suspects(self, records: Doubles) -> list[str]:
        columns = np.flatnonzero(records[:, health.VERDICT]).tolist()
        return list(dict.fromkeys(self.channels.names[column] for column in columns))

    def _check(self, source: Source, tasks: int) -> None:
        waiting, columns = [*source.backlog], len(self.channels.names)
        widths = [buffer.held()[0].shape[1] for buffer in (source.live, source.labelled)]
        if max(len(source.records), *widths) > columns or any(
            not (0 <= each.task < tasks and 0 <= each.staleness <= STALEST) for each in waiting
        ):
            raise ValueError("a source does not fit the model")
        packed = [reading.row.ljust(8 * columns, b"\xff") for reading in waiting]  # That is NaN.
        rows = np.frombuffer(b"".join(packed), "<f8").reshape(len(waiting), columns)
        window, no_labels = self._latest(source.live), np.empty((0, 1))
        if window is not None:
            self._learner.check_rows(window[None], no_labels)
        if not self._windows:
            self._learner.check_rows(rows, no_labels)

    def _match(self) -> None:
        if self._windows:
            self._windows.match()
        self.reader = SampleEncoder(self.channels)
        self._kinds = self.channels.layout()[0]
        self._columns = len(self._kinds) * self._judges
