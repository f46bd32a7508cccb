"""Prequential (test-then-train) evaluation, with labels that may be delayed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.self_labelled import unlabelled

from streamcl import interrupts
from streamcl.commands.evaluate.baselines import FOREST, NO_CHANGE, Baselines
from streamcl.commands.evaluate.holdout import HoldoutScore
from streamcl.commands.evaluate.late import LateScore
from streamcl.commands.evaluate.leaks import LeakFinder
from streamcl.commands.evaluate.scores import new_score
from streamcl.commands.horizon import Horizon
from streamcl.commands.options import LabelOptions
from streamcl.commands.reader import OnResult, apply_or_name
from streamcl.errors import BadInput
from streamcl.model import Options, new_model
from streamcl.monitor.alerts import scores
from streamcl.results import Kind

STREAMCL = "streamcl"
CURVE_POINTS_MAX = 100  # Past it every other one is dropped.


class CurvePoint(NamedTuple):
    """A point of the learning curve has the model's figures after so many samples."""

    samples: int
    sums: dict[str, tuple[float, int]]
    """These are the `sums` of each learner's score."""
    retained: float | None
    forgetting: float | None


class _Pending(NamedTuple):
    """This has each learner's prediction for a sample whose label has not been revealed."""

    predictions: dict[str, Any]
    baseline_x: dict[str, float] | None


class Evaluator:
    """An evaluator has a new model predict each sample before it learns from the label.

    The baselines are scored on the samples that streamcl predicted and then learned.
    """

    def __init__(
        self, kind: Kind, options: Options, labelling: LabelOptions, compare: bool, has_curve: bool
    ) -> None:
        self.model = new_model(kind, options)
        self.scores = {STREAMCL: new_score(kind)}
        self.delay = labelling.delay
        self.late = None if self.delay or options.forecast else LateScore(self.model)
        self.holdout: HoldoutScore | None = None
        self.leaks = LeakFinder(kind)
        self.curve: list[CurvePoint] = []
        self.series_end: float | None = None
        """A forecaster's last reading had this time."""
        self._planner = Planner(
            options.window, labelling.delay, labelling.labels is not None, bool(options.forecast)
        )
        self._horizon = Horizon[_Pending](options.forecast or (), options.leads, options.every)
        self._pending: dict[float, _Pending] = {}
        self._curve_step = 10 if has_curve else None  # In samples.
        self._baselines = Baselines(kind, options.window, options.hop) if compare else None
        if compare:
            self.scores |= {FOREST: new_score(kind), NO_CHANGE: new_score(kind)}

    def add(self, samples: list[Sample], on_result: OnResult) -> None:
        if self.model.options.forecast:  # Its target is a feature by design.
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
        step = self._curve_step or len(samples) or 1
        for start in range(0, len(samples), step):
            for run in self._planner.runs(samples[start : start + step]):
                apply_or_name(run, self._apply, on_result)
            last = self.curve[-1].samples if self.curve else 0
            if self._curve_step and self.model.samples - last >= self._curve_step:
                self._extend_curve()

    def _extend_curve(self) -> None:
        report, sums = self.model.report(), {who: s.sums() for who, s in self.scores.items()}
        retained = scores(report).retained
        self.curve.append(CurvePoint(report.samples, sums, retained, report.forgetting))
        if len(self.curve) == CURVE_POINTS_MAX:
            self.curve = self.curve[1::2]
            self._curve_step = 2 * report.samples // CURVE_POINTS_MAX

    def _apply(self, run: Run) -> None:
        first = run.samples[0]
        if run.op == "learn":
            self._learn(run)
        elif run.op == "observe" and self.model.options.forecast:
            self._forecast(run)
        elif run.op == "observe":
            self._observe(run)
        elif run.op == "boundary":
            self.model.boundary(first.task or "")
        elif (pending := self._pending.pop(run.reading, None)) is not None:
            span = run.source, run.reading, run.reading
            if self.model.label_span(*span, first.y):
                self._reveal(pending, first.y)
            elif self.model.has_expired(*span):
                raise BadInput("the model cannot keep so many readings waiting; lower --delay")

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
        times, xs = run.times, run.xs
        if len(xs) == 1:  # A delay makes runs of one, which this takes sooner.
            predictions = [self.model.observe(xs[0], times[0], None, run.source)]
        else:
            predictions = self.model.observe_many(xs, times, None, run.source)
        for time, prediction, sample in zip(times, predictions, run.samples, strict=True):
            pending = self._with_baselines(prediction.y, sample)
            if sample.y is not None:
                self._pending[time] = pending

    def _forecast(self, run: Run) -> None:
        """For a forecast, no change is the present value. With none, it is not compared."""
        horizon, source, self.series_end = self._horizon, run.source, run.samples[-1].time
        answers = self.model.observe_many(run.xs, run.own_times, None, source, futures=run.futures)
        for answer, sample in zip(answers, run.samples, strict=True):
            pending = _Pending({STREAMCL: horizon.flattened(answer.y)}, None)
            if self._baselines and (present := horizon.flattened(sample.x)):
                y_pred = None if None in present.values() else pending.predictions[STREAMCL]
                pending = self._with_baselines(y_pred, replace(sample, y=present))
                pending.predictions[NO_CHANGE] = present
            for earlier, readings in horizon.exchange(source, sample.time, sample.x, pending):
                self._reveal(earlier, horizon.truth(readings))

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
