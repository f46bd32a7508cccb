"""These are the bounds within which kernels hold raw values, and the level of their intervals."""

import math

from streamcl.numerics.arrays import Doubles
from streamcl.numerics.jit import inlined

COVERAGE = 0.9  # The share of true values that an interval is to hold.
LARGEST = 1e150  # Raw values are held within this, so that their squares are finite.
ABSURD = 1e6  # Standard deviations beyond which a value counts for nothing.
ROUNDING = 1e-14  # A spread this small beside the mean is float64 noise.
INFINITE = -2  # Returned when an input is infinite. Nothing was done with it.


@inlined
def has_infinity(x: Doubles) -> bool:
    found = False
    for column in range(len(x)):
        found |= math.isinf(x[column])
    return found


@inlined
def bounded(value: float, limit: float) -> float:
    return min(limit, max(-limit, value))
