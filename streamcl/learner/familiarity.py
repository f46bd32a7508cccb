"""Which task an input most likely belongs to."""

import numpy as np

from streamcl.learner import memory
from streamcl.learner.kernel.arrays import Core, Doubles
from streamcl.learner.kernel.distance import find_nearest
from streamcl.learner.kernel.scaling import LARGEST

TASK_SPREAD_MIN = 0.1  # Of the pooled spread, so that one constant feature cannot decide a task.


def pooled(core: Core) -> tuple[Doubles, Doubles]:
    """Each column's mean and 1 / standard deviation over all slots; 0 for categories."""
    inputs = core.inputs
    mean, inverse = inputs.mean[0], inputs.inverse[0]
    if len(inputs.mean) > 1:
        shares = inputs.samples / np.maximum(inputs.samples.sum(axis=0), 1)
        mean = (shares * inputs.mean).sum(axis=0)
        spread = np.sqrt((shares * (inputs.variance + (inputs.mean - mean) ** 2)).sum(axis=0))
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9 * abs(mean))
    return mean, inverse * (core.layout.first_row >= 0)


def likeliest_task(core: Core, x: Doubles, known: list[int]) -> int | None:
    """The task of the nearest remembered sample or, with none, the best fit of a Gaussian each."""
    mean, inverse = pooled(core)
    rows, past = memory.held(core.memory), core.memory.samples
    if len(rows):
        return int(past.task[find_nearest(x, past.x, rows, mean, inverse, mean.copy())[0]])
    if len(core.inputs.mean) == 1:
        return None
    used = (inverse > 0) & ~np.isnan(x)
    gaps = (x.clip(-LARGEST, LARGEST) - core.inputs.mean[known])[:, used] * inverse[used]
    variances = core.inputs.variance[known][:, used] * inverse[used] ** 2 + TASK_SPREAD_MIN**2
    costs = np.minimum(abs(gaps), 1e6) ** 2 / variances + np.log(variances)
    return known[int(costs.sum(axis=1).argmin())] if known else None
