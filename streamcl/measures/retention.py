"""Retained accuracy, backward transfer and forgetting, from the probes."""

import math
from typing import Any, TypeVar

import numpy as np

from streamcl import results
from streamcl.learner import Learner
from streamcl.measures.forgetting import standard_error, worst_drop
from streamcl.measures.periods import Period, errors_of, likeness_of, period_means, weights_of
from streamcl.measures.probes import STRETCH_PROBES, Probes
from streamcl.measures.scores import column_means, losses, mean_of
from streamcl.numerics.arrays import Doubles, widened

T = TypeVar("T", float, Doubles)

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
        self._means = period_means(self._errors, learner)

    def target_errors(self) -> list[float | None]:
        """Each target's mean error."""
        if self.count < PROBES_MIN:
            return [None] * self._means.shape[1]
        return [mean_of(column, self._weights) for column in self._means.T]

    def retained(self) -> float | None:
        error = mean_of(np.array(self.target_errors(), float))
        return None if error is None else self._scores(error)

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
        periods = self._described(rises, names)
        drops = np.array([period.drop for period in periods], float)
        whole = np.array([period.whole_task for period in self._probes.periods], bool)
        counted = whole if whole.any() else ~whole  # As in the papers, once there are tasks.
        transfer = mean_of(-drops[counted], self._weights[counted])
        worst = worst_drop([rise for rise in rises if rise is not None], self._alike)
        falls = [worst, self._fall, *(each["forgetting"] for each in self.class_figures())]
        forgetting = worst if worst is None else max(fall or 0.0 for fall in falls)
        return {
            "probes": self.count,
            "periods": periods,
            "backward_transfer": transfer if transfer is None else transfer + 0.0,  # Never -0.
            "forgetting": forgetting,
            "tasks": [names[task] for task in known],
            "matrix": self._matrix(known, current) if len(known) > 1 else [],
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

    def _scores(self, errors: T) -> T:
        return errors if self._learner.regression else 1 - errors

    def _matrix(self, known: list[int], current: int) -> list[Any]:
        """Each known task's score at each one's closing and, in the current one's row, now."""
        errors = self._probes.padded_matrix(1 + max(known))
        weights = self._weights[:, None] * ~np.isnan(self._means)
        sums, totals = np.zeros((2, len(errors), self._means.shape[1]))
        np.add.at(sums, self._tasks, weights * np.nan_to_num(self._means))
        np.add.at(totals, self._tasks, weights)
        errors[current] = column_means((sums / np.where(totals, totals, np.nan)).T)
        return _listed(self._scores(errors[np.ix_(known, known)]))

    def _rises(self, period: Period, errors: Doubles) -> Doubles | None:
        """How far each probe's loss has risen since its period closed."""
        if period.reference is None:
            return None
        now, then = (losses(self._learner, period.task, e) for e in (errors, period.reference))
        return now - then

    def _described(self, rises: list[Doubles | None], names: list[str]) -> list[results.Period]:
        periods, width = self._probes.periods, self._means.shape[1]
        unclosed = np.full((1, width), np.nan)
        then = [unclosed if p.reference is None else widened(p.reference, width) for p in periods]
        scores, references = (
            _listed(self._scores(column_means(means.T)))
            for means in (self._means, period_means(then, self._learner))
        )
        return [
            results.Period(
                task=names[period.task],
                start=period.start,
                end=period.end,
                closed=period.reference is not None,
                probes=len(period.xs),
                score=score,
                reference=reference,
                drop=None if rise is None else float(rise.mean()),
                drop_error=None if rise is None else standard_error(rise),
            )
            for period, score, reference, rise in zip(
                periods, scores, references, rises, strict=True
            )
        ]


def _listed(values: Doubles) -> list[Any]:
    """Convert to lists, with None for NaN."""
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    listed: list[Any] = cells.tolist()
    return listed
