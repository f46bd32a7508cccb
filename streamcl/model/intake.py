"""Readings that come with their labels: checked whole, and then taught in order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.learner.batches import Batch
from streamcl.learner.kernel.arrays import Doubles
from streamcl.learner.learner import Learner
from streamcl.learner.tasks import AUTO, Tasks
from streamcl.model.answering import Answering
from streamcl.model.served import Served
from streamcl.model.teaching import Teaching
from streamcl.sensing.senses import Senses
from streamcl.sensing.windows import widened

Lessons = list[tuple[Doubles, Doubles]]


@dataclass
class Intake:
    learner: Learner
    tasks: Tasks
    senses: Senses
    teaching: Teaching
    answering: Answering

    def took(self, x: Any, y: Any, source: str) -> bool:
        """The shortcut for one reading of the current task. False if it needs the long way."""
        senses, teaching = self.senses, self.teaching
        reader = senses.reader
        if reader.read(x) or self.learner.labels.fill(y, teaching.label):
            return False
        origin = senses.take(reader.rows, source)
        if origin is None:
            return False
        if senses.windows is None:
            teaching.teach_one(reader.rows)
            return True
        window = senses.slide(origin, reader.row, self.class_of(teaching.label))
        if window is not None and origin.live.is_of_one_class():
            teaching.teach_one(window[None])
        return True

    def checked(self, xs: Any, ys: Any, task: str | None, numbered: bool = True) -> Batch:
        if task != AUTO:
            self.tasks.find(task)
        batch = self.senses.batch(xs, grows=True, numbered=numbered)
        batch.read_labels(ys)
        self.senses.check_growth(batch)
        return batch

    def learn(
        self, batch: Batch, task: str | None, source: str, lessons: Lessons | None = None
    ) -> Doubles:
        """Returns what was predicted for each row. `lessons` gets what was not set aside."""
        guesses = np.full(batch.ys.shape, np.nan)
        for rows, xs, ys in self._samples(batch, source):
            said, step = np.empty(ys.shape), 1 if task == AUTO else len(xs)
            for at in range(0, len(xs), step):
                part = slice(at, at + step)
                number = None if task is None else self.answering.task_for(xs[at], task)
                learned = self.teaching.teach(xs[part], ys[part], number, said[part])
                if lessons is not None:
                    lessons.append((xs[part][learned], ys[part][learned]))
            guesses[rows, : ys.shape[1]] = said
        return guesses

    def practise(self, lessons: Lessons, task: str | None, epochs: int) -> None:
        learner = self.learner
        xs = np.concatenate([widened(xs, len(learner.features.names)) for xs, _ in lessons])
        ys = np.concatenate([widened(ys, learner.labels.width) for _, ys in lessons])
        learner.practise(learner.slot_of(self.tasks.find(task)), xs, ys, epochs, True)

    def checked_served(self, served: Sequence[Served], ys: Any) -> Batch:
        windowed = self.senses.windows is not None
        for entry in served:
            if entry.task not in self.tasks.names:
                raise BadSample(f"the prediction's task {brief(entry.task)} was rolled back")
            if windowed and not entry.x:
                raise BadSample(
                    "the prediction was made before its source had a whole window, so there is "
                    "nothing to teach; only observe and learn fill a window"
                )
        learner = self.learner
        batch = Batch(
            learner.features, learner.labels, grows=not windowed, numbered=len(served) > 1
        )
        batch.read_inputs([entry.sample() for entry in served])
        batch.read_labels(ys)
        if batch.new_features or batch.new_labels:
            learner.check_size(batch.features, batch.labels, learner.slots)
        return batch

    def learn_served(self, served: Sequence[Served], batch: Batch) -> None:
        for rows, xs in self.runs(batch, self.learner.features.names):
            for entry, x, y in zip(served[rows], xs[:, None], self._ys(batch, rows), strict=True):
                if self.senses.windows is None:
                    self.senses.take(x, entry.source)
                task = self.tasks.names.index(entry.task)
                self.teaching.teach_late(x, y[None], task, entry.answer, entry.baseline)

    def runs(self, batch: Batch, names: list[str]) -> Iterator[tuple[slice, Doubles]]:
        """Grow at each row that brings something new, and yield the rows between.

        `names` is the live list of the batch's columns.
        """
        starts = sorted({0, *batch.new_features, *batch.new_labels}) if len(batch.xs) else []
        for start, stop in zip(starts, [*starts[1:], len(batch.xs)], strict=False):
            if start in batch.new_features or start in batch.new_labels:
                self.senses.grow(batch.new_features.get(start), batch.new_labels.get(start))
                self.teaching.blank_label()
            yield slice(start, stop), np.ascontiguousarray(batch.xs[start:stop, : len(names)])

    def class_of(self, y: Doubles) -> float:
        """A target may change within a window, so for regression there is no class."""
        return math.nan if self.learner.core.rule.regression else float(y[0])

    def _ys(self, batch: Batch, rows: slice) -> Doubles:
        return np.ascontiguousarray(batch.ys[rows, : self.learner.labels.width])

    def _samples(self, batch: Batch, source: str) -> Iterator[tuple[Any, Doubles, Doubles]]:
        """Which rows of the batch make samples, with the learner's rows and labels for them."""
        senses = self.senses
        for rows, xs in self.runs(batch, senses.channels.names):
            origin, ys = senses.take(xs, source), self._ys(batch, rows)
            assert origin
            if senses.windows is None:
                yield rows, xs, ys
                continue
            for row, (x, y) in enumerate(zip(xs, ys, strict=True), rows.start):
                window = senses.slide(origin, x, self.class_of(y))
                if window is not None and origin.live.is_of_one_class():
                    yield [row], window[None], y[None]
