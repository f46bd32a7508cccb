"""A head of the linear model is fitted to given samples and measured on them, in short steps."""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamcl.learner.deferred import Loop, Work
from streamcl.learner.kernel.arrays import SOLVED_TOGETHER, Samples
from streamcl.learner.kernel.diagnostics import add_squared_gradients, leave_one_out
from streamcl.learner.kernel.entries import admit_rows, fill_panels
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.least_squares import LeastSquares
from streamcl.numerics.arrays import Doubles, Floats

FILL_STEPS, GRADIENT_STEPS = 2, 16


class Head(NamedTuple):
    """One head of the linear model in these arrays, whose anchors and weights make its features."""

    arrays: Arrays
    reference: Arrays
    number: int

    def goals(self, xs: Doubles, ys: Doubles) -> Floats:
        """Give the rows' categories to the model, and turn their labels into its targets."""
        goals = np.zeros((len(xs), self.arrays.linear.taught.shape[1]), np.float32)
        admit_rows(self.reference, self.number, xs, ys, goals)
        return goals

    def scales(self) -> Doubles:
        """Find the factors that bring its targets to standard deviations. A class's is 1."""
        linear, targets, head = self.arrays.linear, self.arrays.targets, self.number
        if not self.arrays.config.regression:
            return np.ones(linear.unit.shape[1])
        return np.asarray(linear.unit[head] * targets.inverse[head])

    def adding(self, to: LeastSquares, xs: Doubles, goals: Floats) -> Work[LeastSquares]:
        """Make the posterior that has these rows too."""
        panels = to.blank_rows(*goals.shape)
        fill = partial(fill_panels, self.reference, self.number, xs, goals, panels)
        yield Loop(fill, len(xs), FILL_STEPS)
        return (yield from to.absorbing(panels))

    def matrices(self, posterior: LeastSquares, samples: Samples) -> tuple[Doubles, Doubles]:
        """Make H and Y for these samples."""
        goals = self.goals(samples.x, samples.y)
        panels = posterior.blank_rows(*goals.shape)
        fill_panels(self.reference, self.number, samples.x, goals, panels, 0, len(goals))
        rows = np.hstack(list(panels), dtype=float)
        return rows[:, : posterior.width], rows[:, posterior.width :][:, : goals.shape[1]]

    def left_out(self, posterior: LeastSquares, xs: Doubles, goals: Floats) -> Work[Doubles]:
        """Find the leave-one-out residuals of absorbed rows, as [rows, outputs]."""
        errors = np.empty(goals.shape)
        rows = xs, goals, posterior.factor, errors, np.empty(SOLVED_TOGETHER)
        run = partial(leave_one_out, self.reference, self.number, *rows)
        yield Loop(run, len(xs), len(xs) // SOLVED_TOGETHER + 1)
        return errors

    def squared_gradients(self, xs: Doubles, ys: Doubles, scales: Doubles) -> Work[Doubles]:
        """Sum each input's squared gradient over the rows."""
        squares = np.zeros(xs.shape[1])
        run = partial(add_squared_gradients, self.reference, self.number, xs, ys, scales, squares)
        yield Loop(run, len(xs), GRADIENT_STEPS)
        return squares
