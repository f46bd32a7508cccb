"""The linear model is Bayesian regression on random features: the predictor that forgets nothing.

Its posterior is exact, holds no sample, and does not depend on their order. `kernel.linear`
predicts with it, and this module has it absorb the latest samples in blocks that fall due by count.

The features must never change, so the inputs are scaled by anchors: copies of the running
statistics. `refit` renews them and builds the posterior again, which is done while all of a head's
samples are among the latest. A column that has been constant or absent has added nothing to any
feature, so it can be anchored later.
"""

import math

import numpy as np

from streamcl.learner.kernel.arrays import FREE, Samples
from streamcl.learner.kernel.entries import answer_rows, fill_panels
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.least_squares import LeastSquares
from streamcl.learner.random_features import Projection
from streamcl.learner.rare_classes import rare_class_terms
from streamcl.learner.relabelling import fold_in_place
from streamcl.numerics.arrays import Doubles, Integers, State
from streamcl.numerics.bounds import LARGEST, ROUNDING
from streamcl.numerics.sampling import evenly
from streamcl.schema.features import Features
from streamcl.schema.options import Options

ANCHORED_AT = 256  # Samples, after which a head's anchors stay.
ANCHOR_VALUES_MIN = 32  # Of a column that comes late or seldom.
UNITS_RATIO = 100.0  # The features tolerate a spread that is wrong by this factor.
JUDGED_ROWS = 512  # Whose leave-one-out error chooses between two fits.
BLOCK_SHARE, BLOCK_MAX = 8, 128  # A block is this many times fewer than the samples so far.


def linear_values(options: Options, features: Features, outputs: int, heads: int) -> int:
    """Count the numbers that the linear model holds."""
    inputs, width = len(features.numeric) + len(features.categories), options.random_features
    return width * (inputs + heads * (width // 2 + 2 * outputs))


def output_counts(arrays: Arrays, ys: Doubles) -> Integers:
    """Count the labels of each class, or those that have each target."""
    if arrays.config.regression:
        return np.asarray(np.count_nonzero(~np.isnan(ys), axis=0))
    return np.bincount(ys[:, 0].astype(int), minlength=len(arrays.scores.taught))


class LinearModel:
    """The linear model's posteriors, one for each head that has absorbed samples."""

    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self.posteriors: dict[int, LeastSquares] = {}
        self.absorbed = 0  # How many of the learned samples.
        self._start = 0  # The count of learned samples when the newest head was added.

    def room(self, learned: int) -> int:
        """Count the samples that may be learned before a block is due."""
        return self._block(learned) - (learned - self._start) % self._block(learned)

    def maintain(self, arrays: Arrays, reference: Arrays) -> None:
        learned = int(arrays.learned[0])
        if (learned - self._start) % self._block(learned) == 0:
            self.absorb(arrays, reference)

    def begin_head(self, learned: int) -> None:
        """Make the blocks small again, for a head that knows nothing."""
        self._start = learned

    def absorb(self, arrays: Arrays, reference: Arrays) -> None:
        """Take in all the samples that wait, but for those of tasks that pruning has frozen."""
        latest, learned = arrays.latest, int(arrays.learned[0])
        rows = np.arange(self.absorbed, learned) % len(latest.head)
        heads, self.absorbed = latest.head[rows], learned
        for head in sorted(present := set(heads.tolist())):
            if arrays.network.last_owner[head] != FREE:
                continue
            own = rows[heads == head] if len(present) > 1 else rows
            if len(held := _rows_to_refit(arrays, head, len(own))):
                self.refit(arrays, reference, head, latest.x[held], latest.y[held])
            else:
                _anchor_late(arrays, head, own)
                self._add(arrays, reference, head, latest.x[own], latest.y[own])

    def refit(self, arrays: Arrays, reference: Arrays, head: int, xs: Doubles, ys: Doubles) -> None:
        """Anchor the head at the running statistics, and fit it anew to these samples alone."""
        _anchor_all(arrays, head, len(xs))
        if self.posteriors.keys() <= {head}:  # All heads share the projection.
            usual = arrays.inputs.samples[head] >= len(xs) / 2
            self._projection.redraw(1 + int(arrays.encoding.first_row[usual].max(initial=0)))
        self.posteriors[head] = LeastSquares(len(arrays.work.features))
        self._add(arrays, reference, head, xs, ys)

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
        linear, posterior = arrays.linear, self.posteriors[head]
        posterior.solve(linear.weights[head])
        posterior.invert_leading(linear.whitening[head])
        counts = linear.absorbed[head] = linear.taught[head]
        if not arrays.config.regression:
            terms = rare_class_terms(posterior, counts)
            arrays.blend.class_scales[head], arrays.blend.class_offsets[head] = terms
        arrays.work.head[0] = -1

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
            "posteriors": {
                str(head): each.share() for head, each in sorted(self.posteriors.items())
            },
        }

    def restore(self, state: State, arrays: Arrays) -> None:
        self.absorbed, self._start = int(state["absorbed"]), int(state["start"])
        learned = int(arrays.learned[0])
        if not (0 <= learned - self.absorbed <= BLOCK_MAX and 0 <= self._start <= learned):
            raise ValueError("the linear model's counters contradict the others")
        self._projection.redraw(int(state["founding_rows"]))
        for head in np.flatnonzero(arrays.linear.absorbed.any(axis=1)).tolist():
            posterior = self.posteriors[head] = LeastSquares(len(arrays.work.features))
            posterior.restore(state["posteriors"][str(head)])
            posterior.invert_leading(arrays.linear.whitening[head])

    def _block(self, learned: int) -> int:
        age = max(learned - self._start, BLOCK_SHARE)
        return min((1 << age.bit_length() - 1) // BLOCK_SHARE, BLOCK_MAX)

    def _add(self, arrays: Arrays, reference: Arrays, head: int, xs: Doubles, ys: Doubles) -> None:
        posterior = self.posteriors[head]
        posterior.make_room(arrays.linear.taught.shape[1])
        panels = posterior.blank_rows(len(xs))
        fill_panels(reference, head, xs, ys, panels)
        posterior.absorb(panels)
        self.publish(arrays, head)


def _matrices(
    posterior: LeastSquares, arrays: Arrays, reference: Arrays, head: int, samples: Samples
) -> tuple[Doubles, Doubles]:
    """Make H and Y for these samples."""
    outputs = arrays.linear.taught.shape[1]
    posterior.make_room(outputs)
    panels = posterior.blank_rows(len(samples.x))
    fill_panels(reference, head, samples.x, samples.y, panels)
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


def _anchor_late(arrays: Arrays, head: int, rows: Integers) -> None:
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
        gaps = abs(arrays.latest.x[rows, column].clip(-LARGEST, LARGEST) - linear.centre[at])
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
