"""Combining the network with the Bayesian linear model, and learning how far to trust each.

For classes the logits are a weighted sum, whose gains g are fitted by AdaGrad:

    (1 + nearness * g1) * a * network + (1 + nearness * g2) * b * linear mean

Test-then-train errors speak only for inputs like the latest ones. So `nearness` falls from 1 to 0
with the distance from those, and far from them the prior weights a and b decide. Each predictor
abstains where it cannot know: a network that is not rehearsed on classes that have long been
absent, and the linear model on those whose samples it has yet to absorb.

For regression the answer is network + t * (linear - network), where t in [0, 1] is the least
squares fit to the recent errors.

The linear model weighs all samples alike, so millions of usual ones outweigh a brief condition,
which the replay buffer still holds. As a rehearsed model ages, b and t therefore fall for inputs of
unusually high variance.

The answer widens where the posterior's variance is above what is usual. That is the variance over
the leading features alone: a lower bound that is cheap enough for every prediction.
"""

import math

from streamcl.learner.kernel.arrays import (
    DISTANCE,
    NEARNESS,
    PANEL,
    VALUE,
    VARIANCE,
    WIDENING,
    Arrays,
)
from streamcl.learner.kernel.linear import leading_variance, predict_means
from streamcl.learner.kernel.outputs import network_output, softmax_in_place
from streamcl.learner.kernel.scaling import HORIZON, TARGET_CLIP
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inlined, inner
from streamcl.numerics.simd import fma, load, splat, store, total, wide

TRUST_RATE = 0.06
TRUST_HORIZON = 20_000  # Samples over which AdaGrad's sums fade.
FORGOTTEN_AFTER = 700.0  # Samples without a class, which halve what the network holds against it.
FIT_HORIZON = 300  # Samples whose errors fit a regressor's t.
ERROR_GAPS_MAX = 3.0  # An error counts for this many times the two predictors' gap, at most.
RECENT_SHARE = 0.3  # Of each sample, in the running mean of the latest features.
USUAL_HORIZON = 200  # Samples that say what distance and variance are usual.
VARIANCE_GAIN = 8.0  # The leading features' variance is several times less than the whole.
WIDENING_MAX = 32.0
DISCOUNT_AFTER = 100_000  # Samples, from which the linear model is discounted for unusual inputs.
DISCOUNT_POWER_MAX = 3.0


@inlined
def _gauge(arrays: Arrays, head: int) -> None:
    """Fill `work.gauges`."""
    work, trust, zero = arrays.work, arrays.trust, wide()
    squares, recent = zero, trust.recent[head]
    for first in range(0, len(recent), PANEL):
        gap = load(zero, work.features, first) - load(zero, recent, first)
        squares = fma(gap, gap, squares)
    distance, usual = total(squares), trust.usual[head]
    variance = leading_variance(arrays.linear.whitening[head], work.features, len(recent))
    excess = (1 + VARIANCE_GAIN * variance) / (1 + VARIANCE_GAIN * usual[VARIANCE])
    work.gauges[DISTANCE], work.gauges[VARIANCE] = distance, variance
    work.gauges[NEARNESS] = (usual[DISTANCE] / distance) ** 2 if distance > usual[DISTANCE] else 1
    work.gauges[WIDENING] = min(math.sqrt(max(excess, 1.0)), WIDENING_MAX)


@inlined
def _lacks_usual_value(arrays: Arrays, head: int, x: Doubles) -> bool:
    """A gap counts as the mean, where perhaps no sample lies, so its variance means little."""
    most, lacks = min(arrays.linear.samples[head], HORIZON) / 2, False
    for column in range(len(x)):
        lacks |= math.isnan(x[column]) and arrays.inputs.samples[head, column] > most
    return lacks


@inlined
def _linear_discount(arrays: Arrays, head: int) -> float:
    """A power of the usual variance over this input's. The power grows with the log of the age."""
    age = arrays.linear.samples[head] / DISCOUNT_AFTER
    variance, usual = arrays.work.gauges[VARIANCE], arrays.trust.usual[head, VARIANCE]
    if age <= 1 or variance <= usual or arrays.config.forgets:
        return 1.0
    return math.pow(usual / variance, min(math.log(age), DISCOUNT_POWER_MAX))


@inlined
def _class_terms(arrays: Arrays, head: int, discount: float) -> None:
    """Fill `work.terms` with each predictor's logits, at their prior weights."""
    work, linear, known = arrays.work, arrays.linear, arrays.network.known[head]
    logits, means, top_logit, top_mean = work.terms[0], work.terms[1], -math.inf, -math.inf
    for output in range(len(known)):
        logits[output] = network_output(arrays.path, output) + linear.offset[head, output]
        means[output] = linear.scale[head, output] * work.means[output]
        if known[output]:
            top_logit, top_mean = max(top_logit, logits[output]), max(top_mean, means[output])
    for output in range(len(known)):
        age = arrays.config.forgets * arrays.trust.ages[head, output] / FORGOTTEN_AFTER
        absorbed = linear.absorbed[head, output] / max(linear.taught[head, output], 1)
        logit = (logits[output] - top_logit) / (1 + age * age)
        mean = (means[output] - top_mean) * absorbed * discount
        logits[output] = arrays.config.network_weight * logit if known[output] else 0.0
        means[output] = arrays.config.linear_weight * mean if known[output] else 0.0


@inner
def combine(arrays: Arrays, head: int, x: Doubles) -> None:
    """Fill `work.lift` with what the ensemble adds to the network's outputs."""
    work, linear, trust, targets = arrays.work, arrays.linear, arrays.trust, arrays.targets
    predict_means(arrays, head, x)
    _gauge(arrays, head)
    discount = _linear_discount(arrays, head)
    if not arrays.config.regression:
        _class_terms(arrays, head, discount)
        if _lacks_usual_value(arrays, head, x):
            work.gauges[WIDENING] = 1.0
    for output in range(len(work.lift)):
        alone = network_output(arrays.path, output)
        if arrays.config.regression:
            value = linear.level[head, output] + linear.unit[head, output] * work.means[output]
            z = (value - targets.mean[head, output]) * targets.inverse[head, output]
            gap = work.terms[1, output] = discount * (bounded(z, TARGET_CLIP) - alone)
            product, square = trust.fit[head, output, 0], trust.fit[head, output, 1]
            work.lift[output] = gap * min(product / square, 1.0) if product > 0 else 0.0
        else:
            work.lift[output] = -alone
            for term in range(2):
                gain = 1 + work.gauges[NEARNESS] * trust.gains[head, term]
                work.lift[output] += gain * work.terms[term, output]


@inlined
def _fit_shares(arrays: Arrays, head: int, y: Doubles) -> None:
    """In the targets' own units, so that after a step the large errors decide at once."""
    fit, targets = arrays.trust.fit[head], arrays.targets
    for target in range(len(y)):
        if math.isnan(y[target]) or not arrays.linear.absorbed[head, target]:
            continue
        spread = math.sqrt(targets.variance[head, target])
        alone = targets.mean[head, target] + spread * network_output(arrays.path, target)
        gap = bounded(spread * arrays.work.terms[1, target], LARGEST)
        error = bounded(y[target] - alone, ERROR_GAPS_MAX * abs(gap))
        fit[target, 0] += (gap * error - fit[target, 0]) / FIT_HORIZON
        fit[target, 1] += (gap * gap - fit[target, 1]) / FIT_HORIZON


@inlined
def _fit_gains(arrays: Arrays, head: int, label: int) -> None:
    work, trust = arrays.work, arrays.trust
    for term in range(2 if arrays.network.known[head, label] else 0):
        pull = work.terms[term, label]
        for output in range(len(work.lift)):
            pull -= work.answer[VALUE, output] * work.terms[term, output]
        pull *= work.gauges[NEARNESS] / work.gauges[WIDENING]
        squares = trust.gain_squares[head, term] * (1 - 1 / TRUST_HORIZON) + pull * pull
        trust.gain_squares[head, term] = squares
        gain = trust.gains[head, term] + TRUST_RATE * pull / math.sqrt(squares + 1)
        trust.gains[head, term] = max(gain, -1.0)


@inner
def fit_trust(arrays: Arrays, head: int, y: Doubles) -> None:
    """Learn from the label of the sample that was just predicted, and count it."""
    work, trust, taught, zero = arrays.work, arrays.trust, arrays.linear.taught[head], wide()
    if arrays.config.regression:
        _fit_shares(arrays, head, y)
        for target in range(len(y)):
            taught[target] += not math.isnan(y[target])
    else:
        _fit_gains(arrays, head, int(y[0]))
        taught[int(y[0])] += 1
        for output in range(len(taught)):
            trust.ages[head, output] = 0 if output == y[0] else trust.ages[head, output] + 1
    arrays.linear.samples[head] += 1
    share = 1 / min(arrays.linear.samples[head], USUAL_HORIZON)
    for gauge in (DISTANCE, VARIANCE):
        trust.usual[head, gauge] += share * (work.gauges[gauge] - trust.usual[head, gauge])
    recent = trust.recent[head]
    for first in range(0, len(recent), PANEL):
        mean = load(zero, recent, first)
        gap = load(zero, work.features, first) - mean
        # The tiny term keeps a fading mean out of the subnormal floats, which are slow.
        store(fma(gap, splat(zero, RECENT_SHARE), mean + splat(zero, 1e-12)), recent, first)


@inner
def ensemble_errors(arrays: Arrays, head: int, y: Doubles) -> None:
    """Turn `path.errors` from the network's into the ensemble's."""
    errors, lift = arrays.path.errors, arrays.work.lift
    if arrays.config.regression:
        for target in range(len(y)):
            errors[target] -= 0.0 if math.isnan(y[target]) else lift[target]
        return
    for output in range(len(errors)):
        errors[output] = network_output(arrays.path, output) + lift[output]
    softmax_in_place(errors, arrays.network.known[head])
    for output in range(len(errors)):
        errors[output] = (output == y[0]) - errors[output]
