"""This finds a column that gives the label away, in a sample of the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from streamcl_adapters.tables.sample import Sample

from streamcl.results import Kind

ROWS_MIN, ROWS_MAX = 20, 4000
CLASS_ROWS_MAX = 400  # So that the sample has every class, even if they come one after another.
CELLS_MAX = 1_000_000
MISSED_MAX = 0.03  # Of the labels that chance would miss.
EXPLAINED_MIN = 0.999  # Of a target's variance.


class LeakFinder:
    def __init__(self, kind: Kind) -> None:
        self._is_classes = kind == "classifier"
        self._xs: list[Any] = []
        self._ys: list[Any] = []
        self._class_rows, self._cells = Counter[Any](), 0

    def add(self, samples: Sequence[Sample]) -> None:
        for sample in samples:
            if len(self._xs) == ROWS_MAX or self._cells >= CELLS_MAX:
                return
            has_room = not self._is_classes or self._class_rows[sample.y] < CLASS_ROWS_MAX
            if has_room and sample.y is not None and isinstance(sample.x, Mapping):
                self._xs.append(sample.x)
                self._ys.append(sample.y)
                self._cells += len(sample.x)
                self._class_rows.update([sample.y] if self._is_classes else ())

    def leaks(self) -> list[str]:
        if not self._ys:
            return []
        first, names = self._ys[0], dict.fromkeys(name for x in self._xs for name in x)
        targets = (
            [[y[t] for y in self._ys] for t in first] if isinstance(first, dict) else [self._ys]
        )
        tells = _tells_class if self._is_classes else _tells_amount
        columns = ((name, [x.get(name) for x in self._xs]) for name in names)
        return [name for name, values in columns if any(tells(values, ys) for ys in targets)]


def _tells_class(values: list[Any], ys: list[Any]) -> bool:
    """Whether rows that are neighbours by this column nearly always share their class.

    A gap counts as a value, since a column may be filled in for one class only.
    """
    numbers = {y: number for number, y in enumerate(dict.fromkeys(ys))}
    is_text = any(isinstance(value, str) for value in values)
    column = (
        np.array(values, str) if is_text else np.nan_to_num(np.array(values, float), nan=np.inf)
    )
    order = np.random.default_rng(0).permutation(len(ys))  # Or ties would be neighbours in time.
    order = order[np.argsort(column[order], kind="stable")]
    column, classes = column[order], np.array([numbers[y] for y in ys])[order]
    is_tie, is_missed = column[1:] == column[:-1], classes[1:] != classes[:-1]
    if len(ys) < ROWS_MIN or len(numbers) > len(ys) / 4:
        return False
    if is_tie.mean() >= 0.5:
        pairs, missed = is_tie.sum(), is_missed[is_tie].sum()
    else:  # Even a perfect column changes class at each threshold.
        pairs, missed = len(is_tie), is_missed.sum() - (len(numbers) - 1)
    by_chance = pairs * (1 - ((np.bincount(classes) / len(ys)) ** 2).sum())
    return bool(by_chance >= ROWS_MIN / 4 and missed <= MISSED_MAX * by_chance)


def _tells_amount(values: list[Any], ys: list[Any]) -> bool:
    """Whether a straight line from this column gives the target."""
    if any(isinstance(value, str) for value in values):
        return False
    pairs = np.array([values, ys], float)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < ROWS_MIN or not np.ptp(pairs, axis=1).all():
        return False
    scaled = pairs / abs(pairs).max(axis=1, keepdims=True)
    return bool(np.corrcoef(scaled)[0, 1] ** 2 >= EXPLAINED_MIN)
