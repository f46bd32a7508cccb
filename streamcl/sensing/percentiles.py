"""Novelty as a percentile: an input's distance from earlier ones, among their own distances."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.arrays import Doubles, Integers
from streamcl.learner.kernel.scaling import LARGEST

INPUTS_MIN = 16  # Before which there is no percentile.
CALIBRATING_ROWS = 256
NEIGHBOURS = 3
# A calibrating row must stand to the others as a new input does. Taught rows that are close in time
# are nearly equal, so one is not compared with those within this share of the sample.
CLOSE_SHARE = 1 / 64
# An observed input counts as normal only after a wait of this share of the stream, or a lasting
# fault would at once be so. A calibrating row looks as far back, so usual drift is not novel.
WAIT_SHARE = 1 / 4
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
        self._rows, self._taught = rows, len(taught)

    def rank(self, x: Doubles) -> float | None:
        if self._size < INPUTS_MIN:
            return None
        distance, usual = self._distances(x[None], self._passed_over)[0], self._usual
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
        places = np.arange(self._size)
        taught, observed = places[: self._taught], places[self._taught :]
        chosen = evenly(np.concatenate([taught, observed[len(observed) // 2 :]]), CALIBRATING_ROWS)
        at = chosen[:, None]
        close = abs(places - at) <= CLOSE_SHARE * self._taught
        too_new = places - self._taught >= (1 - WAIT_SHARE) * (at - self._taught)
        return np.sort(
            self._distances(self._rows[chosen], np.where(at < self._taught, close, too_new))
        )

    @cached_property
    def _passed_over(self) -> NDArray[np.bool_]:
        """A new input meets as few rows as a calibrating one does, or it would seem nearer."""
        places = np.arange(self._size)
        observed_share = (1 - WAIT_SHARE) * 3 / 4  # Calibrating rows are from the later half.
        kept = np.where(places < self._taught, 1 - 2 * CLOSE_SHARE, observed_share)
        return ((places * kept) % 1 >= kept)[None]

    def _standard(self, xs: Doubles) -> Doubles:
        mean, inverse = self._scale
        standard: Doubles = ((xs.clip(-LARGEST, LARGEST) - mean) * inverse).clip(-CLIP, CLIP)
        return standard

    def _distances(self, xs: Doubles, passed_over: NDArray[np.bool_]) -> Doubles:
        """The root mean square over the present features, to the nearest few rows."""
        (points, squared), present = self._points, ~np.isnan(xs)
        at = np.where(present, self._standard(xs), 0)
        squares = (at**2).sum(axis=1, keepdims=True) - 2 * at @ points.T + present @ squared.T
        for column in self._categorical.tolist():
            differ = xs[:, [column]] != self._rows[:, column]
            squares += MISMATCH * (differ & present[:, [column]])
        squares[passed_over] = math.inf
        nearest = np.partition(squares, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS].mean(axis=1)
        distances: Doubles = np.sqrt(nearest.round(9).clip(0) / present.sum(axis=1).clip(1))
        return distances


def evenly(numbers: Integers, most: int) -> Integers:
    count = min(most, len(numbers))
    return numbers[np.arange(count) * len(numbers) // max(count, 1)]
