"""Finds a machine's operating modes in its readings, by bisection under a description length.

A split must pay for its parameters and for each change of mode, by making the readings easier to
predict from the one before. So steps between levels make modes, and slow drift does not.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamcl.numerics.arrays import Doubles, Integers

MODE_READINGS_MIN = 16
CANDIDATES = 3  # Channels along which a split is tried, besides the first principal axis.
SWITCH_COST = 6.0  # Nats, for each time that the mode changes.
PARAMETER_COST = 8.0  # Nats, for each channel of a further mode.


def find_modes(xs: Doubles, floor: Doubles, most: int) -> Integers:
    """Number each row by its mode. `xs` has no gaps, and `floor` is each channel's least spread.

    >>> noise = np.random.default_rng(0).standard_normal((90, 1))
    >>> modes = find_modes(noise + np.repeat([0, 40, 0], 30)[:, None], np.zeros(1), most=8)
    >>> modes[::30].tolist()
    [0, 1, 0]
    """
    modes, count, mode = np.zeros(len(xs), np.int64), 1, 0
    while mode < count < most:
        rows = np.flatnonzero(modes == mode)
        upper = _best_split(xs[rows], rows, floor)
        if upper is None:
            mode += 1
        else:
            modes[rows[upper]] = count
            count += 1
    return modes


def unbroken(rows: Integers, steps: int) -> NDArray[np.bool_]:
    """Which stretches of so many steps lie within one visit to a mode; all, if few of them do."""
    is_unbroken: NDArray[np.bool_] = rows[steps:] - rows[:-steps] == steps
    return is_unbroken if is_unbroken.mean() >= 0.5 else np.ones_like(is_unbroken)


def _best_split(xs: Doubles, rows: Integers, floor: Doubles) -> NDArray[np.bool_] | None:
    if len(xs) < 2 * MODE_READINGS_MIN:
        return None
    zs = (xs - xs.mean(axis=0)) / np.maximum(xs.std(axis=0), floor)
    principal = np.linalg.svd(zs, full_matrices=False)[0][:, :1]
    axes = np.hstack([zs, principal])
    cuts, separations = _otsu(axes)
    best, least = None, _length(xs, rows, floor) - PARAMETER_COST * xs.shape[1]
    for axis in [*np.argsort(-separations[:-1], kind="stable")[:CANDIDATES], -1]:
        upper = axes[:, axis] > cuts[axis]
        if min(upper.sum(), (~upper).sum()) >= MODE_READINGS_MIN:
            length = sum(_length(xs[part], rows[part], floor) for part in (upper, ~upper))
            length += SWITCH_COST * np.count_nonzero(np.diff(upper))
            if length < least:
                best, least = upper, length
    return best


def _otsu(axes: Doubles) -> tuple[Doubles, Doubles]:
    """For each centred column: the cut that explains most of its variance, and that share."""
    ordered, count = np.sort(axes, axis=0), len(axes)
    below = np.arange(1, count)[:, None]
    explained = np.cumsum(ordered, axis=0)[:-1] ** 2 * count / (below * (count - below))
    at, columns = explained.argmax(axis=0), np.arange(axes.shape[1])
    total = np.maximum((axes**2).sum(axis=0), math.ulp(1))
    return (ordered[at, columns] + ordered[at + 1, columns]) / 2, explained[at, columns] / total


def _length(xs: Doubles, rows: Integers, floor: Doubles) -> float:
    """The nats to code the rows with a first-order autoregression, but for a constant."""
    deviations, follows = xs - xs.mean(axis=0), unbroken(rows, 1)
    before, after = deviations[:-1][follows], deviations[1:][follows]
    slope = (before * after).sum(axis=0) / np.maximum((before**2).sum(axis=0), floor**2)
    spread = np.sqrt(((after - slope * before) ** 2).mean(axis=0))
    return len(xs) * float(np.log(np.maximum(spread, floor)).sum())
