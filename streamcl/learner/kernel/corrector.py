"""The corrector adds what the blend got wrong just now, near this input.

A model that remembers everything is slow to follow the present. So its residuals on the latest
samples are averaged under nine kernels,

    exp(-age / A - mean squared distance / B)       A in 2, 20, 200 and B in reach / (1, 5, 25)

and these means are added to its outputs, with gains that AdaGrad fits to what was served. Far from
every recent input the kernels vanish. The predictors are trained without the correction.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamcl.learner.kernel.arrays import (
    KERNELS,
    RECENT,
    RESIDUAL_MEANS,
    VALUE,
    Encoding,
    Pass,
    Work,
)
from streamcl.numerics.arrays import Doubles, Floats, Integers
from streamcl.numerics.jit import inlined, inner
from streamcl.numerics.simd import (
    NARROW,
    WIDE,
    Vector,
    fma,
    larger,
    load,
    narrow,
    smaller,
    splat,
    store,
    total,
    wide,
)

MISMATCH = 2.0  # The squared distance between two categories.
PRIOR_WEIGHT = 0.1  # Added to a kernel's total, so that faint evidence gives a mean near 0.
NEGLIGIBLE = 1e-6  # Smaller weights and errors become 0, because subnormal floats are slow.
GAIN_HORIZON = 20_000  # Samples over which AdaGrad's sums fade.
CLASS_RATE, TARGET_RATE = 0.3, 0.05  # AdaGrad's.

# Row a, read from column RECENT - 1 - newest on, lines exp(-age / A) up with the ring.
_FADES = np.exp(-(np.arange(2 * RECENT)[::-1] % RECENT) / np.array([[2.0], [20.0], [200.0]]))
_FADES = np.where(_FADES < NEGLIGIBLE, 0, _FADES).astype(np.float32)


class Corrector(NamedTuple):
    """The corrector's state: a ring of the latest samples, and each kernel's gain."""

    reach: float
    samples: Annotated[Integers, "heads"]
    inputs: Annotated[Floats, "heads", "columns", "recent"]
    residuals: Annotated[Floats, "heads", "outputs", "recent"]
    live: Annotated[Floats, "heads", "recent"]  # 1 where a sample is held.
    gains: Annotated[Doubles, "heads", KERNELS, 2]  # Each gain, and AdaGrad's sum of squares.


@inlined
def _decay(exponent: Vector) -> Vector:
    """Approximate exp(-exponent), as (1 - exponent / 64) ** 64."""
    value = fma(exponent, splat(exponent, -1 / 64), splat(exponent, 1.0))
    value = larger(value, splat(exponent, 0.8))
    for _ in range(6):
        value = value * value
    return value


@inner
def _weigh_recent(
    corrector: Corrector, encoding: Encoding, reach: float, head: int, path: Pass, work: Work
) -> None:
    """Fill `work.kernel_weights`. `reach` is the largest B, times the number of columns."""
    zero, inputs = wide(), corrector.inputs[head]
    shift = RECENT - 1 - (corrector.samples[head] - 1) % RECENT
    for first in range(0, RECENT, WIDE):
        distance = zero
        for column in range(len(path.scaled)):
            gap = load(zero, inputs, column * RECENT + first) - splat(zero, path.scaled[column])
            if encoding.first_row[column] < 0:
                distance = distance + smaller(gap * gap, splat(zero, MISMATCH))
            else:
                distance = fma(gap, gap, distance)
        exponent = distance * splat(zero, 1 / reach)
        for width in range(3):
            nearness = _decay(exponent) * load(zero, corrector.live[head], first)
            exponent = exponent * splat(zero, 5.0)
            for age in range(3):
                fade = load(zero, _FADES[age], shift + first)
                store(nearness * fade, work.kernel_weights[3 * age + width], first)


@inlined
def _weighted_sums(weights: Floats, values: Floats) -> tuple[float, float, float]:
    """Sum the values under the first three rows of `weights`, which share each load."""
    a = b = c = zero = narrow()
    for first in range(0, RECENT, NARROW):
        part = load(zero, values, first)
        a = fma(load(zero, weights, first), part, a)
        b = fma(load(zero, weights, RECENT + first), part, b)
        c = fma(load(zero, weights, 2 * RECENT + first), part, c)
    return total(a), total(b), total(c)


@inner
def correct(
    corrector: Corrector, encoding: Encoding, counts: Doubles, head: int, path: Pass, work: Work
) -> None:
    """Add the correction to the answer's values. `counts` has each column's samples."""
    columns, weights, answer = 0, work.kernel_weights, work.answer
    for column in range(len(counts)):
        columns += counts[column] > 0
    _weigh_recent(corrector, encoding, max(columns, 1) * corrector.reach, head, path, work)
    for first in range(0, KERNELS, 3):
        a, b, c = _weighted_sums(weights[first:], corrector.live[head])
        shares = 1 / (a + PRIOR_WEIGHT), 1 / (b + PRIOR_WEIGHT), 1 / (c + PRIOR_WEIGHT)
        for output in range(answer.shape[1]):
            sums = _weighted_sums(weights[first:], corrector.residuals[head, output])
            for i in range(3):
                mean = answer[RESIDUAL_MEANS + first + i, output] = shares[i] * sums[i]
                answer[VALUE, output] += corrector.gains[head, first + i, 0] * mean


@inner
def note_residuals(corrector: Corrector, head: int, path: Pass) -> None:
    """Put the sample on `path`, with its errors, in place of the oldest."""
    at = corrector.samples[head] % RECENT
    corrector.samples[head] += 1
    corrector.live[head, at] = 1.0
    for column in range(len(path.scaled)):
        corrector.inputs[head, column, at] = path.scaled[column]
    for output in range(len(path.errors)):
        error = path.errors[output]
        corrector.residuals[head, output, at] = error if abs(error) > NEGLIGIBLE else 0.0


@inlined
def fit_gain(gain: Doubles, terms: Doubles, errors: Doubles, rate: float) -> None:
    """Take an AdaGrad step on the gain with which `terms` went into an answer with these errors."""
    slope = 0.0
    for output in range(len(errors)):
        slope += errors[output] * terms[output]
    gain[1] = gain[1] * (1 - 1 / GAIN_HORIZON) + slope * slope
    gain[0] += rate * slope / math.sqrt(gain[1] + 0.05)


@inner
def fit_gains(
    corrector: Corrector, head: int, served: Doubles, errors: Doubles, rate: float
) -> None:
    for kernel in range(KERNELS):
        fit_gain(corrector.gains[head, kernel], served[RESIDUAL_MEANS + kernel], errors, rate)
