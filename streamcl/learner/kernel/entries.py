"""What Python calls. `box` holds the `Core`, and `xs` and `ys` have a row for each sample."""

import math

from streamcl.learner.kernel.arrays import FREE, VALUE, Core, Doubles, Floats, Integers
from streamcl.learner.kernel.dense import backward, weighted_square
from streamcl.learner.kernel.jit import Box, entry, inlined
from streamcl.learner.kernel.learning import forecast, learn, rehearse, run_network, train
from streamcl.learner.kernel.outputs import conclude, likeliest
from streamcl.learner.kernel.scaling import encode
from streamcl.learner.kernel.scoring import record

INFINITE = -2  # Returned in place of a class when an input is infinite; nothing has changed.


@inlined
def _has_infinity(x: Doubles) -> bool:
    found = False
    for column in range(len(x)):
        found |= math.isinf(x[column])
    return found


@entry
def answer_one(box: Box, slot: int, x: Doubles) -> int:
    """Leave the answer in `work`, and return the likeliest class."""
    core: Core = box.content
    if _has_infinity(x):
        return INFINITE
    forecast(core, slot, x)
    return likeliest(core.work.answer[VALUE])


@entry
def learn_one(box: Box, slot: int, task: int, x: Doubles, y: Doubles) -> int:
    """Test, then train."""
    core: Core = box.content
    if _has_infinity(x):
        return INFINITE
    forecast(core, slot, x)
    record(core, slot, y, core.work.answer, core.board.last)
    learn(core, slot, task, x, y, core.work.answer)
    return 0


@entry
def learn_rows(
    box: Box, slot: int, task: int, xs: Doubles, ys: Doubles, learns: bool, guesses: Doubles
) -> None:
    """Test each row, and then train on it if `learns`."""
    core: Core = box.content
    for i in range(len(xs)):
        forecast(core, slot, xs[i])
        at = record(core, slot, ys[i], core.work.answer, core.board.last)
        for target in range(guesses.shape[1]):
            guesses[i, target] = core.board.served[at, target]
        if learns:
            learn(core, slot, task, xs[i], ys[i], core.work.answer)


@entry
def learn_late(
    box: Box,
    slot: int,
    task: int,
    x: Doubles,
    y: Doubles,
    learns: bool,
    served: Doubles,
    baseline: Doubles,
) -> None:
    """Score an answer that was served earlier, and then train if `learns`."""
    core: Core = box.content
    record(core, slot, y, served, baseline)
    if learns:
        forecast(core, slot, x)
        learn(core, slot, task, x, y, served)


@entry
def answer_rows(box: Box, slot: int, xs: Doubles, corrected: bool, values: Doubles) -> None:
    core: Core = box.content
    for i in range(len(xs)):
        if corrected:
            forecast(core, slot, xs[i])
        else:
            run_network(core, slot, xs[i])
            conclude(core, slot, False)
        for output in range(values.shape[1]):
            values[i, output] = core.work.answer[VALUE, output]


@entry
def train_rows(
    box: Box, slot: int, xs: Doubles, ys: Doubles, order: Integers, fresh: bool, occasion: int
) -> None:
    """Step on the rows in `order`, and rehearse after each fresh one."""
    core: Core = box.content
    for i in order:
        train(core, slot, xs[i], ys[i], fresh)
        if fresh and core.network.last_owner[slot] == FREE:
            rehearse(core, occasion)
            occasion += 1


@entry
def encode_rows(box: Box, slot: int, xs: Doubles, inputs: Floats) -> None:
    """Write the first layer's inputs, less the bias's, into rows of zeros."""
    core: Core = box.content
    path = core.path
    core.work.slot[0] = -1
    for i in range(len(xs)):
        encode(core.layout, core.inputs, core.rule.scale, slot, xs[i], path)
        for listed in range(1, path.count[0]):
            inputs[i, path.rows[0, listed] - 1] = path.inputs[0, listed]


@entry
def output_spread(box: Box, slot: int, direction: Doubles) -> float:
    """The posterior's standard deviation of `direction` . outputs for the last forecast.

    The network is linearised at the means, so the variance is the sum of (sigma * gradient)^2.
    """
    core: Core = box.content
    for output in range(len(direction)):
        core.path.deltas[-1, output] = direction[output]
    backward(core.network, core.path, slot)
    return math.sqrt(weighted_square(core.network, core.path, slot, True))
