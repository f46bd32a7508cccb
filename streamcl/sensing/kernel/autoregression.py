"""A vector autoregression is kept as a matrix of moments, and solved from it.

For C channels, each reading x(t) with a weight w adds w j j' to the moments, where

    j = [x(t), x(t - 1), x(t - 2), the moving average of x up to t - 1, 1]

The solution is standardised afresh each time, so no scale is ever frozen.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.jit import entry

REGRESSORS = 3  # Of each channel.
TREND_SMOOTHING = 0.1
RIDGE, RIDGE_MIN = 3.0, 1e-3  # The first is for each channel, and falls with the readings.
SHRINKAGE_MIN = 1e-4
VARIANCE_MIN = 1e-8  # Of a residual, as a share of its channel's.
JUMP = 3.0  # Times the 95th percentile of a channel's moves.
STAY_MIN = 16  # Readings in a mode, before and after a change.


class Solution(NamedTuple):
    """A solution predicts z = (x - mean) / scale, and whitens what it leaves and z itself."""

    mean: Doubles
    scale: Doubles
    """0 for a channel that has never moved."""
    noise: Doubles
    """The standard deviation of each residual."""
    weights: Doubles
    """[REGRESSORS C + 1, C], for the regressors less `mean`, and then for 1."""
    whitening: Doubles
    """[2, C, C], for the residuals and for z. Row i is what channel i adds."""
    relations: Doubles
    """[C, C], which gives each channel's mean z, given the others'."""


def lagged(xs: Doubles, by_mode: bool = False) -> Doubles:
    """The j of each of consecutive readings. A gap holds the value before it, or else the first.

    With `by_mode` the regressors begin again at each change of mode, as the charts' do. Its jump
    would otherwise be learned as noise, and would make each channel seem a random walk.
    """
    xs, channels = np.ascontiguousarray(xs), xs.shape[1]
    present = ~np.isnan(xs)
    first = np.nan_to_num(xs[present.argmax(axis=0), np.arange(channels)])
    js = np.ones((len(xs) + 1, (1 + REGRESSORS) * channels + 1))
    js[0, :-1] = np.tile(first, 1 + REGRESSORS)
    _lag(xs, js)
    js = js[1:]
    if by_mode:
        for start, stop in pairwise([*_mode_changes(js[:, :channels]), len(xs)]):
            js[start, :-1] = np.tile(js[start, :channels], 1 + REGRESSORS)
            _lag(xs[start + 1 : stop], js[start:stop])
    return js


def share_within_modes(xs: Doubles) -> float:
    """The share of the median channel's standard deviation that is not between modes."""
    stays = np.split(xs, _mode_changes(xs))
    within = np.vstack([stay - stay.mean(axis=0) for stay in stays]).std(axis=0)
    whole = (xs - xs.mean(axis=0)).std(axis=0)
    return float(np.median(np.divide(within, whole, out=np.ones_like(whole), where=within > 0)))


def _mode_changes(xs: Doubles) -> Integers:
    """The rows at which half of the channels jump, and at least two. A spike's two are left out."""
    moves = abs(np.diff(xs, axis=0, prepend=xs[:1]))
    usual = np.quantile(moves, 0.95, axis=0, method="higher")
    jumps = np.count_nonzero((moves > JUMP * usual) & (usual > 0), axis=1)
    rows = np.flatnonzero(jumps >= max(2, xs.shape[1] / 2))
    is_stay = np.diff(np.r_[0, rows, len(xs)]) >= STAY_MIN
    changes: Integers = rows[is_stay[:-1] & is_stay[1:]]
    return changes


@entry
def _lag(xs: Doubles, js: Doubles) -> None:
    channels = xs.shape[1]
    for row in range(len(xs)):
        before, j = js[row], js[row + 1]
        for own in range(channels):
            last, trend = before[own], before[3 * channels + own]
            j[own] = last if math.isnan(xs[row, own]) else xs[row, own]
            j[channels + own], j[2 * channels + own] = last, before[channels + own]
            j[3 * channels + own] = trend + TREND_SMOOTHING * (last - trend)


def solve(moments: Doubles, resolution: Doubles, within: float = 1.0) -> Solution:
    """Fit each channel on its own regressors, and then what is left on all, under a ridge.

    A channel with a `resolution` may rest on either of two values, so half of it counts as noise.
    The ridge is in units of the spread `within` modes, or it would hide how channels are related.
    """
    channels, count = len(resolution), moments[-1, -1]
    means = moments[-1, :-1] / count
    covariance = moments[:-1, :-1] / count - np.outer(means, means)
    scale = np.sqrt(covariance.diagonal()[:channels].clip(0))
    inverse = np.divide(1, scale, out=np.zeros(channels), where=scale > 0)
    inverses = np.tile(inverse, 1 + REGRESSORS)
    covariance *= np.outer(inverses, inverses)
    levels, cross = covariance[:channels, :channels], covariance[channels:, :channels]
    gram, each = covariance[channels:, channels:], np.arange(channels)[:, None]

    own, weights = each + channels * np.arange(REGRESSORS), np.zeros_like(cross)
    own_grams = gram[own[:, :, None], own[:, None]] + VARIANCE_MIN * np.eye(REGRESSORS)
    weights[own, each] = np.linalg.solve(own_grams, cross[own, each, None])[..., 0]
    ridge = within**2 * (RIDGE * channels / count + RIDGE_MIN) * np.eye(len(gram))
    weights += np.linalg.solve(gram + ridge, cross - gram @ weights)
    both = np.stack([levels - cross.T @ weights - weights.T @ (cross - gram @ weights), levels])

    # Few readings overstate how the channels are related, so the diagonals are raised.
    shrinkage = min(1, channels / count) ** np.array([[1], [2]]) + SHRINKAGE_MIN
    rounding = np.where(np.isfinite(resolution), resolution, 0) * inverse / 2
    variances = both.diagonal(0, 1, 2).clip(0) * (1 + shrinkage)
    variances += np.where(scale > 0, rounding**2 + VARIANCE_MIN, 1)
    spreads = np.sqrt(variances)[:, :, None]
    correlations = both / spreads / spreads.swapaxes(1, 2)
    correlations[:, each, each] = 1
    values, vectors = np.linalg.eigh(correlations)
    roots = np.sqrt(values.clip(VARIANCE_MIN))[:, None]
    whitening = vectors / roots @ vectors.swapaxes(1, 2) / spreads
    precision = whitening[1] @ whitening[1].T
    relations = np.eye(channels) - precision / precision.diagonal()

    weights *= inverses[channels:, None]
    offset = (np.tile(means[:channels], REGRESSORS) - means[channels:]) @ weights
    weights = np.vstack([weights, offset])
    return Solution(means[:channels], scale, spreads[0, :, 0], weights, whitening, relations)
