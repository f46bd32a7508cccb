"""This scores a finished model on rows that it was never taught."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import Sample

from streamcl.commands.evaluate.scores import as_tables, new_score
from streamcl.commands.horizon import Horizon
from streamcl.commands.reader import OnResult, apply_or_name
from streamcl.errors import BadInput
from streamcl.model import Model, restored_model

SOURCES_MAX = 1_000_000
_UNTAUGHT = object()  # Stands for every class that the model lacks.

Answer = tuple[Any, ...]
"""This is a prediction, with its lower and its upper bound."""


class SourceSplit:
    """A split holds out a share of the sources, spread evenly over the order in which they come.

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
    """A copy of the model observes the rows as it would live, and learns nothing from them.

    Its sources begin anew, unless the rows continue a forecaster's series, which `ended` earlier.
    """

    def __init__(self, model: Model, title: str, ended: float | None) -> None:
        self.title = title
        self.score = new_score(model.kind)
        self.untaught = 0
        """Rows of classes that the model was never taught."""
        self._model = restored_model(model.state())
        self._ended, self._has_begun = ended, False
        self._covered = self._bounded = 0
        options = model.options
        self._horizon = Horizon[Answer](options.forecast or (), options.leads, options.every)

    @property
    def coverage(self) -> float | None:
        """The share of targets inside their 90% interval."""
        return self._covered / self._bounded if self._bounded else None

    def add(self, samples: Sequence[Sample], on_result: OnResult) -> None:
        first = samples[0].time
        if not self._has_begun and (first is None or self._ended is None or first <= self._ended):
            self._model.forget_sources()
        self._has_begun = True
        groups: dict[tuple[str | None, str | None], list[Sample]] = {}
        for sample in samples:
            groups.setdefault((sample.source, sample.task), []).append(sample)
        for (source, _), group in groups.items():
            apply_or_name(Run("observe", source, group, 0), self._observe, on_result)

    def _observe(self, run: Run) -> None:
        horizon = self._horizon if self._model.options.forecast else None
        is_classes = self._model.kind == "classifier"
        times, task = run.own_times if horizon else None, run.samples[0].task
        predictions = self._model.observe_many(
            run.xs, times, task, run.source, not is_classes, learns=False, futures=run.futures
        )
        scored: list[tuple[Answer, Any]] = []
        for each, sample in zip(predictions, run.samples, strict=True):
            answer: Answer = each.y, each.lower, each.upper
            if horizon:
                answer = tuple(map(horizon.flattened, answer))
                completed = horizon.exchange(run.source, sample.time, sample.x, answer)
                scored += [(earlier, horizon.truth(readings)) for earlier, readings in completed]
            else:
                scored.append((answer, sample.y))
        ys = [y for _, y in scored]
        if is_classes:
            known = {None, *self._model.labels.names}
            ys = [y if y in known else _UNTAUGHT for y in ys]
            self.untaught += ys.count(_UNTAUGHT)
        elif rows := [(low, high, y) for (_, low, high), y in scored if None not in (low, y)]:
            lower, upper, true = as_tables(rows)
            self._bounded += int(np.count_nonzero(~np.isnan(lower + true)))
            self._covered += int(np.count_nonzero((lower <= true) & (true <= upper)))
        self.score.update([answer[0] for answer, _ in scored], ys)
