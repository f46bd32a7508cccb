"""The worst drop of any period, less what chance and a probe's neighbours can account for."""

import math
from statistics import NormalDist

import numpy as np

from streamcl.measures.scores import mean_of
from streamcl.numerics.arrays import Doubles

FALSE_ALARM = 0.025  # The chance that noise alone gives any period a drop above its margin.
CORRELATION_MAX = 0.8
POOLED_PERIODS = (2, 4)  # Short periods are also tested in runs of these lengths,
POOLED_PROBES_MAX = 64  # while together they have no more probes than this.
NEIGHBOUR_ALLOWANCE = 0.25  # The drop that is excused when neighbouring labels always agree.
FAR_LAG = 16  # Probes. At the default share that is about 800 samples.


def standard_error(drops: Doubles, correlation: float | None = None) -> float:
    """Estimate the standard error of the mean of `drops`, which are in order of arrival.

    Neighbouring probes can be alike, which makes them fewer than they seem. Their `correlation` is
    measured, unless it is given. One extra disagreement keeps it above 0.

    >>> round(standard_error(np.array([0.0, 1.0] * 50)), 3)
    0.051
    """
    centred = drops - drops.mean()
    squares = float(centred @ centred) + 1
    if correlation is None:
        correlation = float(centred[1:] @ centred[:-1]) / squares
    return math.sqrt(squares) * inflation(correlation) / len(drops)


def inflation(correlation: float) -> float:
    """Give the factor by which a lag-one correlation r widens a mean's standard error."""
    r = min(max(correlation, 0), CORRELATION_MAX)
    return math.sqrt((1 + r) / (1 - r))


def likeness(labels: Doubles, regression: bool) -> float:
    """Measure, from 0 to 1, how much nearer a probe's label is to the next than to a far one.

    >>> likeness(np.tile([0.0, 1.0, 2.0], 30)[:, None], regression=False)
    0.0
    >>> round(likeness(np.repeat([0.0, 1.0, 2.0], 30)[:, None], regression=False), 1)
    0.9
    """
    lag = min(FAR_LAG, len(labels) // 2)
    if lag < 2:
        return 0.0
    ratios = []
    for column in labels.T:
        gaps = (abs(column[step:] - column[:-step]) for step in (1, lag))
        near, far = (mean_of(gap if regression else np.sign(gap)) for gap in gaps)
        ratios.append(near / far if near is not None and far else 1.0)
    return max(0.0, 1 - sum(ratios) / len(ratios))


def worst_drop(drops: list[Doubles], alike: float) -> tuple[float, slice]:
    """Find the worst drop, and its periods. `drops` has each probe's rise in loss, by period.

    Where readings come in long, alike runs, the network learns a probe's neighbours by heart just
    before its period closes. That fades even on a stationary stream, and is excused in proportion
    to `alike`, the stream's `likeness`.
    """
    runs = (slice(at, at + n) for n in (1, *POOLED_PERIODS) for at in range(len(drops) - n + 1))
    tested = [
        (np.concatenate(drops[run]), run)
        for run in runs
        if len(drops[run]) == 1 or sum(map(len, drops[run])) <= POOLED_PROBES_MAX
    ]
    margin = NormalDist().inv_cdf(1 - FALSE_ALARM / len(tested))
    bounds = [float(each.mean()) - margin * standard_error(each) for each, _ in tested]
    return max(0.0, max(bounds) - NEIGHBOUR_ALLOWANCE * alike), tested[np.argmax(bounds)][1]
