"""The blend joins the network's outputs with the Bayesian linear model's.

    logits = (1 + nearness * g1) * a * network + (1 + nearness * g2) * b * linear
    target = network + t * (linear - network)

The gains g are fitted by AdaGrad, and t, in [0, 1], by least squares. Test-then-train errors speak
only for inputs like the latest ones, so `nearness` falls from 1 to 0 with the distance from those.

Each predictor abstains where it cannot know: an unrehearsed network on classes that have long been
absent, and the linear model on those whose samples it has yet to absorb. Both terms are adjusted
for a rare class (`learner.rare_classes`).

The linear model weighs all samples alike, so millions of usual ones outweigh a brief condition,
which the replay buffer still holds. As a rehearsed model ages, b and t therefore fall for inputs of
unusually high variance. A rehearsed classifier's b is also divided by the calibrator's widening^2.
"""

import math
from typing import Annotated, NamedTuple

from streamcl.learner.kernel.arrays import PANEL, VALUE, Pass, Scaler, Work
from streamcl.learner.kernel.calibrator import widening
from streamcl.learner.kernel.corrector import fit_gain
from streamcl.learner.kernel.linear import USUAL_HORIZON, Linear
from streamcl.learner.kernel.losses import largest_known, network_output
from streamcl.learner.kernel.scaling import TARGET_CLIP, unscaled
from streamcl.learner.shapes import Sizes, zeros
from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inlined, inner
from streamcl.numerics.simd import fma, load, splat, store, total, wide

WEIGHTS, WEIGHTS_UNREHEARSED = (0.6, 4.0), (0.35, 6.0)  # a and b.
FORGOTTEN_AFTER = 700.0  # Samples without a class, which halve what the network holds against it.
GAIN_RATE = 0.06  # AdaGrad's.
RECENT_SHARE = 0.3  # Of each sample, in the running mean of the latest features.
SHARE_HORIZON = 300  # Samples whose errors fit t.
ERROR_GAPS_MAX = 3.0  # An error counts for this many times the two predictors' gap, at most.
DISCOUNT_AFTER = 100_000  # Samples, from which the linear model is discounted for unusual inputs.
DISCOUNT_POWER_MAX = 3.0


class Blend(NamedTuple):
    """The blend's state."""

    rehearsed: bool  # Without rehearsal the network forgets, and so deserves less weight.
    class_scales: Annotated[Doubles, "heads", "outputs"]  # Above 1 for a rare class.
    class_offsets: Annotated[Doubles, "heads", "outputs"]  # Above 0 for a rare class.
    gains: Annotated[Doubles, "heads", 2, 2]  # Each g, and AdaGrad's sum of squares.
    recent_features: Annotated[Floats, "heads", "leading"]
    usual_distance: Annotated[Doubles, "heads"]
    ages: Annotated[Integers, "heads", "outputs"]  # Samples since each class last came.
    share_sums: Annotated[Doubles, "heads", "outputs", 2]  # The means of gap * error and of gap^2.


def new_blend(sizes: Sizes, rehearsed: bool) -> Blend:
    blend = zeros(Blend, sizes, rehearsed=rehearsed)
    blend.class_scales[:] = 1
    return blend


@inlined
def _discount(blend: Blend, linear: Linear, head: int, variance: float) -> float:
    """Raise the usual variance over this input's to a power that grows with the log of the age."""
    age, usual = linear.samples[head] / DISCOUNT_AFTER, linear.usual_variance[head]
    if age <= 1 or variance <= usual or not blend.rehearsed:
        return 1.0
    return math.pow(usual / variance, min(math.log(age), DISCOUNT_POWER_MAX))


@inlined
def _nearness(blend: Blend, head: int, distance: float) -> float:
    usual: float = blend.usual_distance[head]
    return (usual / distance) ** 2 if distance > usual else 1.0


@inner
def blend_classes(
    blend: Blend, linear: Linear, known: Bytes, head: int, path: Pass, work: Work
) -> None:
    """Fill `work.blend_offset`. A class that the head does not know ties with the best."""
    a, b = WEIGHTS if blend.rehearsed else WEIGHTS_UNREHEARSED
    b *= _discount(blend, linear, head, work.variance[0])
    if blend.rehearsed:
        b /= widening(work.variance[0], linear.usual_variance[head]) ** 2
    zero = squares = wide()
    for first in range(0, blend.recent_features.shape[1], PANEL):
        gap = load(zero, work.features, first) - load(zero, blend.recent_features[head], first)
        squares = fma(gap, gap, squares)
    work.distance[0] = total(squares)
    nearness, logits, means = _nearness(blend, head, work.distance[0]), work.terms[0], work.terms[1]
    for output in range(len(known)):
        logits[output] = network_output(path, output) + blend.class_offsets[head, output]
        means[output] = blend.class_scales[head, output] * work.means[output]
    top_logit, top_mean = largest_known(logits, known), largest_known(means, known)
    for output in range(len(known)):
        absorbed = linear.absorbed[head, output] / max(linear.taught[head, output], 1)
        age = 0.0 if blend.rehearsed else blend.ages[head, output] / FORGOTTEN_AFTER
        logits[output] = (
            a * (logits[output] - top_logit) / (1 + age * age) if known[output] else 0.0
        )
        means[output] = b * absorbed * (means[output] - top_mean) if known[output] else 0.0
        work.blend_offset[output] = -network_output(path, output)
        for term in range(2):
            gain = 1 + nearness * blend.gains[head, term, 0]
            work.blend_offset[output] += gain * work.terms[term, output]


@inner
def fit_gains(
    blend: Blend, linear: Linear, known: Bytes, head: int, path: Pass, work: Work, label: int
) -> None:
    """Fit g to the label of the last prediction, and add its features to the recent ones."""
    nearness, zero, recent = (
        _nearness(blend, head, work.distance[0]),
        wide(),
        blend.recent_features[head],
    )
    for output in range(len(known)):
        path.errors[output] = nearness * ((output == label) - work.answer[VALUE, output])
        blend.ages[head, output] = 0 if output == label else blend.ages[head, output] + 1
    for term in range(2 if known[label] else 0):
        fit_gain(blend.gains[head, term], work.terms[term], path.errors, GAIN_RATE)
        blend.gains[head, term, 0] = max(blend.gains[head, term, 0], -1.0)
    share = 1 / min(linear.samples[head] + 1, USUAL_HORIZON)
    blend.usual_distance[head] += share * (work.distance[0] - blend.usual_distance[head])
    for first in range(0, len(recent), PANEL):
        mean = load(zero, recent, first)
        gap = load(zero, work.features, first) - mean
        # The tiny term keeps a fading mean out of the subnormal floats, which are slow.
        store(fma(gap, splat(zero, RECENT_SHARE), mean + splat(zero, 1e-12)), recent, first)


@inner
def blend_targets(
    blend: Blend, linear: Linear, targets: Scaler, head: int, path: Pass, work: Work
) -> None:
    """Fill `work.blend_offset`, and the predictors' gaps, in the targets' standard deviations."""
    discount, sums = _discount(blend, linear, head, work.variance[0]), blend.share_sums[head]
    for target in range(len(work.means)):
        value = linear.level[head, target] + linear.unit[head, target] * work.means[target]
        z = (value - targets.mean[head, target]) * targets.inverse[head, target]
        work.terms[1, target] = discount * (bounded(z, TARGET_CLIP) - network_output(path, target))
        share = min(sums[target, 0] / sums[target, 1], 1.0) if sums[target, 0] > 0 else 0.0
        work.blend_offset[target] = share * work.terms[1, target]


@inner
def fit_shares(
    blend: Blend, linear: Linear, targets: Scaler, head: int, path: Pass, work: Work, y: Doubles
) -> None:
    """Fit t by least squares. In the targets' own units, a step's large errors decide at once."""
    sums = blend.share_sums[head]
    for target in range(len(y)):
        if math.isnan(y[target]) or not linear.absorbed[head, target]:
            continue
        gap = bounded(math.sqrt(targets.variance[head, target]) * work.terms[1, target], LARGEST)
        error = y[target] - unscaled(targets, head, target, network_output(path, target))
        error = bounded(error, ERROR_GAPS_MAX * abs(gap))
        sums[target, 0] += (gap * error - sums[target, 0]) / SHARE_HORIZON
        sums[target, 1] += (gap * gap - sums[target, 1]) / SHARE_HORIZON
