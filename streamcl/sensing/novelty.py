"""Novelty is a percentile: an input's distance from earlier ones, among their own distances.

A distance is the root mean square difference over the present features, to the nearest three rows.
"""

import math
from bisect import bisect_left
from functools import cache

import numpy as np

from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles, Floats, Integers, State, widened
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import entry
from streamcl.numerics.sampling import evenly, survivors

ROWS_MAX, ROWS_MIN = 1024, 64  # Of taught inputs, and of observed ones.
VALUES_MAX = 2**18  # Wide inputs get fewer rows.
RENEWAL_SHARE, RENEWAL_MAX = 1 / 8, 8192  # Inputs between renewals: a share of all so far.
WAIT_MAX = 100_000  # Inputs, before an observed one counts as normal.
INPUTS_MIN = 16  # Before which there is no percentile.
CALIBRATING_ROWS = 256
# A calibrating row must stand to the others as a new input does. Taught rows that are close in time
# are nearly equal, so one is not compared with those within this share of the sample.
CLOSE_SHARE = 1 / 64
# An observed input counts as normal only after a wait of this share of the stream, or a lasting
# fault would at once be so. A calibrating row looks as far back, so usual drift is not novel.
WAIT_SHARE = 1 / 4
TAIL = 0.01  # Of the values at each end, which do not count toward a column's spread.
CLIP = 20.0  # Standard deviations.
MISMATCH = 4.0  # The squared distance between two categories.


class Novelty:
    """This is a reference sample of the taught and the observed inputs, to rank new ones by.

    It is renewed by count, and the rest is worked out on first use, so asking changes nothing.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner, self._seen, self._due = learner, 0, INPUTS_MIN
        # The first `_held` of the observed inputs and of their numbers are in use, oldest first.
        self._rows, self._born, self._held = np.empty((0, 0)), np.empty(0, np.int64), 0
        self._sample = (np.empty((0, 0)), np.empty((0, 0)))
        self._percentiles: tuple[int, Percentiles | None] | None = None

    def room(self) -> int:
        """How many inputs may be ranked, and then observed, before the sample is renewed."""
        return max(self._due - self._seen - self._learner.learned, 1)

    def observe(self, rows: Doubles) -> None:
        """Observed inputs are kept and thinned as the replay buffer's samples are."""
        capacity, seed = _rows_for(rows.shape[1]), self._learner.options.seed
        while len(rows):
            if self._rows.shape != (capacity, rows.shape[1]):
                self._keep(np.arange(self._held)[1 - capacity :], rows.shape[1])
            held, count = self._held, min(len(rows), capacity - self._held)
            self._rows[held : held + count] = rows[:count]
            self._seen, self._held, rows = self._seen + count, held + count, rows[count:]
            if self._held == capacity:
                stays = survivors(self._born, self._seen, capacity, seed)
                self._keep(np.flatnonzero(stays), rows.shape[1])
            self.renew()

    def renew(self, at_once: bool = False) -> None:
        """Draw the sample again if enough inputs have come."""
        inputs = self._seen + self._learner.learned
        if at_once or inputs >= self._due:
            self._sample, self._percentiles = self._drawn(), None
            self._due = inputs + min(int(RENEWAL_SHARE * inputs) + 1, RENEWAL_MAX)

    def ranks(self, xs: Doubles) -> list[float] | list[None]:
        young, columns = not (len(self._sample[0]) or len(self._sample[1])), xs.shape[1]
        if young or self._percentiles is None or self._percentiles[0] != columns:
            sample = self._drawn() if young else self._sample
            taught, observed = (widened(part, columns) for part in sample)
            categorical = np.array([*self._learner.features.categorical.values()], np.int64)
            self._percentiles = columns, Percentiles.of(taught, observed, categorical)
        percentiles = self._percentiles[1]
        return percentiles.ranks(xs) if percentiles else [None] * len(xs)

    def state(self) -> State:
        taught, observed = (part.copy() for part in self._sample)
        held = {"rows": self._rows[: self._held].copy(), "born": self._born[: self._held].copy()}
        return {"seen": self._seen, "due": self._due, "taught": taught, "observed": observed} | held

    def restore(self, state: State) -> None:
        self._seen, self._due = int(state["seen"]), int(state["due"])
        rows, taught, observed = (np.array(state[n], float) for n in ("rows", "taught", "observed"))
        columns = len(self._learner.features.names)
        if any(part.ndim != 2 or part.shape[1] > columns for part in (rows, taught, observed)):
            raise ValueError("its sample of inputs has the wrong shape")
        if len(rows) > min(_rows_for(rows.shape[1]) - 1, self._seen):
            raise ValueError("its sample of inputs is too long")
        self._rows, self._born = rows, np.array(state["born"], np.int64).reshape(len(rows))
        self._held, self._sample = len(rows), (taught, observed)

    def _keep(self, places: Integers, columns: int) -> None:
        """Keep these of the observed inputs, and number the rest of the room for inputs to come."""
        capacity, held = _rows_for(columns), len(places)
        kept, coming = widened(self._rows[places], columns), self._seen + np.arange(capacity - held)
        if self._rows.shape != (capacity, columns):
            self._rows = np.empty((capacity, columns))
        self._rows[:held], self._born, self._held = kept, np.r_[self._born[places], coming], held

    def _drawn(self) -> tuple[Doubles, Doubles]:
        taught = self._learner.learned_inputs(_rows_for(len(self._learner.features.names)))
        has_waited = self._born[: self._held] < self._seen - min(WAIT_SHARE * self._seen, WAIT_MAX)
        return taught, self._rows[: self._held][has_waited]


class Percentiles:
    """This ranks inputs among rows in order of time: first the `taught` ones, then the observed."""

    def __init__(self, rows: Doubles, taught: int, categorical: Integers) -> None:
        self._mean, self._inverse = _robust_scale(rows)
        points = np.nan_to_num(((rows - self._mean) * self._inverse).clip(-CLIP, CLIP))
        points[:, categorical], self._inverse[categorical] = rows[:, categorical], math.nan
        self._points = np.ascontiguousarray(points.T, np.float32)

        places = np.arange(len(rows))
        later = places[(taught + len(rows)) // 2 :]
        at = evenly(np.concatenate([places[:taught], later]), CALIBRATING_ROWS)
        reach = int(CLOSE_SHARE * taught)
        close = at - reach, at + reach + 1
        too_new = np.ceil(taught + (1 - WAIT_SHARE) * (at - taught)), np.full(len(at), len(rows))
        passed_over = np.where(at < taught, close, too_new).T.astype(np.int64, order="C")
        self._usual = sorted(self._distances(rows[at], passed_over))

        # A new input meets as few rows as a calibrating one does, or it would seem nearer.
        observed_share = (1 - WAIT_SHARE) * 3 / 4  # Calibrating rows are from the later half.
        kept = np.where(places < taught, 1 - 2 * CLOSE_SHARE, observed_share)
        self._points = np.ascontiguousarray(self._points[:, (places * kept) % 1 < kept])

    @classmethod
    def of(cls, taught: Doubles, observed: Doubles, categorical: Integers) -> "Percentiles | None":
        both = set(map(bytes, observed))
        taught = taught[np.array([bytes(row) not in both for row in taught], bool)]
        rows = np.concatenate([taught, observed]).clip(-LARGEST, LARGEST)
        return cls(rows, len(taught), categorical) if len(rows) >= INPUTS_MIN else None

    def ranks(self, xs: Doubles) -> list[float]:
        return [*map(self._rank, self._distances(xs, np.zeros((len(xs), 2), np.int64)))]

    def _rank(self, distance: float) -> float:
        usual = self._usual
        if distance > usual[-1]:  # Still rising, so that the far and the very far are told apart.
            return 1 - usual[-1] / distance / (len(usual) + 1)
        below = bisect_left(usual, distance)
        lower = usual[below - 1] if below else 0.0
        between = (distance - lower) / (usual[below] - lower) if distance > lower else 0.0
        return (below + between) / (len(usual) + 1)

    def _distances(self, xs: Doubles, passed_over: Integers) -> list[float]:
        squares, distances = np.empty(self._points.shape[1], np.float32), np.empty(len(xs))
        measure_distances(
            self._points, self._mean, self._inverse, xs, passed_over, squares, distances
        )
        listed: list[float] = distances.tolist()
        return listed


@entry
def measure_distances(
    points: Floats,
    mean: Doubles,
    inverse: Doubles,
    xs: Doubles,
    passed_over: Integers,
    squares: Floats,
    distances: Doubles,
) -> None:
    """Each row's distance from `points`, [columns, count], less its own range of `passed_over`.

    `inverse` is NaN for a column of categories, and `squares` is scratch space.
    """
    count = np.uint64(len(squares))
    for i in range(len(xs)):
        present = 0
        for place in range(count):
            squares[place] = 0
        for column in range(len(points)):
            value, others = bounded(xs[i, column], LARGEST), points[column]
            if math.isnan(xs[i, column]):
                continue
            present += 1
            if math.isnan(inverse[column]):
                for place in range(count):
                    squares[place] += np.float32(MISMATCH * (others[place] != np.float32(value)))
                continue
            z = np.float32(bounded((value - mean[column]) * inverse[column], CLIP))
            for place in range(count):
                squares[place] += (z - others[place]) * (z - others[place])
        for at in range(max(passed_over[i, 0], 0), min(passed_over[i, 1], len(squares))):
            squares[at] = math.inf
        first = second = third = np.float32(math.inf)
        for place in range(count):
            square = squares[place]
            if square < third:
                third, second = max(second, square), min(second, max(first, square))
                first = min(first, square)
        distances[i] = math.sqrt((first + second + third) / 3 / max(present, 1))


def _robust_scale(rows: Doubles) -> tuple[Doubles, Doubles]:
    """Each column's mean, and 1 / its standard deviation."""
    ordered, count = np.sort(rows, axis=0), (~np.isnan(rows)).sum(axis=0)
    tail = np.ceil(TAIL * count).astype(int) * (count > 2)
    low, high = np.take_along_axis(ordered, np.array([tail, count - 1 - tail]), axis=0)
    # A column that hardly ever moves keeps its tails, since they are all that it has.
    values = np.where(low < high, rows.clip(low, high), rows)
    shares = 1 / np.maximum(count, 1)
    mean = np.nansum(values * shares, axis=0)
    spread = np.sqrt(np.nansum((values - mean) ** 2 * shares, axis=0))
    return mean, (count > 0) / np.maximum(spread, np.maximum(1e-9 * abs(mean), 1 / LARGEST))


@cache
def _rows_for(columns: int) -> int:
    return min(max(VALUES_MAX // max(columns, 1), ROWS_MIN), ROWS_MAX)
