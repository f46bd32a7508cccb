"""A period: the probes of one task or stretch of the stream, and how periods are merged."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamcl.learner import Learner, Loop, Work, finished
from streamcl.measures.forgetting import likeness
from streamcl.measures.scores import errors_on
from streamcl.numerics.arrays import Doubles, Integers, State, widened
from streamcl.numerics.bounds import LARGEST

STEP_PROBES = 5
LIKENESS_PROBES = 256  # The latest ones, which no merge has thinned.
# These are keys of the file format.
_STORED = "task", "start", "end", "xs", "ys", "origins", "reference", "whole_task"


@dataclass
class Period:
    """Probes in order of arrival, each with its error at the time when its period closed."""

    task: int
    start: int
    end: int
    xs: Doubles
    ys: Doubles
    origins: Doubles
    """Each probe's source, tag and time, by which it can be retracted."""
    reference: Doubles | None = None
    whole_task: bool = False

    @classmethod
    def empty(cls, task: int, start: int) -> "Period":
        return cls(task, start, start, np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 3)))

    def append(self, sample: int, x: Doubles, y: Doubles, origin: Doubles) -> None:
        self.xs = np.concatenate((widened(self.xs, len(x)), x[None]))
        self.ys = np.concatenate((widened(self.ys, len(y)), y[None]))
        self.origins, self.end = np.concatenate((self.origins, origin)), sample + 1

    def taken(self, rows: Integers) -> "Period":
        """The same period, with only these of its probes."""
        reference = None if self.reference is None else self.reference[rows]
        own = {key: getattr(self, key)[rows] for key in ("xs", "ys", "origins")}
        return replace(self, **own, reference=reference)

    def errors(self, learner: Learner) -> Doubles:
        return errors_on(learner, self.task, self.xs, self.ys)

    def state(self) -> State:
        return {key: _copied(getattr(self, key)) for key in _STORED}

    @classmethod
    def from_state(cls, state: State) -> "Period":
        return cls(**{key: _copied(state[key]) for key in _STORED})


def errors_of(periods: list[Period], learner: Learner) -> list[Doubles]:
    return finished(scoring(periods, learner))


def scoring(
    periods: list[Period], learner: Learner, corrected: bool = False
) -> Work[list[Doubles]]:
    """Score each period's probes, a few in each step."""
    errors = [np.empty((len(period.xs), learner.labels.width)) for period in periods]

    def score(period: Period, own: Doubles, first: int, last: int) -> None:
        xs, ys = period.xs[first:last], period.ys[first:last]
        own[first:last] = errors_on(learner, period.task, xs, ys, corrected)

    for period, own in zip(periods, errors, strict=True):
        yield Loop(partial(score, period, own), len(own), math.ceil(len(own) / STEP_PROBES))
    return errors


def period_means(errors: list[Doubles], learner: Learner) -> Doubles:
    """Average each period's errors, as [periods, targets]. A target that it lacks gives NaN."""
    starts = np.cumsum([0, *map(len, errors)])[:-1]
    stacked = np.concatenate([np.empty((0, learner.labels.width)), *errors])
    present = ~np.isnan(stacked)
    counts = np.add.reduceat(present, starts, dtype=float)
    means: Doubles = np.add.reduceat(np.where(present, stacked, 0), starts)
    return means / np.where(counts, counts, np.nan)


def weights_of(periods: list[Period]) -> Doubles:
    """Weigh periods: tasks weigh the same, and within a task stretches weigh by their length."""
    tasks = np.array([period.task for period in periods], int)
    lengths = np.array([period.end - period.start for period in periods], float)
    weights: Doubles = lengths / np.bincount(tasks, lengths)[tasks]
    return weights


def likeness_of(periods: list[Period], learner: Learner) -> float:
    labels = _stacked([np.empty((0, learner.labels.width)), *(period.ys for period in periods)])
    return likeness(labels[-LIKENESS_PROBES:].clip(-LARGEST, LARGEST), learner.regression)


def check_period(period: Period, tasks: int, width: int) -> None:
    if period.task not in range(tasks):
        raise ValueError("a probe belongs to an unknown task")
    for part in (period.ys, period.ys if period.reference is None else period.reference):
        if part.ndim != 2 or len(part) != len(period.xs) or part.shape[1] > width:
            raise ValueError("a period's probes have the wrong shape")
    if period.origins.shape != (len(period.xs), 3):
        raise ValueError("a period's origins have the wrong shape")
    if not (len(period.xs) and 0 <= period.start < period.end):
        raise ValueError("a period is empty")


def _copied(value: Any) -> Any:
    return np.array(value, np.float64, order="C") if isinstance(value, np.ndarray) else value


def _stacked(parts: list[Doubles]) -> Doubles:
    columns = max(part.shape[1] for part in parts)
    return np.concatenate([widened(part, columns) for part in parts])


def merged(periods: list[Period], room: int, seed: int) -> Period:
    """One period whose probes cover each of `periods` equally densely."""
    if sum(len(period.xs) for period in periods) <= room:
        return joined(periods)
    random = np.random.default_rng([seed, periods[0].start, periods[-1].end])
    length = sum(period.end - period.start for period in periods)
    kept = [room * (period.end - period.start) // length or 1 for period in periods]
    rows = [np.sort(random.permutation(len(p.xs))[:n]) for p, n in zip(periods, kept, strict=True)]
    return joined([*map(Period.taken, periods, rows)])


def joined(periods: list[Period]) -> Period:
    """One period with all the probes of `periods`."""
    references = [period.reference for period in periods if period.reference is not None]
    return replace(
        periods[0],
        start=max(periods[-1].end - sum(period.end - period.start for period in periods), 0),
        end=periods[-1].end,
        xs=_stacked([period.xs for period in periods]),
        ys=_stacked([period.ys for period in periods]),
        origins=_stacked([period.origins for period in periods]),
        reference=_stacked(references) if len(references) == len(periods) else None,
    )
