"""Retained accuracy, backward transfer and forgetting, from the probes."""

from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from streamcl import results
from streamcl.learner import Learner
from streamcl.measures.forgetting import standard_error, worst_drop
from streamcl.measures.periods import Period, errors_of, likeness_of, period_means, weights_of
from streamcl.measures.probes import STRETCH_PROBES, Probes
from streamcl.measures.scores import column_means, losses, mean_of, score_of
from streamcl.numerics.arrays import Doubles, widened

PROBES_MIN = 10  # Fewer give no retained figure.
_SIZE = attrgetter("size")


class Retention:
    """The probes, scored now."""

    def __init__(self, probes: Probes, learner: Learner) -> None:
        self._probes, self._learner = probes, learner
        self._errors = errors_of(probes.periods, learner)
        self.count, self.nbytes = sum(map(len, self._errors)), probes.nbytes
        self._tasks = np.array([period.task for period in probes.periods], int)
        self._weights = weights_of(probes.periods)
        self.compared = probes.compare(learner)
        self._falls = self.compared.on_own + self.compared.on_later
        self._means = period_means(self._errors, learner)

    def target_errors(self) -> list[float | None]:
        """Each target's mean error."""
        if self.count < PROBES_MIN:
            return [None] * self._means.shape[1]
        return [mean_of(column, self._weights) for column in self._means.T]

    def retained(self) -> float | None:
        error = mean_of(np.array(self.target_errors(), float))
        return None if error is None else score_of(error, self._learner)

    def class_figures(self) -> list[dict[str, Any]]:
        """Each class's fields on its past."""
        learner, probes = self._learner, self._probes
        labels = [period.ys for period in probes.periods + probes.class_probes]
        errors = self._errors + errors_of(probes.class_probes, learner)
        ys, wrong = (np.concatenate([np.empty((0, 1)), *parts])[:, 0] for parts in (labels, errors))
        counts, misses = (
            np.bincount(ys.astype(int), weights, len(learner.labels.names)).tolist()
            for weights in (None, wrong)
        )
        falls = dict(sorted(((k, f.size) for k, f in self._falls), key=itemgetter(1)))
        return [
            {"probes": n, "retained_recall": 1 - m / n if n else None, "forgetting": falls.get(at)}
            for at, (n, m) in enumerate(zip(counts, misses, strict=True))
        ]

    def figures(self, names: list[str], known: list[int], current: int) -> dict[str, Any]:
        """The report's fields on periods and tasks."""
        rises = list(map(self._rises, self._probes.periods, self._errors))
        periods = self._described(rises, names)
        drops = np.array([period.drop for period in periods], float)
        whole = np.array([period.whole_task for period in self._probes.periods], bool)
        counted = whole if whole.any() else ~whole  # As in the papers, once there are tasks.
        transfer = mean_of(-drops[counted], self._weights[counted])
        fall = collapse = None
        if closed := [(p, r) for p, r in zip(periods, rises, strict=True) if r is not None]:
            falls = [each for _, each in self._falls]
            fall = max([*falls, self._period_fall(closed)], key=_SIZE)
            collapse = max((each for _, each in self.compared.on_answers), key=_SIZE, default=None)
        return {
            "probes": self.count,
            "periods": periods,
            "backward_transfer": transfer if transfer is None else transfer + 0.0,  # Never -0.
            "forgetting": fall and fall.size,
            "forgetting_fall": fall,
            "collapse": collapse and collapse.size,
            "collapse_fall": collapse,
            "drift_accepted_samples": self._probes.accepted,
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

    def _period_fall(self, closed: list[tuple[results.Period, Doubles]]) -> results.Fall:
        """The worst fall of a period, or of a few short ones, from its score when it closed."""
        alike = likeness_of(self._probes.periods, self._learner)
        size, run = worst_drop([rises for _, rises in closed], alike)
        periods = [period for period, _ in closed[run]]
        before, now = np.array([(p.reference, p.score) for p in periods], float).mean(0).tolist()
        score = "error" if self._learner.regression else "accuracy"
        figure = f"{score} for samples {periods[0].start:,} to {periods[-1].end:,}"
        return results.Fall(figure=figure, before=before, now=now, size=size)

    def _matrix(self, known: list[int], current: int) -> list[Any]:
        """Each known task's score at each one's closing and, in the current one's row, now."""
        errors = self._probes.padded_matrix(1 + max(known))
        weights = self._weights[:, None] * ~np.isnan(self._means)
        sums, totals = np.zeros((2, len(errors), self._means.shape[1]))
        np.add.at(sums, self._tasks, weights * np.nan_to_num(self._means))
        np.add.at(totals, self._tasks, weights)
        errors[current] = column_means((sums / np.where(totals, totals, np.nan)).T)
        return _listed(score_of(errors[np.ix_(known, known)], self._learner))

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
            _listed(score_of(column_means(means.T), self._learner))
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
