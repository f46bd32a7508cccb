"""Inference: from a reading to a Prediction. Nothing here changes the model."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from streamcl.learner import Doubles, Packed
from streamcl.learner.tasks import AUTO
from streamcl.model.state import Components
from streamcl.results import Prediction
from streamcl.samples import NUMERIC_KINDS, named, number
from streamcl.sensing.preprocessing import Input
from streamcl.sensing.sources import DEFAULT_SOURCE

UNANSWERED: Packed = b"", b""


class Served(Struct, frozen=True, array_like=True):
    """What is kept of a prediction until its label comes. It is stored, by the fields' order.

    Features are kept by name, because the model may have grown or been rolled back by then.
    """

    x: dict[str, float | str] | bytes
    """An array's values are packed as float64."""
    task: str
    answer: bytes = b""
    baseline: bytes = b""
    """With `answer`, what the learner packed; empty if it was not ready."""
    source: str = DEFAULT_SOURCE

    @property
    def nbytes(self) -> int:
        """About how much memory this takes."""
        size = 300 + len(self.answer) + len(self.baseline) + len(self.source)
        if isinstance(self.x, bytes):
            return size + len(self.x)
        texts = [*self.x, *(value for value in self.x.values() if isinstance(value, str))]
        return size + sum(110 + len(text) for text in texts)

    def sample(self) -> Any:
        return np.frombuffer(self.x, "<f8") if isinstance(self.x, bytes) else self.x


class Inference:
    """Read the sample, preprocess it, choose its task, and ask the learner."""

    def __init__(self, parts: Components) -> None:
        self._learner, self._tasks = parts.learner, parts.tasks
        self._preprocessor, self._novelty = parts.preprocessor, parts.novelty

    def value(self, x: Any) -> Any:
        """The shortcut for the current task. None if `predict` must say."""
        if self._preprocessor.alters:
            return None
        reader = self._preprocessor.reader
        reader.read(x)
        return self._learner.value(self._tasks.current, reader.rows)

    def serve(
        self, x: Any, task: str | None, detail: bool, source: str
    ) -> tuple[Prediction, Served]:
        prediction, row = self.predict(x, task, detail, source)
        return prediction, self._served(prediction, x, row, source)

    def predict_many(
        self, xs: Any, task: str | None, detail: bool, source: str
    ) -> list[Prediction]:
        inputs = self._preprocessor.preview(self._read(xs, task), source, detail)
        return [self.answer(each, task, detail)[0] for each in inputs]

    def serve_many(
        self, xs: Any, task: str | None, detail: bool, source: str
    ) -> list[tuple[Prediction, Served]]:
        inputs, pairs = self._preprocessor.preview(self._read(xs, task), source, detail), []
        for each, x in zip(inputs, xs, strict=True):
            prediction = self.answer(each, task, detail)[0]
            pairs.append((prediction, self._served(prediction, x, each[0], source)))
        return pairs

    def table(self, xs: Any, task: str | None, source: str) -> Doubles:
        learner, preprocessor, rows = self._learner, self._preprocessor, self._read(xs, task)
        blank = math.nan if learner.regression else 0.0
        values = np.full((len(rows), len(learner.labels.names)), blank)
        if preprocessor.alters:
            kept = [row for row, _ in preprocessor.preview(rows, source, False) if row is not None]
            rows = np.array(kept).reshape(len(kept), len(learner.features.names))
        answered = values[len(values) - len(rows) :]  # Those before the first window are not.
        if task != AUTO:
            answered[:] = learner.values(self._tasks.find(task), rows, corrected=True)
            return values
        tasks = np.array([self.task_for(row, task) for row in rows], int)
        for each in np.unique(tasks).tolist():
            answered[tasks == each] = learner.values(each, rows[tasks == each], corrected=True)
        return values

    def answer(self, given: Input, task: str | None, detail: bool) -> tuple[Prediction, int]:
        """The prediction, and the task that it was made for."""
        row, suspects = given
        chosen = self.task_for(row, task)
        if row is None:
            prediction = Prediction()
        else:
            prediction = self._learner.predict(chosen, row[None], detail)
            if detail:
                prediction.novelty = self._novelty.rank(row)
        prediction.task = self._tasks.names[chosen]
        if detail:
            prediction.suspect = suspects
        return prediction, chosen

    def task_for(self, row: Doubles | None, name: str | None) -> int:
        if name != AUTO:
            return self._tasks.find(name)
        taught = [task for task, taught in enumerate(self._tasks.taught) if taught]
        task = None if row is None else self._learner.infer_task(row, taught)
        return self._tasks.current if task is None else task

    def predict(
        self, x: Any, task: str | None, detail: bool, source: str
    ) -> tuple[Prediction, Doubles | None]:
        """The prediction, and the learner's row for it."""
        preprocessor, reader = self._preprocessor, self._preprocessor.reader
        reader.read(x)
        given: Input = reader.row, []
        if previews := detail or preprocessor.alters:
            preprocessor.refuse_infinity(x)
            given = next(preprocessor.preview(reader.rows, source, detail))
        prediction = self.answer(given, task, detail)[0]
        if not (previews or prediction.ready):  # The learner gives an infinity no answer.
            preprocessor.refuse_infinity(x)
        return prediction, given[0]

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

    def _read(self, xs: Any, task: str | None) -> Doubles:
        self._tasks.check_known(task)
        return self._preprocessor.read_batch(xs, grows=False).xs
