"""From the head's sums to probabilities, values, intervals and losses."""

import math

from streamcl.learner.kernel.arrays import (
    FIRST_HINT,
    HALF_WIDTH,
    HINTS,
    VALUE,
    WIDENING,
    Arrays,
    Config,
    Correction,
    Network,
    Pass,
    Scaler,
)
from streamcl.learner.kernel.scaling import TARGET_CLIP, standard
from streamcl.numerics.arrays import Bytes, Doubles
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inlined, inner

LOGIT_DROP_MAX = 20.0  # The most that one step may lower the log loss, to first order.
TEMPERATURE_UNIT = 0.1
TEMPERATURE_GAIN_MIN = -8.0  # At -10 the temperature would erase the network's answer.
COVERAGE = 0.9
MISS_HORIZON = 32  # Samples over which the typical error is averaged.
STRETCH_RATE = 0.02
FIRST_STRETCH = 2.1  # 90% of Gaussian errors lie within this many mean absolute errors.
LOG_STRETCH_MAX = 4.0


@inlined
def softmax_in_place(values: Doubles, known: Bytes) -> None:
    top, mass = -math.inf, 0.0
    for output in range(len(values)):
        if known[output]:
            top = max(top, values[output])
    for output in range(len(values)):
        values[output] = math.exp(values[output] - top) if known[output] else 0.0
        mass += values[output]
    for output in range(len(values)):
        values[output] /= max(mass, 1.0)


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


@inner
def conclude(arrays: Arrays, head: int, corrected: bool) -> None:
    """Fill the values and half-widths of the answer, from the outputs and perhaps the hints."""
    answer, recent, known = arrays.work.answer, arrays.correction, arrays.network.known[head]
    values, top, widening = answer[VALUE], -math.inf, arrays.work.gauges[WIDENING]
    for output in range(len(values)):
        values[output] = network_output(arrays.path, output) + arrays.work.lift[output]
        if known[output]:
            top = max(top, values[output])
    for output in range(len(values) if corrected else 0):
        if known[output] and not arrays.config.regression:
            answer[-1, output] = TEMPERATURE_UNIT * (values[output] - top)
        else:
            answer[-1, output] = 0.0
        for hint in range(HINTS):
            values[output] += recent.gains[head, hint] * answer[FIRST_HINT + hint, output]
    if not arrays.config.regression:
        for output in range(len(values)):
            values[output] /= widening
        softmax_in_place(values, known)
        return
    for output in range(len(values)):
        spread = math.sqrt(arrays.targets.variance[head, output])
        value = arrays.targets.mean[head, output] + spread * values[output]
        values[output] = value if known[output] else math.nan
        stretch = FIRST_STRETCH * math.exp(recent.log_stretch[head, output])
        answer[HALF_WIDTH, output] = recent.miss[head, output] * stretch * widening


@inlined
def likeliest(probabilities: Doubles) -> int:
    """The first class with the highest probability; -1 if none has any."""
    best, highest = -1, 0.0
    for output in range(len(probabilities)):
        if probabilities[output] > highest:
            best, highest = output, probabilities[output]
    return best


@inner
def calibrate_intervals(
    recent: Correction, targets: Scaler, head: int, served: Doubles, y: Doubles, errors: Doubles
) -> None:
    """Adaptive conformal inference: widen after a miss and narrow after a hit, to cover 90%.

    Also fills `errors` with the slope of a Huber loss whose knee is the typical error. That is 0
    for a label beyond the clip: the hints are clipped too, so their gains would grow without bound.
    """
    for output in range(len(errors)):
        errors[output] = 0.0
        if math.isnan(y[output]) or math.isnan(served[VALUE, output]):
            continue
        error = bounded(y[output], LARGEST) - served[VALUE, output]
        missed = abs(error) > served[HALF_WIDTH, output]
        stretch = recent.log_stretch[head, output] + STRETCH_RATE * (missed - (1 - COVERAGE))
        recent.log_stretch[head, output] = bounded(stretch, LOG_STRETCH_MAX)
        if targets.inverse[head, output] > 0:
            # This also lets go of a spike as soon as the statistics have.
            largest = 2 * TARGET_CLIP / targets.inverse[head, output]
            error = bounded(error, largest)
            recent.miss[head, output] = min(recent.miss[head, output], largest)
        share = 1 / min(max(targets.samples[head, output], 1), MISS_HORIZON)
        recent.miss[head, output] += share * (abs(error) - recent.miss[head, output])
        if error != 0 and abs(standard(targets, head, output, y[output])) <= TARGET_CLIP:
            errors[output] = error / max(abs(error), recent.miss[head, output])
