"""Probes: labelled samples that are held out, in periods, to measure forgetting with."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import Learner
from streamcl.measures.peaks import CLASS_PROBES_MIN, Peaks, ProbeScores, class_scores, task_scores
from streamcl.measures.periods import (
    Period,
    check_period,
    errors_of,
    likeness_of,
    merged,
    period_means,
)
from streamcl.measures.scores import column_means, errors_on
from streamcl.numerics.arrays import Doubles, State

# A stretch of the stream closes when it has this many. What is forgotten before then goes unseen.
STRETCH_PROBES = 10
STRETCHES_MAX = 20  # Past this, the two that are shortest for their age are merged.
PERIOD_PROBES_MAX = 256  # Past this, a merge keeps a sample of them.
TASK_PROBES_MAX = 8192  # For all closed tasks together. Class probes have as many again.
REVIEW_SAMPLES = 4  # For each probe, between two updates of the peaks. This bounds their cost.


@dataclass
class Probes:
    """A model's probes, in periods: one for each closed task, and stretches of the current one."""

    periods: list[Period] = field(default_factory=list)
    start: int = 0
    """The sample number at which the next stretch begins."""
    matrix: Doubles = field(default_factory=lambda: np.empty((0, 0)))
    """Row i has the mean error of each task at task i's latest closing, or NaN."""
    class_probes: list[Period] = field(default_factory=list)
    """For each task, early samples of each class. They count toward that class's recall alone."""
    peaks: Peaks = field(default_factory=Peaks)

    @property
    def nbytes(self) -> int:
        return sum(period.xs.nbytes for period in self.periods + self.class_probes)

    def add(
        self, learner: Learner, task: int, sample: int, x: Doubles, y: Doubles, origin: Doubles
    ) -> None:
        if not self.periods or self.periods[-1].reference is not None:
            self.periods.append(Period.empty(task, self.start))
        period = self.periods[-1]
        period.append(sample, x, y, origin)
        if len(period.xs) == STRETCH_PROBES:
            period.reference, self.start = period.errors(learner), period.end
            self._merge_stretches(learner.options.seed)
            count = sum(len(each.xs) for each in self.periods + self.class_probes)
            if sample >= self.peaks.samples + REVIEW_SAMPLES * count:
                self._review(learner, errors_of(self.periods, learner))

    def has_room_for_classes(self) -> bool:
        return sum(len(period.xs) for period in self.class_probes) < TASK_PROBES_MAX

    def add_for_class(
        self, learner: Learner, task: int, sample: int, x: Doubles, y: Doubles, origin: Doubles
    ) -> None:
        """Add a class probe, and score its class now: a rare one may be lost before a review."""
        if task not in [period.task for period in self.class_probes]:
            self.class_probes.append(Period.empty(task, sample))
        period = next(period for period in self.class_probes if period.task == task)
        period.append(sample, x, y, origin)
        xs = period.xs[period.ys[:, 0] == y[0]]
        if len(xs) >= CLASS_PROBES_MIN:
            wrong = errors_on(learner, task, xs, y[None]).sum()
            self.peaks.raise_class(int(y[0]), len(xs) - int(wrong), len(xs))

    def scores(self, learner: Learner, errors: list[Doubles]) -> tuple[ProbeScores, ProbeScores]:
        """Score the tasks and the classes. `errors` are those of `periods`."""
        labels = [period.ys for period in self.periods + self.class_probes]
        classes = class_scores(learner, labels, errors + errors_of(self.class_probes, learner))
        return task_scores(learner, self.periods, errors), classes

    def relabel(self, numbers: list[int]) -> None:
        """Make class i into `numbers[i]`. The peaks start again, as the task has changed."""
        for period in self.periods + self.class_probes:
            period.ys = np.array(numbers, np.float64)[period.ys.astype(int)]
        self.peaks = Peaks()

    def withdraw(self, mask: Callable[[Doubles], NDArray[np.bool_]]) -> None:
        """Drop the probes that `mask` flags by their origins."""
        for periods in (self.periods, self.class_probes):
            left = [each.taken(np.flatnonzero(~mask(each.origins))) for each in periods]
            periods[:] = [each for each in left if len(each.xs)]

    def close_task(self, learner: Learner, task: int, sample: int) -> None:
        """Make one period of all the task's probes. Their errors now are its reference."""
        mine = [period for period in self.periods if period.task == task]
        self.periods = [period for period in self.periods if period.task != task]
        if mine:
            whole = merged(mine, PERIOD_PROBES_MAX, learner.options.seed)
            whole.end, whole.whole_task, whole.reference = sample, True, whole.errors(learner)
            self.periods.append(whole)
        room = TASK_PROBES_MAX // max(len(self.periods), 1)
        self.periods = [
            merged([period], room, learner.options.seed) if len(period.xs) > room else period
            for period in self.periods
        ]
        errors, tasks = errors_of(self.periods, learner), [period.task for period in self.periods]
        self.matrix = self.padded_matrix(1 + max([task, *tasks]))
        self.matrix[task] = np.nan
        self.matrix[task, tasks] = column_means(period_means(errors, learner).T)
        self.start = sample
        self.peaks.close_task(task)
        self._review(learner, errors)

    def padded_matrix(self, tasks: int) -> Doubles:
        """Copy the matrix, with room for at least so many tasks."""
        return np.pad(self.matrix, (0, max(tasks - len(self.matrix), 0)), constant_values=np.nan)

    def state(self) -> State:
        return {
            "periods": [period.state() for period in self.periods],
            "start": self.start,
            "matrix": self.matrix.copy(),
            "class_probes": [period.state() for period in self.class_probes],
            "peaks": self.peaks.state(),
        }

    @classmethod
    def from_state(cls, state: State, learner: Learner, tasks: int) -> "Probes":
        periods = [Period.from_state(each) for each in state["periods"]]
        class_probes = [Period.from_state(each) for each in state["class_probes"]]
        for period in periods + class_probes:
            learner.check_rows(period.xs, period.ys)
            check_period(period, tasks, learner.labels.width)
        matrix = np.array(state["matrix"], np.float64).reshape(2 * [len(state["matrix"])])
        peaks = Peaks.from_state(state["peaks"])
        return cls(periods, int(state["start"]), matrix, class_probes, peaks)

    def _review(self, learner: Learner, errors: list[Doubles]) -> None:
        tasks, classes = self.scores(learner, errors)
        self.peaks = self.peaks.faded(learner, likeness_of(self.periods, learner))
        self.peaks.raise_tasks(tasks)
        self.peaks.raise_classes(classes)

    def _merge_stretches(self, seed: int) -> None:
        periods, now = self.periods, self.periods[-1].end
        first = next(i for i, period in enumerate(periods) if not period.whole_task)
        if len(periods) - first > STRETCHES_MAX:
            at = min(
                range(first, len(periods) - 1),
                key=lambda i: (periods[i + 1].end - periods[i].start) / (now - periods[i].start),
            )
            periods[at : at + 2] = [merged(periods[at : at + 2], PERIOD_PROBES_MAX, seed)]
