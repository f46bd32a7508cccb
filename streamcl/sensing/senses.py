"""The way from a raw reading to the learner's row, past its source's health and window."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamcl.learner.batches import Batch
from streamcl.learner.features import Entry, Reader
from streamcl.learner.kernel import health
from streamcl.learner.kernel.arrays import Doubles
from streamcl.learner.kernel.jit import direct
from streamcl.learner.learner import Learner
from streamcl.learner.limits import require_within
from streamcl.learner.storing import State, check_rows
from streamcl.sensing.normal import Normal
from streamcl.sensing.sources import SOURCE_VALUES_MAX, Source, Sources
from streamcl.sensing.windows import Windows, derived, widened

Seen = tuple[Doubles | None, list[str]]
"""The learner's row for a reading, or None while no window is complete; and its suspects."""
_NO_RECORDS = np.zeros((0, health.FIELDS))


class Senses:
    """`channels` are the features of raw readings. Without windows, they are the learner's."""

    def __init__(self, learner: Learner) -> None:
        options, self._learner = learner.options, learner
        self.windows = (
            Windows(options, options.window, learner.features) if options.window else None
        )
        self.channels = self.windows.channels if self.windows else learner.features
        self.sources, self.normal = Sources(options), Normal(options.seed)
        self.alters = bool(options.window or options.suspect_as_missing)
        self._blanks = options.suspect_as_missing
        self._judges = not options.input_shape  # Pixels are not sensors.
        self._match()
        self._judge = direct(health.judge_rows, _NO_RECORDS, self._kinds, self.reader.rows, True)

    def batch(self, xs: Any, grows: bool, numbered: bool = True) -> Batch:
        batch = Batch(self.channels, self._learner.labels, grows=grows, numbered=numbered)
        batch.read_inputs(xs)
        return batch

    def check_growth(self, batch: Batch) -> None:
        if not (batch.new_features or batch.new_labels):
            return
        features = batch.features
        if self.windows:
            values = 4 * len(features.names) * (self._learner.options.window or 0)
            require_within(values, SOURCE_VALUES_MAX, "buffered values", "use a smaller 'window'")
            features = self._learner.features.copy()
            for entries in batch.new_features.values():
                features.add(derived(entries))
        self._learner.check_size(features, batch.labels, self._learner.slots)

    def grow(self, entries: list[Entry] | None, labels: list[Any] | None) -> None:
        if self.windows and entries:
            self.channels.add(entries)
            entries = derived(entries)
        self._learner.grow(entries, labels)
        self._match()

    def take(self, xs: Doubles, name: str) -> Source | None:
        """Count and judge consecutive readings, and perhaps blank their suspect values.

        None if a lone reading holds an infinity; batches have been checked.
        """
        sources = self.sources
        source = sources.by_name.get(name)
        if source is None or len(source.records) != self._columns:
            if not self.is_finite(xs):
                return None
            source = sources.use(name, self._columns)
        suspects = self._judge(source.records, self._kinds, xs, self._blanks)
        if suspects < 0:
            return None
        sources.by_name.move_to_end(name)
        source.suspects = suspects
        source.readings += len(xs)
        sources.readings += len(xs)
        return source

    def slide(self, source: Source, x: Doubles, label: float) -> Doubles | None:
        """Move a source's window over a reading that was taken. Returns it if it is complete."""
        live = source.live
        if not live.add(live.next, x, label):
            return None
        assert self.windows
        source.window = self.windows.describe(live.readings())
        return source.window

    def is_finite(self, xs: Doubles) -> bool:
        return self._judge(_NO_RECORDS, self._kinds, xs, False) >= 0

    def latest(self, source: Source) -> Doubles | None:
        columns = len(self._learner.features.names)
        return None if source.window is None else widened(source.window, columns)

    def suspects(self, records: Doubles) -> list[str]:
        columns = np.flatnonzero(records[:, health.VERDICT]).tolist()
        return list(dict.fromkeys(self.channels.names[column] for column in columns))

    def preview(self, xs: Doubles, name: str, detail: bool) -> Iterator[Seen]:
        """What the learner would get for each reading, with no change to the source.

        Under windows the readings follow each other. Otherwise each is the source's next.
        """
        source = self.sources.find(name)
        buffer, window, records = source.live, self.latest(source), source.records
        if moves := self.windows and (len(xs) > 1 or buffer.completes()):
            buffer = buffer.copy(xs.shape[1])
        for at, x in enumerate(xs[:, None]):
            suspects = []
            if detail or self._blanks:
                if not (self.windows and at):
                    records = source.records_for(self._columns)
                if self._judge(records, self._kinds, x, self._blanks):
                    suspects = self.suspects(records)
            if self.windows and moves and buffer.add(buffer.next, x[0], math.nan):
                window = self.windows.describe(buffer.readings())
            yield window if self.windows else x[0], suspects

    def state(self) -> State:
        additions = self.channels.additions if self.windows else []
        return {
            "channels": [[list(entry) for entry in added] for added in additions],
            "sources": self.sources.state(),
            "normal": self.normal.state(),
        }

    def restore(self, state: State, tasks: int) -> None:
        """Raises ValueError, or the error of a missing or mistyped part, if it does not fit."""
        features = self._learner.features
        if self.windows:
            for added in state["channels"]:
                self.channels.add([(name, category) for name, category in added])
            if [*map(derived, self.channels.additions)] != features.additions:
                raise ValueError("its channels do not match its features")
            self._match()
        self.normal.restore(state["normal"], len(features.names))
        self.sources.restore(state["sources"])
        for source in self.sources.by_name.values():
            self._check(source, tasks)

    def _check(self, source: Source, tasks: int) -> None:
        waiting, columns = source.backlog.readings, len(self.channels.names)
        widths = [buffer.held()[0].shape[1] for buffer in (source.live, source.labelled)]
        if max(len(source.records), *widths) > columns or any(
            not 0 <= reading.task < tasks for reading in waiting
        ):
            raise ValueError("a source does not fit the model")
        packed = [reading.row.ljust(8 * columns, b"\xff") for reading in waiting]  # That is NaN.
        rows = np.frombuffer(b"".join(packed), "<f8").reshape(len(waiting), columns)
        window, no_labels = self.latest(source), np.empty((0, 1))
        if window is not None:
            check_rows(self._learner, window[None], no_labels)
        if not self.windows:
            check_rows(self._learner, rows, no_labels)

    def _match(self) -> None:
        if self.windows:
            self.windows.match()
        self.reader = Reader(self.channels)
        self._kinds = self.channels.layout().first_row
        self._columns = len(self._kinds) * self._judges
