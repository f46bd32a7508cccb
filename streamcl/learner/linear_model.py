"""Bayesian linear regression on random features: the predictor that forgets nothing.

Its posterior is exact, holds no sample, and does not depend on their order. `kernel.linear`
predicts with it, and this module has it absorb the latest samples in blocks that fall due by count.

The features must never change, so the inputs are scaled by anchors: copies of the running
statistics. They are renewed, and the posterior is built again, only while all of a head's samples
are among the latest. A column that has been constant or absent has added nothing to any feature,
so it can be anchored later.
"""

import math

import numpy as np

from streamcl.learner.kernel.arrays import FREE, Arrays
from streamcl.learner.kernel.linear import fill_panels
from streamcl.learner.least_squares import LeastSquares
from streamcl.learner.rare_classes import rare_class_terms
from streamcl.learner.relabelling import fold_in_place
from streamcl.learner.state import Keyed, restore_arrays
from streamcl.numerics.arrays import Doubles, Integers, State
from streamcl.numerics.bounds import LARGEST, ROUNDING
from streamcl.schema.features import Features
from streamcl.schema.options import Options

ANCHORED_AT = 256  # Samples, after which a head's anchors stay.
ANCHOR_VALUES_MIN = 32  # Of a column that comes late or seldom.
UNITS_RATIO = 100.0  # The features tolerate a spread that is wrong by this factor.
BLOCK_SHARE, BLOCK_MAX = 8, 128  # A block is this many times fewer than the samples so far.


def linear_values(options: Options, features: Features, outputs: int, heads: int) -> int:
    """How many numbers the linear model holds."""
    inputs, width = len(features.numeric) + len(features.categories), options.random_features
    return width * (inputs + heads * (width // 2 + 2 * outputs))


class LinearModel:
    """A posterior for each head that has absorbed samples."""

    def __init__(self) -> None:
        self.posteriors: dict[int, LeastSquares] = {}
        self.absorbed = 0  # How many of the learned samples.
        self._start = 0  # The count of learned samples when the newest head was added.

    def room(self, learned: int) -> int:
        """How many more samples may be learned before a block is due."""
        return self._block(learned) - (learned - self._start) % self._block(learned)

    def maintain(self, arrays: Arrays, reference: Arrays) -> None:
        learned = int(arrays.learned[0])
        if (learned - self._start) % self._block(learned) == 0:
            self.absorb(arrays, reference)

    def begin_head(self, learned: int) -> None:
        """Blocks become small again, for a head that knows nothing."""
        self._start = learned

    def absorb(self, arrays: Arrays, reference: Arrays) -> None:
        """Take in all the samples that wait, but for those of tasks that pruning has frozen."""
        latest, learned = arrays.latest, int(arrays.learned[0])
        rows = np.arange(self.absorbed, learned) % len(latest.head)
        heads, self.absorbed = latest.head[rows], learned
        for head in sorted(present := set(heads.tolist())):
            if arrays.network.last_owner[head] != FREE:
                continue
            mine = self._anchor(arrays, head, rows[heads == head] if len(present) > 1 else rows)
            posterior = self.posteriors[head]
            posterior.make_room(arrays.linear.taught.shape[1])
            panels = posterior.blank_rows(len(mine))
            fill_panels(reference, head, mine, panels)
            posterior.absorb(panels)
            self.publish(arrays, head)

    def publish(self, arrays: Arrays, head: int) -> None:
        """Give the kernels the head's posterior, in which no sample waits."""
        linear, posterior = arrays.linear, self.posteriors[head]
        posterior.solve(linear.weights[head])
        posterior.invert_leading(linear.whitening[head])
        counts = linear.absorbed[head] = linear.taught[head]
        if not arrays.config.regression:
            linear.scale[head], linear.offset[head] = rare_class_terms(posterior, counts)
        arrays.work.head[0] = -1

    def merge_classes(self, arrays: Arrays, old: int, new: int) -> None:
        """Z is linear in the targets, so this is the posterior that merged labels would give."""
        for head, posterior in self.posteriors.items():
            posterior.make_room(arrays.linear.taught.shape[1] + 1)
            by_class = posterior.targets.transpose(0, 2, 1)
            sums = by_class.reshape(-1, posterior.width)
            fold_in_place(sums, old, new)
            by_class[:] = sums.reshape(by_class.shape)
            self.publish(arrays, head)

    def state(self) -> State:
        arrays = {key: array.copy() for key, array in self.stored().items()}
        return {"absorbed": self.absorbed, "start": self._start, "arrays": arrays}

    def restore(self, state: State, arrays: Arrays) -> None:
        self.absorbed, self._start = int(state["absorbed"]), int(state["start"])
        learned, width = int(arrays.learned[0]), len(arrays.work.features)
        if not (0 <= learned - self.absorbed <= BLOCK_MAX and 0 <= self._start <= learned):
            raise ValueError("the linear model's counters contradict the others")
        for head in np.flatnonzero(arrays.linear.absorbed.any(axis=1)).tolist():
            posterior = self.posteriors[head] = LeastSquares(width)
            posterior.make_room(state["arrays"][f"targets/{head}"].size // width)
        restore_arrays(self.stored(), state["arrays"])
        for head, posterior in self.posteriors.items():
            posterior.invert_leading(arrays.linear.whitening[head])

    def stored(self) -> Keyed:
        """The keys are part of the file format."""
        stored = {}
        for head, posterior in sorted(self.posteriors.items()):
            stored[f"factor/{head}"] = posterior.factor
            stored[f"targets/{head}"] = posterior.targets
        return stored

    def _block(self, learned: int) -> int:
        age = max(learned - self._start, BLOCK_SHARE)
        return min((1 << age.bit_length() - 1) // BLOCK_SHARE, BLOCK_MAX)

    def _anchor(self, arrays: Arrays, head: int, rows: Integers) -> Integers:
        """Set the anchors that are due. Returns the rows that the posterior then lacks."""
        count, learned = int(arrays.linear.samples[head]), int(arrays.learned[0])
        doubled = count.bit_length() > (count - len(rows)).bit_length()
        if doubled and count - len(rows) < ANCHORED_AT:
            held = np.flatnonzero(arrays.latest.head[:learned] == head)
            if len(held) == count:
                _anchor_all(arrays, head, count)
                self.posteriors[head] = LeastSquares(len(arrays.work.features))
                return held
        _anchor_late(arrays, head, rows)
        return rows


def _anchor_all(arrays: Arrays, head: int, count: int) -> None:
    linear, inputs = arrays.linear, arrays.inputs
    ready = inputs.samples[head] >= min(count / 2, ANCHOR_VALUES_MIN)
    ready &= arrays.layout.first_row >= 0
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
    idle = (linear.inverse[head] == 0) & (inputs.inverse[head] > 0) & (arrays.layout.first_row >= 0)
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
    """The other columns' median 1 / spread, unless this column's units are quite unlike theirs.

    A column's first few changes say little about its spread, and copies of a model would disagree.
    """
    usual = float(np.median(others[others > 0])) if others.any() else math.inf
    return usual if 1 / UNITS_RATIO < inverse / usual < UNITS_RATIO else inverse


def _anchor_targets(arrays: Arrays, head: int) -> None:
    """Those that have none yet. The unit only keeps the sums within float32."""
    linear, targets = arrays.linear, arrays.targets
    if arrays.config.regression and not linear.unit[head].all():
        new = (linear.unit[head] == 0) & (linear.taught[head] > 0)
        level = linear.level[head, new] = targets.mean[head, new]
        size = np.maximum(np.sqrt(targets.variance[head, new]), abs(level))
        linear.unit[head, new] = np.where(size > 0, size, 1)
