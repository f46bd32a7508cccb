"""Test-then-train over a stream, with labels that may come late."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.table import Sample

from streamcl.commands.files.options import Labelling
from streamcl.commands.files.scoring import Score
from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl.model import Model, Options
from streamcl.results import Kind, Report

OURS = "streamcl"
_MOMENTS_MAX = 200  # Past it every other one is dropped.


class Moment(NamedTuple):
    samples: int
    retained: float | None
    forgetting: float | None


class _Withheld(NamedTuple):
    answers: dict[str, Any]
    rival_x: dict[str, float] | None


class Trial:
    """A model that answers each sample before it sees its label.

    Every contestant is scored on the samples that streamcl had an answer for and then learned.
    """

    def __init__(
        self,
        kind: Kind,
        options: Options,
        labelling: Labelling,
        settle: Callable[[Sample, BadInput | None], None],
        compare: bool = False,
    ) -> None:
        self.model = Model(kind, options)
        self.scores = {OURS: Score(kind)}
        self.moments: list[Moment] = []
        self._planner = Planner(options.window, labelling.delay, labelling.labels is not None)
        self._settle = settle
        self._withheld: dict[float, _Withheld] = {}
        self._moment_samples = 50
        self._rivals = None
        if compare:
            from streamcl.commands.files import rivals

            self._rivals = rivals.Rivals(kind, options.window, options.hop)
            self.scores |= {rivals.FOREST: Score(kind), rivals.NO_CHANGE: Score(kind)}

    def take(self, samples: Iterable[Sample]) -> None:
        for run in self._planner.runs(samples):
            self._attempt(run)

    def finish(self) -> Report:
        """Hand over the labels that are still withheld, and report."""
        for run in self._planner.rest():
            self._attempt(run)
        return self.model.report()

    def note_moment(self) -> None:
        """Keep what the model has retained by now, for a plot."""
        last = self.moments[-1].samples if self.moments else 0
        if self.model.samples - last >= self._moment_samples:
            report = self.model.report()
            retained = (
                report.retained_error if report.kind == "regressor" else report.retained_accuracy
            )
            self.moments.append(Moment(report.samples, retained, report.forgetting))
        if len(self.moments) == _MOMENTS_MAX:
            self.moments = self.moments[1::2]
            self._moment_samples = 2 * self.model.samples // _MOMENTS_MAX

    def _attempt(self, run: Run) -> None:
        """A refused run goes again a row at a time, so that the rest are learned."""
        try:
            self._do(run)
        except (BadSample, OverLimit) as error:
            if len(run.samples) == 1:
                self._settle(run.samples[0], error)
                return
            for at, sample in enumerate(run.samples):
                self._attempt(Run(run.op, run.source, [sample], run.reading + at))
        else:
            self._settle(run.samples[-1], None)

    def _do(self, run: Run) -> None:
        first = run.samples[0]
        if run.op == "learn":
            self._learn(run)
        elif run.op == "observe":
            self._observe(run)
        elif run.op == "boundary":
            self.model.boundary(first.task or "")
        elif (withheld := self._withheld.pop(run.reading, None)) is not None:
            if not self.model.check_span(run.source, run.reading, run.reading, first.y):
                raise BadInput("the model cannot keep so many readings waiting; lower --delay")
            if self.model.label_span(run.source, run.reading, run.reading, first.y):
                self._mark(withheld, first.y)

    def _learn(self, run: Run) -> None:
        ys = [sample.y for sample in run.samples]
        answers = self.model.learn_many([sample.x for sample in run.samples], ys, None, run.source)
        if self._rivals is None:
            mark = self.scores[OURS].mark
            for answer, y in zip(answers, ys, strict=True):
                if answer is not None:
                    mark(answer, y)
            return
        for answer, sample in zip(answers, run.samples, strict=True):
            withheld = self._answered(answer, sample)
            # A window with no answer is the first, or else it straddles two labels.
            if answer is not None or not self.scores[OURS].count:
                self._mark(withheld, sample.y)

    def _observe(self, run: Run) -> None:
        times = run.times
        if len(run.samples) == 1:
            said = [self.model.observe(run.samples[0].x, times[0], None, run.source)]
        else:
            xs = [sample.x for sample in run.samples]
            said = self.model.observe_many(xs, times, None, run.source)
        for time, prediction, sample in zip(times, said, run.samples, strict=True):
            withheld = self._answered(prediction.y, sample)
            if sample.y is not None:
                self._withheld[time] = withheld

    def _answered(self, answer: Any, sample: Sample) -> _Withheld:
        x = self._rivals.see(sample) if self._rivals else None
        if self._rivals is None or x is None or sample.y is None:
            return _Withheld({OURS: answer}, None)
        return _Withheld({OURS: answer} | self._rivals.answer(x, sample.y), x)

    def _mark(self, withheld: _Withheld, y: Any) -> None:
        if withheld.answers[OURS] is not None:
            for name, answer in withheld.answers.items():
                self.scores[name].mark(answer, y)
        if self._rivals and withheld.rival_x is not None:
            self._rivals.learn(withheld.rival_x, y)
