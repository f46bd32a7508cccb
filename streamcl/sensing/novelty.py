"""Novelty is a percentile: an input's distance from earlier ones, among their own distances.

A distance is the root mean square difference over the present features, to the nearest three rows.
"""

import math
from bisect import bisect_left
from functools import cache, partial
from typing import Any

import numpy as np

from streamcl.learner import Deferred, Learner, Loop, Work
from streamcl.numerics.arrays import Doubles, Floats, Integers, State, widened
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import entry
from streamcl.numerics.sampling import evenly, thin_in_place
from streamcl.schema.features import Features
from streamcl.sensing.backlog import row_bytes

ROWS_MAX, ROWS_MIN = 1024, 64  # Of taught inputs, and of observed ones.
VALUES_MAX = 2**18  # Wide inputs get fewer rows.
RENEWAL_SHARE, RENEWAL_MAX = 1 / 8, 8192  # Inputs between renewals: a share of all so far.
LAG_MAX = 256  # Inputs, from drawing a sample until it is in use. They share the work on it.
BUILD_STEPS = 32  # About how many that takes.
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
_NO_RANGES = np.empty((0, 2), np.int64)


class Novelty:
    """This is a reference sample of the taught and the observed inputs, to rank new ones by.

    It is renewed by count, and the rest is worked out on first use, so asking changes nothing.
    The next sample is drawn ahead of time, and each question takes a step of that work.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner, self._seen, self._due = learner, 0, INPUTS_MIN
        # The first `_held` of the observed inputs and of their numbers are in use, oldest first.
        self._rows, self._born, self._held = np.empty((0, 0)), np.empty(0, np.int64), 0
        self._sample = _Sample(np.empty((0, 0)), np.empty((0, 0)))
        self._next: _Sample | None = None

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
                places = np.arange(capacity)
                kept = thin_in_place(places, self._born, self._seen, capacity, seed)
                self._keep(places[:kept], rows.shape[1])
            self.renew()

    def renew(self, at_once: bool = False) -> None:
        """Draw the next sample, or put it to use, if enough inputs have come."""
        inputs = self._seen + self._learner.learned
        if inputs < self._due and not at_once:
            return
        period = min(int(RENEWAL_SHARE * inputs) + 1, RENEWAL_MAX)
        lag = min(period // 2, LAG_MAX)
        if at_once or inputs >= self._due + period - lag or not self._next:
            self._next, self._due = self._drawn(), self._due + lag
        if at_once or inputs >= self._due:
            self._sample, self._next, self._due = self._next, None, inputs + period - lag

    def ranks(self, xs: Doubles) -> list[float] | list[None]:
        sample, features = self._sample, self._learner.features
        if not (len(sample.taught) or len(sample.observed)):
            sample = self._drawn()
        if self._next:
            self._next.percentiles(features).advance(len(xs) * math.ceil(BUILD_STEPS / self.room()))
        percentiles = sample.percentiles(features).result()
        return percentiles.ranks(xs) if percentiles else [None] * len(xs)

    def state(self) -> State:
        held = {"rows": self._rows[: self._held].copy(), "born": self._born[: self._held].copy()}
        counts = {"seen": self._seen, "due": self._due, "next": self._next and self._next.state()}
        return counts | self._sample.state() | held

    def restore(self, state: State) -> None:
        self._seen, self._due = int(state["seen"]), int(state["due"])
        columns = len(self._learner.features.names)
        rows = _checked(state["rows"], columns)
        if len(rows) > min(_rows_for(rows.shape[1]) - 1, self._seen):
            raise ValueError("its sample of inputs is too long")
        self._rows, self._born = rows, np.array(state["born"], np.int64).reshape(len(rows))
        self._held, self._sample = len(rows), _Sample.from_state(state, columns)
        self._next = state["next"] and _Sample.from_state(state["next"], columns)

    def _keep(self, places: Integers, columns: int) -> None:
        """Keep these of the observed inputs, and number the rest of the room for inputs to come."""
        capacity, held = _rows_for(columns), len(places)
        kept, coming = widened(self._rows[places], columns), self._seen + np.arange(capacity - held)
        if self._rows.shape != (capacity, columns):
            self._rows = np.empty((capacity, columns))
        self._rows[:held], self._born, self._held = kept, np.r_[self._born[places], coming], held

    def _drawn(self) -> "_Sample":
        taught = self._learner.learned_inputs(_rows_for(len(self._learner.features.names)))
        has_waited = self._born[: self._held] < self._seen - min(WAIT_SHARE * self._seen, WAIT_MAX)
        return _Sample(taught, self._rows[: np.count_nonzero(has_waited)].copy())


class _Sample:
    """The inputs to rank by, each kind oldest first. They never change."""

    def __init__(self, taught: Doubles, observed: Doubles) -> None:
        self.taught, self.observed = taught, observed
        self._work: tuple[int, Deferred[Percentiles | None]] | None = None

    def percentiles(self, features: Features) -> Deferred["Percentiles | None"]:
        columns = len(features.names)
        if self._work is None or self._work[0] != columns:
            parts = widened(self.taught, columns), widened(self.observed, columns)
            categorical = np.array([*features.categorical.values()], np.int64)
            self._work = columns, Deferred(partial(Percentiles.of, *parts, categorical))
        return self._work[1]

    def state(self) -> State:
        return {"taught": self.taught.copy(), "observed": self.observed.copy()}

    @classmethod
    def from_state(cls, state: State, columns: int) -> "_Sample":
        return cls(_checked(state["taught"], columns), _checked(state["observed"], columns))


class Percentiles:
    """This ranks inputs by their distance from some `points`, which are [columns, count]."""

    def __init__(self, points: Floats, mean: Doubles, inverse: Doubles) -> None:
        self._points, self._mean, self._inverse = points, mean, inverse
        self._usual: list[float] = []
        self._squares = np.empty(points.shape[1], np.float32)  # Scratch.

    @classmethod
    def of(
        cls, taught: Doubles, observed: Doubles, categorical: Integers
    ) -> Work["Percentiles | None"]:
        seen, is_new = set[bytes](), np.empty(len(taught), bool)

        def flag_new(first: int, last: int) -> None:
            is_new[first:last] = [row not in seen for row in row_bytes(taught[first:last])]

        yield Loop(lambda i, j: seen.update(row_bytes(observed[i:j])), len(observed), 3)
        yield Loop(flag_new, len(taught), 4)
        taught = taught[is_new]  # An observed input that got a label is in both.
        rows = np.concatenate([taught, observed]).clip(-LARGEST, LARGEST)
        if len(rows) < INPUTS_MIN:
            return None
        mean, inverse = yield from _robust_scale(rows)
        yield None
        points = np.where(rows == rows, ((rows - mean) * inverse).clip(-CLIP, CLIP), 0)
        points[:, categorical], inverse[categorical] = rows[:, categorical], math.nan
        yield None
        percentiles = cls(np.ascontiguousarray(points.T, np.float32), mean, inverse)
        yield from percentiles._calibrate(rows, len(taught))
        return percentiles

    def _calibrate(self, rows: Doubles, taught: int) -> Work[None]:
        """Find the usual distances. The rows are first the `taught` ones, and then the observed."""
        places, usual = np.arange(len(rows)), self._usual
        later = places[(taught + len(rows)) // 2 :]
        at = evenly(np.concatenate([places[:taught], later]), CALIBRATING_ROWS)
        reach = int(CLOSE_SHARE * taught)
        close = at - reach, at + reach + 1
        too_new = np.ceil(taught + (1 - WAIT_SHARE) * (at - taught)), np.full(len(at), len(rows))
        passed_over = np.where(at < taught, close, too_new).T.astype(np.int64, order="C")
        yield Loop(
            lambda i, j: usual.extend(self._distances(rows[at[i:j]], passed_over[i:j])), len(at), 12
        )
        usual.sort()

        # A new input meets as few rows as a calibrating one does, or it would seem nearer.
        observed_share = (1 - WAIT_SHARE) * 3 / 4  # Calibrating rows are from the later half.
        kept = np.where(places < taught, 1 - 2 * CLOSE_SHARE, observed_share)
        self._points = self._points.compress((places * kept) % 1 < kept, axis=1)

    def ranks(self, xs: Doubles) -> list[float]:
        return [*map(self._rank, self._distances(xs, _NO_RANGES))]

    def _rank(self, distance: float) -> float:
        usual = self._usual
        if distance > usual[-1]:  # Still rising, so that the far and the very far are told apart.
            return 1 - usual[-1] / distance / (len(usual) + 1)
        below = bisect_left(usual, distance)
        lower = usual[below - 1] if below else 0.0
        between = (distance - lower) / (usual[below] - lower) if distance > lower else 0.0
        return (below + between) / (len(usual) + 1)

    def _distances(self, xs: Doubles, passed_over: Integers) -> list[float]:
        distances, scale = np.empty(len(xs)), (self._mean, self._inverse)
        measure_distances(self._points, *scale, xs, passed_over, self._squares, distances)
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
    """Each row's distance from `points`, [columns, count], less any range that is `passed_over`.

    `inverse` is NaN for a column of categories, and `squares` is scratch space.
    """
    count = np.uint64(points.shape[1])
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
        if len(passed_over):
            squares[max(passed_over[i, 0], 0) : passed_over[i, 1]] = math.inf
        first = second = third = np.float32(math.inf)
        for place in range(count):
            square = squares[place]
            if square < third:
                third, second = max(second, square), min(second, max(first, square))
                first = min(first, square)
        distances[i] = math.sqrt((first + second + third) / 3 / max(present, 1))


def _robust_scale(rows: Doubles) -> Work[tuple[Doubles, Doubles]]:
    """Each column's mean, and 1 / its standard deviation."""
    yield None
    ordered, count = rows.T.copy(), (rows == rows).sum(axis=0)
    yield Loop(lambda first, last: ordered[first:last].sort(), len(ordered), 3)
    tail = np.ceil(TAIL * count).astype(int) * (count > 2)
    low, high = np.take_along_axis(ordered.T, np.array([tail, count - 1 - tail]), axis=0)
    # A column that hardly ever moves keeps its tails, since they are all that it has.
    values = np.where(low < high, rows.clip(low, high), rows)
    yield None
    shares = 1 / np.maximum(count, 1)
    mean = np.nansum(values * shares, axis=0)
    yield None
    spread = np.sqrt(np.nansum((values - mean) ** 2 * shares, axis=0))
    return mean, (count > 0) / np.maximum(spread, np.maximum(1e-9 * abs(mean), 1 / LARGEST))


def _checked(stored: Any, columns: int) -> Doubles:
    rows = np.array(stored, float)
    if rows.ndim != 2 or rows.shape[1] > columns:
        raise ValueError("its sample of inputs has the wrong shape")
    return rows


@cache
def _rows_for(columns: int) -> int:
    return min(max(VALUES_MAX // max(columns, 1), ROWS_MIN), ROWS_MAX)
