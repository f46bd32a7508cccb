"""The network's losses: the log loss for classes, and the squared error for targets."""

import math

from streamcl.learner.kernel.arrays import Config, Network, Pass, Scaler
from streamcl.learner.kernel.scaling import TARGET_CLIP, standard
from streamcl.numerics.arrays import Bytes, Doubles
from streamcl.numerics.bounds import bounded
from streamcl.numerics.jit import inlined, inner

LOGIT_DROP_MAX = 20.0  # The most that one step may lower the log loss, to first order.


@inlined
def largest_known(values: Doubles, known: Bytes) -> float:
    top = -math.inf
    for output in range(len(values)):
        if known[output]:
            top = max(top, values[output])
    return top


@inlined
def softmax_in_place(values: Doubles, known: Bytes) -> None:
    top, mass = largest_known(values, known), 0.0
    for output in range(len(values)):
        values[output] = math.exp(values[output] - top) if known[output] else 0.0
        mass += values[output]
    for output in range(len(values)):
        values[output] /= max(mass, 1.0)


@inlined
def likeliest(probabilities: Doubles) -> int:
    """Find the first class with the highest probability, or -1 if none has any."""
    best, highest = -1, 0.0
    for output in range(len(probabilities)):
        if probabilities[output] > highest:
            best, highest = output, probabilities[output]
    return best


@inlined
def network_output(path: Pass, output: int) -> float:
    value: float = path.sums[-1, output]
    return value if abs(value) < math.inf else 0.0  # Unscaled inputs can overflow float32.


@inner
def compare(
    config: Config, net: Network, targets: Scaler, path: Pass, head: int, y: Doubles
) -> float:
    """Fill `path.errors` and the head's deltas. Returns the drop in loss to allow a step."""
    errors, deltas, known = path.errors, path.deltas[-1], net.known[head]
    if config.regression:
        loss = 0.0
        for output in range(len(errors)):
            goal = bounded(standard(targets, head, output, y[output]), TARGET_CLIP)
            errors[output] = 0.0 if math.isnan(y[output]) else goal - network_output(path, output)
            deltas[output] = -errors[output]
            loss += errors[output] ** 2 / 2
        return loss
    classes = 0
    for output in range(len(errors)):
        errors[output] = network_output(path, output)
        classes += known[output]
    softmax_in_place(errors, known)
    for output in range(len(errors)):
        truth = 1.0 if output == y[0] else 0.0
        errors[output] = truth - errors[output]
        deltas[output] = config.smoothing * (truth - known[output] / classes) - errors[output]
    return LOGIT_DROP_MAX
