"""Observing: readings that are answered now and labelled later, or by the stream itself."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import count, repeat
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamcl.errors import BadSample, brief
from streamcl.learner import Packed
from streamcl.model.inference import UNANSWERED, Inference
from streamcl.model.served import Served
from streamcl.model.state import Components
from streamcl.model.training import Training
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import LARGEST
from streamcl.results import Prediction
from streamcl.samples import as_rows, each_row, seconds
from streamcl.schema.batches import Batch
from streamcl.schema.labels import RegressionTargets
from streamcl.sensing.backlog import Observed, Span
from streamcl.sensing.sources import Source

# A run's readings are taught back to back, so their test-then-train errors flatter the network. The
# next machine is answered with this share of the linear model, which did best on held-out engines.
EVENT_LINEAR_SHARE = 0.4


class Observing:
    """Answer each reading and keep it in its source's backlog, until a label is found for it."""

    def __init__(self, parts: Components, inference: Inference, training: Training) -> None:
        self._parts, self._inference, self._training = parts, inference, training
        self._preprocessor = parts.preprocessor

    # Readings

    def observe(
        self, x: Any, time: float | None, task: str | None, name: str, detail: bool, learns: bool
    ) -> Prediction:
        preprocessor, reader = self._preprocessor, self._preprocessor.reader
        times, xs = None if time is None else [seconds(time, "time")], reader.rows
        if task is not None or reader.read(x) or not preprocessor.is_finite(xs):
            batch = self.checked([x], None, task, numbered=False)[0]
            ((_, xs),) = preprocessor.runs(batch, preprocessor.channels)
        return self._observe(xs, times, task, name, detail, learns)[0]

    def observe_many(
        self, xs: Any, times: Any, task: str | None, name: str, detail: bool, learns: bool
    ) -> list[Prediction]:
        preprocessor, predictions = self._preprocessor, list[Prediction]()
        batch, times = self.checked(xs, times, task)
        for rows, run in preprocessor.runs(batch, preprocessor.channels):
            while (done := len(predictions)) < rows.stop:
                part = preprocessor.sharing_an_answer(run[done - rows.start :], name, detail)
                part_times = times and times[done : done + len(part)]
                predictions += self._observe(part, part_times, task, name, detail, learns)
        return predictions

    def checked(
        self, xs: Any, times: Any, task: str | None, numbered: bool = True
    ) -> tuple[Batch, list[float] | None]:
        self._parts.tasks.check_known(task)
        batch = self._preprocessor.read_batch(xs, grows=True, numbered=numbered)
        self._preprocessor.check_growth(batch)
        self._parts.warn_of_categories(batch, is_taught=False)
        if times is None:
            return batch, None
        checked = each_row(partial(seconds, what="time"), as_rows(times, "times"))
        if len(checked) != len(batch.xs):
            raise BadSample(
                f"xs has {len(batch.xs)} rows but times has {len(checked)}; match them up"
            )
        return batch, checked

    def _observe(
        self,
        xs: Doubles,
        times: Sequence[float] | None,
        task: str | None,
        name: str,
        detail: bool,
        learns: bool,
    ) -> list[Prediction]:
        """One reading, or several that end no window and so share an answer."""
        parts, preprocessor, inference = self._parts, self._preprocessor, self._inference
        source = preprocessor.take(xs, name, labelled=False)
        assert source
        given, is_sample = preprocessor.unlabelled(source, xs, detail)
        row, _, staleness = given
        answer, chosen = inference.answer(given, task, detail)
        predictions = [answer, *map(replace, repeat(answer, len(xs) - 1))]
        if answer.ready and (len(xs) == 1 or preprocessor.untaught(chosen)):
            pairs = zip(predictions, xs, strict=True)
            predictions = [inference.vetted(each, chosen, x, []) for each, x in pairs]
        parts.alarms.observe(name, source, xs[0], row if is_sample else None)
        for prediction in predictions if source.watch else ():
            inference.add_alarm(prediction, source.watch, row, [])
        if parts.kind == "detector":  # No label will come.
            return predictions
        packed = parts.learner.packed_answer() if is_sample and predictions[0].ready else UNANSWERED
        first = self._keep(source, xs, times, chosen, packed, staleness)
        if is_sample and row is not None:
            parts.novelty.observe(row)
            if parts.budget and (predictions[0].ready or not answer.ready):
                self._ask_for_label(predictions[0], row, first, name)
        if parts.forecasts:
            self._learn_forecast(name, source, xs[0], learns)
        return predictions

    def _keep(
        self,
        source: Source,
        xs: Doubles,
        times: Sequence[float] | None,
        task: int,
        packed: Packed,
        staleness: int,
    ) -> Observed:
        """Add the source's latest readings to its backlog. Returns the first."""
        if forecasts := self._parts.forecasts:  # They go by count, which no clock can disorder.
            packed, times = forecasts.served(packed), None
        first = source.readings - len(xs)
        readings = [
            Observed(float(time), number, task, reading.tobytes(), *packed, staleness)
            for time, number, reading in zip(
                times or count(first), count(first), xs.astype("<f8"), strict=False
            )
        ]
        self._preprocessor.sources.keep(source, readings, ages=times is not None)
        return readings[0]

    def _ask_for_label(
        self, prediction: Prediction, row: Doubles, reading: Observed, source: str
    ) -> None:
        parts, learner = self._parts, self._parts.learner
        assert parts.budget
        margin = learner.margin(reading.task) if prediction.ready else None
        prediction.wants_label = parts.budget.asks(margin)
        if prediction.wants_label and parts.wanted is not None:
            x, task = learner.features.named(row), parts.tasks.names[reading.task]
            parts.wanted.append(
                Served(x, task, reading.answer, reading.baseline, source, time=reading.time)
            )

    def _learn_forecast(self, name: str, source: Source, later: Doubles, learns: bool) -> None:
        """The latest reading is the label of the one that came `ahead` readings before it."""
        forecasts, channels = self._parts.forecasts, self._preprocessor.channels.numeric
        assert forecasts
        due = source.readings - 1 - forecasts.ahead

        def change(reading: Observed, row: Doubles) -> Doubles | None:
            changes = forecasts.change(row, later, channels)
            if not learns or reading.number != due or np.isnan(changes).all():
                return None
            forecasts.fit_shares(reading.answer, changes)
            return changes

        for feature in forecasts.names if due >= 0 else ():
            if feature not in channels:
                self._parts.warnings.nothing_to_forecast(feature)
        self._training.learn_observed(name, source.backlog.span(-math.inf, due), change, None)

    # Labels

    def checked_span(self, source: str, start: Any, end: Any, y: Any) -> tuple[Span, Batch]:
        """The span's readings, and the label."""
        start, end = seconds(start, "the span's start"), seconds(end, "the span's end")
        if start > end:
            raise BadSample(f"the span starts at {start!r}, after its end at {end!r}; swap them")
        label = self._training.checked([{}], [y], None, numbered=False)
        return self._preprocessor.sources.find(source).backlog.span(start, end), label

    def label_event(self, source: str, time: Any, cap: Any, limit: int | None) -> int:
        span, label, time, most = self.checked_event(source, time, cap)

        def time_left(reading: Observed, row: Doubles) -> Doubles:
            return np.array([min(time - reading.time, most)])

        waiting, made = len(span), self._training.learn_span(source, span, label, limit, time_left)
        self._parts.time_left.note_event(made, most)
        if waiting and not self.checked_event(source, time, cap)[0]:
            self._parts.learner.set_linear_share(self._parts.tasks.current, EVENT_LINEAR_SHARE)
        return made

    def checked_event(self, source: str, time: Any, cap: Any) -> tuple[Span, Batch, float, float]:
        """The readings before an event, a label of the right form, the time and the cap."""
        time = seconds(time, "the event's time")
        most = LARGEST if cap is None else min(seconds(cap, "cap"), LARGEST)
        if most <= 0:
            raise BadSample(f"cap is {brief(cap)}; use a time above 0, or leave it out")
        labels = self._parts.learner.labels
        if not self._parts.learner.regression:
            raise BadSample(
                f"an event teaches a time, and this is a {self._parts.kind}; use a regressor"
            )
        if labels.width > 1 and not self._parts.forecasts:
            raise BadSample("an event teaches one target, and this model has several")
        y = (
            labels.shaped([most])
            if isinstance(labels, RegressionTargets) and labels.width
            else most
        )
        label = self._training.checked([{}], [y], None, numbered=False)
        span = self._preprocessor.sources.find(source).backlog.span(-math.inf, time)
        return span, label, time, most
