"""Readings that come with no label, and the labels that come later for a span of time."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.learner.batches import Batch
from streamcl.learner.kernel.arrays import Doubles
from streamcl.learner.tasks import AUTO
from streamcl.learner.values import as_rows, in_row
from streamcl.model.intake import Intake
from streamcl.model.served import served_arrays
from streamcl.results import Prediction
from streamcl.sensing.backlog import Observed
from streamcl.sensing.sources import Source
from streamcl.sensing.windows import widened


@dataclass
class Observing:
    intake: Intake

    def observe(self, x: Any, time: Any, task: str | None, source: str, detail: bool) -> Prediction:
        senses = self.intake.senses
        reader = senses.reader
        moment = None if time is None else _moment(time, "time")
        if task is not None or reader.read(x) or not senses.is_finite(reader.rows):
            batch = self.checked([x], None, task, numbered=False)[0]
            return self.observe_many(batch, [moment], task, source, detail)[0]
        return self._observe(reader.rows, moment, task, source, detail)

    def checked(
        self, xs: Any, times: Any, task: str | None, numbered: bool = True
    ) -> tuple[Batch, Sequence[float | None]]:
        if task != AUTO:
            self.intake.tasks.find(task)
        batch = self.intake.senses.batch(xs, grows=True, numbered=numbered)
        self.intake.senses.check_growth(batch)
        if times is None:
            return batch, [None] * len(batch.xs)
        moments = []
        for row, time in enumerate(as_rows(times, "times")):
            with in_row(row):
                moments.append(_moment(time, "time"))
        if len(moments) != len(batch.xs):
            raise BadSample(
                f"xs has {len(batch.xs)} rows but times has {len(moments)}; match them up"
            )
        return batch, moments

    def observe_many(
        self,
        batch: Batch,
        times: Sequence[float | None],
        task: str | None,
        source: str,
        detail: bool,
    ) -> list[Prediction]:
        return [
            self._observe(x, time, task, source, detail)
            for rows, xs in self.intake.runs(batch, self.intake.senses.channels.names)
            for x, time in zip(xs[:, None], times[rows], strict=True)
        ]

    def checked_span(self, source: str, start: Any, end: Any, y: Any) -> tuple[range, Batch]:
        """Where the span's readings stand in their source's backlog, and the label."""
        start, end = _moment(start, "the span's start"), _moment(end, "the span's end")
        if start > end:
            raise BadSample(f"the span starts at {start!r}, after its end at {end!r}; swap them")
        batch = self.intake.checked([{}], [y], None, numbered=False)
        return self.intake.senses.sources.find(source).backlog.span(start, end), batch

    def label_span(self, source: str, span: range, label: Batch, limit: int | None) -> int:
        if not span:
            return 0
        intake, senses = self.intake, self.intake.senses
        origin, taught, done = senses.sources.find(source), 0, span.start
        next(intake.runs(label, senses.channels.names))
        while done < span.stop and taught != limit:
            taught += self._teach(origin, origin.backlog.readings[done], label.ys)
            done += 1
        senses.sources.release(origin, slice(span.start, done))
        return taught

    def _observe(
        self, x: Doubles, time: float | None, task: str | None, name: str, detail: bool
    ) -> Prediction:
        senses, core = self.intake.senses, self.intake.learner.core
        source, row, is_sample = senses.take(x, name), x[0], True
        assert source
        if senses.windows:
            is_sample = senses.slide(source, row, math.nan) is not None
        seen = senses.latest(source) if senses.windows else row
        suspects = senses.suspects(source.records) if detail and source.suspects else []
        prediction, number = self.intake.answering.answer((seen, suspects), task, detail)
        served = served_arrays(core if is_sample and prediction.ready else None)
        moment = source.readings - 1.0 if time is None else time
        reading = Observed(
            moment, source.readings - 1, number, row.astype("<f8").tobytes(), *served
        )
        senses.sources.keep(source, reading, ages=time is not None)
        if is_sample and seen is not None:
            senses.normal.observe(core, seen)
        return prediction

    def _teach(self, source: Source, reading: Observed, ys: Doubles) -> bool:
        """Returns whether the reading made a sample. Under windows, most do not."""
        intake, senses, buffer = self.intake, self.intake.senses, source.labelled
        row = widened(np.frombuffer(reading.row, "<f8").astype(float), len(senses.channels.names))
        if senses.windows:
            ends = buffer.add(reading.number, row, intake.class_of(ys[0]))
            if not (ends and buffer.is_of_one_class()):
                return False
            row = senses.windows.describe(buffer.readings())
        intake.teaching.teach_late(row[None], ys, reading.task, reading.answer, reading.baseline)
        return True


def _moment(value: Any, what: str) -> float:
    if isinstance(value, float | int | np.integer | np.floating) and not isinstance(value, bool):
        with suppress(OverflowError):
            if math.isfinite(value):
                return float(value)
    raise BadSample(f"{what} is {brief(value)}; send a finite number, in seconds")
