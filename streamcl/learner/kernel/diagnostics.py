"""These kernels measure a fitted linear model, on the rows from `first` to `last`."""

import math

from streamcl.learner.kernel.arrays import PANEL, SOLVED_TOGETHER
from streamcl.learner.kernel.linear import Linear, expand, predict_means, solve_deviations
from streamcl.learner.kernel.parts import Arrays
from streamcl.numerics.arrays import Doubles, Floats
from streamcl.numerics.jit import entry, inlined
from streamcl.numerics.simd import fma, larger, load, splat, total, wide

LEVERAGE_MAX = 0.99


@entry
def leave_one_out(
    arrays: Arrays,
    head: int,
    xs: Doubles,
    goals: Floats,
    factor: Doubles,
    errors: Doubles,
    deviations: Doubles,
    first: int,
    last: int,
) -> None:
    """Find each absorbed row's residuals had it been left out: (y - mean) / (1 - variance)."""
    work = arrays.work
    work.head[0] = -1
    for i in range(first, last):
        expand(arrays.linear, arrays.encoding, head, xs[i], work)
        predict_means(arrays.linear, head, work)
        for output in range(len(work.means)):
            is_missing = math.isnan(goals[i, output])
            errors[i, output] = 0.0 if is_missing else goals[i, output] - work.means[output]
        place = (i - first) % SOLVED_TOGETHER
        for feature in range(len(work.features)):
            work.solving[0, place, feature] = work.features[feature]
        if place + 1 == SOLVED_TOGETHER or i + 1 == last:
            solve_deviations(factor, work.solving, deviations[: place + 1])
            for row in range(place + 1):
                gain = 1 / (1 - min(deviations[row] ** 2, LEVERAGE_MAX))
                for output in range(len(work.means)):
                    errors[i - place + row, output] *= gain


@entry
def add_squared_gradients(
    arrays: Arrays,
    head: int,
    xs: Doubles,
    ys: Doubles,
    scales: Doubles,
    squares: Doubles,
    first: int,
    last: int,
) -> None:
    """Add up each scaled input's squared gradient, of the row's class or of the targets in turn.

    A category has no gradient. It gets half the squared change that another row's category makes.
    """
    linear, work, zero = arrays.linear, arrays.work, wide()
    work.head[0], active = -1, work.solving[0, 0]
    for i in range(first, last):
        expand(linear, arrays.encoding, head, xs[i], work, -math.inf)
        output = i % ys.shape[1] if arrays.config.regression else int(ys[i, 0])
        other = xs[int(i * i * math.e % 1 * len(xs))]  # As good as drawn at random.
        for feature in range(len(active)):
            active[feature] = linear.weights[head, output, feature] * (work.features[feature] > 0)
        for column in range(len(squares)):
            row, value, sums = arrays.encoding.first_row[column], xs[i, column], zero
            if row < 0:
                change = _change(linear, head, output, work.features, value, other[column])
                squares[column] += (change * scales[output]) ** 2 / 2
            elif not math.isnan(value) and linear.inverse[head, column]:
                weights = linear.projection[linear.projection_row[row]]
                for at in range(0, len(active), PANEL):
                    sums = fma(load(zero, weights, at), load(zero, active, at), sums)
                squares[column] += (total(sums) * scales[output]) ** 2


@inlined
def _change(linear: Linear, head: int, output: int, sums: Floats, old: float, new: float) -> float:
    """Find how far an output moves when a category is replaced. `sums` are h before the relu."""
    zero = change = wide()
    old_weights, old_input = _category(linear, head, old)
    new_weights, new_input = _category(linear, head, new)
    for at in range(0, len(sums), PANEL):
        before = load(zero, sums, at)
        step = fma(splat(zero, new_input), load(zero, new_weights, at), zero)
        step = fma(splat(zero, -old_input), load(zero, old_weights, at), step)
        moved = larger(before + step, zero) - larger(before, zero)
        change = fma(load(zero, linear.weights[head, output], at), moved, change)
    return float(total(change))


@inlined
def _category(linear: Linear, head: int, category: float) -> tuple[Floats, float]:
    """Find a category's random weights, and its input: 1, or 0 if it counts as missing."""
    if category > 0 and linear.absorbed_rows[head, int(category)]:
        return linear.projection[linear.projection_row[int(category)]], 1.0
    return linear.projection[0], 0.0
