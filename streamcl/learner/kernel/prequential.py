"""Prequential scoring: each answer is scored as it was served, before its label is learned."""

import math

from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, Arrays
from streamcl.learner.kernel.outputs import likeliest
from streamcl.learner.kernel.scaling import TARGET_CLIP
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inner

LEAST_PROBABILITY = 1e-6  # A class that was never seen costs a finite loss.


@inner
def record(arrays: Arrays, head: int, y: Doubles, served: Doubles, baseline: Doubles) -> None:
    """Write one labelled sample to the score buffer.

    The loss is the log loss, or the mean absolute error in the targets' standard deviations.
    """
    scores = arrays.scores
    at = scores.samples[0] % len(scores.loss)
    scores.samples[0] += 1
    if arrays.config.regression:
        loss, scored = 0.0, 0
        for target in range(len(y)):
            scores.served[at, target] = served[VALUE, target]
            scores.claim[at, target] = served[HALF_WIDTH, target]
            scores.taught[target] += not math.isnan(y[target])
            error = abs(y[target] - served[VALUE, target])
            if not math.isnan(error):
                loss += min(error * arrays.targets.inverse[head, target], TARGET_CLIP)
                scored += 1
        scores.loss[at] = loss / scored if scored else math.nan
    else:
        scores.taught[int(y[0])] += 1
        best = likeliest(served[VALUE])
        loss = -math.log(max(served[VALUE, int(y[0])], LEAST_PROBABILITY))
        scores.served[at, 0] = best if best >= 0 else math.nan
        scores.claim[at, 0] = served[VALUE, best]
        scores.loss[at] = loss if best >= 0 else math.nan
    for target in range(len(y)):
        scores.baseline[at, target] = baseline[target]
        scores.truth[at, target] = math.nan
        if not math.isnan(y[target]):
            scores.truth[at, target] = scores.last[target] = bounded(y[target], LARGEST)
