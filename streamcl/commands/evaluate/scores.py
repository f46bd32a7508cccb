"""The scores of a stream of predictions, in bounded memory."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from itertools import compress
from operator import eq
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.results import Kind

BINS_MAX = 100  # When the stream has more, neighbours are merged in pairs.
LATEST_MAX = 300
TRUTHS_MAX = 20_000  # For a constant's error. Past it they are a random sample.
_WAITING_MAX = 1000  # Predictions are scored in batches, which is several times as fast.

Figures = dict[str, float | None]
"""By their names in JSON. The first is the main one."""
_Doubles = NDArray[np.float64]


class Score:
    """Accuracy, or mean absolute error over all targets, with its curve and its relatives."""

    def __init__(self, kind: Kind) -> None:
        self._tally = _ClassTally() if kind == "classifier" else _ErrorTally()
        self._y_preds: list[Any] = []
        self._ys: list[Any] = []
        self._samples, self._bin_samples = 0, 10
        self._totals, self._counts = np.zeros(BINS_MAX), np.zeros(BINS_MAX)

    @property
    def samples(self) -> int:
        return self._samples + len(self._ys)

    @property
    def value(self) -> float | None:
        return next(iter(self.figures().values()))

    def update(self, y_preds: Sequence[Any], ys: Sequence[Any]) -> None:
        """A sample with no prediction, or with no label, is not scored."""
        if None in y_preds or None in ys:
            scored = [a is not None and b is not None for a, b in zip(y_preds, ys, strict=True)]
            y_preds, ys = [*compress(y_preds, scored)], [*compress(ys, scored)]
        self._y_preds += y_preds
        self._ys += ys
        if len(self._ys) >= _WAITING_MAX:
            self._settled()

    def figures(self) -> Figures:
        return self._settled().figures()

    def constant(self) -> Figures:
        """Those of the one answer that would have done best on these samples."""
        return self._settled().constant()

    def latest(self) -> Sequence[tuple[float, float]]:
        """True and predicted values of a regressor's first target."""
        tally = self._settled()
        return tally.latest if isinstance(tally, _ErrorTally) else ()

    def curve(self) -> list[tuple[int, float]]:
        """The score of each whole bin, by the sample at which it ends."""
        self._settled()
        size, whole = self._bin_samples, max(self._samples // self._bin_samples, 1)
        return [
            (min((at + 1) * size, self._samples), self._totals[at] / self._counts[at])
            for at in np.flatnonzero(self._counts[:whole]).tolist()
        ]

    def _settled(self) -> "_ClassTally | _ErrorTally":
        if self._ys:
            totals, counts = self._tally.add(self._y_preds, self._ys)
            numbers = np.arange(self._samples, self.samples)
            self._samples, self._y_preds, self._ys = self.samples, [], []
            while self._samples > BINS_MAX * self._bin_samples:
                self._totals, self._counts = _merged(self._totals), _merged(self._counts)
                self._bin_samples *= 2
            self._totals += np.bincount(numbers // self._bin_samples, totals, BINS_MAX)
            self._counts += np.bincount(numbers // self._bin_samples, counts, BINS_MAX)
        return self._tally


def _merged(bins: _Doubles) -> _Doubles:
    return np.pad(bins[::2] + bins[1::2], (0, len(bins) // 2))


class _ClassTally:
    def __init__(self) -> None:
        self._true, self._predicted, self._right = Counter[Any](), Counter[Any](), Counter[Any]()

    def add(self, y_preds: list[Any], ys: list[Any]) -> tuple[_Doubles, _Doubles]:
        """Returns each sample's total and count, toward the main figure."""
        hits = list(map(eq, y_preds, ys))
        self._true.update(ys)
        self._predicted.update(y_preds)
        self._right.update(compress(ys, hits))
        return np.array(hits, float), np.ones(len(hits))

    def figures(self) -> Figures:
        return _class_figures(self._true, self._predicted, self._right)

    def constant(self) -> Figures:
        right = Counter(dict(self._true.most_common(1)))
        return _class_figures(self._true, Counter(dict.fromkeys(right, self._true.total())), right)


def _class_figures(true: Counter[Any], predicted: Counter[Any], right: Counter[Any]) -> Figures:
    """F1 is the mean over the classes that were true or predicted, as scikit-learn's macro F1.

    >>> _class_figures(Counter(a=3, b=1), Counter(a=4), Counter(a=3))
    {'accuracy': 0.75, 'balanced_accuracy': 0.5, 'f1': 0.42857142857142855}
    """
    if not true:
        return dict.fromkeys(("accuracy", "balanced_accuracy", "f1"))
    return {
        "accuracy": right.total() / true.total(),
        "balanced_accuracy": fmean(right[label] / count for label, count in true.items()),
        "f1": fmean(2 * right[label] / count for label, count in (true + predicted).items()),
    }


class _ErrorTally:
    def __init__(self) -> None:
        self.latest: deque[tuple[float, float]] = deque(maxlen=LATEST_MAX)
        self._count, self._absolute, self._norm = 0, 0.0, 0.0
        self._truths: list[_Doubles] = []
        self._random, self._share = np.random.default_rng(0), 1.0

    def add(self, y_preds: list[Any], ys: list[Any]) -> tuple[_Doubles, _Doubles]:
        names = list(ys[0]) if isinstance(ys[0], dict) else None
        predicted, true = as_table(y_preds, names), as_table(ys, names)
        known = ~np.isnan(predicted - true)
        errors = np.where(known, abs(predicted - true), 0.0)
        self._count += int(known.sum())
        self._absolute += float(errors.sum())
        self._norm = math.hypot(self._norm, *errors.ravel().tolist())
        firsts = np.column_stack([true[:, 0], predicted[:, 0]])[known[:, 0]][-LATEST_MAX:]
        self.latest.extend(map(tuple, firsts.tolist()))
        self._keep(np.where(known, true, np.nan))
        return errors.sum(axis=1), known.sum(axis=1)

    def figures(self) -> Figures:
        if not self._count:
            return dict.fromkeys(("error", "rmse"))
        return {"error": self._absolute / self._count, "rmse": self._norm / math.sqrt(self._count)}

    def constant(self) -> Figures:
        """Each target's median has the least absolute error, and its mean the least squared."""
        if not self._count:
            return self.figures()
        columns = [c[~np.isnan(c)] for c in np.concatenate(self._truths).T if np.isfinite(c).any()]
        errors = np.concatenate([abs(column - np.median(column)) for column in columns])
        deviations = np.concatenate([column - column.mean() for column in columns])
        rmse = math.hypot(*deviations.tolist()) / math.sqrt(len(deviations))
        return {"error": float(errors.mean()), "rmse": rmse}

    def _keep(self, true: _Doubles) -> None:
        self._truths.append(true[self._random.random(len(true)) < self._share])
        if sum(map(len, self._truths)) > TRUTHS_MAX:
            held = np.concatenate(self._truths)
            self._truths, self._share = (
                [held[self._random.random(len(held)) < 0.5]],
                self._share / 2,
            )


def as_table(ys: Sequence[Any], names: list[str] | None) -> _Doubles:
    """[samples, targets], with NaN for a gap. With no `names`, each label is one number."""
    rows = ys if names is None else [[y.get(name) for name in names] for y in ys]
    return np.array(rows, float).reshape(len(ys), -1)
