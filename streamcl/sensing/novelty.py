"""Novelty as a percentile: an input's distance from earlier ones, among their own distances."""

import math
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles, Integers, State, widened
from streamcl.numerics.bounds import LARGEST
from streamcl.numerics.sampling import evenly, survivors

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

    def __init__(self, learner: Learner) -> None:
        self._learner, self._seen, self._due = learner, 0, INPUTS_MIN
        self._observed: list[tuple[int, Doubles]] = []  # Each with its number, oldest first.
        self._sample = (np.empty((0, 0)), np.empty((0, 0)))
        self._percentiles: tuple[int, Percentiles | None] | None = None

    def observe(self, row: Doubles) -> None:
        """Observed inputs are kept and thinned as the replay buffer's samples are."""
        kept, capacity = self._observed, _rows_for(len(row))
        if kept and len(kept[0][1]) != len(row):
            kept[:] = [(born, widened(each, len(row))) for born, each in kept[1 - capacity :]]
        kept.append((self._seen, row.copy()))
        self._seen += 1
        if len(kept) == capacity:
            stays = survivors(self._born(), self._seen, capacity, self._learner.options.seed)
            kept[:] = compress(kept, stays.tolist())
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
            self._percentiles = len(x), Percentiles.of(taught, observed, categorical)
        percentiles = self._percentiles[1]
        return percentiles.rank(x) if percentiles else None

    def state(self) -> State:
        taught, observed = (part.copy() for part in self._sample)
        arrays = {"rows": self._rows(), "born": self._born(), "taught": taught}
        return {"seen": self._seen, "due": self._due} | arrays | {"observed": observed}

    def restore(self, state: State) -> None:
        self._seen, self._due = int(state["seen"]), int(state["due"])
        rows, taught, observed = (np.array(state[n], float) for n in ("rows", "taught", "observed"))
        columns = len(self._learner.features.names)
        if any(part.ndim != 2 or part.shape[1] > columns for part in (rows, taught, observed)):
            raise ValueError("its sample of inputs has the wrong shape")
        if len(rows) > min(_rows_for(rows.shape[1]) - 1, self._seen):
            raise ValueError("its sample of inputs is too long")
        self._observed = list(zip(map(int, state["born"]), rows, strict=True))
        self._sample = taught, observed

    def _born(self) -> Integers:
        return np.array([born for born, _ in self._observed], np.int64)

    def _rows(self) -> Doubles:
        return np.array([row for _, row in self._observed] or np.empty((0, 0)))

    def _drawn(self) -> tuple[Doubles, Doubles]:
        taught = self._learner.learned_inputs(_rows_for(len(self._learner.features.names)))
        wait = min(WAIT_SHARE * self._seen, WAIT_MAX)
        return taught, self._rows()[self._born() < self._seen - wait]


class Percentiles:
    """The first `taught` rows were taught and the rest observed, each in order of time."""

    def __init__(self, rows: Doubles, taught: int, categorical: Integers) -> None:
        self._rows, self._categorical = rows, categorical
        self._mean, self._inverse = _robust_scale(rows)
        self._inverse[categorical] = 0
        self._points = np.nan_to_num(self._standard(rows))
        self._squared = self._points**2

        places = np.arange(len(rows))
        later = places[(taught + len(rows)) // 2 :]
        chosen = evenly(np.concatenate([places[:taught], later]), CALIBRATING_ROWS)
        at = chosen[:, None]
        close = abs(places - at) <= CLOSE_SHARE * taught
        too_new = places - taught >= (1 - WAIT_SHARE) * (at - taught)
        self._usual = np.sort(self._distances(rows[chosen], np.where(at < taught, close, too_new)))

        # A new input meets as few rows as a calibrating one does, or it would seem nearer.
        observed_share = (1 - WAIT_SHARE) * 3 / 4  # Calibrating rows are from the later half.
        kept = np.where(places < taught, 1 - 2 * CLOSE_SHARE, observed_share)
        self._passed_over = ((places * kept) % 1 >= kept)[None]

    @classmethod
    def of(cls, taught: Doubles, observed: Doubles, categorical: Integers) -> "Percentiles | None":
        both = set(map(bytes, observed))
        taught = taught[np.array([bytes(row) not in both for row in taught], bool)]
        rows = np.concatenate([taught, observed]).clip(-LARGEST, LARGEST)
        return cls(rows, len(taught), categorical) if len(rows) >= INPUTS_MIN else None

    def rank(self, x: Doubles) -> float:
        distance, usual = self._distances(x[None], self._passed_over)[0], self._usual
        if distance > usual[-1]:  # Still rising, so that the far and the very far are told apart.
            return float(1 - usual[-1] / distance / (len(usual) + 1))
        below = int(np.searchsorted(usual, distance))
        lower = usual[below - 1] if below else 0.0
        between = (distance - lower) / (usual[below] - lower) if distance > lower else 0.0
        return float((below + between) / (len(usual) + 1))

    def _standard(self, xs: Doubles) -> Doubles:
        standard: Doubles = (xs.clip(-LARGEST, LARGEST) - self._mean) * self._inverse
        return standard.clip(-CLIP, CLIP)

    def _distances(self, xs: Doubles, passed_over: NDArray[np.bool_]) -> Doubles:
        """The root mean square over the present features, to the nearest few rows."""
        points, squared, present = self._points, self._squared, ~np.isnan(xs)
        at = np.where(present, self._standard(xs), 0)
        squares = (at**2).sum(axis=1, keepdims=True) - 2 * at @ points.T + present @ squared.T
        for column in self._categorical.tolist():
            differ = xs[:, [column]] != self._rows[:, column]
            squares += MISMATCH * (differ & present[:, [column]])
        squares[passed_over] = math.inf
        nearest = np.partition(squares, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS].mean(axis=1)
        distances: Doubles = np.sqrt(nearest.round(9).clip(0) / present.sum(axis=1).clip(1))
        return distances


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


def _rows_for(columns: int) -> int:
    return min(max(VALUES_MAX // max(columns, 1), ROWS_MIN), ROWS_MAX)
