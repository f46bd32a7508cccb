"""Ridge regression in square-root information form, updated a block of rows at a time.

With H the rows so far and Y their targets, the state is an upper triangle R and a matrix Z:

    R'R = ridge * I + H'H          R'Z = H'Y
    weights = inverse(R) Z         variance of a row h = |inverse(R') h|^2

New rows are absorbed by Householder reflections, as in a QR factorisation. No inverse is updated
and nothing is factorised again, so R stays a valid factor for any number of collinear rows, and no
update takes longer than another. R and Z are float64. The rows are float32, whose rounding is a
little noise in them and does not accumulate.

These loops stand in for LAPACK's `tpqrt`, whose bits depend on the number of BLAS threads.

Matrices are kept in panels of `PANEL` columns. R's are packed one after another, each with its
rows down to the diagonal.
"""

import math
from collections.abc import Iterator

import numpy as np

from streamcl.learner.kernel.arrays import PANEL, Doubles, Floats
from streamcl.learner.kernel.jit import entry, inner, uncompiled
from streamcl.learner.kernel.linear import full_variance, panel_start
from streamcl.learner.kernel.simd import fma, load, splat, store, total, wide

RIDGE = 0.2  # The prior's precision, in units of the noise's.


def packed_rows(width: int) -> int:
    return uncompiled(panel_start)(width // PANEL)


class LeastSquares:
    """`factor` is R, and `targets` is Z. It starts as the prior."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.factor: Doubles = np.zeros((packed_rows(width), PANEL))
        self.targets: Doubles = np.zeros((0, width, PANEL))
        for _, panel in self._panels():
            np.fill_diagonal(panel[-PANEL:], math.sqrt(RIDGE))

    def make_room(self, outputs: int) -> None:
        if (missing := math.ceil(outputs / PANEL) - len(self.targets)) > 0:
            self.targets = np.concatenate([self.targets, np.zeros((missing, self.width, PANEL))])

    def blank_rows(self, count: int) -> Floats:
        """Panels of zeros, for the features and then the targets of so many rows."""
        return np.zeros((self.width // PANEL + len(self.targets), count, PANEL), np.float32)

    def absorb(self, rows: Floats) -> None:
        """`rows` are overwritten."""
        vectors = np.empty((self.width, rows.shape[1]), np.float32)
        pivots, work = np.empty((self.width, 3)), np.empty(PANEL, np.float32)
        _absorb(self.factor, self.targets, rows, vectors, pivots, work)

    def solve(self, weights: Floats) -> None:
        """Fill `weights`, which has a row for each output, by back substitution."""
        weights[:] = 0
        _solve(self.factor, self.targets, weights, np.empty(self.width, np.float32))

    def variance(self, features: Floats) -> float:
        return full_variance(self.factor, features, np.empty(self.width + PANEL, np.float32))

    def matrices(self, outputs: int) -> tuple[Doubles, Doubles]:
        """R and Z, unpacked."""
        factor = np.zeros((self.width, self.width))
        for end, panel in self._panels():
            factor[:end, end - PANEL : end] = panel
        targets = np.zeros((self.width, outputs))
        held = np.hstack(list(self.targets))[:, :outputs]
        targets[:, : held.shape[1]] = held
        return factor, targets

    def assign(self, factor: Doubles, targets: Doubles) -> None:
        """Undo `matrices`."""
        for end, panel in self._panels():
            panel[:] = factor[:end, end - PANEL : end]
        self.make_room(targets.shape[1])
        for output, column in enumerate(targets.T):
            self.targets[output // PANEL, :, output % PANEL] = column

    def explained(self) -> Doubles:
        """For each output, the sum over the rows of its target times its fitted value."""
        squares: Doubles = np.einsum("pjc,pjc->pc", self.targets, self.targets).ravel()
        return squares

    def _panels(self) -> Iterator[tuple[int, Doubles]]:
        """Each of R's, after the number of the column at which it ends."""
        for end in range(PANEL, self.width + 1, PANEL):
            yield end, self.factor[packed_rows(end - PANEL) : packed_rows(end)]


@inner
def _reflect(
    upper: Doubles,
    lower: Floats,
    first: int,
    last: int,
    vectors: Floats,
    pivots: Doubles,
    work: Floats,
) -> None:
    """Apply reflections `first` to `last` to one panel: `upper` of the state, `lower` of the rows.

    Reflection j has the vector v, and changes the pivot from r to p = sqrt(r^2 + |v|^2):

        new = (r * upper[j] + v' lower) / p        lower -= v (upper[j] + new) / (r + p)
    """
    zero = wide()
    products = zero
    for row in range(len(lower)):
        products = fma(splat(zero, vectors[first, row]), load(zero, lower, row * PANEL), products)
    for j in range(first, last):
        store(products, work, 0)
        keep, gain, back = pivots[j, 0], pivots[j, 1], pivots[j, 2]
        for lane in range(PANEL):
            old = upper[j, lane]
            new = upper[j, lane] = keep * old + gain * work[lane]
            work[lane] = back * (old + new)
        moves, products = load(zero, work, 0), zero
        vector, following = vectors[j], vectors[min(j + 1, last - 1)]
        for row in range(len(lower)):
            moved = fma(splat(zero, vector[row]), moves, load(zero, lower, row * PANEL))
            store(moved, lower, row * PANEL)
            products = fma(splat(zero, following[row]), moved, products)


@entry
def _absorb(
    factor: Doubles,
    targets: Doubles,
    rows: Floats,
    vectors: Floats,
    pivots: Doubles,
    work: Floats,
) -> None:
    size = len(pivots)
    for panel in range(size // PANEL):
        upper, lower, diagonal = factor[panel_start(panel) :], rows[panel], panel * PANEL
        _reflect(upper, lower, 0, diagonal, vectors, pivots, work)
        for j in range(diagonal, diagonal + PANEL):
            old, square = upper[j, j - diagonal], 0.0
            for row in range(len(lower)):
                vectors[j, row], lower[row, j - diagonal] = lower[row, j - diagonal], 0.0
                square += np.float64(vectors[j, row]) ** 2
            new = math.sqrt(old * old + square)
            pivots[j, 0], pivots[j, 1], pivots[j, 2] = old / new, 1 / new, -1 / (old + new)
            upper[j, j - diagonal] = 0.0  # So that the reflection leaves this column alone.
            _reflect(upper, lower, j, j + 1, vectors, pivots, work)
            upper[j, j - diagonal] = new
    for panel in range(len(targets)):
        _reflect(targets[panel], rows[size // PANEL + panel], 0, size, vectors, pivots, work)


@entry
def _solve(factor: Doubles, targets: Doubles, weights: Floats, row: Floats) -> None:
    zero, size = wide(), len(row)
    for j in range(size - 1, -1, -1):
        diagonal = j - j % PANEL
        for first in range(diagonal, size, PANEL):
            store(load(zero, factor, (panel_start(first // PANEL) + j) * PANEL), row, first)
        inverse = 1 / factor[panel_start(j // PANEL) + j, j % PANEL]
        for output in range(len(weights)):
            known, sums = weights[output], zero
            for first in range(size - PANEL, diagonal - 1, -PANEL):
                sums = fma(load(zero, row, first), load(zero, known, first), sums)
            known[j] = (targets[output // PANEL, j, output % PANEL] - total(sums)) * inverse
