"""Test-then-train over a stream, with labels that may come late."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from streamcl_adapters.table import Sample

from streamcl.errors import BadInput
from streamcl.model import Model, Options, Served
from streamcl.results import Kind, Report


class Trial:
    """A default model that answers each sample `delay` samples before it sees its label."""

    def __init__(self, kind: Kind, delay: int) -> None:
        self._model = Model(kind, Options.parse({}))
        self._delay = delay
        self._waiting: deque[tuple[Served, Sample]] = deque()
        self._total = 0.0
        self._scored = 0

    @property
    def score(self) -> float | None:
        """Accuracy, or mean absolute error, over every sample that the model had an answer for."""
        return self._total / self._scored if self._scored else None

    def test_then_train(self, batch: Sequence[Sample]) -> None:
        """All or nothing, like the model's own batches."""
        xs, ys = [sample.x for sample in batch], [sample.y for sample in batch]
        if not self._delay:
            for answer, y in zip(self._model.learn_many(xs, ys), ys, strict=True):
                self._mark(answer, y)
            return
        self._model.check(xs, ys)
        for sample in batch:
            prediction, served = self._model.serve(sample.x)
            self._mark(prediction.y, sample.y)
            self._waiting.append((served, sample))
            if len(self._waiting) > self._delay:
                self._learn_oldest()

    def finish(self) -> Report:
        """Hand over the labels that are still withheld, and report."""
        while self._waiting:
            self._learn_oldest()
        return self._model.report()

    def _learn_oldest(self) -> None:
        served, sample = self._waiting.popleft()
        try:
            self._model.learn_served([served], [sample.y])
        except BadInput as error:  # It was scored long ago, so it is too late to skip the row.
            raise BadInput(f"line {sample.line}: {error}") from error

    def _mark(self, answer: Any, y: Any) -> None:
        if answer is None or y is None:
            return
        if isinstance(y, dict):
            for name, value in y.items():
                self._mark(answer.get(name), value)
            return
        self._total += answer == y if self._model.kind == "classifier" else abs(answer - y)
        self._scored += 1
