"""The blend joins the network's outputs with the Bayesian linear model's.

    logits = a * network + b * linear          a and b are fixed
    target = network + t * (linear - network)  t, in [0, 1], is fitted to the recent errors

A class's linear term counts by the share of its samples that the posterior has absorbed. Both terms
are adjusted for a rare class (`learner.rare_classes`).

The linear model weighs all samples alike, so millions of usual ones outweigh a brief condition,
which the replay buffer still holds. As a rehearsed model ages, b and t therefore fall for inputs of
unusually high variance.
"""

import math
from typing import Annotated, NamedTuple

from streamcl.learner.kernel.arrays import Pass, Scaler, Work
from streamcl.learner.kernel.linear import Linear
from streamcl.learner.kernel.losses import largest_known, network_output
from streamcl.learner.kernel.scaling import TARGET_CLIP, unscaled
from streamcl.learner.shapes import Sizes, zeros
from streamcl.numerics.arrays import Bytes, Doubles
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inlined, inner

WEIGHTS, WEIGHTS_UNREHEARSED = (0.75, 4.0), (0.2, 6.0)  # a and b.
LOGIT_GAP_MAX = 4.0  # Without rehearsal, the logit of a class that is absent falls without end.
SHARE_HORIZON = 300  # Samples whose errors fit t.
ERROR_GAPS_MAX = 3.0  # An error counts for this many times the two predictors' gap, at most.
DISCOUNT_AFTER = 100_000  # Samples, from which the linear model is discounted for unusual inputs.
DISCOUNT_POWER_MAX = 3.0


class Blend(NamedTuple):
    """The blend's state."""

    rehearsed: bool  # Without rehearsal the network forgets, and so deserves less weight.
    class_scales: Annotated[Doubles, "heads", "outputs"]  # Above 1 for a rare class.
    class_offsets: Annotated[Doubles, "heads", "outputs"]  # Above 0 for a rare class.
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


@inner
def blend_classes(
    blend: Blend, linear: Linear, known: Bytes, head: int, path: Pass, work: Work
) -> None:
    """Fill `work.blend_offset`. A class that the head does not know ties with the best."""
    a, b = WEIGHTS if blend.rehearsed else WEIGHTS_UNREHEARSED
    floor = -math.inf if blend.rehearsed else -LOGIT_GAP_MAX
    b *= _discount(blend, linear, head, work.variance[0])
    logits, means = work.blend_offset, work.gaps
    for output in range(len(known)):
        logits[output] = network_output(path, output) + blend.class_offsets[head, output]
        means[output] = blend.class_scales[head, output] * work.means[output]
    top_logit, top_mean = largest_known(logits, known), largest_known(means, known)
    for output in range(len(known)):
        absorbed = linear.absorbed[head, output] / max(linear.taught[head, output], 1)
        logit = max(logits[output] - top_logit, floor)
        blended = a * logit + b * absorbed * (means[output] - top_mean)
        work.blend_offset[output] = (blended if known[output] else 0.0) - network_output(
            path, output
        )


@inner
def blend_targets(
    blend: Blend, linear: Linear, targets: Scaler, head: int, path: Pass, work: Work
) -> None:
    """Fill `work.gaps` and `work.blend_offset`, in the targets' standard deviations."""
    discount, sums = _discount(blend, linear, head, work.variance[0]), blend.share_sums[head]
    for target in range(len(work.gaps)):
        value = linear.level[head, target] + linear.unit[head, target] * work.means[target]
        z = (value - targets.mean[head, target]) * targets.inverse[head, target]
        work.gaps[target] = discount * (bounded(z, TARGET_CLIP) - network_output(path, target))
        share = min(sums[target, 0] / sums[target, 1], 1.0) if sums[target, 0] > 0 else 0.0
        work.blend_offset[target] = share * work.gaps[target]


@inner
def fit_shares(
    blend: Blend, linear: Linear, targets: Scaler, head: int, path: Pass, work: Work, y: Doubles
) -> None:
    """Fit t by least squares. In the targets' own units, a step's large errors decide at once."""
    sums = blend.share_sums[head]
    for target in range(len(y)):
        if math.isnan(y[target]) or not linear.absorbed[head, target]:
            continue
        gap = bounded(math.sqrt(targets.variance[head, target]) * work.gaps[target], LARGEST)
        error = y[target] - unscaled(targets, head, target, network_output(path, target))
        error = bounded(error, ERROR_GAPS_MAX * abs(gap))
        sums[target, 0] += (gap * error - sums[target, 0]) / SHARE_HORIZON
        sums[target, 1] += (gap * gap - sums[target, 1]) / SHARE_HORIZON
