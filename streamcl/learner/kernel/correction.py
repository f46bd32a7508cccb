"""The short-term correction: what the network got wrong just now, near this input.

A network that remembers everything is slow to follow the present. So its errors on the latest
samples are averaged under nine kernels,

    exp(-age / A - mean squared distance / B)       A in 2, 20, 200 and B in reach / (1, 5, 25)

and these hints are added to its outputs, with gains that AdaGrad fits to what was served. The
tenth hint is the logits themselves, so its gain is a temperature that calibrates probabilities.
Far from every recent input the kernels vanish. The network is trained without the correction.
"""

import math

import numpy as np

from streamcl.learner.kernel.arrays import FIRST_HINT, HINTS, RECENT, Correction, Layout, Pass, Work
from streamcl.numerics.arrays import Doubles, Floats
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
DOUBT = 0.1  # Added to the total weight, so that faint evidence gives a faint hint.
NEGLIGIBLE = 1e-6  # Smaller weights and errors become 0, because subnormal floats are slow.
GAIN_HORIZON = 20_000  # Samples over which AdaGrad's sums fade.

# Row a, read from column RECENT - 1 - newest on, lines exp(-age / A) up with the ring.
_FADES = np.exp(-(np.arange(2 * RECENT)[::-1] % RECENT) / np.array([[2.0], [20.0], [200.0]]))
_FADES = np.where(_FADES < NEGLIGIBLE, 0, _FADES).astype(np.float32)


@inlined
def _decay(exponent: Vector) -> Vector:
    """About exp(-exponent), as (1 - exponent / 64) ** 64."""
    value = fma(exponent, splat(exponent, -1 / 64), splat(exponent, 1.0))
    value = larger(value, splat(exponent, 0.8))
    for _ in range(6):
        value = value * value
    return value


@inner
def weigh_recent(
    recent: Correction, layout: Layout, reach: float, head: int, path: Pass, work: Work
) -> None:
    """Fill `work.weights` with each kernel's weight for each recent sample.

    `reach` is the largest B, times the number of columns.
    """
    zero, inputs = wide(), recent.inputs[head]
    shift = RECENT - 1 - (recent.samples[head] - 1) % RECENT
    for first in range(0, RECENT, WIDE):
        distance = zero
        for column in range(len(path.scaled)):
            gap = load(zero, inputs, column * RECENT + first) - splat(zero, path.scaled[column])
            if layout.first_row[column] < 0:
                distance = distance + smaller(gap * gap, splat(zero, MISMATCH))
            else:
                distance = fma(gap, gap, distance)
        exponent = distance * splat(zero, 1 / reach)
        for width in range(3):
            nearness = _decay(exponent) * load(zero, recent.live[head], first)
            exponent = exponent * splat(zero, 5.0)
            for age in range(3):
                fade = load(zero, _FADES[age], shift + first)
                store(nearness * fade, work.weights[3 * age + width], first)


@inlined
def _weighted_sums(weights: Floats, values: Floats) -> tuple[float, float, float]:
    """Under the first three rows of `weights`, which share each load of the values."""
    a = b = c = zero = narrow()
    for first in range(0, RECENT, NARROW):
        part = load(zero, values, first)
        a = fma(load(zero, weights, first), part, a)
        b = fma(load(zero, weights, RECENT + first), part, b)
        c = fma(load(zero, weights, 2 * RECENT + first), part, c)
    return total(a), total(b), total(c)


@inner
def average_errors(recent: Correction, head: int, work: Work) -> None:
    """Fill the first nine hints of `work.answer`."""
    errors, weights, hints = recent.errors[head], work.weights, work.answer
    for hint in range(0, HINTS - 1, 3):
        a, b, c = _weighted_sums(weights[hint:], recent.live[head])
        shares = 1 / (a + DOUBT), 1 / (b + DOUBT), 1 / (c + DOUBT)
        for output in range(hints.shape[1]):
            sums = _weighted_sums(weights[hint:], errors[output])
            for i in range(3):
                hints[FIRST_HINT + hint + i, output] = shares[i] * sums[i]


@inner
def note_errors(recent: Correction, head: int, path: Pass) -> None:
    """Put the sample on `path`, with the network's errors on it, in place of the oldest."""
    at = recent.samples[head] % RECENT
    recent.samples[head] += 1
    recent.live[head, at] = 1.0
    for column in range(len(path.scaled)):
        recent.inputs[head, column, at] = path.scaled[column]
    for output in range(len(path.errors)):
        error = path.errors[output]
        recent.errors[head, output, at] = error if abs(error) > NEGLIGIBLE else 0.0


@inner
def fit_gains(recent: Correction, head: int, served: Doubles, errors: Doubles, rate: float) -> None:
    """One AdaGrad step, given the errors of the answer that was served."""
    for hint in range(HINTS):
        pull = 0.0
        for output in range(len(errors)):
            pull += errors[output] * served[FIRST_HINT + hint, output]
        squares = recent.gain_squares[head, hint] * (1 - 1 / GAIN_HORIZON) + pull * pull
        recent.gain_squares[head, hint] = squares
        recent.gains[head, hint] += rate * pull / math.sqrt(squares + 0.05)
