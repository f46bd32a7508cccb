"""What Python calls. `core` is a `reference_to` one; `xs` and `ys` have a row for each sample."""

import math

from streamcl.learner.kernel.arrays import FREE, VALUE, Core, Doubles, Floats, Integers
from streamcl.learner.kernel.dense import backward, weighted_square
from streamcl.learner.kernel.jit import entry, inlined
from streamcl.learner.kernel.learning import forecast, learn, rehearse, run_network, train
from streamcl.learner.kernel.outputs import conclude, likeliest
from streamcl.learner.kernel.scaling import encode
from streamcl.learner.kernel.scoring import record

INFINITE = -2  # Returned when an input is infinite. Nothing was done with it.


@inlined
def has_infinity(x: Doubles) -> bool:
    found = False
    for column in range(len(x)):
        found |= math.isinf(x[column])
    return found


@entry
def answer_rows(core: Core, slot: int, xs: Doubles, corrected: bool, values: Doubles) -> int:
    """Fill `values`, which may have no columns. Returns the last row's likeliest class."""
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE
        if corrected:
            forecast(core, slot, xs[i])
        else:
            run_network(core, slot, xs[i])
            conclude(core, slot, corrected)
        for output in range(values.shape[1]):
            values[i, output] = core.work.answer[VALUE, output]
    return likeliest(core.work.answer[VALUE])


@entry
def learn_rows(
    core: Core, slot: int, task: int, xs: Doubles, ys: Doubles, learns: bool, late: bool
) -> int:
    """Score each row, and then train on it if `learns`.

    For a `late` label, the answer that is scored is the one in `core.late`.
    """
    served = core.late.answer if late else core.work.answer
    baseline = core.late.baseline if late else core.board.last
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE
        forecast(core, slot, xs[i])
        record(core, slot, ys[i], served, baseline)
        if learns:
            learn(core, slot, task, xs[i], ys[i], served)
    return 0


@entry
def train_rows(
    core: Core, slot: int, xs: Doubles, ys: Doubles, order: Integers, fresh: bool, occasion: int
) -> None:
    """Step on the rows in `order`, and rehearse after each fresh one."""
    for turn in range(len(order)):
        train(core, slot, xs[order[turn]], ys[order[turn]], fresh)
        if fresh and core.network.last_owner[slot] == FREE:
            rehearse(core, occasion + turn)


@entry
def encode_rows(core: Core, slot: int, xs: Doubles, inputs: Floats) -> None:
    """Write the first layer's inputs, less the bias's, into rows of zeros."""
    path = core.path
    core.work.slot[0] = -1
    for i in range(len(xs)):
        encode(core.layout, core.inputs, core.rule.scale, slot, xs[i], path)
        for place in range(1, path.listed[0]):
            inputs[i, path.rows[0, place] - 1] = path.inputs[0, place]


@entry
def output_spread(core: Core, slot: int, direction: Doubles) -> float:
    """The posterior's standard deviation of `direction` . outputs, for the last forecast.

    The network is linearised at the means, so the variance is the sum of (sigma * gradient)^2.
    """
    for output in range(len(direction)):
        core.path.deltas[-1, output] = direction[output]
    backward(core.network, core.path, slot)
    return math.sqrt(weighted_square(core.network, core.path, slot, True))
