"""The blend adjusts for rare classes, to keep their recall while common ones go on being taught.

Both predictors fit the class priors, under which a rare fault is never the best guess. So the
network's logit for it is raised (logit adjustment), and its linear mean is scaled up. Least squares
gives the class's own n samples a mean output `own`, far below 1, and the other N samples a root
mean square of at most

    rms = sqrt(own * (1 - own) * n / N)

The scale lets the class win from a few times that, which bounds its false alarms. A class that
least squares separates anyway has `own` near 1, and is left alone.
"""

import numpy as np
from numpy.typing import ArrayLike

from streamcl.learner.least_squares import LeastSquares
from streamcl.numerics.arrays import Integers

# A class counts as rare from the first of these ratios to the commonest, and fully from the second.
RARE_RATIOS = 10.0, 200.0
OFFSET = 3.5
THRESHOLD_RMS = 3.5


def rare_class_terms(posterior: LeastSquares, counts: Integers) -> tuple[ArrayLike, ArrayLike]:
    """Find each class's factor for its linear mean, and the offset for its logit."""
    taught = [*filter(None, counts.tolist())]
    if not taught or max(taught) <= RARE_RATIOS[0] * min(taught):
        return 1.0, 0.0
    ratios = np.where(counts, max(taught) / np.maximum(counts, 1), 1)
    rarity = np.interp(np.log(ratios), np.log(RARE_RATIOS), (0, 1))
    sizes = np.maximum(counts, 1)
    own = (posterior.explained()[: len(counts)] / sizes).clip(1e-9, 1 - 1e-9)
    rms = np.sqrt(own * (1 - own) * sizes / counts.sum())
    scale = np.minimum(own**-3, 1 / (THRESHOLD_RMS * rms)).clip(min=1)
    return scale**rarity, OFFSET * rarity
