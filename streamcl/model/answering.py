"""From an input to a Prediction. Nothing here changes what the model has learned."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamcl.learner.familiarity import likeliest_task
from streamcl.learner.kernel import entries
from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, Doubles
from streamcl.learner.kernel.jit import direct
from streamcl.learner.labels import Targets
from streamcl.learner.learner import Learner
from streamcl.learner.tasks import AUTO, Tasks
from streamcl.model.served import Served
from streamcl.results import Prediction
from streamcl.sensing.senses import Seen, Senses
from streamcl.sensing.sources import source_name


class Answering:
    def __init__(self, learner: Learner, tasks: Tasks, senses: Senses) -> None:
        self._learner, self._tasks, self._senses = learner, tasks, senses
        self._nowhere = nowhere = np.empty((1, 0))
        self._answer = direct(entries.answer_rows, learner.reference, 0, nowhere, True, nowhere)
        self._plain = not (learner.core.rule.embedded or senses.alters)
        self._own_slots = learner.options.slot_per_task
        self._targets = learner.labels if isinstance(learner.labels, Targets) else None

    def value(self, x: Any, task: str | None = None, source: str | None = None) -> Any:
        """The likeliest class or the targets' values; None if nothing is known."""
        if not (self._plain and task is None and source is None):
            return self.predict(x, task, False, source).y
        learner, reader = self._learner, self._senses.reader
        reader.read(x)
        slot = self._tasks.current if self._own_slots else 0
        best = self._answer(learner.reference, slot, reader.rows, True, self._nowhere)
        if best == entries.INFINITE:
            learner.features.fill(x, reader.row)  # Raises, with the feature's name.
        if self._targets:
            return self._targets.shaped(learner.core.work.answer[VALUE].tolist())
        return learner.labels.names[best] if best >= 0 else None

    def predict(
        self, x: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> Prediction:
        return self.answer(self._see(x, source_name(source), detail), task, detail, x)[0]

    def serve(
        self, x: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> tuple[Prediction, Served]:
        """Predict, and keep what a late label needs to score this very answer."""
        name = source_name(source)
        return self._serve(self._see(x, name, detail), task, detail, name, x)

    def serve_many(
        self, xs: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> list[tuple[Prediction, Served]]:
        """For a list or an array of samples."""
        name = source_name(source)
        rows = zip(self._senses.preview(self._read(xs, task), name, detail), xs, strict=True)
        return [self._serve(seen, task, detail, name, x) for seen, x in rows]

    def predict_many(
        self, xs: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> list[Prediction]:
        rows = self._senses.preview(self._read(xs, task), source_name(source), detail)
        return [self.answer(seen, task, detail)[0] for seen in rows]

    def table(self, xs: Any, task: str | None, source: str | None = None) -> Doubles:
        """[rows, outputs]: probabilities, or values with NaN for a target that is unknown."""
        learner, rows, name = self._learner, self._read(xs, task), source_name(source)
        values = np.full((len(rows), len(learner.labels.names)), math.nan if self._targets else 0.0)
        if self._senses.alters:
            kept = [row for row, _ in self._senses.preview(rows, name, False) if row is not None]
            rows = np.array(kept).reshape(len(kept), len(learner.features.names))
        answered = values[len(values) - len(rows) :]  # Those before the first window are not.
        for slot, chosen in self._by_slot(rows, task):
            answered[chosen] = learner.values(slot, rows[chosen], corrected=True)
        return values

    def task_for(self, x: Doubles | None, name: str | None) -> int:
        if name != AUTO:
            return self._tasks.find(name)
        taught = [task for task, taught in enumerate(self._tasks.taught) if taught]
        task = None if x is None else likeliest_task(self._learner.core, x, taught)
        return self._tasks.current if task is None else task

    def answer(
        self, seen: Seen, task: str | None, detail: bool, given: Any = None
    ) -> tuple[Prediction, int]:
        """The prediction, and the task that it was made for. `given` is the user's own sample."""
        row, suspects = seen
        learner, number = self._learner, self.task_for(row, task)
        prediction = Prediction(task=self._tasks.names[number], suspect=suspects * detail)
        if row is None:
            return prediction, number
        slot = learner.slot_of(number)
        if learner.core.rule.embedded:
            learner.embed(slot, row[None])
        best = self._answer(learner.reference, slot, row[None], True, self._nowhere)
        if best == entries.INFINITE:
            learner.features.fill(given, row)  # Raises, with the feature's name.
        names, values = learner.labels.names, learner.core.work.answer[VALUE].tolist()
        if self._targets:
            prediction.y = self._targets.shaped(values)
        elif best >= 0:
            known = learner.core.network.known[slot].tolist()
            prediction.y = names[best]
            prediction.probabilities = {
                n: p for n, p, k in zip(names, values, known, strict=True) if k
            }
        prediction.ready = prediction.y is not None
        if detail:
            prediction.novelty = self._senses.normal.rank(learner.core, row)
        if detail and prediction.ready:
            self._add_spread(prediction, slot, best)
        return prediction, number

    def _serve(
        self, seen: Seen, task: str | None, detail: bool, source: str, x: Any
    ) -> tuple[Prediction, Served]:
        prediction, number = self.answer(seen, task, detail, x)
        if windows := self._senses.windows:
            x = {} if seen[0] is None else windows.sample(seen[0])
        core = self._learner.core if prediction.ready else None
        return prediction, Served.of(x, self._tasks.names[number], source, core)

    def _see(self, x: Any, source: str, detail: bool) -> Seen:
        senses = self._senses
        reader = senses.reader
        reader.read(x)
        if not (detail or senses.alters):
            return reader.row, []
        if not senses.is_finite(reader.rows):
            senses.channels.fill(x, reader.row)  # Raises, with the feature's name.
        return next(senses.preview(reader.rows, source, detail))

    def _read(self, xs: Any, task: str | None) -> Doubles:
        if task != AUTO:
            self._tasks.find(task)
        return self._senses.batch(xs, grows=False).xs

    def _by_slot(self, rows: Doubles, task: str | None) -> Iterator[tuple[int, Any]]:
        learner = self._learner
        if task != AUTO:
            yield learner.slot_of(self._tasks.find(task)), slice(None)
            return
        slots = np.array([learner.slot_of(self.task_for(x, task)) for x in rows], int)
        for slot in np.unique(slots).tolist():
            yield slot, slots == slot

    def _add_spread(self, prediction: Prediction, slot: int, best: int) -> None:
        learner, core = self._learner, self._learner.core
        values, half_widths = core.work.answer[VALUE], core.work.answer[HALF_WIDTH]
        known = core.network.known[slot]
        if self._targets:
            prediction.lower = self._targets.shaped((values - half_widths).tolist())
            prediction.upper = self._targets.shaped((values + half_widths).tolist())
            direction = known / math.sqrt(known.sum())
        else:  # The winning logit against the mean of them all.
            direction = (np.arange(len(known)) == best) - known / known.sum()
        if learner.options.rule != "sgd":
            spread = learner.options.sigma0 * entries.output_spread(
                learner.reference, slot, direction
            )
            prediction.uncertainty = spread if math.isfinite(spread) else None
