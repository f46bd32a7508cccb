"""What Python calls. `arrays` comes from `reference_to`; `xs` and `ys` have a row a sample."""

import math

from streamcl.learner.kernel.arrays import FREE, VALUE, Arrays
from streamcl.learner.kernel.dense import backward, weighted_square
from streamcl.learner.kernel.learning import learn, predict, rehearse, run_ensemble, train
from streamcl.learner.kernel.outputs import conclude, likeliest
from streamcl.learner.kernel.prequential import record
from streamcl.learner.kernel.scaling import encode
from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers
from streamcl.numerics.bounds import INFINITE, has_infinity
from streamcl.numerics.jit import entry, store_tuple


@entry
def lay_out(arrays: Arrays, space: Bytes) -> None:
    store_tuple(arrays, space)


@entry
def answer_rows(arrays: Arrays, head: int, xs: Doubles, corrected: bool, values: Doubles) -> int:
    """Fill `values`, which may have no columns. Returns the last row's likeliest class."""
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE
        if corrected:
            predict(arrays, head, xs[i])
        else:
            run_ensemble(arrays, head, xs[i])
            conclude(arrays, head, corrected)
        for output in range(values.shape[1]):
            values[i, output] = arrays.work.answer[VALUE, output]
    return likeliest(arrays.work.answer[VALUE])


@entry
def learn_rows(
    arrays: Arrays, head: int, task: int, xs: Doubles, ys: Doubles, learns: bool, late: bool
) -> int:
    """Score each row, and then train on it if `learns`.

    For a `late` label, the answer that is scored is the one in `arrays.late`.
    """
    served = arrays.late.answer if late else arrays.work.answer
    baseline = arrays.late.baseline if late else arrays.scores.last
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE
        predict(arrays, head, xs[i])
        record(arrays, head, ys[i], served, baseline)
        if learns:
            learn(arrays, head, task, xs[i], ys[i], served)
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
        encode(arrays.layout, arrays.inputs, arrays.config.scale, head, xs[i], path)
        for place in range(1, path.listed[0]):
            inputs[i, path.rows[0, place] - 1] = path.inputs[0, place]


@entry
def output_spread(arrays: Arrays, head: int, direction: Doubles) -> float:
    """The posterior's standard deviation of `direction` . outputs, for the last prediction.

    The network is linearised at the means, so the variance is the sum of (sigma * gradient)^2.
    """
    for output in range(len(direction)):
        arrays.path.deltas[-1, output] = direction[output]
    backward(arrays.network, arrays.path, head)
    return math.sqrt(weighted_square(arrays.network, arrays.path, head, True))
