"""From an input to a Prediction. Nothing here changes what the model has learned."""

import math
from typing import Any

import numpy as np

from streamcl.learner import memory
from streamcl.learner.batches import Batch
from streamcl.learner.familiarity import likeliest_task, novelty, suspect_columns
from streamcl.learner.kernel import entries
from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, Doubles
from streamcl.learner.kernel.jit import direct
from streamcl.learner.labels import Targets
from streamcl.learner.learner import Learner
from streamcl.learner.tasks import AUTO, Tasks
from streamcl.results import Prediction


class Answering:
    def __init__(self, learner: Learner, tasks: Tasks) -> None:
        self._learner, self._tasks = learner, tasks
        self._nowhere = nowhere = np.empty((1, 0))
        self._answer = direct(entries.answer_rows, learner.reference, 0, nowhere, True, nowhere)
        self._plain = not learner.core.rule.embedded
        self._own_slots = learner.options.slot_per_task
        self._targets = learner.labels if isinstance(learner.labels, Targets) else None

    def value(self, x: Any, task: str | None = None) -> Any:
        """The likeliest class or the targets' values; None if nothing is known."""
        learner = self._learner
        learner.reader.read(x)
        number = self._tasks.current if task is None else self.task_for(learner.reader.row, task)
        best = self._forecast(learner.reader.rows, number if self._own_slots else 0, x)
        if self._targets:
            return self._targets.shaped(learner.core.work.answer[VALUE].tolist())
        return learner.labels.names[best] if best >= 0 else None

    def prediction(self, x: Any, task: str | None, detail: bool) -> tuple[Prediction, int]:
        """The prediction, and the task that it was made for."""
        reader = self._learner.reader
        reader.read(x)
        number = self.task_for(reader.row, task)
        return self._prediction(reader.row, number, detail, x), number

    def predictions(self, xs: Any, task: str | None, detail: bool) -> list[Prediction]:
        return [self._prediction(x, self.task_for(x, task), detail) for x in self._read(xs, task)]

    def table(self, xs: Any, task: str | None) -> Doubles:
        """[rows, outputs]: probabilities, or values with NaN for a target that is unknown."""
        learner, rows = self._learner, self._read(xs, task)
        if task != AUTO:
            return learner.values(learner.slot_of(self._tasks.find(task)), rows, corrected=True)
        slots = np.array([learner.slot_of(self.task_for(x, task)) for x in rows])
        values = np.empty((len(rows), len(learner.labels.names)))
        for slot in np.unique(slots).tolist():
            values[slots == slot] = learner.values(slot, rows[slots == slot], corrected=True)
        return values

    def task_for(self, x: Doubles, name: str | None) -> int:
        if name != AUTO:
            return self._tasks.find(name)
        taught = [task for task, taught in enumerate(self._tasks.taught) if taught]
        task = likeliest_task(self._learner.core, x, taught)
        return self._tasks.current if task is None else task

    def _read(self, xs: Any, task: str | None) -> Doubles:
        if task != AUTO:
            self._tasks.find(task)
        batch = Batch(self._learner.features, self._learner.labels, grows=False)
        batch.read_inputs(xs)
        return batch.xs

    def _forecast(self, rows: Doubles, slot: int, given: Any) -> int:
        learner = self._learner
        if not self._plain:
            learner.embed(slot, rows)
        best = self._answer(learner.reference, slot, rows, True, self._nowhere)
        if best == entries.INFINITE:
            learner.features.fill(given, rows[0])  # Raises, with the feature's name.
        return best

    def _prediction(self, row: Doubles, task: int, detail: bool, given: Any = None) -> Prediction:
        learner, slot = self._learner, self._learner.slot_of(task)
        best = self._forecast(row[None], slot, given)
        names, values = learner.labels.names, learner.core.work.answer[VALUE].tolist()
        prediction = Prediction(task=self._tasks.names[task])
        if self._targets:
            prediction.y = self._targets.shaped(values)
        elif best >= 0:
            known = learner.core.network.known[slot].tolist()
            prediction.y = names[best]
            prediction.probabilities = {
                n: p for n, p, k in zip(names, values, known, strict=True) if k
            }
        prediction.ready = prediction.y is not None
        if detail and prediction.ready:
            self._add_detail(prediction, row, slot, best)
        return prediction

    def _add_detail(self, prediction: Prediction, row: Doubles, slot: int, best: int) -> None:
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
        prediction.novelty = novelty(core, row[None], memory.held(core.memory))[0]
        prediction.suspect = [learner.features.names[c] for c in suspect_columns(core, slot, row)]
