"""A rare class's linear mean is scaled up, to keep its recall while common ones go on being taught.

Both predictors fit the class priors, under which a rare fault is never the best guess. Least
squares gives the class's own n samples a mean output `own`, far below 1, and the other N samples a
root mean square of at most

    rms = sqrt(own * (1 - own) * n / N)

The scale lets the class win from a few times that, which bounds its false alarms. A class that
least squares separates anyway has `own` near 1, and is left alone.
"""

import numpy as np

from streamcl.learner.least_squares import LeastSquares
from streamcl.numerics.arrays import Doubles, Integers

# A class counts as rare from the first of these ratios to the commonest, and fully from the second.
RARE_RATIOS = 10.0, 200.0
THRESHOLD_RMS = 3.5


def class_scales(posterior: LeastSquares, counts: Integers) -> Doubles | float:
    """Find each class's factor for its linear mean."""
    taught = [*filter(None, counts.tolist())]
    if max(taught) <= RARE_RATIOS[0] * min(taught):
        return 1.0
    ratios = np.where(counts, max(taught) / np.maximum(counts, 1), 1)
    rarity = np.interp(np.log(ratios), np.log(RARE_RATIOS), (0, 1))
    sizes = np.maximum(counts, 1)
    own = (posterior.explained()[: len(counts)] / sizes).clip(1e-9, 1 - 1e-9)
    rms = np.sqrt(own * (1 - own) * sizes / counts.sum())
    scales: Doubles = np.minimum(own**-3, 1 / (THRESHOLD_RMS * rms)).clip(min=1) ** rarity
    return scales
