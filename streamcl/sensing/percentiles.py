"""Novelty as a percentile: an input's distance from earlier ones, among their own distances."""

import math
from functools import cached_property

import numpy as np

from streamcl.learner.kernel.arrays import Doubles, Integers
from streamcl.learner.kernel.scaling import LARGEST

INPUTS_MIN = 16  # Before which there is no percentile.
CALIBRATING_ROWS = 256
NEIGHBOURS = 3
# Readings close in time are nearly equal, so calibration compares only rows that are further apart
# than one of this many stretches of the sample.
TAUGHT_STRETCHES, OBSERVED_STRETCHES = 64, 24
TAIL = 0.01  # Of the values at each end, which do not count toward a column's spread.
CLIP = 20.0  # Standard deviations.
MISMATCH = 4.0  # The squared distance between two categories.


class Percentiles:
    """`taught` and `observed` are rows in order of time."""

    def __init__(self, taught: Doubles, observed: Doubles, categorical: Integers) -> None:
        both = set(map(bytes, observed))
        taught = taught[np.array([bytes(row) not in both for row in taught], bool)]
        rows = np.concatenate([taught, observed]).clip(-LARGEST, LARGEST)
        self._size, self._categorical = len(rows), categorical
        self._times = np.concatenate(
            [
                np.linspace(0, TAUGHT_STRETCHES, len(taught)),
                np.linspace(-2 - OBSERVED_STRETCHES, -2, len(observed)),
            ]
        )
        # A new input is compared with as few rows as a calibrating one, or it would seem nearer.
        self._passed_over = np.r_[
            0 : len(taught) : TAUGHT_STRETCHES // 2,
            len(taught) : len(rows) : OBSERVED_STRETCHES // 2,
        ]
        self._rows = rows

    def rank(self, x: Doubles) -> float | None:
        if self._size < INPUTS_MIN:
            return None
        distance, usual = self._distances(x[None], None)[0], self._usual
        if distance > usual[-1]:  # Still rising, so that the far and the very far are told apart.
            return float(1 - usual[-1] / distance / (len(usual) + 1))
        below = int(np.searchsorted(usual, distance))
        lower = usual[below - 1] if below else 0.0
        between = (distance - lower) / (usual[below] - lower) if distance > lower else 0.0
        return float((below + between) / (len(usual) + 1))

    @cached_property
    def _scale(self) -> tuple[Doubles, Doubles]:
        ordered, count = np.sort(self._rows, axis=0), (~np.isnan(self._rows)).sum(axis=0)
        tail = np.ceil(TAIL * count).astype(int) * (count > 2)
        low, high = np.take_along_axis(ordered, np.array([tail, count - 1 - tail]), axis=0)
        # A column that hardly ever moves keeps its tails, since they are all that it has.
        values = np.where(low < high, self._rows.clip(low, high), self._rows)
        shares = 1 / np.maximum(count, 1)
        mean = np.nansum(values * shares, axis=0)
        spread = np.sqrt(np.nansum((values - mean) ** 2 * shares, axis=0))
        inverse = (count > 0) / np.maximum(spread, np.maximum(1e-9 * abs(mean), 1 / LARGEST))
        inverse[self._categorical] = 0
        return mean, inverse

    @cached_property
    def _points(self) -> tuple[Doubles, Doubles]:
        points = np.nan_to_num(self._standard(self._rows))
        return points, points**2

    @cached_property
    def _usual(self) -> Doubles:
        chosen = evenly(np.arange(self._size), CALIBRATING_ROWS)
        return np.sort(self._distances(self._rows[chosen], self._times[chosen]))

    def _standard(self, xs: Doubles) -> Doubles:
        mean, inverse = self._scale
        standard: Doubles = ((xs.clip(-LARGEST, LARGEST) - mean) * inverse).clip(-CLIP, CLIP)
        return standard

    def _distances(self, xs: Doubles, times: Doubles | None) -> Doubles:
        """The root mean square over the present features, to the nearest few rows."""
        (points, squared), present = self._points, ~np.isnan(xs)
        at = np.where(present, self._standard(xs), 0)
        squares = (at**2).sum(axis=1, keepdims=True) - 2 * at @ points.T + present @ squared.T
        for column in self._categorical.tolist():
            differ = xs[:, [column]] != self._rows[:, column]
            squares += MISMATCH * (differ & present[:, [column]])
        if times is None:
            squares[:, self._passed_over] = math.inf
        else:
            squares[abs(times[:, None] - self._times) < 1] = math.inf
        nearest = np.partition(squares, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS].mean(axis=1)
        distances: Doubles = np.sqrt(nearest.round(9).clip(0) / present.sum(axis=1).clip(1))
        return distances


def evenly(numbers: Integers, most: int) -> Integers:
    count = min(most, len(numbers))
    return numbers[np.arange(count) * len(numbers) // max(count, 1)]
