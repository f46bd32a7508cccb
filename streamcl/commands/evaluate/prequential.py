"""Prequential (test-then-train) evaluation, with labels that may be delayed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.self_labelled import unlabelled

from streamcl import interrupts
from streamcl.commands.evaluate.holdout import HoldoutScore
from streamcl.commands.evaluate.horizon import Horizon
from streamcl.commands.evaluate.late import LateScore
from streamcl.commands.evaluate.leaks import LeakFinder
from streamcl.commands.evaluate.scores import Score
from streamcl.commands.options import LabelOptions
from streamcl.commands.reader import OnResult, apply_or_name
from streamcl.errors import BadInput
from streamcl.model import Options, new_model
from streamcl.monitor.alerts import scores
from streamcl.results import Kind

STREAMCL = "streamcl"
_RETENTION_POINTS_MAX = 200  # Past it every other one is dropped.
_RETENTION_ROWS = 50


class RetentionPoint(NamedTuple):
    samples: int
    retained: float | None
    forgetting: float | None


class _Pending(NamedTuple):
    """Each learner's prediction for a sample whose label has not been revealed."""

    predictions: dict[str, Any]
    baseline_x: dict[str, float] | None


class Evaluator:
    """Has a new model predict each sample before it learns from the label.

    The baselines are scored on the samples that streamcl predicted and then learned.
    """

    def __init__(
        self,
        kind: Kind,
        options: Options,
        labelling: LabelOptions,
        compare: bool,
        track_retention: bool,
    ) -> None:
        self.model = new_model(kind, options)
        self.scores = {STREAMCL: Score(kind)}
        self.delay = labelling.delay
        self.late = None if self.delay or options.forecast else LateScore(self.model)
        self.holdout: HoldoutScore | None = None
        self.leaks = LeakFinder(kind)
        self.retention: list[RetentionPoint] = []
        self._planner = Planner(
            options.window, labelling.delay, labelling.labels is not None, bool(options.forecast)
        )
        self._forecasts = Horizon[_Pending](options) if options.ahead else None
        self._track_retention = track_retention
        self._pending: dict[float, _Pending] = {}
        self._retention_samples = _RETENTION_ROWS
        self._baselines = None
        if compare:
            from streamcl.commands.evaluate import baselines  # river's forest is slow to import.

            self._baselines = baselines.Baselines(kind, options.window, options.hop)
            self.scores |= {baselines.FOREST: Score(kind), baselines.NO_CHANGE: Score(kind)}

    def add(self, samples: list[Sample], on_result: OnResult) -> None:
        if self._forecasts:  # Its target is a feature by design.
            samples = list(map(unlabelled, samples))
        else:
            self.leaks.add(samples)
        for block in self.late.blocks(samples) if self.late else [samples]:
            self._teach(block, on_result)

    def finish(self, on_result: OnResult) -> None:
        """At the end of a file: teach what waits, and reveal the labels that are still delayed."""
        if self.late:
            self._teach(self.late.rest(), on_result)
        for run in self._planner.rest():
            apply_or_name(run, self._apply, on_result)

    def _teach(self, samples: Sequence[Sample], on_result: OnResult) -> None:
        step = self._retention_samples if self._track_retention else len(samples) or 1
        for start in range(0, len(samples), step):
            for run in self._planner.runs(samples[start : start + step]):
                apply_or_name(run, self._apply, on_result)
            if self._track_retention:
                self._record_retention()

    def _record_retention(self) -> None:
        last = self.retention[-1].samples if self.retention else 0
        if self.model.samples - last >= self._retention_samples:
            report = self.model.report()
            retained = scores(report).retained
            self.retention.append(RetentionPoint(report.samples, retained, report.forgetting))
        if len(self.retention) == _RETENTION_POINTS_MAX:
            self.retention = self.retention[1::2]
            self._retention_samples = 2 * self.model.samples // _RETENTION_POINTS_MAX

    def _apply(self, run: Run) -> None:
        first = run.samples[0]
        if run.op == "learn":
            self._learn(run)
        elif run.op == "observe":
            self._observe(run)
        elif run.op == "boundary":
            self.model.boundary(first.task or "")
        elif (pending := self._pending.pop(run.reading, None)) is not None:
            if not self.model.check_span(run.source, run.reading, run.reading, first.y):
                raise BadInput("the model cannot keep so many readings waiting; lower --delay")
            if self.model.label_span(run.source, run.reading, run.reading, first.y):
                self._reveal(pending, first.y)

    def _learn(self, run: Run) -> None:
        ys = [sample.y for sample in run.samples]
        batch = self.model.check(run.xs, ys, None, run.source)
        with interrupts.deferred():
            answers = self.model.learn_checked(batch, None, run.source)
        y_preds = [*map(self.model.labels.shaped, answers.tolist())]
        if self._baselines is None:
            self.scores[STREAMCL].update(y_preds, ys)
            return
        for y_pred, sample in zip(y_preds, run.samples, strict=True):
            pending = self._with_baselines(y_pred, sample)
            # A window with no prediction is the first, or else it straddles two labels.
            if y_pred is not None or not self.scores[STREAMCL].samples:
                self._reveal(pending, sample.y)

    def _observe(self, run: Run) -> None:
        if self._forecasts:
            self._forecast(run, self._forecasts)
            return
        times, xs = run.times, run.xs
        if len(xs) == 1:
            predictions = [self.model.observe(xs[0], times[0], None, run.source)]
        else:
            predictions = self.model.observe_many(xs, times, None, run.source)
        for time, prediction, sample in zip(times, predictions, run.samples, strict=True):
            pending = self._with_baselines(prediction.y, sample)
            if sample.y is not None:
                self._pending[time] = pending

    def _forecast(self, run: Run, horizon: Horizon[_Pending]) -> None:
        """For a forecast, no change is the present value. With none, it is not compared."""
        answers = self.model.observe_many(run.xs, run.own_times, None, run.source)
        for answer, sample in zip(answers, run.samples, strict=True):
            pending = _Pending({STREAMCL: horizon.flattened(answer.y)}, None)
            if self._baselines and (present := horizon.flattened(sample.x)):
                y_pred = None if None in present.values() else pending.predictions[STREAMCL]
                pending = self._with_baselines(y_pred, replace(sample, y=present))
                pending.predictions[self._baselines.no_change] = present
            for completed, y in horizon.exchange(run.source, sample.time, sample.x, pending):
                self._reveal(completed, y)

    def _with_baselines(self, y_pred: Any, sample: Sample) -> _Pending:
        x = self._baselines.observe(sample) if self._baselines else None
        if self._baselines is None or x is None or sample.y is None:
            return _Pending({STREAMCL: y_pred}, None)
        return _Pending({STREAMCL: y_pred} | self._baselines.predict(x, sample.y), x)

    def _reveal(self, pending: _Pending, y: Any) -> None:
        """Score the predictions against the label, and teach it to the baselines."""
        if pending.predictions[STREAMCL] is not None:
            for name, y_pred in pending.predictions.items():
                self.scores[name].update([y_pred], [y])
        if self._baselines and pending.baseline_x is not None:
            self._baselines.learn(pending.baseline_x, y)
