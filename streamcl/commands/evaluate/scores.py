"""The scores of a stream of predictions, in bounded memory.

A sample with no prediction, or with no label, is not scored.
"""

import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from streamcl.numerics.arrays import Doubles
from streamcl.results import Kind

LATEST_MAX = 300
TRUTHS_MAX = 20_000  # For a constant's error. Past it they are a random sample.
_WAITING_MAX = 1000  # Errors are summed in batches, which is several times as fast.

Figures = dict[str, float | None]
"""These are a score's figures, by their names in JSON. The first is the main one."""


class AccuracyScore:
    """A classifier's score is its accuracy, from a confusion matrix."""

    def __init__(self) -> None:
        self._confusion = Counter[tuple[Any, Any]]()  # By the predicted and the true class.

    @property
    def samples(self) -> int:
        return self._confusion.total()

    def update(self, y_preds: Sequence[Any], ys: Sequence[Any]) -> None:
        self._confusion.update(pair for pair in zip(y_preds, ys, strict=True) if None not in pair)

    def sums(self) -> tuple[float, int]:
        """Give the total and the count whose ratio is the main figure."""
        return sum(n for (y_pred, y), n in self._confusion.items() if y_pred == y), self.samples

    def figures(self) -> Figures:
        return _class_figures(self._confusion)

    def constant(self) -> Figures:
        """Give the figures of the one answer that would have done best: the commonest class."""
        true = _margins(self._confusion)[1]
        return _class_figures({(best, y): true[y] for best, _ in true.most_common(1) for y in true})


def _margins(confusion: Mapping[tuple[Any, Any], int]) -> tuple[Counter[Any], Counter[Any]]:
    predicted, true = Counter[Any](), Counter[Any]()
    for (y_pred, y), count in confusion.items():
        predicted[y_pred] += count
        true[y] += count
    return predicted, true


def _class_figures(confusion: Mapping[tuple[Any, Any], int]) -> Figures:
    """F1 is the mean over the classes that were true or predicted, as scikit-learn's macro F1.

    >>> _class_figures({("a", "a"): 3, ("a", "b"): 1})
    {'accuracy': 0.75, 'balanced_accuracy': 0.5, 'f1': 0.42857142857142855}
    """
    if not confusion:
        return dict.fromkeys(("accuracy", "balanced_accuracy", "f1"))
    predicted, true = _margins(confusion)
    right = Counter({y: confusion.get((y, y), 0) for y in true})
    return {
        "accuracy": right.total() / true.total(),
        "balanced_accuracy": fmean(right[y] / count for y, count in true.items()),
        "f1": fmean(2 * right[y] / count for y, count in (true + predicted).items()),
    }


class ErrorScore:
    """A regressor's score is its mean absolute error over all targets."""

    def __init__(self) -> None:
        self.samples = 0
        self._waiting: list[tuple[Any, Any]] = []
        self._count, self._absolute, self._norm = 0, 0.0, 0.0
        self._latest: deque[list[float]] = deque(maxlen=LATEST_MAX)
        self._truths: list[Doubles] = []  # Each row begins with its lot, from 0 to 1.
        self._random, self._share = np.random.default_rng(0), 1.0

    def update(self, y_preds: Sequence[Any], ys: Sequence[Any]) -> None:
        pairs = [pair for pair in zip(y_preds, ys, strict=True) if None not in pair]
        self.samples += len(pairs)
        self._waiting += pairs
        if len(self._waiting) >= _WAITING_MAX:
            self._settle()

    def sums(self) -> tuple[float, int]:
        """Give the total and the count whose ratio is the main figure."""
        self._settle()
        return self._absolute, self._count

    def figures(self) -> Figures:
        absolute, count = self.sums()
        if not count:
            return dict.fromkeys(("error", "rmse"))
        return {"error": absolute / count, "rmse": self._norm / math.sqrt(count)}

    def constant(self) -> Figures:
        """Give the error of each target's median, and the RMSE of its mean. None does better."""
        if not self.sums()[1]:
            return self.figures()
        truths = np.concatenate(self._truths)[:, 1:]
        columns = [column[~np.isnan(column)] for column in truths.T if np.isfinite(column).any()]
        errors = np.concatenate([abs(column - np.median(column)) for column in columns])
        deviations = np.concatenate([column - column.mean() for column in columns])
        rmse = float(np.hypot.reduce(deviations, initial=0)) / math.sqrt(len(deviations))
        return {"error": float(errors.mean()), "rmse": rmse}

    def latest(self) -> Sequence[list[float]]:
        """Give the latest pairs of the first target's true and predicted values."""
        self._settle()
        return self._latest

    def _settle(self) -> None:
        if not self._waiting:
            return
        predicted, true = as_tables(self._waiting)
        known, self._waiting = ~np.isnan(predicted - true), []
        errors = abs(predicted - true)[known]
        self._count += len(errors)
        # Sums run in order, and a truth is kept by its own lot, so that batching changes no figure.
        self._absolute = float(np.cumsum(np.r_[self._absolute, errors])[-1])
        self._norm = float(np.hypot.reduce(errors, initial=self._norm))
        self._latest += np.c_[true[:, 0], predicted[:, 0]][known[:, 0]][-LATEST_MAX:].tolist()
        lots = self._random.random(len(true))
        self._truths.append(np.c_[lots, np.where(known, true, np.nan)][lots < self._share])
        while sum(map(len, self._truths)) > TRUTHS_MAX:
            held, self._share = np.concatenate(self._truths), self._share / 2
            self._truths = [held[held[:, 0] < self._share]]


Score = AccuracyScore | ErrorScore


def new_score(kind: Kind) -> Score:
    return AccuracyScore() if kind == "classifier" else ErrorScore()


def main_figure(score: Score) -> float | None:
    total, count = score.sums()
    return total / count if count else None


def as_tables(rows: Sequence[tuple[Any, ...]]) -> Doubles:
    """Turn rows of numbers or mappings into [columns, rows, targets], with NaN for a gap."""
    if not isinstance(names := rows[0][-1], dict):
        return np.array(rows, float).T[:, :, None]
    return np.array([[[*map(y.get, names)] for y in ys] for ys in zip(*rows, strict=True)], float)
