"""The learner's answers to a batch of samples."""

import math

import numpy as np

from streamcl.learner.kernel.arrays import ANSWER_ROWS, HALF_WIDTH, VALUE
from streamcl.numerics.arrays import Bytes, Doubles


class Answers:
    """The answers to a batch, as arrays with a row for each sample.

    `packed[i].tobytes()` is what a late label needs to score row i. `uncertainty` is the
    posterior's standard deviation, or NaN where there is none. It is empty without `detail`.
    """

    __slots__ = ("packed", "uncertainty")

    def __init__(self, packed: Doubles, uncertainty: Doubles) -> None:
        self.packed, self.uncertainty = packed, uncertainty

    @property
    def values(self) -> Doubles:
        """Each class's probability, or each target's value. What is unknown is 0, or NaN."""
        return self._part(VALUE)

    @property
    def half_widths(self) -> Doubles:
        """The half-width of each target's 90% interval."""
        return self._part(HALF_WIDTH)

    def _part(self, row: int) -> Doubles:
        outputs = self.packed.shape[1] // ANSWER_ROWS
        return self.packed[:, row * outputs : (row + 1) * outputs]


def logit_gaps(probabilities: Doubles, known: Bytes) -> Doubles:
    """The gap between each row's best two logits, or 1 while there is no second class."""
    if np.count_nonzero(known) < 2:
        return np.ones(len(probabilities))
    best_two = np.sort(probabilities)[:, -2:].tolist()
    # numpy's own logarithm may round differently in the body and the tail of an array.
    return np.array([math.log((best + 1e-12) / (second + 1e-12)) for second, best in best_two])
