"""Prequential (test-then-train) evaluation, with labels that may be delayed."""

from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.tables.sample import Sample

from streamcl.commands.options import LabelOptions
from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl.model import Model, Options
from streamcl.monitor.alerts import scores
from streamcl.results import Kind
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, save_state

STREAMCL = "streamcl"
BINS_MAX = 100  # When the stream has more, neighbours are merged in pairs.
LATEST_MAX = 300
_RETENTION_POINTS_MAX = 200  # Past it every other one is dropped.
_RETENTION_ROWS = 50


class Score:
    """Accuracy, or mean absolute error over all targets, with its curve in bounded memory."""

    def __init__(self, kind: Kind) -> None:
        self.latest: deque[tuple[float, float]] = deque(maxlen=LATEST_MAX)
        """True and predicted values of a regressor's first target."""
        self._is_classes = kind == "classifier"
        self._bin_samples = 10
        self._bins: list[tuple[int, float, int]] = []  # Where it ends, its total, its count.
        self._samples, self._total, self._count = 0, 0.0, 0

    @property
    def value(self) -> float | None:
        count = self.count
        return (self._total + sum(total for _, total, _ in self._bins)) / count if count else None

    @property
    def count(self) -> int:
        return self._count + sum(count for _, _, count in self._bins)

    def curve(self) -> list[tuple[int, float]]:
        """The score of each bin, by the sample at which it ends."""
        bins = self._bins or [(self._samples, self._total, self._count)]
        return [(end, total / count) for end, total, count in bins if count]

    def update(self, y_pred: Any, y: Any) -> None:
        if self._is_classes:
            self._total += y_pred == y
            self._count += 1
        else:
            pairs = [(y[n], y_pred.get(n)) for n in y] if isinstance(y, dict) else [(y, y_pred)]
            for at, (true, predicted) in enumerate(pairs):
                if true is not None and predicted is not None:
                    self._total += abs(predicted - true)
                    self._count += 1
                    if at == 0:
                        self.latest.append((true, predicted))
        self._samples += 1
        if self._samples % self._bin_samples == 0:
            self._close_bin()

    def _close_bin(self) -> None:
        bins = self._bins
        bins.append((self._samples, self._total, self._count))
        self._total, self._count = 0.0, 0
        if len(bins) == BINS_MAX:
            pairs = zip(bins[::2], bins[1::2], strict=True)
            self._bins = [(b[0], a[1] + b[1], a[2] + b[2]) for a, b in pairs]
            self._bin_samples *= 2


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

    The baselines are scored on the samples that streamcl predicted and then learned. `on_result`
    gets the last sample of each run that the model accepted, and each sample that it refused.
    """

    def __init__(
        self,
        kind: Kind,
        options: Options,
        labelling: LabelOptions,
        on_result: Callable[[Sample, BadInput | None], None],
        compare: bool,
    ) -> None:
        self.model = Model(kind, options)
        self.scores = {STREAMCL: Score(kind)}
        self.retention: list[RetentionPoint] = []
        self._planner = Planner(options.window, labelling.delay, labelling.labels is not None)
        self._on_result = on_result
        self._pending: dict[float, _Pending] = {}
        self._retention_samples = _RETENTION_ROWS
        self._baselines = None
        if compare:
            from streamcl.commands.evaluate import baselines  # river's forest is slow to import.

            self._baselines = baselines.Baselines(kind, options.window, options.hop)
            self.scores |= {baselines.FOREST: Score(kind), baselines.NO_CHANGE: Score(kind)}

    def add(self, samples: Sequence[Sample], track_retention: bool) -> None:
        step = _RETENTION_ROWS if track_retention else len(samples)
        for start in range(0, len(samples), step):
            for run in self._planner.runs(samples[start : start + step]):
                self._try(run)
            if track_retention:
                self._record_retention()

    def finish(self) -> None:
        """Reveal the labels that are still delayed."""
        for run in self._planner.rest():
            self._try(run)

    def overall(self) -> dict[str, float | None]:
        """Each learner's score over the whole stream, streamcl's first."""
        return {name: score.value for name, score in self.scores.items()}

    def save(self, path: Path) -> None:
        snapshots = [vars(snapshot) for snapshot in self.model.snapshots]
        save_state(path, MODEL_FORM, MODEL_VERSION, self.model.state() | {"snapshots": snapshots})

    def _record_retention(self) -> None:
        last = self.retention[-1].samples if self.retention else 0
        if self.model.samples - last >= self._retention_samples:
            report = self.model.report()
            retained = scores(report).retained
            self.retention.append(RetentionPoint(report.samples, retained, report.forgetting))
        if len(self.retention) == _RETENTION_POINTS_MAX:
            self.retention = self.retention[1::2]
            self._retention_samples = 2 * self.model.samples // _RETENTION_POINTS_MAX

    def _try(self, run: Run) -> None:
        """A refused run is retried a row at a time, so that the rest are learned."""
        try:
            self._apply(run)
        except (BadSample, OverLimit) as error:
            if len(run.samples) == 1:
                self._on_result(run.samples[0], error)
                return
            for at, sample in enumerate(run.samples):
                self._try(Run(run.op, run.source, [sample], run.reading + at))
        else:
            self._on_result(run.samples[-1], None)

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
        y_preds = self.model.learn_many(run.xs, ys, None, run.source)
        if self._baselines is None:
            update = self.scores[STREAMCL].update
            for y_pred, y in zip(y_preds, ys, strict=True):
                if y_pred is not None:
                    update(y_pred, y)
            return
        for y_pred, sample in zip(y_preds, run.samples, strict=True):
            pending = self._with_baselines(y_pred, sample)
            # A window with no prediction is the first, or else it straddles two labels.
            if y_pred is not None or not self.scores[STREAMCL].count:
                self._reveal(pending, sample.y)

    def _observe(self, run: Run) -> None:
        times, xs = run.times, run.xs
        if len(xs) == 1:
            predictions = [self.model.observe(xs[0], times[0], None, run.source)]
        else:
            predictions = self.model.observe_many(xs, times, None, run.source)
        for time, prediction, sample in zip(times, predictions, run.samples, strict=True):
            pending = self._with_baselines(prediction.y, sample)
            if sample.y is not None:
                self._pending[time] = pending

    def _with_baselines(self, y_pred: Any, sample: Sample) -> _Pending:
        x = self._baselines.observe(sample) if self._baselines else None
        if self._baselines is None or x is None or sample.y is None:
            return _Pending({STREAMCL: y_pred}, None)
        return _Pending({STREAMCL: y_pred} | self._baselines.predict(x, sample.y), x)

    def _reveal(self, pending: _Pending, y: Any) -> None:
        """Score the predictions against the label, and teach it to the baselines."""
        if pending.predictions[STREAMCL] is not None:
            for name, y_pred in pending.predictions.items():
                self.scores[name].update(y_pred, y)
        if self._baselines and pending.baseline_x is not None:
            self._baselines.learn(pending.baseline_x, y)
