"""References: protected copies of the probes, with the errors that a sound model made on them.

Wrong labels become probes too, and would in time outnumber the right ones. So a reference gives way
to a newer one only while the model holds to all of them, and otherwise stays however long it takes.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamcl.errors import brief
from streamcl.learner import Learner, Work
from streamcl.measures.forgetting import inflation, standard_error
from streamcl.measures.periods import Period, joined, likeness_of, merged, scoring
from streamcl.measures.prequential import latest_errors
from streamcl.measures.scores import column_means, mean_loss, mean_of, score_of
from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.numerics.bounds import LARGEST
from streamcl.results import COLLAPSE_ALERT, FORGETTING_ALERT, Fall

# So a reference lasts until the samples have grown fourfold, by when wrong labels have shown.
REFERENCES_MAX, RENEWAL_GROWTH = 3, 1.6
PERIOD_PROBES = 64  # The most that a reference takes of each period.
GROUP_MIN = 5  # Fewer probes, or answers, show no fall.
WHOLE_MARGIN, CLASS_MARGIN = 2.5, 3.0  # Standard errors. The worst of many classes counts.


class Group(NamedTuple):
    """Some probes or answers: all of them, or those of one class."""

    error: float  # The mean.
    losses: Doubles


Groups = dict[int | None, Group]
"""A key is a class's number, or None for the whole."""
Keys = list[int | None]
Falls = list[tuple[int | None, Fall]]


@dataclass
class Reference:
    """A period for each task, whose `reference` has the errors as of `samples`."""

    periods: list[Period]
    samples: int

    @classmethod
    def of(
        cls, periods: list[Period], class_probes: list[Period], learner: Learner
    ) -> Work["Reference"]:
        """Take the model's present errors on these probes as a reference."""
        by_task: dict[int, list[Period]] = {period.task: [period] for period in class_probes}
        for period in periods:
            yield None
            by_task.setdefault(period.task, []).append(merged([period], PERIOD_PROBES, 0))
        wholes = [*map(joined, by_task.values())]
        scored = zip(wholes, (yield from scoring(wholes, learner)), strict=True)
        return cls([replace(p, reference=errors) for p, errors in scored], learner.samples)

    def add(self, probe: Period, learner: Learner) -> None:
        """Add a class probe, and score its class now: a rare one may be lost before a renewal."""
        own = [each for each in self.periods if each.task == probe.task]
        self.periods = [each for each in self.periods if each.task != probe.task]
        whole = joined([*own, replace(probe, reference=np.zeros((1, 1)))])
        assert whole.reference is not None
        rows = np.flatnonzero(whole.ys[:, 0] == probe.ys[0, 0])
        whole.reference[rows] = whole.taken(rows).errors(learner)
        self.periods.append(whole)

    def state(self) -> State:
        return {"periods": [period.state() for period in self.periods], "samples": self.samples}

    @classmethod
    def from_state(cls, state: State) -> "Reference":
        return cls([Period.from_state(each) for each in state["periods"]], int(state["samples"]))


class Comparison:
    """The model now, beside its references. Each fall is listed with its group's key.

    The references' own probes show the wrong labels that the model has learned. Later probes, which
    count for their share of the past, and its answers with the short-term correction show the rest.
    For a group that has `fallen` before, the margin for chance cannot end the alert.
    """

    def __init__(self, fallen: Keys, learner: Learner) -> None:
        self._learner, self._fallen = learner, fallen
        self.on_own: Falls = []
        self.on_later: Falls = []
        self.on_answers: Falls = []
        self.newest_errors: tuple[Doubles, Doubles] | None = None
        """On the newest reference's probes, without the short-term correction and with it."""

    def making(self, references: list[Reference], periods: list[Period]) -> Work["Comparison"]:
        first = sum(period.start < references[0].samples for period in periods)
        self._later = periods[first:]
        self._errors = yield from scoring(self._later, self._learner)
        for reference in references:
            if reference.periods:
                yield from self._compare(reference, is_newest=reference is references[-1])
        return self

    def fallen(self) -> Keys:
        """The groups whose alert has begun, and has not yet shrunk to half its threshold."""
        keys = [k for k, f in self.on_own if f.size > FORGETTING_ALERT / (1 + (k in self._fallen))]
        return [*dict.fromkeys(keys)]

    def is_sound(self) -> bool:
        """Whether each fall is within half its alert's threshold."""
        limits = (self.on_own + self.on_later, FORGETTING_ALERT), (self.on_answers, COLLAPSE_ALERT)
        return all(fall.size <= limit / 2 for falls, limit in limits for _, fall in falls)

    def _compare(self, reference: Reference, is_newest: bool) -> Work[None]:
        learner, errors = self._learner, joined(reference.periods).reference
        assert errors is not None
        scored = yield from scoring(reference.periods, learner)
        ys, now = _stacked(reference.periods, scored, learner)
        grouped = partial(_groups, learner, _scales(ys) if learner.regression else np.ones(1))
        before = yield from grouped(ys, widened(errors, ys.shape[1]))
        after = yield from grouped(ys, now)
        # Where classes come in long runs, a run's probes are right or wrong together.
        alike = 0 if learner.regression else likeness_of(reference.periods, learner)
        self.on_own += yield from self._paired(before, after, alike, self._fallen)
        if is_newest:
            served = yield from scoring(reference.periods, learner, corrected=True)
            self.newest_errors = now, (corrected := np.concatenate(served))
        if not reference.samples:  # It has only class probes, from a model that had just begun.
            return
        since = learner.samples - reference.samples
        first = sum(period.start < reference.samples for period in self._later)
        later = yield from grouped(*_stacked(self._later[first:], self._errors[first:], learner))
        self.on_later += yield from self._unpaired(before, later, since / learner.samples, alike)
        if is_newest:
            after = yield from grouped(ys, corrected)
            self.on_answers += yield from self._paired(before, after, alike, [])
            answers = yield from grouped(*latest_errors(learner, since))
            self.on_answers += yield from self._unpaired(before, answers)

    def _paired(self, before: Groups, after: Groups, alike: float, fallen: Keys) -> Work[Falls]:
        falls = []
        for key, then in before.items():
            yield None
            rises = after[key].losses - then.losses
            size = rises.mean() - _margin(key) * inflation(alike) * standard_error(rises)
            if key in fallen:
                size = max(size, min(rises.mean(), 2 * FORGETTING_ALERT))
            falls.append((key, self._fall(key, then, after[key], size)))
        return falls

    def _unpaired(
        self, before: Groups, after: Groups, weight: float = 1.0, alike: float | None = None
    ) -> Work[Falls]:
        """A class that has become scarcer counts for less, as a few strays of it are only noise."""
        falls = []
        for key in (key for key in before if key in after):
            yield None
            then, now = before[key].losses, after[key].losses
            presence = len(now) / len(after[None].losses) * len(before[None].losses) / len(then)
            error = math.hypot(standard_error(then, alike), standard_error(now, alike))
            size = weight * min(presence, 1) * (now.mean() - then.mean() - _margin(key) * error)
            falls.append((key, self._fall(key, before[key], after[key], size)))
        yield None
        return falls

    def _fall(self, key: int | None, before: Group, after: Group, size: float) -> Fall:
        learner = self._learner
        whole = "error" if learner.regression else "accuracy"
        figure = whole if key is None else f"recall of {brief(learner.labels.names[key])}"
        then, now = (score_of(each.error, learner) for each in (before, after))
        return Fall(figure=figure, before=then, now=now, size=max(float(size), 0.0))


def _margin(key: int | None) -> float:
    return WHOLE_MARGIN if key is None else CLASS_MARGIN


def _scales(ys: Doubles) -> Doubles:
    """Give 1 / each target's standard deviation. The learner's own would follow wrong labels."""
    ys = ys.clip(-LARGEST, LARGEST)
    deviations = np.sqrt(column_means((ys - column_means(ys)) ** 2))
    return 1 / np.where(deviations > 0, deviations, np.inf)


def _stacked(
    periods: list[Period], errors: list[Doubles], learner: Learner
) -> tuple[Doubles, Doubles]:
    """Join the labels of these periods' probes, and their errors."""
    none = np.empty((0, learner.labels.width))
    ys = [widened(period.ys, learner.labels.width) for period in periods]
    return np.concatenate([none, *ys]), np.concatenate([none, *errors])


def _groups(learner: Learner, scales: Doubles, ys: Doubles, errors: Doubles) -> Work[Groups]:
    yield None
    losses = mean_loss(errors, scales)
    groups: Groups = {}
    if len(ys) >= GROUP_MIN:
        groups[None] = Group(mean_of(column_means(errors)) or 0.0, losses)
    yield None
    counts = [] if learner.regression else np.bincount(ys[:, 0].astype(int)).tolist()
    for label in (label for label, count in enumerate(counts) if count >= GROUP_MIN):
        own = losses[ys[:, 0] == label]
        groups[label] = Group(float(own.sum()) / len(own), own)
        yield None
    return groups
