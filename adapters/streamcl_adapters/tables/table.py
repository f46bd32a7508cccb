"""Turns the rows of a table into samples."""

from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count, repeat
from operator import attrgetter
from typing import Any

import pyarrow as pa

from streamcl.errors import BadInput
from streamcl_adapters.tables.bad_rows import BadRowCounter
from streamcl_adapters.tables.cells import Column
from streamcl_adapters.tables.features import Features
from streamcl_adapters.tables.formats.images import with_images
from streamcl_adapters.tables.formats.rows import BadRow, Block, Rows
from streamcl_adapters.tables.header import all_matching, listed
from streamcl_adapters.tables.long import pivoted
from streamcl_adapters.tables.roles import time_columns
from streamcl_adapters.tables.sample import Batch, Sample
from streamcl_adapters.tables.spans import Spans
from streamcl_adapters.tables.survey import Survey
from streamcl_adapters.tables.targets import Targets
from streamcl_adapters.tables.timeline import Timeline

_Read = tuple[list[Sample], list[BadRow]]  # A block's sound rows, and its bad ones.


class Table:
    """A table gives rows as samples. It reads ahead when made, and refuses an unusable file.

    `notes` say what it took the file to mean, and may grow as more is read.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.notes, options = rows, rows.notes, rows.options
        self.survey = survey = pivoted(Survey(rows))
        self._keys = [survey.one(name) if name else None for name in options.keys]
        times = [survey.one(name) for name in options.time]
        self._timeline = line = _timeline_of(survey, times, [*filter(None, self._keys[:2])])
        self.spans = Spans(options, line.clock) if options.labels and line else None
        self.targets = self.spans.targets if self.spans else None
        if self.spans:
            answers = [c for c in survey.columns if c.name in self.spans.targets.names]
            self.notes.append(f"Labels come from {self.spans.count:,} spans in {options.labels}.")
        else:
            answers = survey.targets() if options.labelled or options.targets or rows.target else []
            self.targets = Targets(rows, answers) if options.labelled else None
        self._used = [*times, *filter(None, self._keys), *answers]
        self._features = Features(survey, self._used)
        self._features.describe(answers if self.targets else ())
        self.notes += self.targets.notes if self.targets else ()
        self.bad_rows = BadRowCounter(rows)
        self._first = deque(map(self._read, survey.first))
        self.bad_rows.check_classes()
        self.bad_rows.check_share()

    @property
    def features(self) -> list[str]:
        """Name the features, among which a forecast has its targets."""
        is_forecast = self.rows.options.ahead
        return self._features.names + (self.targets.names if self.targets and is_forecast else [])

    @property
    def identifiers(self) -> list[Column]:
        """The columns by which a reader of predictions would know a row."""
        telling = [c for c in self.survey.columns if c.role in ("times", "ids")]
        telling += self.survey.columns[:1] if self.rows.image else []  # Its file, or its time.
        return [column for column in dict.fromkeys(telling + self._used) if column.name]

    def batches(
        self, skip: Callable[[BadRow], None], idle: Callable[[], None] = lambda: None
    ) -> Iterator[list[Sample]]:
        """Every sample, in order. A bad row goes to `skip`, and a pause in the input to `idle`."""
        for samples, bad in self._blocks(idle):
            start = 0
            for row in [*bad, None]:  # Whoever stops at one has had all the samples before it.
                end = bisect(samples, row.line, key=attrgetter("line")) if row else len(samples)
                if run := samples[start:end]:
                    yield from with_images(run, self.rows.image, skip) if self.rows.image else [run]
                if row:
                    skip(row)
                start = end

    def _blocks(self, idle: Callable[[], None]) -> Iterator[_Read]:
        while self._first:
            yield self._first.popleft()
        for block in self.rows.blocks:
            if block is None:
                idle()
                continue
            read = self._read(block)
            self.bad_rows.check_share()
            yield read
        self.bad_rows.check_classes()

    def _read(self, block: Block) -> _Read:
        features, faults = self._features.read(block), block.faults
        times = ys = nothing = [None] * len(block.lines)
        model, source, task = (
            c.keys(block, is_needed=at < 2) if c else nothing for at, c in enumerate(self._keys)
        )
        if self._timeline:
            times = self._timeline.read(block)
        classes: list[Any] = []
        if self.spans:
            ys = list(map(self.spans.label, times, model, source))
        elif self.targets:
            ys = self.targets.read(block)
            classes = self.targets.classes(block, ys)
            features |= self.targets.as_columns(ys) if self.rows.options.ahead else {}
        self.bad_rows.add(block, classes)
        dropped = {*faults}
        if self._timeline:
            times = self._timeline.elapsed(block, times)
            dropped |= self._timeline.copies(block)
        batch = Batch(block, pa.table(features))
        samples = map(Sample, block.lines, ys, times, model, source, task, repeat(batch), count())
        sound = (sample for sample in samples if sample.row not in dropped) if dropped else samples
        return list(sound), block.every_bad()


def _timeline_of(survey: Survey, times: list[Column], keys: list[Column]) -> Timeline | None:
    """Check the times in these columns or, given none, in those that look like times."""
    rows, options = survey.rows, survey.rows.options
    is_needed = options.timed or options.labels
    taken = all_matching([*options.own_targets, *(() if is_needed else options.ignore)], rows.names)
    if not (times := times or time_columns([c for c in survey.columns if c.name not in taken])):
        if is_needed:
            raise BadInput(f"{rows.name} shows no column of times; name one with --time")
        return None
    if is_strict := bool(is_needed or options.time or options.ahead or options.time_to_end):
        names = listed([column.name for column in times])
        rows.notes.append(f"Times come from {names}; --time overrides this.")
    timeline = Timeline(survey, times, keys, is_strict)
    timeline.check(survey.first)
    return timeline
