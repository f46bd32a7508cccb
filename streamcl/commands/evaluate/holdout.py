"""Scoring a finished model on rows that it was never taught."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import Sample

from streamcl.commands.evaluate.horizon import Horizon
from streamcl.commands.evaluate.scores import Score, as_table
from streamcl.commands.reader import OnResult, apply_or_name
from streamcl.errors import BadInput
from streamcl.model import Model, restored_model
from streamcl.results import Prediction

SOURCES_MAX = 1_000_000
_UNTAUGHT = object()  # Stands for every class that the model lacks.


class SourceSplit:
    """Holds out a share of the sources, spread evenly over the order in which they first come.

    >>> split = SourceSplit(0.3)
    >>> [name for name in "abcdefghij" if split.holds_out(name)]
    ['b', 'e', 'i']
    """

    def __init__(self, share: float) -> None:
        self._share = share
        self._is_held: dict[str | None, bool] = {}
        self.held = 0

    @property
    def sources(self) -> int:
        return len(self._is_held)

    def holds_out(self, source: str | None) -> bool:
        if source not in self._is_held:
            if self.sources == SOURCES_MAX:
                raise BadInput(f"there are over {SOURCES_MAX:,} sources; check --source-column")
            is_due = self.sources > 0 and self.held + 0.5 <= self._share * (self.sources + 1)
            self._is_held[source] = is_due
            self.held += is_due
        return self._is_held[source]


class HoldoutScore:
    """A copy of the model observes the rows as it would live, and learns nothing from them."""

    def __init__(self, model: Model, title: str) -> None:
        self.title = title
        self.score = Score(model.kind)
        self.untaught = 0
        """Rows of classes that the model was never taught."""
        self._model = restored_model(model.state())
        self._model.forget_sources()
        self._covered = self._bounded = 0
        self._forecasts = Horizon[Prediction](model.options) if model.options.ahead else None

    @property
    def coverage(self) -> float | None:
        """The share of targets inside their 90% interval."""
        return self._covered / self._bounded if self._bounded else None

    def add(self, samples: Sequence[Sample], on_result: OnResult) -> None:
        groups: dict[tuple[str | None, str | None], list[Sample]] = {}
        for sample in samples:
            groups.setdefault((sample.source, sample.task), []).append(sample)
        for (source, _), group in groups.items():
            apply_or_name(Run("observe", source, group, 0), self._observe, on_result)

    def _observe(self, run: Run) -> None:
        is_classes, task = self._model.kind == "classifier", run.samples[0].task
        answers = self._model.observe_many(
            run.xs,
            run.own_times if self._forecasts else None,
            task,
            run.source,
            not is_classes,
            learns=False,
        )
        ys = [sample.y for sample in run.samples]
        if horizon := self._forecasts:
            pairs = []
            for each, sample in zip(answers, run.samples, strict=True):
                each.y, each.lower, each.upper = map(
                    horizon.flattened, (each.y, each.lower, each.upper)
                )
                pairs += horizon.exchange(run.source, sample.time, sample.x, each)
            answers, ys = [each for each, _ in pairs], [y for _, y in pairs]
        if is_classes:
            known = {None, *self._model.labels.names}
            ys = [y if y in known else _UNTAUGHT for y in ys]
            self.untaught += ys.count(_UNTAUGHT)
        else:
            self._cover([(a, y) for a, y in zip(answers, ys, strict=True) if y is not None])
        self.score.update([answer.y for answer in answers], ys)

    def _cover(self, labelled: list[tuple[Prediction, Any]]) -> None:
        rows = [(a.lower, y, a.upper) for a, y in labelled if a.lower is not None]
        if rows:
            names = list(rows[0][1]) if isinstance(rows[0][1], dict) else None
            lower, true, upper = (as_table(column, names) for column in zip(*rows, strict=True))
            self._bounded += int(np.count_nonzero(~np.isnan(lower + true)))
            self._covered += int(np.count_nonzero((lower <= true) & (true <= upper)))
