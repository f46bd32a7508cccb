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

import copy
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from streamcl.learner.deferred import Loop, Work
from streamcl.learner.kernel.arrays import PANEL
from streamcl.learner.kernel.linear import panel_start
from streamcl.learner.shapes import aligned_empty, aligned_zeros
from streamcl.numerics.arrays import Doubles, Floats, State
from streamcl.numerics.jit import entry, inlined, inner, uncompiled
from streamcl.numerics.simd import NARROW, Vector, fma, load, narrow, splat, store, total, wide

RIDGE = 0.2  # The prior's precision, in units of the noise's.
GROUP = 4  # Reflections that are applied together.
OVERLAPS = 3  # In a reflection's pivot record, where its products with its group's vectors begin.
ABSORB_STEPS, SOLVE_STEPS, INVERT_STEPS = 25, 3, 1  # In proportion to their usual times.


def packed_rows(width: int) -> int:
    return uncompiled(panel_start)(width // PANEL)


class LeastSquares:
    """A posterior over linear weights, in which `factor` is R and `targets` is Z.

    Its arrays are replaced and never changed. So it can answer while its successor is worked out,
    and a snapshot costs nothing for the heads that have learned nothing since the last one.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.factor: Doubles = aligned_zeros(packed_rows(width), PANEL, dtype=float)
        self.targets: Doubles = np.zeros((0, width, PANEL))
        for _, panel in self._panels():
            np.fill_diagonal(panel[-PANEL:], math.sqrt(RIDGE))

    def share(self) -> State:
        return {"factor": self.factor, "targets": self.targets}

    def restore(self, state: State) -> None:
        """Take the arrays that `share` gave. Raises ValueError if they do not fit."""
        factor, targets = state["factor"], state["targets"]
        found = factor.shape, targets.shape[1:], factor.dtype, targets.dtype
        if found != (self.factor.shape, self.targets.shape[1:], float, float):
            raise ValueError("the linear model's arrays have the wrong shape or type")
        self.factor, self.targets = factor, targets

    def make_room(self, outputs: int) -> None:
        if (missing := math.ceil(outputs / PANEL) - len(self.targets)) > 0:
            self.targets = np.concatenate([self.targets, np.zeros((missing, self.width, PANEL))])

    def blank_rows(self, count: int) -> Floats:
        """Make panels of zeros, for the features and then the targets of so many rows."""
        return aligned_zeros(self.width // PANEL + len(self.targets), count, PANEL)

    def absorbing(self, rows: Floats) -> Work["LeastSquares"]:
        """Make the posterior that has these rows too. They are overwritten."""
        new, panels = copy.copy(self), self.width // PANEL
        new.factor, new.targets = (
            aligned_empty(*self.factor.shape, dtype=float),
            self.targets.copy(),
        )
        vectors = np.empty((self.width, rows.shape[1]), np.float32)
        pivots, moves = np.empty((self.width, OVERLAPS + GROUP)), aligned_zeros(GROUP, PANEL)
        run = partial(_absorb, self.factor, new.factor, new.targets, rows, vectors, pivots, moves)
        yield Loop(run, len(self.factor) // PANEL + len(self.targets) * panels, ABSORB_STEPS)
        return new

    def solving(self, weights: Floats) -> Work[None]:
        """Fill `weights`, which has a row for each output, by back substitution."""
        weights[:] = 0
        self.make_room(len(weights))
        run = partial(_solve, self.factor, self.targets, weights, aligned_zeros(self.width))
        yield Loop(run, self.width, SOLVE_STEPS)

    def inverting(self, inverse: Floats) -> Work[None]:
        """Fill `inverse`, a packed triangle of any size, with that corner of inverse(R)."""
        panels = math.isqrt(2 * len(inverse) // PANEL)
        yield Loop(partial(_invert, self.factor, inverse), panels, INVERT_STEPS)

    def matrices(self, outputs: int) -> tuple[Doubles, Doubles]:
        """Unpack R and Z."""
        factor = np.zeros((self.width, self.width))
        for end, panel in self._panels():
            factor[:end, end - PANEL : end] = panel
        targets = np.zeros((self.width, outputs))
        held = np.hstack(list(self.targets))[:, :outputs]
        targets[:, : held.shape[1]] = held
        return factor, targets

    def assign(self, factor: Doubles, targets: Doubles) -> None:
        """Undo `matrices`."""
        self.factor = aligned_empty(*self.factor.shape, dtype=float)
        self.targets = self.targets.copy()
        for end, panel in self._panels():
            panel[:] = factor[:end, end - PANEL : end]
        self.make_room(targets.shape[1])
        for output, column in enumerate(targets.T):
            self.targets[output // PANEL, :, output % PANEL] = column

    def explained(self) -> Doubles:
        """Sum over the rows each output's target times its fitted value."""
        squares: Doubles = np.einsum("pjc,pjc->pc", self.targets, self.targets).ravel()
        return squares

    def _panels(self) -> Iterator[tuple[int, Doubles]]:
        """Yield each of R's panels, after the number of the column at which it ends."""
        for end in range(PANEL, self.width + 1, PANEL):
            yield end, self.factor[packed_rows(end - PANEL) : packed_rows(end)]


@inlined
def _products(lower: Floats, one: Floats, other: Floats) -> tuple[Vector, Vector]:
    """Multiply two vectors by the panel. Together they keep the CPU's multipliers busy."""
    first = second = zero = wide()
    for row in range(len(lower)):
        values = load(zero, lower, row * PANEL)
        first = fma(splat(zero, one[row]), values, first)
        second = fma(splat(zero, other[row]), values, second)
    return first, second


@inlined
def _reflect_row(upper: Doubles, pivot: Doubles, products: Floats) -> None:
    """Reflect one row of a panel of the state, and turn `products` into the new rows' moves.

    A reflection with the vector v changes its pivot from r to p = sqrt(r^2 + |v|^2):

        new = (r * upper + v' lower) / p        lower -= v (upper + new) / (r + p)
    """
    keep, gain, back = pivot[0], pivot[1], pivot[2]
    for lane in range(PANEL):
        old = upper[lane]
        new = upper[lane] = keep * old + gain * products[lane]
        products[lane] = back * (old + new)


@inner
def _reflect_panel(
    upper: Doubles, lower: Floats, vectors: Floats, pivots: Doubles, moves: Floats
) -> None:
    """Apply one panel's reflections, four at a time, so that `lower` is written less."""
    zero, half = wide(), narrow()
    for first in range(0, PANEL, GROUP):
        for j in range(0, GROUP, 2):
            one, other = _products(lower, vectors[first + j], vectors[first + j + 1])
            store(one, moves[j], 0)
            store(other, moves[j + 1], 0)
        for j in range(GROUP):
            products = load(zero, moves[j], 0)
            for i in range(j):
                overlap = splat(zero, pivots[first + j, OVERLAPS + i])
                products = fma(overlap, load(zero, moves[i], 0), products)
            store(products, moves[j], 0)
            _reflect_row(upper[first + j], pivots[first + j], moves[j])
        v0, v1, v2, v3 = vectors[first], vectors[first + 1], vectors[first + 2], vectors[first + 3]
        for lane in range(0, PANEL, NARROW):
            m0, m1 = load(half, moves[0], lane), load(half, moves[1], lane)
            m2, m3 = load(half, moves[2], lane), load(half, moves[3], lane)
            for row in range(len(lower)):
                values = load(half, lower, row * PANEL + lane)
                values = fma(splat(half, v1[row]), m1, fma(splat(half, v0[row]), m0, values))
                values = fma(splat(half, v3[row]), m3, fma(splat(half, v2[row]), m2, values))
                store(values, lower, row * PANEL + lane)


@inner
def _eliminate(
    upper: Doubles, lower: Floats, vectors: Floats, pivots: Doubles, moves: Floats
) -> None:
    """Find and apply the reflections of a panel's own columns. `upper` is its diagonal block."""
    steps = zero = wide()
    for j in range(PANEL):  # One sweep applies the last reflection and begins the next.
        last, vector, pivot, products = vectors[max(j - 1, 0)], vectors[j], pivots[j], zero
        for row in range(len(lower)):
            earlier = last[row] if j else np.float32(0)
            moved = fma(splat(zero, earlier), steps, load(zero, lower, row * PANEL))
            store(moved, lower, row * PANEL)
            value = vector[row] = lower[row, j]
            products = fma(splat(zero, value), moved, products)
        store(products, moves, 0)
        old = upper[j, j]
        new = math.sqrt(old * old + moves[j])
        pivot[0], pivot[1], pivot[2] = old / new, 1 / new, -1 / (old + new)
        for i in range(j % GROUP):  # Earlier columns of `lower` still hold their vectors.
            pivot[OVERLAPS + i] = moves[j - j % GROUP + i]
        moves[: j + 1], upper[j, j] = 0, 0
        _reflect_row(upper[j], pivot, moves)
        upper[j, j], steps = new, load(zero, moves, 0)


@entry
def _absorb(
    old: Doubles,
    factor: Doubles,
    targets: Doubles,
    rows: Floats,
    vectors: Floats,
    pivots: Doubles,
    moves: Floats,
    first: int,
    last: int,
) -> None:
    """Work out these square tiles, which are numbered as they are stored: R's, and then Z's."""
    panels, tile = len(pivots) // PANEL, 0
    for panel in range(len(rows)):
        for top in range(0, min(panel + 1, panels) * PANEL, PANEL):
            if first <= tile < last:
                upper = factor[tile * PANEL :] if panel < panels else targets[panel - panels, top:]
                for row in range(PANEL if panel < panels else 0):
                    source, copied = old[tile * PANEL + row], upper[row]
                    for lane in range(PANEL):
                        copied[lane] = source[lane]
                if top == panel * PANEL:
                    _eliminate(upper, rows[panel], vectors[top:], pivots[top:], moves[0])
                else:
                    _reflect_panel(upper, rows[panel], vectors[top:], pivots[top:], moves)
            tile += 1


@entry
def _solve(
    factor: Doubles, targets: Doubles, weights: Floats, row: Floats, done: int, last: int
) -> None:
    """Find the weights in this range, which counts from the end."""
    zero, size = wide(), len(row)
    for j in range(size - 1 - done, size - 1 - last, -1):
        diagonal = j - j % PANEL
        for first in range(diagonal, size, PANEL):
            store(load(zero, factor, (panel_start(first // PANEL) + j) * PANEL), row, first)
        inverse = 1 / factor[panel_start(j // PANEL) + j, j % PANEL]
        for output in range(len(weights)):
            known, sums = weights[output], zero
            for first in range(size - PANEL, diagonal - 1, -PANEL):
                sums = fma(load(zero, row, first), load(zero, known, first), sums)
            known[j] = (targets[output // PANEL, j, output % PANEL] - total(sums)) * inverse


@entry
def _invert(factor: Doubles, inverse: Floats, done: int, last: int) -> None:
    """Back-substitute a panel of the identity's columns at a time."""
    zero = wide()
    for panel in range(done, last):
        columns, first = inverse[panel_start(panel) :], panel * PANEL
        for j in range(first + PANEL - 1, -1, -1):
            store(zero, columns, j * PANEL)
            if j >= first:
                columns[j, j - first] = -1
            sums = load(zero, columns, j * PANEL)
            for part in range(j // PANEL, panel + 1):
                row, later = factor[panel_start(part) + j], columns[part * PANEL :]
                for lane in range(PANEL - 1, max(j - part * PANEL, -1), -1):
                    sums = fma(splat(zero, row[lane]), load(zero, later, lane * PANEL), sums)
            pivot = factor[panel_start(j // PANEL) + j, j % PANEL]
            store(sums * splat(zero, -1 / pivot), columns, j * PANEL)
