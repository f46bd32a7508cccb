"""Relabelling merges one class into another, in every array with a place or a number for each."""

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import replay_buffer
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.posterior import Posterior
from streamcl.numerics.arrays import renumbered


def fold_in_place(sums: NDArray[np.number], old: int, new: int) -> None:
    """Add row `old` to row `new`, and close the gap. The last row is then 0."""
    sums[new] += sums[old]
    sums[old:-1], sums[-1] = sums[old + 1 :], 0


def merge_in_place(
    arrays: Arrays, posterior: Posterior, old: int, new: int, numbers: list[int]
) -> None:
    """Add up counts and errors. Logits do not add, so the commoner class gives the weights."""
    scores, known = arrays.scores, arrays.network.known
    for head in range(len(known)):
        weight = known[head] * scores.taught
        kept = old if weight[old] > weight[new] else new
        for field in posterior.arrays:
            units = posterior.view(field, f"head/{head}").T
            units[new] = units[kept]
            units[old:-1] = units[old + 1 :]
        ages, taught = arrays.blend.ages[head], arrays.linear.taught[head]
        ages[new], ages[old] = min(ages[new], ages[old]), 0
        for sums in (known[head], arrays.corrector.residuals[head], taught, ages):
            fold_in_place(sums, old, new)
    known.clip(max=1, out=known)
    fold_in_place(scores.taught, old, new)
    remembered = arrays.replay.samples.y[: replay_buffer.rows_in_use(arrays.replay)]
    results = scores.last, scores.served, scores.baseline, scores.truth
    for classes in (remembered, arrays.latest.y, *results):
        classes[:] = renumbered(classes, numbers)
