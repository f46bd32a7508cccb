"""Level shifts: following a regression target after a step that the model did not predict.

The targets' statistics resist spikes and the replay buffer holds the old level, so the network
needs hundreds of samples to reach a new one. A run of large errors of one sign is therefore taken
as a change point. From there the answer is a regression of the target y on the network's value u,

    mean(y) + slope * (u - mean(u))        slope = cov(u, y) / var(u), held from 0 to 1

over the samples since, until the model has caught up. An input whose u lies far toward the old
level belongs to that, and keeps the model's own answer. The model learns as usual throughout.
"""

import math

from streamcl.learner.kernel.arrays import HALF_WIDTH, LEVEL_FIELDS, VALUE, Arrays
from streamcl.learner.kernel.outputs import FIRST_STRETCH, conclude, network_output
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inlined, inner

# The fields of a target's record, which is stored in this order. RUN counts large errors in a row,
# with their sign, and LIMIT is what makes one large. COUNT is 0 while no shift is followed.
RUN, LIMIT, COUNT, STEP, MEAN_Y, MEAN_U, VARIANCE, COVARIANCE, MISS, MODEL_MISS, CALM = range(
    LEVEL_FIELDS
)

SAMPLES_MIN = 8  # Before which the typical error is unknown.
LARGE = 6.0  # Typical errors.
RUN_MIN = 4  # A shorter run is a spike.
HORIZON, MISS_HORIZON = 32, 8  # Samples over which the regression and the errors are averaged.
# The model has caught up when, for some samples, its error is under the regression's or the network
# is within a share of the step; or at once, when the regression's error is a multiple of its own.
CALM_SAMPLES, CALM_SHARE, OUTDONE = 16, 0.02, 2.0
FAR_SHARE, FAR_SPREADS = 0.25, 4.0  # Of the step, and of u. A far u is further than both.


@inlined
def _network_value(arrays: Arrays, head: int, output: int) -> float:
    spread = math.sqrt(arrays.targets.variance[head, output])
    value: float = arrays.targets.mean[head, output] + spread * network_output(arrays.path, output)
    return bounded(value, LARGEST)


@inlined
def _applies(level: Doubles, u: float) -> bool:
    reach = max(FAR_SHARE * abs(level[STEP]), FAR_SPREADS * math.sqrt(level[VARIANCE]))
    applies: bool = (
        level[COUNT] > 0 and (level[MEAN_U] - u) * math.copysign(1, level[STEP]) <= reach
    )
    return applies


@inlined
def _shifted(level: Doubles, u: float) -> float:
    slope = level[COVARIANCE] / level[VARIANCE] if level[VARIANCE] > 0 else 0.0
    value: float = level[MEAN_Y] + min(max(slope, 0.0), 1.0) * (u - level[MEAN_U])
    return value


@inner
def follow_levels(arrays: Arrays, head: int) -> None:
    """Replace the answer for each target whose level has shifted."""
    answer = arrays.work.answer
    for output in range(answer.shape[1]):
        level, u = arrays.levels[head, output], _network_value(arrays, head, output)
        if _applies(level, u):
            answer[VALUE, output] = _shifted(level, u)
            answer[HALF_WIDTH, output] = FIRST_STRETCH * level[MISS]


@inlined
def _ends_run(level: Doubles, error: float, typical: float) -> bool:
    """Whether this error completes a change point."""
    if level[RUN] * error <= 0:
        level[RUN], level[LIMIT] = 0, LARGE * typical
    level[RUN] = level[RUN] + math.copysign(1, error) if abs(error) > level[LIMIT] else 0
    ends: bool = abs(level[RUN]) >= RUN_MIN
    return ends


@inlined
def _average(level: Doubles, u: float, y: float) -> None:
    level[COUNT] = min(level[COUNT] + 1, HORIZON)
    share, du, dy = 1 / level[COUNT], u - level[MEAN_U], y - level[MEAN_Y]
    level[MEAN_U] += share * du
    level[MEAN_Y] += share * dy
    level[VARIANCE] = (1 - share) * (level[VARIANCE] + share * du * du)
    level[COVARIANCE] = (1 - share) * (level[COVARIANCE] + share * du * dy)


@inlined
def _has_caught_up(level: Doubles, error: float, model_error: float) -> bool:
    share = 1 / min(level[COUNT], MISS_HORIZON)
    level[MISS] += share * (abs(error) - level[MISS])
    level[MODEL_MISS] += share * (abs(model_error) - level[MODEL_MISS])
    offset = abs(level[MEAN_Y] - level[MEAN_U])
    calm = level[MODEL_MISS] <= level[MISS] or offset <= CALM_SHARE * abs(level[STEP])
    level[CALM] = level[CALM] + 1 if calm else 0
    caught_up: bool = level[CALM] >= CALM_SAMPLES or OUTDONE * level[MODEL_MISS] < level[MISS]
    return caught_up


@inner
def track_levels(arrays: Arrays, head: int, y: Doubles) -> None:
    """Take the label of the last prediction, and put the model's own answer back to learn from."""
    levels = arrays.levels[head]
    for output in range(len(y)):
        if levels[output, COUNT]:
            conclude(arrays, head, arrays.config.corrects)
            break
    for output in range(len(y)):
        if math.isnan(y[output]) or arrays.targets.samples[head, output] < SAMPLES_MIN:
            continue
        level, truth = levels[output], bounded(y[output], LARGEST)
        u, own = _network_value(arrays, head, output), arrays.work.answer[VALUE, output]
        error = truth - (_shifted(level, u) if _applies(level, u) else own)
        typical = level[MISS] if level[COUNT] else arrays.correction.miss[head, output]
        if _ends_run(level, error, typical):
            level[:] = 0
            level[STEP], level[MISS] = error, abs(error) / LARGE
            _average(level, u, truth)
        elif level[COUNT] and _has_caught_up(level, error, truth - own):
            level[COUNT] = 0
        elif level[COUNT]:
            _average(level, u, truth)
