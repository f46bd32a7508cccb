"""Retained accuracy, backward transfer and forgetting, from the probes."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from streamcl import results
from streamcl.learner.kernel.arrays import Doubles
from streamcl.learner.learner import Learner
from streamcl.measures.probes import STRETCH_PROBES, Period, Probes
from streamcl.measures.scores import column_means, losses, mean_of

PROBES_MIN = 10  # Fewer give no retained figure.
FALSE_ALARM = 0.025  # The chance that noise alone gives any period a drop above its margin.
LIKENESS_MAX = 0.8


def standard_error(drops: Doubles) -> float:
    """Of the mean of `drops`, which are in order of arrival.

    Neighbouring probes can be alike, which makes them fewer than they seem: the variance grows by
    (1 + r) / (1 - r) for a lag-one correlation r. One extra disagreement keeps it above 0.

    >>> round(standard_error(np.array([0.0, 1.0] * 50)), 3)
    0.051
    """
    centred = drops - drops.mean()
    squares = float(centred @ centred) + 1
    likeness = min(max(float(centred[1:] @ centred[:-1]) / squares, 0), LIKENESS_MAX)
    return math.sqrt(squares * (1 + likeness) / (1 - likeness)) / len(drops)


class Retention:
    """The probes, scored now."""

    def __init__(self, probes: Probes, learner: Learner) -> None:
        self._probes, self._learner = probes, learner
        self._errors = [period.errors(learner) for period in probes.periods]
        self.count = sum(map(len, self._errors))
        # Tasks weigh the same, and within a task stretches weigh by their length.
        tasks = np.array([period.task for period in probes.periods], int)
        lengths = np.array([period.end - period.start for period in probes.periods], float)
        self._tasks, self._weights = tasks, lengths / np.bincount(tasks, lengths)[tasks]
        means = [column_means(errors) for errors in self._errors]
        self._means = np.array(means).reshape(len(means), learner.labels.width)

    def target_errors(self, task: int | None = None) -> list[float | None]:
        """Each target's mean error, over one task or all."""
        if task is None and self.count < PROBES_MIN:
            return [None] * self._means.shape[1]
        rows = slice(None) if task is None else self._tasks == task
        return [mean_of(column[rows], self._weights[rows]) for column in self._means.T]

    def retained(self, task: int | None = None) -> float | None:
        return self._score(mean_of(np.array(self.target_errors(task), float)))

    def figures(self, names: list[str], known: list[int], current: int) -> dict[str, Any]:
        """The report's fields on periods and tasks."""
        periods = [
            self._described(period, errors, names[period.task])
            for period, errors in zip(self._probes.periods, self._errors, strict=True)
        ]
        drops = np.array([period.drop for period in periods], float)
        errors = np.array([period.drop_error for period in periods], float)
        whole = np.array([period.whole_task for period in self._probes.periods], bool)
        counted = whole if whole.any() else ~whole  # As in the papers, once there are tasks.
        transfer = mean_of(-drops[counted], self._weights[counted])
        forgetting = None
        if closed := int((~np.isnan(drops)).sum()):
            margin = NormalDist().inv_cdf(1 - FALSE_ALARM / closed)
            forgetting = max(0.0, float(np.nanmax(drops - margin * errors)))
        matrix = [
            [self.retained(task) for task in known]
            if row == current
            else [self._score(self._probes.matrix.get(row, {}).get(task)) for task in known]
            for row in known
        ]
        return {
            "probes": self.count,
            "periods": periods,
            "backward_transfer": transfer if transfer is None else transfer + 0.0,  # Never -0.
            "forgetting": forgetting,
            "tasks": [names[task] for task in known],
            "matrix": matrix if len(known) > 1 else [],
        }

    def reasons(self) -> tuple[str, str]:
        """Why there would be no retained figure, and why no forgetting."""
        share = self._learner.options.probe_share
        if not share:
            return ("no probes are kept, because probe_share is 0",) * 2
        pace = f"about one in {1 / share:.0f} labelled samples becomes one"
        return (
            f"it needs {PROBES_MIN} probes and has {self.count}; {pace}",
            f"no period has closed; that takes {STRETCH_PROBES} probes or a boundary, and {pace}",
        )

    def _score(self, error: float | None) -> float | None:
        return error if error is None or self._learner.core.rule.regression else 1 - error

    def _described(self, period: Period, errors: Doubles, task: str) -> results.Period:
        reference = drop = drop_error = None
        if period.reference is not None:
            reference = self._score(mean_of(column_means(period.reference)))
            now, then = (losses(self._learner, period.task, e) for e in (errors, period.reference))
            drop, drop_error = float(np.mean(now - then)), standard_error(now - then)
        return results.Period(
            task=task,
            start=period.start,
            end=period.end,
            closed=period.reference is not None,
            probes=len(errors),
            score=self._score(mean_of(column_means(errors))),
            reference=reference,
            drop=drop,
            drop_error=drop_error,
        )
