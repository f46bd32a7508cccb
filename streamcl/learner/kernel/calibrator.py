"""The calibrator makes probabilities and intervals mean what they say.

    probabilities = softmax((outputs + gain * logits) / widening)
    half-width = mean absolute error * stretch * widening + extrapolation * the target's spread

The gain sets a temperature, and is fitted to the served answers beside the corrector's. The stretch
follows "Adaptive Conformal Inference Under Distribution Shift". The widening is above 1 where the
linear model's variance is above its usual level.
"""

import math
from typing import Annotated, NamedTuple

from streamcl.learner.kernel.arrays import HALF_WIDTH, LOGITS, VALUE, Scaler
from streamcl.learner.kernel.corrector import fit_gain
from streamcl.learner.kernel.losses import largest_known
from streamcl.learner.kernel.scaling import HORIZON, TARGET_CLIP, standard
from streamcl.numerics.arrays import Bytes, Doubles
from streamcl.numerics.bounds import COVERAGE, LARGEST, bounded
from streamcl.numerics.jit import inlined, inner

LOGIT_UNIT = 0.1  # It brings the logits to the size of the corrector's terms.
LOGIT_GAIN_RATE = 2.0  # AdaGrad's.
LOGIT_GAIN_MIN = -8.0  # At -10 the temperature would erase the answer.
ERROR_HORIZON = 32  # Samples over which the absolute error is averaged.
STRETCH_RATE = 0.02
FIRST_STRETCH = 2.1  # 90% of Gaussian errors lie within this many mean absolute errors.
LOG_STRETCH_MAX = 4.0
VARIANCE_GAIN = 8.0  # The leading features' variance is several times less than the whole.
WIDENING_MAX = 32.0
USUAL_RATIO, EXTRAPOLATION_GAIN = 4.0, 0.1


class Calibrator(NamedTuple):
    """The calibrator's state."""

    logit_gain: Annotated[Doubles, "heads", 2]  # The gain, and AdaGrad's sum of squares.
    mean_error: Annotated[Doubles, "heads", "outputs"]  # The recent absolute error, as served.
    log_stretch: Annotated[Doubles, "heads", "outputs"]


@inlined
def widening(variance: float, usual: float) -> float:
    """Compare the predictive standard deviation, noise included, with the usual one."""
    excess = (1 + VARIANCE_GAIN * variance) / (1 + VARIANCE_GAIN * usual)
    return min(math.sqrt(max(excess, 1.0)), WIDENING_MAX)


@inlined
def extrapolation(variance: float, usual: float) -> float:
    """Bound the error far from the samples, in standard deviations of the target.

    It owes nothing to the noise. There the variance grows as the distance, as a trend's error does.
    """
    return EXTRAPOLATION_GAIN * max(variance - USUAL_RATIO * usual, 0.0)


@inlined
def lacks_usual_value(counts: Doubles, samples: int, x: Doubles) -> bool:
    """Say whether `x` lacks a column that most of the head's samples had, by their `counts`.

    A gap counts as the mean, where perhaps no sample lies, so the variance then means little.
    """
    most, lacks = min(samples, HORIZON) / 2, False
    for column in range(len(x)):
        lacks |= math.isnan(x[column]) and counts[column] > most
    return lacks


@inlined
def temper(calibrator: Calibrator, head: int, known: Bytes, answer: Doubles) -> None:
    """Apply the fitted temperature to the logits in the answer's values."""
    values, top = answer[VALUE], largest_known(answer[VALUE], known)
    for output in range(len(values)):
        answer[LOGITS, output] = LOGIT_UNIT * (values[output] - top) if known[output] else 0.0
        values[output] += calibrator.logit_gain[head, 0] * answer[LOGITS, output]


@inlined
def fit_temperature(calibrator: Calibrator, head: int, served: Doubles, errors: Doubles) -> None:
    gain = calibrator.logit_gain[head]
    fit_gain(gain, served[LOGITS], errors, LOGIT_GAIN_RATE)
    gain[0] = max(gain[0], LOGIT_GAIN_MIN)


@inlined
def half_width(calibrator: Calibrator, head: int, target: int) -> float:
    stretch = FIRST_STRETCH * math.exp(calibrator.log_stretch[head, target])
    width: float = calibrator.mean_error[head, target] * stretch
    return width


@inner
def fit_intervals(
    calibrator: Calibrator, targets: Scaler, head: int, served: Doubles, y: Doubles, slopes: Doubles
) -> None:
    """Widen each interval after a miss and narrow it after a hit, so that it covers 90%.

    `slopes` gets those of a Huber loss whose knee is the mean error, for the corrector. A label
    beyond the clip gets 0: the residuals are clipped too, so their gains would grow without bound.
    """
    mean_error, log_stretch = calibrator.mean_error[head], calibrator.log_stretch[head]
    for target in range(len(slopes)):
        slopes[target] = 0.0
        if math.isnan(y[target]) or math.isnan(served[VALUE, target]):
            continue
        error = bounded(y[target], LARGEST) - served[VALUE, target]
        excess = (abs(error) > served[HALF_WIDTH, target]) - (1 - COVERAGE)
        log_stretch[target] = bounded(log_stretch[target] + STRETCH_RATE * excess, LOG_STRETCH_MAX)
        if targets.inverse[head, target] > 0:
            # This also lets go of a spike as soon as the statistics have.
            largest = 2 * TARGET_CLIP / targets.inverse[head, target]
            error, mean_error[target] = bounded(error, largest), min(mean_error[target], largest)
        share = 1 / min(max(targets.samples[head, target], 1), ERROR_HORIZON)
        mean_error[target] += share * (abs(error) - mean_error[target])
        if error != 0 and abs(standard(targets, head, target, y[target])) <= TARGET_CLIP:
            slopes[target] = error / max(abs(error), mean_error[target])
