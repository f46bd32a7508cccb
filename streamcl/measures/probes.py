"""Probes: labelled samples that are held out, in periods, to measure forgetting with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import Deferred, Learner, Work, finished
from streamcl.measures.periods import Period, check_period, errors_of, merged, period_means
from streamcl.measures.reference import REFERENCES_MAX, RENEWAL_GROWTH, Comparison, Keys, Reference
from streamcl.measures.scores import column_means
from streamcl.numerics.arrays import Doubles, State

# A stretch of the stream closes when it has this many. What is forgotten before then goes unseen.
STRETCH_PROBES = 10
STRETCHES_MAX = 20  # Past this, the two that are shortest for their age are merged.
PERIOD_PROBES_MAX = 256  # Past this, a merge keeps a sample of them.
TASK_PROBES_MAX = 8192  # For all closed tasks together. Class probes have as many again.
# Samples for each probe: from a review's beginning until its outcome counts, and until the next.
# That bounds their cost. The next is later while no group has fallen and no reference is due.
REVIEW_LAG, REVIEW_SAMPLES, REVIEW_SAMPLES_CALM = 2, 4, 16

Outcome = tuple[Keys, list[Reference]]
"""What a review finds: the groups that have fallen, and any new reference."""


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
    references: list[Reference] = field(default_factory=lambda: [Reference([], 0)])
    """Oldest first."""
    fallen: Keys = field(default_factory=list)
    """The classes, and None for the whole, that had fallen from a reference at the last review."""
    reviewed: int = 0
    """The count of samples at that review."""
    accepted: int = 0
    """The count of samples when an operator last accepted drift."""
    review: Deferred[Outcome] | None = None
    """The review under way, of the model as it was at `reviewed`. Each sample is to advance it."""

    @property
    def nbytes(self) -> int:
        periods = self.periods + self.class_probes + [p for r in self.references for p in r.periods]
        return sum(period.xs.nbytes for period in periods)

    def add(
        self, learner: Learner, task: int, sample: int, x: Doubles, y: Doubles, origin: Doubles
    ) -> None:
        count = sum(len(each.xs) for each in self.periods + self.class_probes)
        if sample >= self.reviewed + REVIEW_LAG * count:
            self.end_review()
        if not self.periods or self.periods[-1].reference is not None:
            self._merge_stretches(learner.options.seed)  # Closing one is work enough for a sample.
            pause = REVIEW_SAMPLES if self.fallen or self._is_due(learner) else REVIEW_SAMPLES_CALM
            if self.periods and sample >= self.reviewed + pause * count:
                self._begin_review(learner)
            self.periods.append(Period.empty(task, self.start))
        period = self.periods[-1]
        period.append(sample, x, y, origin)
        if len(period.xs) == STRETCH_PROBES:
            period.reference, self.start = period.errors(learner), period.end

    def has_room_for_classes(self) -> bool:
        return sum(len(period.xs) for period in self.class_probes) < TASK_PROBES_MAX

    def add_for_class(
        self, learner: Learner, task: int, sample: int, x: Doubles, y: Doubles, origin: Doubles
    ) -> None:
        self.end_review()
        if task not in [period.task for period in self.class_probes]:
            self.class_probes.append(Period.empty(task, sample))
        period = next(period for period in self.class_probes if period.task == task)
        period.append(sample, x, y, origin)
        self.references[-1].add(period.taken(np.array([-1])), learner)

    def relabel(self, numbers: list[int], learner: Learner) -> None:
        """Make class i into `numbers[i]`. The references start again, as the task has changed."""
        for period in self.periods + self.class_probes:
            period.ys = np.array(numbers, np.float64)[period.ys.astype(int)]
        self.restart_references(learner)

    def restart_references(self, learner: Learner) -> None:
        self.references = [finished(Reference.of(self.periods, self.class_probes, learner))]
        self.fallen, self.review = [], None

    def compare(self, learner: Learner) -> Comparison:
        return finished(Comparison(self.fallen, learner).making(self.references, self.periods))

    def end_review(self) -> None:
        """Take the outcome of any review now. This comes before a change to what it reads."""
        if self.review:
            (self.fallen, renewed), self.review = self.review.result(), None
            self.references = [*self.references, *renewed][-REFERENCES_MAX:]

    def accept_drift(self, learner: Learner, task: int) -> None:
        """Discard the task's probes, whose labels may be outdated. Hold the rest to the present."""
        self.periods = [
            replace(p, reference=p.errors(learner)) for p in self.periods if p.task != task
        ]
        self.class_probes = [period for period in self.class_probes if period.task != task]
        self.start = self.accepted = learner.samples
        self.restart_references(learner)

    def withdraw(self, mask: Callable[[Doubles], NDArray[np.bool_]]) -> None:
        """Drop the probes that `mask` flags by their origins."""
        self.end_review()
        for periods in (self.periods, self.class_probes, *(r.periods for r in self.references)):
            left = [each.taken(np.flatnonzero(~mask(each.origins))) for each in periods]
            periods[:] = [each for each in left if len(each.xs)]

    def close_task(self, learner: Learner, task: int, sample: int) -> None:
        """Make one period of all the task's probes. Their errors now are its reference."""
        self.end_review()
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
        self._begin_review(learner)
        self.end_review()

    def padded_matrix(self, tasks: int) -> Doubles:
        """Copy the matrix, with room for at least so many tasks."""
        return np.pad(self.matrix, (0, max(tasks - len(self.matrix), 0)), constant_values=np.nan)

    def state(self) -> State:
        fallen, renewed = self.review.result() if self.review else ([], [])
        return {
            "periods": [period.state() for period in self.periods],
            "start": self.start,
            "matrix": self.matrix.copy(),
            "class_probes": [period.state() for period in self.class_probes],
            "references": [reference.state() for reference in self.references],
            "fallen": [*self.fallen],
            "reviewed": self.reviewed,
            "accepted": self.accepted,
            "review": self.review and [[*fallen], [each.state() for each in renewed]],
        }

    @classmethod
    def from_state(cls, state: State, learner: Learner, tasks: int) -> "Probes":
        periods = [Period.from_state(each) for each in state["periods"]]
        class_probes = [Period.from_state(each) for each in state["class_probes"]]
        references = [*map(Reference.from_state, state["references"])] or [Reference([], 0)]
        keys, stored = state["review"] or ([], [])
        renewed = [*map(Reference.from_state, stored)]
        for period in periods + class_probes + [p for r in references + renewed for p in r.periods]:
            learner.check_rows(period.xs, period.ys)
            check_period(period, tasks, learner.labels.width)
        matrix = np.array(state["matrix"], np.float64).reshape(2 * [len(state["matrix"])])
        fallen, found = _keys(state["fallen"]), _keys(keys)
        review = Deferred.done((found, renewed)) if state["review"] else None
        start, reviewed, accepted = (int(state[key]) for key in ("start", "reviewed", "accepted"))
        return cls(
            periods, start, matrix, class_probes, references, fallen, reviewed, accepted, review
        )

    def _is_due(self, learner: Learner) -> bool:
        return learner.samples >= RENEWAL_GROWTH * self.references[-1].samples

    def _begin_review(self, learner: Learner) -> None:
        probes = replace(self, periods=[*self.periods])
        self.review = Deferred(partial(probes._reviewing, learner.frozen()))
        self.reviewed = learner.samples
        if learner.options.network != "mlp":  # Its convolutions cannot be frozen.
            self.end_review()

    def _reviewing(self, learner: Learner) -> Work[Outcome]:
        compared = yield from Comparison(self.fallen, learner).making(self.references, self.periods)
        if not (self._is_due(learner) and compared.is_sound()):
            return compared.fallen(), []
        renewed = yield from Reference.of(self.periods, self.class_probes, learner)
        return compared.fallen(), [renewed]

    def _merge_stretches(self, seed: int) -> None:
        periods, first = self.periods, sum(period.whole_task for period in self.periods)
        if len(periods) - first > STRETCHES_MAX:
            now = periods[-1].end
            at = min(
                range(first, len(periods) - 1),
                key=lambda i: (periods[i + 1].end - periods[i].start) / (now - periods[i].start),
            )
            periods[at : at + 2] = [merged(periods[at : at + 2], PERIOD_PROBES_MAX, seed)]


def _keys(stored: Keys) -> Keys:
    return [key if key is None else int(key) for key in stored]
