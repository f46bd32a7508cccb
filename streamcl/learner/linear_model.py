"""The linear model is Bayesian regression on random features: the predictor that forgets nothing.

Its posterior is exact, holds no sample, and does not depend on their order. `kernel.linear`
predicts with it, and this module has it absorb the latest samples in blocks that fall due by count.
A block is worked in while the next one's samples come, and shows at a fixed count after its end.

The features must never change, so the inputs are scaled by anchors: copies of the running
statistics. `refit` renews them and builds the posterior again, which is done while all of a head's
samples are among the latest. A column that has been constant or absent has added nothing to any
feature, so it can be anchored later.
"""

import copy
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from streamcl.learner.deferred import Deferred, Loop, Work, finished
from streamcl.learner.kernel.arrays import FREE, Samples
from streamcl.learner.kernel.entries import admit_rows, answer_rows, fill_panels
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.least_squares import LeastSquares
from streamcl.learner.random_features import Projection
from streamcl.learner.rare_classes import rare_class_terms
from streamcl.learner.relabelling import fold_in_place
from streamcl.numerics.arrays import Doubles, Floats, Integers, State
from streamcl.numerics.bounds import LARGEST, ROUNDING
from streamcl.numerics.sampling import evenly
from streamcl.schema.features import Features
from streamcl.schema.options import Options

ANCHORED_AT = 256  # Samples, after which a head's anchors stay.
ANCHOR_VALUES_MIN = 32  # Of a column that comes late or seldom.
UNITS_RATIO = 100.0  # The features tolerate a spread that is wrong by this factor.
JUDGED_ROWS = 512  # Whose leave-one-out error chooses between two fits.
BLOCK_SHARE, BLOCK_MAX = 16, 64  # A block is this many times fewer than the samples so far.
LAG_SHARE = 9 / 16  # Of a block. A longer lag makes shorter steps, and staler answers.
FILL_STEPS, BLOCK_STEPS = 2, 36  # Of finding a block's features, and of all the work on it.


def linear_values(options: Options, features: Features, outputs: int, heads: int) -> int:
    """Count the numbers that the linear model holds."""
    inputs, width = len(features.numeric) + len(features.categories), options.random_features
    return width * (inputs + heads * (width // 2 + 2 * outputs))


def output_counts(arrays: Arrays, ys: Doubles) -> Integers:
    """Count the labels of each class, or those that have each target."""
    if arrays.config.regression:
        return np.asarray(np.count_nonzero(~np.isnan(ys), axis=0))
    return np.bincount(ys[:, 0].astype(int), minlength=len(arrays.scores.taught))


class _Block(NamedTuple):
    """One head's samples that are being absorbed. It is stored by the fields' names."""

    numbers: Integers
    goals: Floats


class _Solution(NamedTuple):
    """A posterior, and what the kernels need of it."""

    posterior: LeastSquares
    weights: Floats
    whitening: Floats


class LinearModel:
    """The linear model's posteriors, one for each head that has absorbed samples."""

    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self.posteriors: dict[int, LeastSquares] = {}
        self.absorbed = 0  # How many of the learned samples, with those in `_blocks`.
        self._start = 0  # The count of learned samples when the newest head was added.
        self._blocks: dict[int, _Block] = {}
        self._work: Deferred[dict[int, _Solution]] | None = None
        self._pace = 0  # Steps of it for each sample.

    def room(self, learned: int) -> int:
        """Count the samples that may be learned before a block ends, or is to show."""
        room = self._block(learned) - (learned - self._start) % self._block(learned)
        return min(room, self.absorbed + self._lag() - learned) if self._blocks else room

    def advance(self, samples: int) -> None:
        """Do so many samples' share of the work on the last block. No answer changes."""
        if self._work:
            self._work.advance(samples * self._pace)

    def maintain(self, arrays: Arrays, reference: Arrays) -> None:
        learned = int(arrays.learned[0])
        if (learned - self._start) % self._block(learned) == 0:
            self._end_block(arrays, reference)
        if learned >= self.absorbed + self._lag():
            self._finish(arrays)

    def resume(self, arrays: Arrays, reference: Arrays) -> None:
        """Begin the work on the last block, or begin it again in new arrays."""
        work = partial(_absorbing, arrays, reference, dict(self.posteriors), self._blocks)
        self._work = Deferred(work) if self._blocks else None
        left = self.absorbed + self._lag() - int(arrays.learned[0])
        self._pace = math.ceil(len(self._blocks) * BLOCK_STEPS / max(left, 1))

    def begin_head(self, arrays: Arrays) -> None:
        """Make the blocks small again, for a head that knows nothing."""
        self._finish(arrays)
        self._start = int(arrays.learned[0])

    def absorb(self, arrays: Arrays, reference: Arrays) -> None:
        """Take in all the samples that wait, at once."""
        self._end_block(arrays, reference)
        self._finish(arrays)

    def refit(self, arrays: Arrays, reference: Arrays, head: int, xs: Doubles, ys: Doubles) -> None:
        """Anchor the head at the running statistics, and fit it anew to these samples alone."""
        _anchor_all(arrays, head, len(xs))
        if self.posteriors.keys() <= {head}:  # All heads share the projection.
            usual = arrays.inputs.samples[head] >= len(xs) / 2
            self._projection.redraw(1 + int(arrays.encoding.first_row[usual].max(initial=0)))
        blank = LeastSquares(len(arrays.work.features))
        goals = _goals(arrays, reference, head, xs, ys)
        self.posteriors[head] = finished(_adding(arrays, reference, head, blank, xs, goals))
        self.publish(arrays, head)

    def recount(self, learned: int) -> None:
        """Take a new count of the learned samples, none of which waits."""
        self.absorbed, self._start = learned, min(self._start, learned)

    def adjust(self, arrays: Arrays, reference: Arrays, samples: Samples, sign: int) -> None:
        """Add samples to the sums or take them out: A <- A + sign H'H and B <- B + sign H'Y."""
        linear = arrays.linear
        for head in self.posteriors.keys() & set(samples.head.tolist()):
            own, posterior = samples.rows(samples.head == head), self.posteriors[head]
            features, goals = _matrices(posterior, arrays, reference, head, own)
            factor, targets = posterior.matrices(goals.shape[1])
            try:
                lower = np.linalg.cholesky(factor.T @ factor + sign * features.T @ features)
            except np.linalg.LinAlgError:  # They were absorbed as other features, or not at all.
                continue
            sums = factor.T @ targets + sign * features.T @ goals
            posterior.assign(lower.T.astype(float), np.linalg.solve(lower, sums).astype(float))
            linear.samples[head] += sign * len(own.y)
            linear.taught[head] += sign * output_counts(arrays, own.y)
            self.publish(arrays, head)

    def leave_one_out(self, arrays: Arrays, reference: Arrays, samples: Samples) -> float:
        """Sum the absolute residuals of absorbed samples, each divided by 1 - its leverage."""
        total, samples = 0.0, samples.rows(evenly(np.arange(len(samples.y)), JUDGED_ROWS))
        for head in self.posteriors.keys() & set(samples.head.tolist()):
            own, posterior = samples.rows(samples.head == head), self.posteriors[head]
            features, goals = _matrices(posterior, arrays, reference, head, own)
            residuals = goals - features @ arrays.linear.weights[head].T
            if arrays.config.regression:
                residuals *= arrays.linear.unit[head]
            deviations = np.empty(len(goals))
            unused = np.empty((len(goals), 0))
            answer_rows(reference, head, own.x, False, unused, posterior.factor, deviations)
            total += (abs(residuals).sum(axis=1) / (1 - deviations**2).clip(1e-3)).sum()
        return total

    def publish(self, arrays: Arrays, head: int) -> None:
        """Give the kernels the head's posterior, in which no sample waits."""
        arrays.linear.absorbed[head] = arrays.linear.taught[head]
        self._show(arrays, head, finished(_solving(arrays, self.posteriors[head])))

    def merge_classes(self, arrays: Arrays, old: int, new: int) -> None:
        """Give each head the posterior that merged labels would. Z is linear in the targets."""
        for head, posterior in self.posteriors.items():
            factor, targets = posterior.matrices(arrays.linear.taught.shape[1] + 1)
            fold_in_place(targets.T, old, new)
            posterior.assign(factor, targets)
            self.publish(arrays, head)

    def state(self) -> State:
        return {
            "absorbed": self.absorbed,
            "start": self._start,
            "founding_rows": self._projection.founding_rows,
            "blocks": {str(head): block._asdict() for head, block in self._blocks.items()},
            "posteriors": {
                str(head): each.share() for head, each in sorted(self.posteriors.items())
            },
        }

    def restore(self, state: State, arrays: Arrays, reference: Arrays) -> None:
        self.absorbed, self._start = int(state["absorbed"]), int(state["start"])
        learned = int(arrays.learned[0])
        if not (
            0 <= learned - self.absorbed <= len(arrays.latest.x) // 2
            and 0 <= self._start <= learned
        ):
            raise ValueError("the linear model's counters contradict the others")
        self._projection.redraw(int(state["founding_rows"]))
        for head in np.flatnonzero(arrays.linear.absorbed.any(axis=1)).tolist():
            posterior = self.posteriors[head] = LeastSquares(len(arrays.work.features))
            posterior.restore(state["posteriors"][str(head)])
            finished(posterior.inverting(arrays.linear.whitening[head]))
        for head, stored in state["blocks"].items():
            numbers, goals = np.array(stored["numbers"], int), np.array(stored["goals"], "f4")
            fits = goals.ndim == 2 and goals.shape[1] <= arrays.linear.taught.shape[1]
            if not (fits and numbers.shape == goals.shape[:1] and int(head) in self.posteriors):
                raise ValueError("the linear model's last block does not fit it")
            self._blocks[int(head)] = _Block(numbers, goals)
        if self._blocks and learned >= self.absorbed + self._lag():
            raise ValueError("the linear model's last block is overdue")
        self.resume(arrays, reference)

    def _block(self, learned: int) -> int:
        age = max(learned - self._start, BLOCK_SHARE)
        return min((1 << age.bit_length() - 1) // BLOCK_SHARE, BLOCK_MAX)

    def _lag(self) -> int:
        """Count the samples from the last block's end until it shows."""
        return int(LAG_SHARE * self._block(self.absorbed))

    def _end_block(self, arrays: Arrays, reference: Arrays) -> None:
        """Begin on the samples that wait, but for those of tasks that pruning has frozen."""
        self._finish(arrays)
        latest, learned = arrays.latest, int(arrays.learned[0])
        numbers, self.absorbed = np.arange(self.absorbed, learned), learned
        heads = latest.head.take(numbers, mode="wrap")
        for head in sorted(present := set(heads.tolist())):
            if arrays.network.last_owner[head] != FREE:
                continue
            own = numbers[heads == head] if len(present) > 1 else numbers
            if len(held := _rows_to_refit(arrays, head, len(own))):
                self.refit(arrays, reference, head, latest.x[held], latest.y[held])
                continue
            xs, ys = (part.take(own, 0, mode="wrap") for part in (latest.x, latest.y))
            _anchor_late(arrays, head, xs)
            self._blocks[head] = _Block(own, _goals(arrays, reference, head, xs, ys))
        self.resume(arrays, reference)

    def _finish(self, arrays: Arrays) -> None:
        for head, solution in self._work.result().items() if self._work else ():
            goals = self._blocks[head].goals
            counts = (goals == goals if arrays.config.regression else goals).sum(0, dtype=int)
            arrays.linear.absorbed[head, : len(counts)] += counts
            self._show(arrays, head, solution)
        self._blocks, self._work = {}, None

    def _show(self, arrays: Arrays, head: int, solution: _Solution) -> None:
        linear = arrays.linear
        self.posteriors[head], linear.weights[head], linear.whitening[head] = solution
        if not arrays.config.regression:
            terms = rare_class_terms(solution.posterior, linear.absorbed[head])
            arrays.blend.class_scales[head], arrays.blend.class_offsets[head] = terms
        arrays.work.head[0] = -1


def _goals(arrays: Arrays, reference: Arrays, head: int, xs: Doubles, ys: Doubles) -> Floats:
    goals = np.zeros((len(xs), arrays.linear.taught.shape[1]), np.float32)
    admit_rows(reference, head, xs, ys, goals)
    return goals


def _absorbing(
    arrays: Arrays, reference: Arrays, before: dict[int, LeastSquares], blocks: dict[int, _Block]
) -> Work[dict[int, _Solution]]:
    """The ring of the latest samples still holds a block when it is to show."""
    solutions = {}
    for head, (numbers, goals) in blocks.items():
        xs = arrays.latest.x.take(numbers, 0, mode="wrap")
        posterior = yield from _adding(arrays, reference, head, before[head], xs, goals)
        solutions[head] = yield from _solving(arrays, posterior)
    return solutions


def _adding(
    arrays: Arrays, reference: Arrays, head: int, to: LeastSquares, xs: Doubles, goals: Floats
) -> Work[LeastSquares]:
    to = copy.copy(to)
    to.make_room(goals.shape[1])
    panels = to.blank_rows(len(xs))
    yield Loop(partial(fill_panels, reference, head, xs, goals, panels), len(xs), FILL_STEPS)
    return (yield from to.absorbing(panels))


def _solving(arrays: Arrays, posterior: LeastSquares) -> Work[_Solution]:
    weights, whitening = np.empty_like(arrays.linear.weights[0]), arrays.linear.whitening[0].copy()
    posterior.make_room(len(weights))
    yield from posterior.solving(weights)
    yield from posterior.inverting(whitening)
    return _Solution(posterior, weights, whitening)


def _matrices(
    posterior: LeastSquares, arrays: Arrays, reference: Arrays, head: int, samples: Samples
) -> tuple[Doubles, Doubles]:
    """Make H and Y for these samples."""
    outputs = arrays.linear.taught.shape[1]
    posterior.make_room(outputs)
    panels = posterior.blank_rows(len(samples.x))
    goals = _goals(arrays, reference, head, samples.x, samples.y)
    fill_panels(reference, head, samples.x, goals, panels, 0, len(goals))
    rows = np.hstack(list(panels), dtype=float)
    return rows[:, : posterior.width], rows[:, posterior.width :][:, :outputs]


def _rows_to_refit(arrays: Arrays, head: int, waiting: int) -> Integers:
    """Find a young head's samples, if their count has just doubled and all are among the latest."""
    count = int(arrays.linear.samples[head])
    if count - waiting < ANCHORED_AT and count.bit_length() > (count - waiting).bit_length():
        held = np.flatnonzero(arrays.latest.head[: arrays.learned[0]] == head)
        if len(held) == count:
            return held
    return np.empty(0, np.int64)


def _anchor_all(arrays: Arrays, head: int, count: int) -> None:
    linear, inputs = arrays.linear, arrays.inputs
    ready = inputs.samples[head] >= min(count / 2, ANCHOR_VALUES_MIN)
    ready &= arrays.encoding.first_row >= 0
    inverse = inputs.inverse[head]
    if not arrays.config.scale and inverse[ready].any():  # One spread for all keeps proportions.
        inverse = 1 / math.sqrt(inputs.variance[head, ready].mean())
    linear.centred[head], linear.centre[head] = ready, inputs.mean[head]
    linear.inverse[head] = ready * inverse
    linear.weights[head] = linear.unit[head] = 0
    _anchor_targets(arrays, head)


def _anchor_late(arrays: Arrays, head: int, xs: Doubles) -> None:
    linear, inputs = arrays.linear, arrays.inputs
    _anchor_targets(arrays, head)
    if linear.inverse[head].all():
        return
    idle = (
        (linear.inverse[head] == 0) & (inputs.inverse[head] > 0) & (arrays.encoding.first_row >= 0)
    )
    for column in np.flatnonzero(idle & (inputs.samples[head] >= ANCHOR_VALUES_MIN)).tolist():
        at = head, column
        if not linear.centred[at]:
            linear.centre[at], linear.inverse[at] = inputs.mean[at], inputs.inverse[at]
            linear.centred[at] = True
            continue
        gaps = abs(xs[:, column].clip(-LARGEST, LARGEST) - linear.centre[at])
        if len(gaps := gaps[gaps > max(ROUNDING * abs(linear.centre[at]), 1 / LARGEST)]):
            linear.inverse[at] = _usual_or(1 / np.median(gaps), linear.inverse[head])


def _usual_or(inverse: float, others: Doubles) -> float:
    """Take the other columns' median 1 / spread, unless this one's units are quite unlike theirs.

    A column's first few changes say little about its spread, and copies of a model would disagree.
    """
    usual = float(np.median(others[others > 0])) if others.any() else math.inf
    return usual if 1 / UNITS_RATIO < inverse / usual < UNITS_RATIO else inverse


def _anchor_targets(arrays: Arrays, head: int) -> None:
    """Anchor the targets that have none yet. The unit only keeps the sums within float32."""
    linear, targets = arrays.linear, arrays.targets
    if arrays.config.regression and not linear.unit[head].all():
        new = (linear.unit[head] == 0) & (linear.taught[head] > 0)
        level = linear.level[head, new] = targets.mean[head, new]
        size = np.maximum(np.sqrt(targets.variance[head, new]), abs(level))
        linear.unit[head, new] = np.where(size > 0, size, 1)
