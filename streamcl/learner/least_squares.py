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
from streamcl.numerics.simd import PAIRED, Vector, fma, load, paired, splat, store, total, wide

RIDGE = 0.2  # The prior's precision, in units of the noise's.
GROUP = 4  # Reflections that are applied together.
# A reflection's pivot record has its products with its group's earlier vectors, and then these.
KEEP, GAIN, BACK = range(GROUP - 1, GROUP + 2)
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

    def blank_rows(self, count: int, outputs: int = 0) -> Floats:
        """Make panels of zeros, for the features and then the targets of so many rows."""
        panels = self.width // PANEL + max(len(self.targets), math.ceil(outputs / PANEL))
        return aligned_zeros(panels, count, PANEL)

    def absorbing(self, rows: Floats) -> Work["LeastSquares"]:
        """Make the posterior that has these rows too. They are overwritten."""
        new, panels = copy.copy(self), self.width // PANEL
        new.make_room((len(rows) - panels) * PANEL)
        before = self.factor, new.targets
        new.factor, new.targets = [aligned_empty(*a.shape, dtype=float) for a in before]
        pivots, products = np.empty((panels, PANEL, BACK + 1)), np.empty((PANEL, PANEL), np.float32)
        run = partial(_absorb, *before, new.factor, new.targets, rows, pivots, products)
        yield Loop(run, len(self.factor) // PANEL + len(new.targets) * panels, ABSORB_STEPS)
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
def _reflect_row(old: Doubles, new: Doubles, pivot: Doubles, products: Floats) -> None:
    """Reflect one row of a tile of the state, given its `products`, v' lower.

    A reflection with the vector v changes its pivot from r to p = sqrt(r^2 + |v|^2):

        new = (r * old + v' lower) / p        lower -= v (old + new) / (r + p)
    """
    keep, gain = pivot[KEEP], pivot[GAIN]
    for lane in range(PANEL):
        new[lane] = keep * old[lane] + gain * products[lane]


@inlined
def _move(old: Doubles, at: int, pivot: Doubles, products: Vector) -> Vector:
    """Find -(old + new) / (r + p). Leaving `new` out keeps float64 off the critical path."""
    own = splat(products, -pivot[GAIN]) * load(products, old, at)
    return fma(splat(products, pivot[BACK]), products, own)


@inlined
def _reflect_group(
    old: Doubles,
    lower: Floats,
    vectors: Floats,
    pivots: Doubles,
    products: Floats,
    j: int,
    lane: int,
) -> None:
    """Apply four reflections, from the `j`th, to as many columns as the registers hold.

    One pass finds all their products, each of which is then corrected for the earlier ones' moves.
    """
    a = b = c = d = zero = paired()
    for row in range(len(lower)):
        values = load(zero, lower, row * PANEL + lane)
        a = fma(splat(zero, vectors[row, j]), values, a)
        b = fma(splat(zero, vectors[row, j + 1]), values, b)
        c = fma(splat(zero, vectors[row, j + 2]), values, c)
        d = fma(splat(zero, vectors[row, j + 3]), values, d)
    at, second, third, fourth = j * PANEL + lane, pivots[j + 1], pivots[j + 2], pivots[j + 3]
    store(a, products, at)
    a = _move(old, at, pivots[j], a)
    b = fma(splat(zero, second[0]), a, b)
    store(b, products, at + PANEL)
    b = _move(old, at + PANEL, second, b)
    c = fma(splat(zero, third[1]), b, fma(splat(zero, third[0]), a, c))
    store(c, products, at + 2 * PANEL)
    c = _move(old, at + 2 * PANEL, third, c)
    d = fma(splat(zero, fourth[1]), b, fma(splat(zero, fourth[0]), a, d))
    d = fma(splat(zero, fourth[2]), c, d)
    store(d, products, at + 3 * PANEL)
    d = _move(old, at + 3 * PANEL, fourth, d)
    for row in range(len(lower)):
        values = load(zero, lower, row * PANEL + lane)
        values = fma(splat(zero, vectors[row, j]), a, values)
        values = fma(splat(zero, vectors[row, j + 1]), b, values)
        values = fma(splat(zero, vectors[row, j + 2]), c, values)
        store(fma(splat(zero, vectors[row, j + 3]), d, values), lower, row * PANEL + lane)


@inner
def _reflect_tile(
    old: Doubles, new: Doubles, lower: Floats, vectors: Floats, pivots: Doubles, products: Floats
) -> None:
    """Apply an earlier panel's reflections, whose `vectors` its new rows now hold."""
    for first in range(0, PANEL, GROUP):
        for lane in range(0, PANEL, PAIRED):
            _reflect_group(old, lower, vectors, pivots, products, first, lane)
        for j in range(first, first + GROUP):
            _reflect_row(old[j], new[j], pivots[j], products[j])


@inner
def _eliminate(old: Doubles, new: Doubles, lower: Floats, pivots: Doubles, sums: Floats) -> None:
    """Find and apply the reflections of a diagonal tile, which leaves their vectors in `lower`."""
    moves = zero = wide()
    for j in range(PANEL):  # One sweep applies the last reflection and begins the next.
        pivot, products, last = pivots[j], zero, max(j - 1, 0)
        for row in range(len(lower)):
            earlier = lower[row, last]
            moved = fma(splat(zero, earlier), moves, load(zero, lower, row * PANEL))
            store(moved, lower, row * PANEL)
            products = fma(splat(zero, lower[row, j]), moved, products)
        store(products, sums, 0)
        before = old[j, j]
        after = math.sqrt(before * before + sums[j])
        pivot[KEEP], pivot[GAIN] = before / after, 1 / after
        pivot[BACK] = -1 / (after * (before + after))
        for i in range(j % GROUP):
            pivot[i] = sums[j - j % GROUP + i]
        sums[:j] = 0
        _reflect_row(old[j], new[j], pivot, sums)
        new[j, j] = after
        store(_move(old, j * PANEL, pivot, products), sums, 0)
        sums[: j + 1] = 0
        moves = load(zero, sums, 0)


@entry
def _absorb(
    old_factor: Doubles,
    old_targets: Doubles,
    factor: Doubles,
    targets: Doubles,
    rows: Floats,
    pivots: Doubles,
    products: Floats,
    first: int,
    last: int,
) -> None:
    """Work out these square tiles, which are numbered as they are stored: R's, and then Z's."""
    panels, start = len(pivots), 0
    for panel in range(len(rows)):
        count, lower = min(panel + 1, panels), rows[panel]
        for top in range(max(first - start, 0), min(last - start, count)):
            old, new = old_factor[(start + top) * PANEL :], factor[(start + top) * PANEL :]
            if panel >= panels:
                at = panel - panels
                old, new = old_targets[at, top * PANEL :], targets[at, top * PANEL :]
            if top == panel:
                _eliminate(old, new, lower, pivots[top], products[0])
            else:
                _reflect_tile(old, new, lower, rows[top], pivots[top], products)
        start += count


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
