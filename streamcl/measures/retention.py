"""Retained accuracy, backward transfer and forgetting, from the probes."""

import math
from typing import Any

import numpy as np

from streamcl import results
from streamcl.learner import Learner
from streamcl.measures.forgetting import standard_error, worst_drop
from streamcl.measures.periods import Period, errors_of, likeness_of, weights_of
from streamcl.measures.probes import STRETCH_PROBES, Probes
from streamcl.measures.scores import column_means, losses, mean_of
from streamcl.numerics.arrays import Doubles

PROBES_MIN = 10  # Fewer give no retained figure.


class Retention:
    """The probes, scored now."""

    def __init__(self, probes: Probes, learner: Learner) -> None:
        self._probes, self._learner = probes, learner
        self._errors = errors_of(probes.periods, learner)
        self.count = sum(map(len, self._errors))
        self._tasks = np.array([period.task for period in probes.periods], int)
        self._weights = weights_of(probes.periods)
        self._alike = likeness_of(probes.periods, learner)
        tasks, self._classes = probes.scores(learner, self._errors)
        peaks = probes.peaks.faded(learner, self._alike)
        self._fall, self._class_falls = peaks.fall(tasks), peaks.class_falls(self._classes, learner)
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

    def class_figures(self) -> list[dict[str, Any]]:
        """Each class's fields on its past."""
        recalls, counts = (each.tolist() for each in self._classes)
        return [
            {
                "probes": int(count),
                "retained_recall": recall if count else None,
                "forgetting": None if math.isnan(fall) else fall,
            }
            for recall, count, fall in zip(recalls, counts, self._class_falls.tolist(), strict=True)
        ]

    def figures(self, names: list[str], known: list[int], current: int) -> dict[str, Any]:
        """The report's fields on periods and tasks."""
        rises = list(map(self._rises, self._probes.periods, self._errors))
        tasks = (names[task] for task in self._tasks)
        periods = list(map(self._described, self._probes.periods, self._errors, rises, tasks))
        drops = np.array([period.drop for period in periods], float)
        whole = np.array([period.whole_task for period in self._probes.periods], bool)
        counted = whole if whole.any() else ~whole  # As in the papers, once there are tasks.
        transfer = mean_of(-drops[counted], self._weights[counted])
        worst = worst_drop([rise for rise in rises if rise is not None], self._alike)
        falls = [worst, self._fall, *(each["forgetting"] for each in self.class_figures())]
        forgetting = worst if worst is None else max(fall or 0.0 for fall in falls)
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
        return error if error is None or self._learner.regression else 1 - error

    def _rises(self, period: Period, errors: Doubles) -> Doubles | None:
        """How far each probe's loss has risen since its period closed."""
        if period.reference is None:
            return None
        now, then = (losses(self._learner, period.task, e) for e in (errors, period.reference))
        return now - then

    def _described(
        self, period: Period, errors: Doubles, rises: Doubles | None, task: str
    ) -> results.Period:
        reference = drop = drop_error = None
        if period.reference is not None and rises is not None:
            reference = self._score(mean_of(column_means(period.reference)))
            drop, drop_error = float(rises.mean()), standard_error(rises)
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
