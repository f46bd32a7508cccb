"""Forecasts: the learner's target is a feature's change over `ahead` readings.

Much of a change cannot be foreseen, and a learner that fits that noise does worse than persistence.
So the change that it predicts, p, is shrunk by the slope of the true change y on p, over the recent
forecasts. Each is scaled by its size or its interval's, so that a spike counts for little:

    forecast = present + share * p         share = mean(p y) / mean(p^2), from SHARE_MIN to 1
"""

import math
from typing import Any

import numpy as np

from streamcl.learner import HALF_WIDTH, VALUE, Learner, Packed
from streamcl.numerics.arrays import Doubles, State
from streamcl.numerics.bounds import LARGEST
from streamcl.results import Prediction

HORIZON = 1000  # Forecasts over which the slope is averaged.
SHARE_MIN = 0.05  # Above 0, so that what was served still tells of p.


class Forecasts:
    """Converts between the learner's changes and the values that are served."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self.ahead = learner, learner.options.ahead or 1
        self.names: list[str] = learner.labels.names
        self._sums = np.zeros((2, len(self.names)))  # Of p y and of p^2.
        self._shares = np.ones(len(self.names))

    def values(self, row: Doubles, changes: Doubles) -> Doubles:
        """The forecasts for one of the learner's rows. NaN where there is nothing to start from."""
        values: Doubles = self._present(row) + self._shares * changes
        return values

    def convert(self, prediction: Prediction, row: Doubles) -> None:
        """Turn the learner's answer into forecasts, each with the interval that its change had."""
        if not prediction.ready:
            return
        changes = np.array([*prediction.y.values()], float)
        values, shaped = self.values(row, changes), self._shaped
        prediction.y = shaped(values)
        if prediction.upper:
            half = np.array([*prediction.upper.values()], float) - changes
            prediction.lower, prediction.upper = shaped(values - half), shaped(values + half)

    def served(self, packed: Packed) -> Packed:
        """The changes as they were served, beside those of persistence, which are 0."""
        answer = self._unpacked(packed[0]).copy()
        answer[VALUE : VALUE + 1] *= self._shares
        size = 8 * len(self.names)
        return answer.tobytes(), bytes(size) + packed[1][size:]

    def change(self, row: Doubles, later: Doubles, channels: dict[str, int]) -> Doubles:
        """The label of a row, from the raw reading that came `ahead` readings after it."""
        values = _picked(later, [channels.get(name) for name in self.names])
        changes: Doubles = values.clip(-LARGEST, LARGEST) - self._present(row)
        return changes

    def fit_shares(self, served: bytes, changes: Doubles) -> None:
        if not served:
            return
        answer = self._unpacked(served)
        predicted = answer[VALUE] / self._shares  # They move slowly.
        size = np.maximum(np.maximum(abs(changes), abs(predicted)), answer[HALF_WIDTH])
        is_usable = size > 0
        terms = np.array([changes, predicted])[:, is_usable] / size[is_usable]
        self._sums[:, is_usable] *= 1 - 1 / HORIZON
        self._sums[:, is_usable] += terms * terms[1]
        self._settle()

    def state(self) -> State:
        return {"sums": self._sums.copy()}

    def restore(self, state: State) -> None:
        self._sums[...] = np.asarray_chkfinite(state["sums"])
        self._settle()

    def _settle(self) -> None:
        products, squares = self._sums
        self._shares = ((products + 1) / (squares + 1)).clip(SHARE_MIN, 1)

    def _present(self, row: Doubles) -> Doubles:
        columns = [self._learner.features.numeric.get(f"{name}.last") for name in self.names]
        return _picked(row, columns)

    def _shaped(self, values: Doubles) -> dict[str, Any]:
        pairs = zip(self.names, values.tolist(), strict=True)
        return {name: None if math.isnan(value) else value for name, value in pairs}

    def _unpacked(self, answer: bytes) -> Doubles:
        return np.frombuffer(answer, "<f8").reshape(-1, len(self.names))


def _picked(row: Doubles, columns: list[int | None]) -> Doubles:
    return np.array([math.nan if column is None else row[column] for column in columns])
