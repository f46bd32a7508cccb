"""Repairing running statistics from the latest samples.

Clipped updates protect settled statistics. They do not help when the spike comes before there is a
spread to clip by, and they follow a real jump of many standard deviations far too slowly.
"""

import math

import numpy as np

from streamcl.learner.kernel.arrays import Core, Doubles, Scaler
from streamcl.learner.kernel.scaling import (
    CLIP,
    DWARFED,
    LARGEST,
    ROUNDING,
    SETTLED,
    mark_doubtful,
)

VALUES_MIN = 4  # Distinct values. A stuck sensor says nothing about a feature's scale.
WHISKER = 20  # Median absolute deviations, beyond which a value is pulled in.
INFLATED = 10  # How far a young spread may exceed the latest samples' before it is replaced.


def mend(core: Core, reference: Core, targets: bool, slot: int) -> None:
    """Check the slot's statistics of the inputs, or of the targets."""
    scaler, window = (core.targets, core.latest.y) if targets else (core.inputs, core.latest.x)
    doubtful = np.zeros(window.shape[1], np.uint8)
    mark_doubtful(reference, targets, slot, doubtful)
    for column in np.flatnonzero(doubtful if targets else doubtful & (core.layout.first_row >= 0)):
        values = window[np.flatnonzero(core.latest.slot[: core.learned[0]] == slot), column]
        values = values[~np.isnan(values)].clip(-LARGEST, LARGEST)
        levels = np.unique(values)
        if len(levels) >= VALUES_MIN:
            middle = levels[len(levels) // 2]
            reach = WHISKER * np.sort(abs(levels - middle))[len(levels) // 2]
            _mend_column(scaler, (slot, column), values.clip(middle - reach, middle + reach))


def _mend_column(scaler: Scaler, at: tuple[int, int], values: Doubles) -> None:
    mean, variance = float(values.mean()), float(values.var())
    spread = math.sqrt(scaler.variance[at])
    allowed = INFLATED if scaler.changes[at] <= SETTLED else DWARFED
    if spread > allowed * math.sqrt(variance):
        scaler.count[at] = len(values)
    elif np.median(abs(values - scaler.mean[at])) > CLIP * spread:
        # The level has moved for good: count these samples in full, as Welford's update would.
        share, jump = min(1, len(values) / max(scaler.count[at], 1)), mean - scaler.mean[at]
        variance = (1 - share) * (scaler.variance[at] + share * jump**2) + share * variance
        mean -= (1 - share) * jump
    else:
        return
    scaler.mean[at], scaler.variance[at] = mean, variance
    scaler.inverse[at] = variance**-0.5 if math.sqrt(variance) > ROUNDING * abs(mean) else 0
