"""A candidate is a second linear model, which is fitted beside the live one and may replace it.

It has fresh anchors, and features that are weighted by each input's mean squared gradient in the
live model, as in "Mechanism of feature learning in deep fully connected networks and kernel
machines that recursively learn features". It absorbs the replay buffer faster than samples come,
in one round for each of the live model's blocks. Once it has caught up, the two are compared by
their leave-one-out errors.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamcl.learner import replay_buffer
from streamcl.learner.anchors import Anchors, has_left, robust_statistics, running_anchors
from streamcl.learner.deferred import Work
from streamcl.learner.kernel.entries import lay_out
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.least_squares import LeastSquares
from streamcl.learner.linear_head import Head
from streamcl.learner.random_features import Projection
from streamcl.numerics.arrays import Doubles, Floats, Integers, State
from streamcl.numerics.bounds import LARGEST
from streamcl.numerics.jit import reference_to
from streamcl.numerics.sampling import evenly

ROUND_BLOCKS = 4  # A round absorbs so many blocks' worth of the buffer.
JUDGED_ROUNDS, JUDGED_BLOCKS = 4, 2  # Each of these rounds judges so many blocks' worth.
ADDED_ROWS, GRADIENT_ROWS, RECENT_ROWS = 128, 256, 512
# A candidate must have under this share of the live model's squared errors. For a smaller gain,
# its narrower features would only make unseen inputs look familiar.
ERROR_SHARE = 0.9
ERROR_WEIGHT, POWER, RELEVANCE_MIN = 2.0, 1.5, 1e-3


class Candidate(NamedTuple):
    """A candidate between two rounds."""

    anchors: Anchors
    relevance: Doubles  # Of each column, at most 1.
    posterior: LeastSquares
    until: int = 0  # It has the buffer's samples that were born before this.
    judged: int = 0  # Rounds.
    advantage: float = 0.0  # `ERROR_SHARE` of the live model's squared errors, less its own.

    def state(self) -> State:
        columns = np.array([*self.anchors, self.relevance])
        progress = [self.until, self.judged, self.advantage]
        return {"columns": columns, "posterior": self.posterior.share(), "progress": progress}

    @classmethod
    def from_state(cls, state: State, width: int) -> "Candidate":
        """Undo `state`. Raises ValueError, or the error of a missing or mistyped part."""
        centred, centre, inverse, relevance = np.array(state["columns"], float)
        anchors, posterior = Anchors(centred > 0, centre, inverse), LeastSquares(width)
        posterior.restore(state["posterior"])
        until, judged, advantage = state["progress"]
        return cls(anchors, relevance, posterior, int(until), int(judged), float(advantage))


Round = Callable[[], Work[Candidate]]
"""The work of a round. It has copied whatever may change before the next."""


def first_round(live: Head, posterior: LeastSquares, columns: int, block: int) -> Round:
    """Propose a candidate. A column that has left its statistics takes the latest samples'."""
    arrays, past = live.arrays, live.arrays.replay.samples
    centred, centre, inverse = running_anchors(arrays, 0, int(arrays.learned[0]))
    latest, samples = arrays.latest.x.copy(), past.rows(_to_judge(arrays, block, GRADIENT_ROWS))
    goals, scales, live = live.goals(samples.x, samples.y), live.scales(), _copied(live)

    def work() -> Work[Candidate]:
        linear, (median, spread) = live.arrays.linear, robust_statistics(latest)
        yield None
        is_unknown = has_left(median, spread, linear.centre[0], linear.inverse[0])
        moved = is_unknown | has_left(median, spread, centre, inverse)
        anchors = Anchors(centred, np.where(moved, median, centre), inverse.copy())
        anchors.inverse[moved] = 1 / spread[moved]
        squares = yield from live.squared_gradients(samples.x, samples.y, scales)
        errors = yield from live.left_out(posterior, samples.x, goals)
        gaps = abs(samples.x.clip(-LARGEST, LARGEST) - anchors.centre) * anchors.inverse
        yield None
        relevance = _relevance(squares, abs(errors * scales).sum(axis=1), np.fmax(gaps, 0))
        relevance[is_unknown] = 1
        yield None
        anchors = Anchors._make(part[:columns] for part in anchors)
        return Candidate(anchors, relevance[:columns], LeastSquares(posterior.width))

    return work


def next_round(
    candidate: Candidate, live: Head, posterior: LeastSquares, projection: Projection, block: int
) -> Round:
    """Absorb more of the buffer, and judge if that is all. `posterior` lacks the last block."""
    past, held = live.arrays.replay.samples, replay_buffer.held(live.arrays.replay)
    learned, born = int(live.arrays.learned[0]), past.born.item
    rows = held[bisect_left(held, candidate.until, key=born) :][: ROUND_BLOCKS * block + 1]
    until, judged = learned, rows[:0]
    if len(rows) > ROUND_BLOCKS * block:
        until, rows = born(rows[-1]), rows[:-1]
    else:
        judged = _to_judge(live.arrays, block, JUDGED_ROUNDS * JUDGED_BLOCKS * block)
        judged = judged[candidate.judged :: JUDGED_ROUNDS]
    xs, judged_xs, scales = past.x[rows], past.x[judged], live.scales()
    goals, judged_goals = live.goals(xs, past.y[rows]), live.goals(judged_xs, past.y[judged])
    live = _copied(live)

    def work() -> Work[Candidate]:
        own, fitted = _copied(live, live.arrays.linear.projection.copy()), candidate.posterior
        set_anchors(own.arrays, candidate.anchors)
        yield None
        projection.weigh(candidate.relevance, own.arrays.linear.projection)
        weights = own.arrays.linear.weights[0]
        for first in range(0, len(xs), ADDED_ROWS):
            part = slice(first, first + ADDED_ROWS)
            if np.isnan(goals[part]).any():  # A missing target counts as what it expects.
                yield from fitted.solving(weights)
            fitted = yield from own.adding(fitted, xs[part], goals[part])
        if until < learned:
            return candidate._replace(posterior=fitted, until=until)
        yield from fitted.solving(weights)
        theirs = yield from live.left_out(posterior, judged_xs, judged_goals)
        ours = yield from own.left_out(fitted, judged_xs, judged_goals)
        advantage = candidate.advantage + float(
            ((ERROR_SHARE * theirs**2 - ours**2) * scales**2).sum()
        )
        return Candidate(*candidate[:2], fitted, until, candidate.judged + 1, advantage)

    return work


def set_anchors(arrays: Arrays, anchors: Anchors) -> None:
    """Give the first head these anchors. Columns that have come since have none."""
    for name, values in anchors._asdict().items():
        row = getattr(arrays.linear, name)[0]
        row[: len(values)], row[len(values) :] = values, 0


def _to_judge(arrays: Arrays, block: int, count: int) -> Integers:
    """Pick rows of the buffer from before the last block: half of all, and half of the recent."""
    held, born = replay_buffer.held(arrays.replay), arrays.replay.samples.born.item
    rows = held[: bisect_left(held, arrays.learned[0] - block, key=born)]
    return np.concatenate([evenly(rows, count // 2), evenly(rows[-RECENT_ROWS:], count // 2)])


def _relevance(squares: Doubles, errors: Doubles, gaps: Doubles) -> Doubles:
    """Rate each column by its squared gradients, and by how the errors grow with its `gaps`.

    Inputs that matter only together have no gradient until some feature has both. But the errors
    are then largest where they are far from their centres. A column that is unused counts in full.
    """
    count, gaps = max(len(errors), 1), np.log1p(gaps)
    errors, gaps = errors - errors.sum() / count, gaps - gaps.sum(axis=0) / count
    norms = np.sqrt((errors**2).sum() * np.einsum("rc,rc->c", gaps, gaps))
    correlations = np.einsum("r,rc->c", errors, gaps).clip(0) / norms.clip(1 / LARGEST)
    relevance = squares / (squares.max(initial=0) or 1) + ERROR_WEIGHT * correlations**2
    return np.where(squares > 0, relevance**POWER, 1).clip(RELEVANCE_MIN, 1)


def _copied(head: Head, projection: Floats | None = None) -> Head:
    linear = head.arrays.linear
    copies = {name: getattr(linear, name).copy() for name in (*Anchors._fields, "weights")}
    copies["projection"] = linear.projection if projection is None else projection
    arrays = head.arrays._replace(linear=linear._replace(**copies))
    return Head(arrays, reference_to(arrays, lay_out), 0)
