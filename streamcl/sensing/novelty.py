"""Novelty as a percentile: an input's distance from earlier ones, among their own distances."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import LARGEST, Doubles, Integers, Learner, State, evenly, survivors, widened

ROWS_MAX, ROWS_MIN = 1024, 64  # Of taught inputs, and of observed ones.
VALUES_MAX = 2**18  # Wide inputs get fewer rows.
RENEWAL_SHARE, RENEWAL_MAX = 1 / 8, 8192  # Inputs between renewals: a share of all so far.
WAIT_MAX = 100_000  # Inputs, before an observed one counts as normal.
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


class Novelty:
    """A reference sample of the taught and the observed inputs. Call `renew` from time to time.

    It is renewed by count, and the rest is worked out on first use, so asking changes nothing.
    """

    _order: Integers  # The first `_count` rows are in use, oldest first; the rest are free.
    _count: int

    def __init__(self, learner: Learner) -> None:
        self._learner, self._seen, self._due = learner, 0, INPUTS_MIN
        self._hold(np.empty((0, 0)), np.empty(0, np.int64), capacity=0)
        self._sample = (np.empty((0, 0)), np.empty((0, 0)))
        self._percentiles: tuple[int, Percentiles] | None = None

    def observe(self, row: Doubles) -> None:
        """Observed inputs are kept and thinned as the replay buffer's samples are."""
        if self._rows.shape[1] != len(row) or not len(self._order):
            (rows, born), most = self._held(), _rows_for(len(row)) - 1
            self._hold(widened(rows, len(row))[-most:], born[-most:], most + 1)
        order = self._order
        at = order[self._count]
        self._rows[at], self._born[at] = row, self._seen
        self._count += 1
        self._seen += 1
        if self._count == len(order):
            stays = survivors(self._born[order], self._seen, len(order), self._learner.options.seed)
            self._order = np.concatenate([order[stays], order[~stays]])
            self._count = int(stays.sum())
        self.renew()

    def renew(self) -> None:
        inputs = self._seen + self._learner.learned
        if inputs >= self._due:
            self._sample, self._percentiles = self._drawn(), None
            self._due = inputs + min(int(RENEWAL_SHARE * inputs) + 1, RENEWAL_MAX)

    def rank(self, x: Doubles) -> float | None:
        young = not sum(map(len, self._sample))
        if young or self._percentiles is None or self._percentiles[0] != len(x):
            sample = self._drawn() if young else self._sample
            taught, observed = (widened(part, len(x)) for part in sample)
            categorical = np.array([*self._learner.features.categorical.values()], np.int64)
            self._percentiles = len(x), Percentiles(taught, observed, categorical)
        return self._percentiles[1].rank(x)

    def state(self) -> State:
        (rows, born), (taught, observed) = self._held(), self._sample
        arrays = {"rows": rows, "born": born, "taught": taught.copy(), "observed": observed.copy()}
        return {"seen": self._seen, "due": self._due} | arrays

    def restore(self, state: State) -> None:
        self._seen, self._due = int(state["seen"]), int(state["due"])
        rows, taught, observed = (np.array(state[n], float) for n in ("rows", "taught", "observed"))
        capacity = _rows_for(rows.shape[-1]) if self._seen else 0
        columns = len(self._learner.features.names)
        if any(part.ndim != 2 or part.shape[1] > columns for part in (rows, taught, observed)):
            raise ValueError("its sample of inputs has the wrong shape")
        if len(rows) >= max(capacity, 1):
            raise ValueError("its sample of inputs is too long")
        self._hold(rows, state["born"], capacity)
        self._sample = taught, observed

    def _hold(self, rows: Doubles, born: Integers, capacity: int) -> None:
        self._rows, self._born = np.zeros((capacity, rows.shape[1])), np.zeros(capacity, np.int64)
        self._rows[: len(rows)], self._born[: len(rows)] = rows, born
        self._order = np.arange(capacity)
        self._count = len(rows)

    def _held(self) -> tuple[Doubles, Integers]:
        used = self._order[: self._count]
        return self._rows[used], self._born[used]

    def _drawn(self) -> tuple[Doubles, Doubles]:
        taught = self._learner.learned_inputs(_rows_for(len(self._learner.features.names)))
        rows, born = self._held()
        return taught, rows[born < self._seen - min(WAIT_SHARE * self._seen, WAIT_MAX)]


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


def _rows_for(columns: int) -> int:
    return min(max(VALUES_MAX // max(columns, 1), ROWS_MIN), ROWS_MAX)
