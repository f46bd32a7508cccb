"""The kernels that Python calls, with `arrays` from `reference_to` and a row for each sample."""

import math

from streamcl.learner.kernel.arrays import FREE, PANEL, SOLVED_TOGETHER, VALUE
from streamcl.learner.kernel.dense import backward, weighted_square
from streamcl.learner.kernel.learning import (
    conclude,
    learn,
    predict,
    rehearse,
    run_predictors,
    train,
)
from streamcl.learner.kernel.linear import anchored_target, expand, predict_means, solve_deviations
from streamcl.learner.kernel.losses import likeliest
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.prequential import record
from streamcl.learner.kernel.scaling import encode
from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers
from streamcl.numerics.bounds import INFINITE, has_infinity
from streamcl.numerics.jit import entry, inner, store_tuple
from streamcl.numerics.simd import load, store, wide


@entry
def lay_out(arrays: Arrays, space: Bytes) -> None:
    store_tuple(arrays, space)


@inner
def _network_deviation(arrays: Arrays, head: int) -> float:
    """Find the network's standard deviation of the last prediction, or NaN.

    It is that of the targets' mean, or of the winning logit against the mean of them all. The
    network is linearised at the means, so the variance is the sum of (sigma * gradient)^2.
    """
    known, best, count = arrays.network.known[head], likeliest(arrays.work.answer[VALUE]), 0
    for output in range(len(known)):
        count += known[output]
    for output in range(len(known)):
        if arrays.config.regression:
            arrays.path.deltas[-1, output] = known[output] / math.sqrt(count)
        else:
            arrays.path.deltas[-1, output] = (output == best) - known[output] / count
    backward(arrays.network, arrays.path, head)
    variance = weighted_square(arrays.network, arrays.path, head, True)
    return arrays.config.sigma0 * math.sqrt(variance) if variance < math.inf else math.nan


@entry
def answer_rows(
    arrays: Arrays,
    head: int,
    xs: Doubles,
    corrected: bool,
    packed: Doubles,
    factor: Floats,
    deviations: Doubles,
) -> int:
    """Answer each row, and return the last one's likeliest class.

    A row of `packed` gets as much of the answer as it has room for. `deviations`, unless it is
    empty, gets the posterior's: the linear model's by its `factor`, or else the network's.
    """
    work = arrays.work
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE
        if corrected:
            predict(arrays, head, xs[i])
        else:
            run_predictors(arrays, head, xs[i])
            conclude(arrays, head, corrected)
        for at in range(packed.shape[1]):
            packed[i, at] = work.answer.flat[at]
        if len(deviations) and len(factor):
            place = i % SOLVED_TOGETHER
            for feature in range(len(work.features)):
                work.solving[0, place, feature] = work.features[feature]
            if place + 1 == SOLVED_TOGETHER or i + 1 == len(xs):
                solve_deviations(factor, work.solving, deviations[i - place : i + 1])
        elif len(deviations):
            deviations[i] = math.nan if arrays.config.blends else _network_deviation(arrays, head)
    return likeliest(work.answer[VALUE])


@entry
def learn_rows(
    arrays: Arrays,
    head: int,
    task: int,
    source: int,
    xs: Doubles,
    ys: Doubles,
    times: Doubles,
    learns: bool,
    late: bool,
) -> int:
    """Score each row, and then train on it if `learns`. `times` may be empty.

    For a `late` label, the answer that is scored is the one in `arrays.late`.
    """
    served = arrays.late.answer if late else arrays.work.answer
    baseline = arrays.late.baseline if late else arrays.scores.last
    scales = arrays.targets.inverse[head]
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE
        predict(arrays, head, xs[i])
        record(arrays.scores, arrays.config.regression, scales, ys[i], served, baseline)
        if learns:
            origin = task, source, times[i] if len(times) else math.nan
            learn(arrays, head, origin, xs[i], ys[i], served)
    return 0


@entry
def train_rows(
    arrays: Arrays, head: int, xs: Doubles, ys: Doubles, order: Integers, fresh: bool, occasion: int
) -> None:
    """Step on the rows in `order`, and rehearse after each fresh one."""
    for turn in range(len(order)):
        train(arrays, head, xs[order[turn]], ys[order[turn]], fresh, 0.0)
        if fresh and arrays.network.last_owner[head] == FREE:
            rehearse(arrays, occasion + turn)


@entry
def encode_rows(arrays: Arrays, head: int, xs: Doubles, inputs: Floats) -> None:
    """Write the first layer's inputs, less the bias's, into rows of zeros."""
    path = arrays.path
    arrays.work.head[0] = -1
    for i in range(len(xs)):
        encode(arrays.encoding, arrays.inputs, arrays.config.scale, head, xs[i], path)
        for place in range(1, path.listed[0]):
            inputs[i, path.rows[0, place] - 1] = path.inputs[0, place]


@entry
def admit_rows(arrays: Arrays, head: int, xs: Doubles, ys: Doubles, goals: Floats) -> None:
    """Give the rows' categories to the linear model, and write its targets into zeros.

    A missing target is NaN.
    """
    linear = arrays.linear
    arrays.work.head[0] = -1
    for i in range(len(xs)):
        x, y = xs[i], ys[i]
        for column in range(len(x)):
            if arrays.encoding.first_row[column] < 0 and x[column] > 0:
                linear.absorbed_rows[head, int(x[column])] = 1
        if not arrays.config.regression:
            goals[i, int(y[0])] = 1.0
            continue
        for target in range(len(y)):
            goal = anchored_target(linear, arrays.targets, head, target, y[target])
            goals[i, target] = math.nan if math.isnan(y[target]) else goal


@entry
def fill_panels(
    arrays: Arrays, head: int, xs: Doubles, goals: Floats, panels: Floats, first: int, last: int
) -> None:
    """Write these rows' random features, and then their goals, into panels of zeros.

    All targets share R, so a missing one counts as what the model expected, which moves no mean.
    """
    linear, work, zero = arrays.linear, arrays.work, wide()
    work.head[0], count = -1, len(work.features) // PANEL
    for i in range(first, last):
        expand(linear, arrays.encoding, head, xs[i], work)
        if arrays.config.regression:
            predict_means(linear, head, work)
        for output in range(goals.shape[1]):
            goal = work.means[output] if math.isnan(goals[i, output]) else goals[i, output]
            panels[count + output // PANEL, i, output % PANEL] = goal
        for panel in range(count):
            store(load(zero, work.features, panel * PANEL), panels[panel], i * PANEL)
