"""One source's reference: its normal running, fitted to readings, and its charts since."""

import copy
from itertools import accumulate
from operator import itemgetter

import numpy as np

from streamcl.numerics.arrays import Doubles, Integers, State
from streamcl.numerics.bounds import LARGEST
from streamcl.sensing.control_chart import (
    ORDER,
    REGRESSORS,
    RESIDUAL_MAX,
    RUNNING,
    SHIFT,
    SIZE,
    TREND_SMOOTHING,
    Modes,
    chart,
)
from streamcl.sensing.modes import MODE_READINGS_MIN, find_modes, unbroken

MODES_MAX = 12  # Past it the oldest is forgotten.
MODES_FOUND_MAX = 6  # In one spell of normal readings.
RELATED_CHANNELS_MAX = 64  # With more, relations are not charted: they grow with the square.
EXPLAINED_MIN = 0.75  # Of a channel's variance, by the others, for its relation to be charted.
MOVES_LEFT = 0.75  # Of its short moves, the most that they may leave unexplained.
READINGS_PER_PARAMETER = 10
LIMITS = (1.7, 1.1)  # For a shift and for noise. Each is about ten of its chart's deviations.
MARGIN = 2.5  # A limit is at least this many times the highest that the normal readings reached.
CONSTANT_SPREAD = 0.05  # Of its value, for a channel that never moved.
NOISE_MIN = 1e-3  # Of a channel's spread.


class Reference:
    def __init__(self, modes: Modes, limits: Doubles) -> None:
        self._modes, self._limits = modes, limits
        self.channels: int = modes.centre.shape[1]
        self.uncharted: list[int] = np.flatnonzero(np.isnan(modes.centre).all(axis=0)).tolist()
        self._costs = np.zeros(len(modes.centre))
        self._running = np.zeros((len(limits), RUNNING))
        self._running[:, 0] = np.nan  # No series has lags yet.

    @classmethod
    def fit(cls, xs: Doubles, earlier: "Reference | None") -> "Reference | None":
        """From consecutive normal readings, with NaN for gaps. `earlier`'s modes stay normal.

        If they hold too few numbers to chart anything, this returns `earlier`.
        """
        if not ((~np.isnan(xs)).sum(axis=0) >= MODE_READINGS_MIN).any():
            return earlier
        xs = _without_spikes(xs.clip(-LARGEST, LARGEST))
        floor = np.array([_least_spread(column[~np.isnan(column)]) for column in xs.T])
        numbers = find_modes(_filled(xs), floor, MODES_FOUND_MAX)
        fitted = [
            _fit_mode(xs, np.flatnonzero(numbers == mode), floor) for mode in np.unique(numbers)
        ]
        modes = Modes(*map(np.array, zip(*fitted, strict=True)))
        limits = np.tile(LIMITS, (2 * xs.shape[1], 1))
        if earlier is not None:
            modes, limits = earlier._joined(modes, limits)
        reference, highest = cls(modes, limits), np.zeros_like(limits)
        for x in xs:
            reference.update(x)
            highest = np.maximum(highest, reference._charts())
        reference._limits = np.maximum(limits, np.minimum(MARGIN * highest, RESIDUAL_MAX / 2))
        return reference

    @classmethod
    def of_range(cls, low: Doubles, high: Doubles, widths: float, x: Doubles) -> "Reference":
        """In alarm at `x`, and until the channels are back within `widths` of these ranges."""
        channels, width = len(low), np.maximum(high - low, 1 / LARGEST)
        mode = _blank_mode(channels)._replace(centre=(low + high) / 2, spread=width)
        mode.noise[:channels] = np.where(np.isnan(low), np.nan, 1.0)
        limits = np.tile((widths, np.inf), (2 * channels, 1))
        reference = cls(Modes(*(array[None] for array in mode)), limits)
        reference._running[:channels, SHIFT] = widths * np.nan_to_num(np.sign(x - mode.centre))
        return reference

    def update(self, x: Doubles) -> float:
        """Chart the next reading. Returns the highest chart, as a share of its limit."""
        return chart(*self._modes, self._limits, self._costs, self._running, x[: self.channels])

    def blame(self) -> Doubles:
        """For each channel, its own chart and its relation's together."""
        shares: Doubles = (self._charts() / self._limits).max(axis=1).clip(0).reshape(2, -1)
        blame: Doubles = np.hypot(shares[0], shares[1])
        return blame

    def copy(self) -> "Reference":
        twin = copy.copy(self)
        twin._costs, twin._running = self._costs.copy(), self._running.copy()
        return twin

    def state(self) -> State:
        more = {"limits": self._limits, "costs": self._costs, "running": self._running}
        arrays = self._modes._asdict() | more
        return {name: array.astype("<f8").tobytes() for name, array in arrays.items()}

    @classmethod
    def from_state(cls, state: State) -> "Reference":
        """Raises ValueError if the sizes disagree."""

        def array(name: str, *shape: int) -> Doubles:
            return np.frombuffer(state[name], "<f8").astype(np.float64).reshape(shape)

        costs, limits = array("costs", -1), array("limits", -1, 2)
        count, channels = len(costs), len(limits) // 2
        modes = Modes(
            array("centre", count, -1).reshape(count, channels),
            array("spread", count, channels),
            array("relations", count, _related(channels), channels),
            array("ar", count, 2 * channels, REGRESSORS),
            array("noise", count, 2 * channels),
        )
        reference = cls(modes, limits)
        reference._costs, reference._running = costs, array("running", 2 * channels, RUNNING)
        return reference

    def _charts(self) -> Doubles:
        return np.column_stack([abs(self._running[:, SHIFT]), self._running[:, SIZE]])

    def _joined(self, new: Modes, limits: Doubles) -> tuple[Modes, Doubles]:
        """Its modes, and then the new ones, which may have more channels."""
        count, known, channels = len(self._costs), self.channels, new.centre.shape[1]
        series = np.r_[:known, channels : channels + known]
        old = Modes(*(np.repeat(blank[None], count, 0) for blank in _blank_mode(channels)))
        old.centre[:, :known], old.spread[:, :known] = self._modes.centre, self._modes.spread
        if _related(channels):
            old.relations[:, :known, :known] = self._modes.relations
        old.ar[:, series], old.noise[:, series] = self._modes.ar, self._modes.noise
        limits[series] = self._limits
        pairs = zip(old, new, strict=True)
        return Modes(*(np.concatenate(pair)[-MODES_MAX:] for pair in pairs)), limits


def values_held(readings: int, channels: int) -> int:
    """The most numbers that one source's reference, with its normal readings, may take."""
    return channels * (readings + MODES_MAX * (_related(channels) + 2 * RUNNING))


def _related(channels: int) -> int:
    return channels if channels <= RELATED_CHANNELS_MAX else 0


def _blank_mode(channels: int) -> Modes:
    return Modes(
        np.full(channels, np.nan),
        np.ones(channels),
        np.zeros((_related(channels), channels)),
        np.zeros((2 * channels, REGRESSORS)),
        np.full(2 * channels, np.nan),
    )


def _fit_mode(xs: Doubles, rows: Integers, floor: Doubles) -> Modes:
    """One mode's arrays, without their first axis."""
    xs = xs[rows]
    mode, channels, present = _blank_mode(xs.shape[1]), xs.shape[1], ~np.isnan(xs)
    known = np.flatnonzero(present.sum(axis=0) >= MODE_READINGS_MIN)
    mode.centre[known] = np.nanmean(xs[:, known], axis=0)
    mode.spread[known] = np.maximum(np.nanstd(xs[:, known], axis=0), floor[known])
    zs, least = (xs - mode.centre) / mode.spread, np.maximum(floor / mode.spread, NOISE_MIN)
    for own in known:
        has = present[:, own]
        mode.ar[own], mode.noise[own] = _autoregression(zs[has, own], rows[has], least[own])
    usual = np.flatnonzero((present.mean(axis=0) >= 0.9) & (least < 1))
    complete = np.flatnonzero(present[:, usual].all(axis=1))
    whole = zs[complete][:, usual]
    if (
        _related(channels)
        and len(usual) > 1
        and len(whole) >= max(4 * len(usual), MODE_READINGS_MIN)
    ):
        for at, own in enumerate(usual):
            if (weights := _relation(whole, at)) is not None:
                mode.relations[own, usual] = weights
                lowest = float(np.linalg.norm(weights * least[usual]))
                fitted = _autoregression(whole @ weights, rows[complete], lowest)
                mode.ar[channels + own], mode.noise[channels + own] = fitted
    return mode


def _relation(zs: Doubles, own: int) -> Doubles | None:
    """The weights that take from one channel its regression on the others, and leave a spread of 1.

    Channels that merely wander seem related, so the residual's autocorrelation is taken out first,
    by Cochrane and Orcutt's iteration. None if the others explain little, or only a common trend.
    """
    ridge, persistence = NOISE_MIN**2 * np.eye(zs.shape[1]), 0.0
    for _ in range(4):
        steps = zs[1:] - persistence * zs[:-1]
        weights = np.linalg.solve(steps.T @ steps / len(steps) + ridge, ridge[own])
        weights /= weights[own]
        left = zs @ weights
        variance = max(float(left @ left) / len(left), NOISE_MIN**2)
        persistence = float(left[1:] @ left[:-1]) / len(left) / variance
    moves = zs[ORDER:] - zs[:-ORDER]
    if variance > 1 - EXPLAINED_MIN or (moves @ weights).var() > MOVES_LEFT * moves[:, own].var():
        return None
    scaled: Doubles = weights / np.sqrt(variance)
    return scaled


def _autoregression(values: Doubles, rows: Integers, least: float) -> tuple[Doubles, float]:
    """The regressors' weights, and the spread of the residuals. AIC chooses the regressors.

    A short record makes a slow wander look like a pull to its mean, so that pull is weakened by
    the bias of least squares, (1 + 3 sum) / n, and by two standard errors. It is never a push.
    """
    most = min(ORDER, len(values) // READINGS_PER_PARAMETER)
    trend = list(accumulate(values.tolist(), lambda old, new: old + TREND_SMOOTHING * (new - old)))
    windows = np.lib.stride_tricks.sliding_window_view(values, most + 1)
    table = np.column_stack([windows[:, ::-1], trend[most - 1 : -1]])[unbroken(rows, most)]
    present, regressors, count = table[:, 0], table[:, 1:], len(table)
    gram = regressors.T @ regressors + count * (least / 10) ** 2 * np.eye(most + 1)

    def fitted(chosen: list[int]) -> tuple[float, Doubles]:
        weights = np.zeros(most + 1)
        weights[chosen] = np.linalg.solve(gram[chosen][:, chosen], present @ regressors[:, chosen])
        if weights[most] < 0:  # The moving average is there to follow drift.
            return np.inf, weights
        squares = ((present - regressors @ weights) ** 2).mean() + least**2
        return count * np.log(squares) + 2 * len(chosen), weights

    choices = [[*range(order), *more] for order in range(1, most + 1) for more in ([], [most])]
    weights = min(map(fitted, choices), key=itemgetter(0))[1]
    persistence = weights.sum()
    error = np.sqrt(max(1 - persistence**2, 0) / count)
    doubt = max(persistence, 0) * ((1 + 3 * persistence) / count + 2 * error)
    weights[0] += min(doubt, 1 - persistence)
    squares = ((present - regressors @ weights) ** 2).sum()
    noise = np.sqrt(squares / (count - np.count_nonzero(weights)))
    return np.insert(weights, most, np.zeros(ORDER - most)), max(float(noise), least)


def _least_spread(values: Doubles) -> float:
    """Half of a channel's resolution, since a coarse one may rest on either of two values."""
    levels = np.unique(values)
    if len(levels) > 1:
        return max(float(np.diff(levels).min()) / 2, 1 / LARGEST)
    return max(CONSTANT_SPREAD * float(abs(levels).sum()), 1 / LARGEST)


def _without_spikes(xs: Doubles) -> Doubles:
    """A value that misses the range of the middle 98% by twice its width becomes a gap."""
    low, high = np.quantile(_filled(xs), [0.01, 0.99], axis=0, method="nearest")
    reach = 2 * (high - low)
    return np.where((reach > 0) & ((xs < low - reach) | (xs > high + reach)), np.nan, xs)


def _filled(xs: Doubles) -> Doubles:
    """Each gap holds the channel's value before it, or else its first."""
    present = ~np.isnan(xs)
    rows = np.where(present, np.arange(len(xs))[:, None], present.argmax(axis=0))
    return np.nan_to_num(np.take_along_axis(xs, np.maximum.accumulate(rows, axis=0), axis=0))
