"""Inference: from a reading to a Prediction. Nothing here changes the model."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import Packed
from streamcl.model.served import Served
from streamcl.model.state import Components
from streamcl.numerics.arrays import Doubles
from streamcl.results import Prediction
from streamcl.samples import NUMERIC_KINDS, named, number
from streamcl.schema.batches import Batch
from streamcl.schema.features import natural
from streamcl.schema.limits import NAME_CHARACTERS_MAX
from streamcl.schema.tasks import AUTO
from streamcl.sensing.preprocessing import Input
from streamcl.sensing.sources import source_name
from streamcl.sensing.watch import Watch

UNKNOWN_MAX = 100  # Keys that one prediction names.
UNANSWERED: Packed = b"", b""


class Inference:
    """Read the sample, preprocess it, choose its task, and ask the learner."""

    def __init__(self, parts: Components) -> None:
        self._parts, self._learner, self._tasks = parts, parts.learner, parts.tasks
        self._preprocessor, self._novelty = parts.preprocessor, parts.novelty

    def value(self, x: Any, task: str | None, source: str | None) -> Any:
        """A regressor must give a number, so with no usable value it gives its best guess."""
        preprocessor, current = self._preprocessor, self._tasks.current
        is_direct = not (preprocessor.alters or self._parts.time_left.is_bounded)
        if task is None and source is None and is_direct:
            reader = preprocessor.reader
            is_plain = not reader.read(x) and self._is_plainly_usable(current, reader.row)
            if is_plain and (y := self._learner.value(current, reader.rows)) is not None:
                return y
        guesses = self._learner.regression
        return self.predict(x, task, False, source_name(source), guesses)[0].y

    def serve(
        self, x: Any, task: str | None, detail: bool, source: str
    ) -> tuple[Prediction, Served]:
        prediction, row = self.predict(x, task, detail, source)
        return prediction, self._served(prediction, x, row, source)

    def predict_many(
        self, xs: Any, task: str | None, detail: bool, source: str
    ) -> list[Prediction]:
        return [prediction for prediction, _ in self._predict_rows(xs, task, detail, source)]

    def serve_many(
        self, xs: Any, task: str | None, detail: bool, source: str
    ) -> list[tuple[Prediction, Served]]:
        answers = zip(self._predict_rows(xs, task, detail, source), xs, strict=True)
        return [(answer, self._served(answer, x, row, source)) for (answer, row), x in answers]

    def table(self, xs: Any, task: str | None, source: str) -> Doubles:
        learner, preprocessor, batch = self._learner, self._preprocessor, self._read(xs, task)
        rows, levels = batch.xs, np.full(len(batch.xs), preprocessor.staleness(source))
        blank = math.nan if learner.regression else 0.0
        values = np.full((len(rows), len(learner.labels.names)), blank)
        if preprocessor.alters:
            kept = [
                each for each in preprocessor.preview(rows, source, False) if each[0] is not None
            ]
            rows = np.array([each[0] for each in kept]).reshape(
                len(kept), len(learner.features.names)
            )
            levels = np.array([each[2] for each in kept])
        answered = values[len(values) - len(rows) :]  # Those before the first window are not.
        if task != AUTO:
            tasks = np.full(len(rows), self._tasks.find(task))
            answered[:] = learner.values(self._tasks.find(task), rows, corrected=True)
        else:
            tasks = np.array([self.task_for(row, task) for row in rows], int)
            for each in np.unique(tasks).tolist():
                answered[tasks == each] = learner.values(each, rows[tasks == each], corrected=True)
        if forecasts := self._parts.forecasts:
            for row, changes in zip(rows, answered, strict=True):
                changes[:] = forecasts.values(row, changes)
        elif self._parts.time_left.is_bounded:
            self._parts.time_left.bound_values(answered)
        elif not learner.regression:
            levels = levels * (tasks == self._tasks.current)
            self._parts.staleness.widen_probabilities(answered, levels.tolist())
        if learner.learned and len(rows):
            untaught, usable = self._usable(self.task_for(None, task), batch.xs)
            if (unknown := _listed([*batch.passed_over, *untaught])) or not usable.all():
                self._parts.warnings.unknown_keys(unknown, bool(usable.all()))
            values[~usable & (not learner.regression)] = blank
        return values

    def answer(self, given: Input, task: str | None, detail: bool) -> tuple[Prediction, int]:
        """The prediction, and the task that it was made for."""
        row, suspects, staleness = given
        chosen = self.task_for(row, task)
        if row is None or self._parts.kind == "detector":
            prediction = Prediction()
        else:
            prediction = self._learner.predict(chosen, row[None], detail)
            if forecasts := self._parts.forecasts:
                forecasts.convert(prediction, row)
            elif staleness and chosen == self._tasks.current:
                self._parts.staleness.widen(prediction, staleness)
            if self._parts.time_left.is_bounded:
                self._parts.time_left.bound(prediction)
            if detail:
                prediction.novelty = self._novelty.rank(row)
        prediction.task = self._tasks.names[chosen]
        if detail:
            prediction.suspect = suspects
        return prediction, chosen

    def vetted(
        self,
        prediction: Prediction,
        task: int,
        reading: Doubles,
        passed_over: list[str],
        guesses: bool = False,
    ) -> Prediction:
        """Name the keys that were not used. With no usable value, there is no answer."""
        if not prediction.ready or (not passed_over and self._is_plainly_usable(task, reading)):
            return prediction
        untaught, (is_usable,) = self._usable(task, reading[None])
        prediction.unknown = unknown = _listed(passed_over + untaught)
        is_usable |= self._preprocessor.windowed and not unknown  # A gap leaves its window sound.
        if unknown or not is_usable:
            self._parts.warnings.unknown_keys(unknown, is_usable)
        if is_usable or guesses:
            return prediction
        return Prediction(task=prediction.task, suspect=prediction.suspect, unknown=unknown)

    def add_alarm(
        self, prediction: Prediction, watch: Watch | None, row: Doubles | None, new: list[str]
    ) -> None:
        """A detector is ready once it scores the source. `new` are keys that have no column."""
        if watch is None:
            return
        self._parts.alarms.annotate(prediction, watch)
        if self._parts.kind == "detector" and watch.anomaly is not None and row is not None:
            columns, prediction.ready = watch.unused(row)
            prediction.unknown = _listed(new + [self._learner.features.names[c] for c in columns])
            if prediction.unknown or not prediction.ready:
                self._parts.warnings.unknown_keys(prediction.unknown, prediction.ready)

    def task_for(self, row: Doubles | None, name: str | None) -> int:
        if name != AUTO:
            return self._tasks.find(name)
        taught = [task for task, taught in enumerate(self._tasks.taught) if taught]
        task = None if row is None else self._learner.infer_task(row, taught)
        return self._tasks.current if task is None else task

    def predict(
        self, x: Any, task: str | None, detail: bool, source: str, guesses: bool = False
    ) -> tuple[Prediction, Doubles | None]:
        """The prediction, and the learner's row for it."""
        preprocessor, reader = self._preprocessor, self._preprocessor.reader
        passed_over = preprocessor.channels.without_column(new) if (new := reader.read(x)) else []
        given: Input = reader.row, [], preprocessor.staleness(source)
        if previews := detail or preprocessor.alters:
            preprocessor.refuse_infinity(x)
            given = next(preprocessor.preview(reader.rows, source, detail))
        prediction, chosen = self.answer(given, task, detail)
        if not (previews or prediction.ready):  # The learner gives an infinity no answer.
            preprocessor.refuse_infinity(x)
        prediction = self.vetted(prediction, chosen, reader.row, passed_over, guesses)
        if watch := self._parts.alarms.preview(source, given[0]):
            self.add_alarm(prediction, watch, given[0], passed_over)
        return prediction, given[0]

    def _predict_rows(
        self, xs: Any, task: str | None, detail: bool, source: str
    ) -> Iterator[tuple[Prediction, Doubles | None]]:
        batch, passed_over = self._read(xs, task), defaultdict(list)
        for name, rows in batch.passed_over.items():
            for row in rows:
                passed_over[row].append(name)
        for row, given in enumerate(self._preprocessor.preview(batch.xs, source, detail)):
            prediction, chosen = self.answer(given, task, detail)
            new, watch = passed_over.pop(row, []), self._parts.alarms.preview(source, given[0])
            prediction = self.vetted(prediction, chosen, batch.xs[row], new)
            self.add_alarm(prediction, watch, given[0], new)
            yield prediction, given[0]

    def _is_plainly_usable(self, task: int, reading: Doubles) -> bool:
        """A quick test, which nearly every reading passes."""
        return len(reading) > 0 and not (
            math.isnan(reading.item(0)) or self._learner.untaught(task)
        )

    def _usable(self, task: int, readings: Doubles) -> tuple[list[str], NDArray[np.bool_]]:
        """The untaught channels that have a value here, and which readings have a taught one."""
        present, untaught = ~np.isnan(readings), self._preprocessor.untaught(task)
        names = [self._preprocessor.channels.names[at] for at in untaught if present[:, at].any()]
        present[:, untaught] = False
        knows_none = len(untaught) == readings.shape[1]  # Such a model answers from labels alone.
        return names, present.any(axis=1) | knows_none

    def _served(self, prediction: Prediction, x: Any, row: Doubles | None, source: str) -> Served:
        assert prediction.task is not None
        packed = self._learner.packed_answer() if prediction.ready else UNANSWERED
        x = self._preprocessor.named(x, row)
        if isinstance(x, np.ndarray) and x.dtype.kind in NUMERIC_KINDS:
            return Served(x.astype("<f8").tobytes(), prediction.task, *packed, source)
        kept: dict[str, float | str] = {
            name: str(value) if isinstance(value, str) else number(value, "feature", name)
            for name, value in named(x, "x").items()
        }
        return Served(kept, prediction.task, *packed, source)

    def _read(self, xs: Any, task: str | None) -> Batch:
        self._tasks.check_known(task)
        return self._preprocessor.read_batch(xs, grows=False)


def _listed(names: list[str]) -> list[str]:
    return [name[:NAME_CHARACTERS_MAX] for name in sorted(set(names), key=natural)[:UNKNOWN_MAX]]
