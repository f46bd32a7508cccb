"""Keeping score of what was served."""

import math

from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, Core, Doubles
from streamcl.learner.kernel.jit import inner
from streamcl.learner.kernel.outputs import likeliest
from streamcl.learner.kernel.scaling import LARGEST, TARGET_CLIP, bounded

LEAST_PROBABILITY = 1e-6  # A class that was never seen costs a finite loss.


@inner
def record(core: Core, slot: int, y: Doubles, served: Doubles, baseline: Doubles) -> None:
    """Write one labelled sample on the board.

    The loss is the log loss, or the mean absolute error in the targets' standard deviations.
    """
    board = core.board
    at = board.samples[0] % len(board.loss)
    board.samples[0] += 1
    if core.rule.regression:
        loss, scored = 0.0, 0
        for target in range(len(y)):
            board.served[at, target] = served[VALUE, target]
            board.claim[at, target] = served[HALF_WIDTH, target]
            board.taught[target] += not math.isnan(y[target])
            error = abs(y[target] - served[VALUE, target])
            if not math.isnan(error):
                loss += min(error * core.targets.inverse[slot, target], TARGET_CLIP)
                scored += 1
        board.loss[at] = loss / scored if scored else math.nan
    else:
        board.taught[int(y[0])] += 1
        best = likeliest(served[VALUE])
        loss = -math.log(max(served[VALUE, int(y[0])], LEAST_PROBABILITY))
        board.served[at, 0] = best if best >= 0 else math.nan
        board.claim[at, 0] = served[VALUE, best]
        board.loss[at] = loss if best >= 0 else math.nan
    for target in range(len(y)):
        board.baseline[at, target] = baseline[target]
        board.truth[at, target] = math.nan
        if not math.isnan(y[target]):
            board.truth[at, target] = board.last[target] = bounded(y[target], LARGEST)
