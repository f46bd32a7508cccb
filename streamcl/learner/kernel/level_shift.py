"""The level shift follows a regression target after a step that the model did not predict.

The targets' statistics resist spikes and the replay buffer holds the old level, so the network
needs hundreds of samples to reach a new one. A run of large errors of one sign is therefore taken
as a change point. From there the answer is a regression of the target y on the network's value u,

    mean(y) + slope * (u - mean(u))        slope = cov(u, y) / var(u), held from 0 to 1

over the samples since, until the model has caught up. An input whose u lies far toward the old
level belongs to that, and keeps the model's own answer. The model learns as usual throughout.
"""

import math
from typing import Annotated, NamedTuple

from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, Pass, Scaler
from streamcl.learner.kernel.calibrator import FIRST_STRETCH
from streamcl.learner.kernel.losses import network_output
from streamcl.learner.kernel.scaling import unscaled
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import inlined, inner

# The fields of a target's record, which is stored in this order. RUN counts large errors in a row,
# with their sign, and LIMIT is what makes one large. COUNT is 0 while no shift is followed.
RUN, LIMIT, COUNT, STEP, MEAN_Y, MEAN_U, VARIANCE, COVARIANCE, ERROR, MODEL_ERROR, CALM = range(11)

SAMPLES_MIN = 8  # Before which the typical error is unknown.
LARGE = 6.0  # Typical errors.
RUN_MIN = 4  # A shorter run is a spike.
HORIZON, ERROR_HORIZON = 32, 8  # Samples over which the regression and the errors are averaged.
# The model has caught up when, for some samples, its error is under the regression's or the network
# is within a share of the step; or at once, when the regression's error is a multiple of its own.
CALM_SAMPLES, CALM_SHARE, ERROR_RATIO = 16, 0.02, 2.0
FAR_SHARE, FAR_SPREADS = 0.25, 4.0  # Of the step, and of u. A far u is further than both.


class LevelShift(NamedTuple):
    """The level shift's state: a record for each target."""

    records: Annotated[Doubles, "heads", "outputs", CALM + 1]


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
def follow_levels(
    shift: LevelShift, targets: Scaler, head: int, path: Pass, answer: Doubles
) -> None:
    """Replace the answer for each target whose level has shifted."""
    for target in range(answer.shape[1]):
        level = shift.records[head, target]
        u = bounded(unscaled(targets, head, target, network_output(path, target)), LARGEST)
        if _applies(level, u):
            answer[VALUE, target] = _shifted(level, u)
            answer[HALF_WIDTH, target] = FIRST_STRETCH * level[ERROR]


@inlined
def is_following(shift: LevelShift, head: int) -> bool:
    following = False
    for target in range(shift.records.shape[1]):
        following |= shift.records[head, target, COUNT] > 0
    return following


@inlined
def _ends_run(level: Doubles, error: float, typical: float) -> bool:
    """Say whether this error completes a change point."""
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
    share = 1 / min(level[COUNT], ERROR_HORIZON)
    level[ERROR] += share * (abs(error) - level[ERROR])
    level[MODEL_ERROR] += share * (abs(model_error) - level[MODEL_ERROR])
    offset = abs(level[MEAN_Y] - level[MEAN_U])
    calm = level[MODEL_ERROR] <= level[ERROR] or offset <= CALM_SHARE * abs(level[STEP])
    level[CALM] = level[CALM] + 1 if calm else 0
    caught_up: bool = level[CALM] >= CALM_SAMPLES or ERROR_RATIO * level[MODEL_ERROR] < level[ERROR]
    return caught_up


@inner
def track_levels(
    shift: LevelShift,
    targets: Scaler,
    head: int,
    path: Pass,
    values: Doubles,
    mean_errors: Doubles,
    y: Doubles,
) -> None:
    """Learn from the label of the last prediction, for which the model itself gave `values`."""
    for target in range(len(y)):
        if math.isnan(y[target]) or targets.samples[head, target] < SAMPLES_MIN:
            continue
        level, truth, own = shift.records[head, target], bounded(y[target], LARGEST), values[target]
        u = bounded(unscaled(targets, head, target, network_output(path, target)), LARGEST)
        error = truth - (_shifted(level, u) if _applies(level, u) else own)
        typical = level[ERROR] if level[COUNT] else mean_errors[target]
        if _ends_run(level, error, typical):
            level[:] = 0
            level[STEP], level[ERROR] = error, abs(error) / LARGE
            _average(level, u, truth)
        elif level[COUNT] and _has_caught_up(level, error, truth - own):
            level[COUNT] = 0
        elif level[COUNT]:
            _average(level, u, truth)
