"""Prequential scoring tests each answer as it was served, before its label is learned."""

import math
from typing import Annotated, NamedTuple

from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE
from streamcl.learner.kernel.losses import likeliest
from streamcl.learner.kernel.scaling import TARGET_CLIP
from streamcl.learner.shapes import Sizes, zeros
from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inner

SCORED_ROWS = 1000  # "Recent" figures cover this many labelled samples.
LEAST_PROBABILITY = 1e-6  # A class that was never seen costs a finite loss.


class ScoreBuffer(NamedTuple):
    """A ring of what was served and what proved true. A class is a number."""

    samples: Annotated[Integers, 1]
    taught: Annotated[Integers, "outputs"]  # Samples of each class or target, ever.
    last: Annotated[Doubles, "labels"]  # The latest label.
    served: Annotated[Doubles, SCORED_ROWS, "labels"]  # NaN where there was no answer.
    baseline: Annotated[Doubles, SCORED_ROWS, "labels"]
    truth: Annotated[Doubles, SCORED_ROWS, "labels"]
    claim: Annotated[Doubles, SCORED_ROWS, "labels"]  # A probability, or an interval's half-width.
    loss: Annotated[Doubles, SCORED_ROWS]


def new_score_buffer(sizes: Sizes) -> ScoreBuffer:
    scores = zeros(ScoreBuffer, sizes)
    for results in (scores.last, scores.served, scores.baseline, scores.truth, scores.claim):
        results[:] = math.nan
    return scores


@inner
def record(
    scores: ScoreBuffer,
    regression: bool,
    scales: Doubles,
    y: Doubles,
    served: Doubles,
    baseline: Doubles,
) -> None:
    """Write one labelled sample to the score buffer.

    The loss is the log loss, or the mean absolute error in the targets' standard deviations.
    """
    at = scores.samples[0] % len(scores.loss)
    scores.samples[0] += 1
    if regression:
        loss, scored = 0.0, 0
        for target in range(len(y)):
            scores.served[at, target] = served[VALUE, target]
            scores.claim[at, target] = served[HALF_WIDTH, target]
            scores.taught[target] += not math.isnan(y[target])
            error = abs(y[target] - served[VALUE, target])
            if not math.isnan(error):
                loss += min(error * scales[target], TARGET_CLIP)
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
