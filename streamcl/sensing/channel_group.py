"""A channel group learns the normal running of channels that come together, and charts them.

A reading is learned only after `DELAY` more have come, so that a fault which grows shows before
it can be learned. One that was in alarm is not, unless the alarm ended and was part of a cycle.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from streamcl.numerics.arrays import Doubles, Integers, State, from_ring
from streamcl.numerics.bounds import ABSURD
from streamcl.numerics.jit import direct
from streamcl.schema.options import Options
from streamcl.sensing.kernel import control_chart as cc
from streamcl.sensing.kernel.autoregression import REGRESSORS, lagged, share_within_modes, solve
from streamcl.sensing.kernel.slots import fill_slots
from streamcl.sensing.seasons import clock_of, season_count, season_lengths
from streamcl.sensing.segments import packed, unpacked

CHANNELS_MAX = 64  # In a group, since its moments grow with the square.
READINGS_MIN = 16  # Of a channel, to fit it or to measure its moves.
DELAY = 400
BLOCK_MIN, BLOCK_MAX = 32, 256  # Readings that are learned together: a sixteenth of all so far.
RUN_IN = 48  # Readings before a block, for its moving averages.
ONSET = 3  # Readings before an alarm, which may be its beginning.
MEMORY = 100_000  # Readings, past which the older ones fade.
FOLDS = 5
ACCEPTED_MAX, ACCEPTED_SHARE = 300, 0.25  # Readings, and their weight beside all before them.
TRACE_READINGS = 64
SLOTS = 168  # Of a season, so an hour of a week.
MARGINS = np.array([0.3, 1.4, 3.5, 1.15, 1.0])  # Of each chart's limit over its median, at least.
_USUAL_CHARTS = 0.6, 0.6, 0.6, 0, 0  # About their medians, for white noise.
FEW_READINGS = 45  # A group that has learned so many has limits twice as high.
_EDGES = np.arange(257) / 20  # Of the histograms of the charts.
_HISTORY = RUN_IN + BLOCK_MAX + DELAY
_UTC = clock_of("UTC")


class ChannelGroup:
    """A group owns its charts, and the sums that their arrays are solved from."""

    def __init__(self, columns: Integers, seasons: Sequence[float] = ()) -> None:
        count, zeros = len(columns), np.zeros
        self.charts = cc.Charts(
            columns=columns,
            fit=zeros((cc.FIT, count)),
            weights=zeros((REGRESSORS * count + 1, count)),
            whitening=np.stack([np.eye(count)] * 2),
            relations=zeros((count, count)),
            limits=np.stack([zeros(cc.CHARTS), np.full(cc.CHARTS, math.inf)]),
            seasons=np.array(seasons, float),
            profiles=zeros((len(seasons), SLOTS, 2, count)),
            running=zeros((cc.RUNNING, count)),
            status=zeros(cc.STATUS),
            history=np.full((_HISTORY, cc.VALUES + count), math.nan),
            trace=np.full((TRACE_READINGS, 1 + 2 * count), math.nan),
        )
        self.charts.fit[cc.NOISE :] = self.charts.profiles[:, :, 1] = math.inf
        self.charts.fit[cc.HIGH] = -math.inf
        self.charts.status[[cc.CALM, cc.DUE, cc.SINCE_OUTLIER]] = math.inf
        self.charts.status[cc.WITHIN] = 1
        self._moments = zeros(2 * [(1 + REGRESSORS) * count + 1])
        self._histograms = zeros((cc.CHARTS, len(_EDGES) - 1))
        self._slot_sums = zeros((len(seasons), SLOTS, 3, count))  # Of 1, x and x^2.
        self._learned = np.array([0, math.nan])  # Up to which reading, and from which time.

    @classmethod
    def fitted(cls, columns: Integers, xs: Doubles, times: Doubles, options: Options) -> Self:
        """Fit consecutive normal readings. Each fold, charted by the others, sets the limits."""
        self, origin = cls(columns), np.nanmedian(xs, axis=0)
        xs = _without_outliers((xs - origin).clip(-cc.VALUE_MAX, cc.VALUE_MAX))
        js, (fit, status) = lagged(xs, by_mode=True), (self.charts.fit, self.charts.status)
        fit[cc.ORIGIN], self._moments = origin, js.T @ js
        status[cc.WITHIN] = share_within_modes(js[:, : len(columns)])
        self._note_extremes(js)
        self._restart(js[0])
        for fold in np.array_split(np.arange(len(xs)), FOLDS):
            self._solve(self._moments - js[fold].T @ js[fold])
            self._count(self._replay(xs[fold], times[fold]), 1.0)
        self._renew(js, times, options)
        self._learned[0], status[cc.SPIKES] = len(xs), 0
        status[cc.DUE] = len(xs) + DELAY + BLOCK_MIN
        return self

    @classmethod
    def of_range(cls, columns: Integers, low: Doubles, high: Doubles, widths: float) -> Self:
        """Make one that is in alarm until the channels are within `widths` of these ranges."""
        self = cls(columns)
        fit, status = self.charts.fit, self.charts.status
        fit[cc.ORIGIN], fit[cc.SCALE] = (low + high) / 2, high - low
        fit[cc.QUIETEST] = 0  # So no step is held.
        status[cc.LEVEL] = self.charts.limits[1, cc.LEVEL] = math.log1p(widths**2)
        return self

    def advance(self, xs: Doubles, times: Doubles, scores: Doubles, options: Options) -> int:
        """Do as `chart_rows` does, and then learn the readings that are due."""
        charts, tolerance = self.charts, options.tolerance if options.normal else 1.0
        count: int = _kernel()(charts, clock_of(options.timezone), xs, times, tolerance, scores)
        if charts.status[cc.COUNT] >= charts.status[cc.DUE]:
            self._learn(options)
        return count

    def accept(self, options: Options) -> None:
        """Learn the latest readings at once, from the start of the alarm, and end the alarm."""
        status = self.charts.status
        xs, times = self.latest(int(status[cc.ALARMED]) or READINGS_MIN)
        js, saved = lagged(xs, by_mode=True), status[[cc.COUNT, cc.SPIKES]]
        self._moments += ACCEPTED_SHARE * self._moments[-1, -1] / len(js) * (js.T @ js)
        self._note_extremes(js)
        self._note_mode()
        self._renew(js, times, options)
        self._restart(js[0])
        status[cc.COUNT] -= len(xs)  # They are charted again, in their own places.
        self._count(self._replay(xs, times), ACCEPTED_SHARE * self._histograms[0].sum() / len(xs))
        self._set_limits()
        status[: cc.CHARTS], status[[cc.COUNT, cc.SPIKES]] = self.charts.limits[0], saved

    def latest(self, count: int) -> tuple[Doubles, Doubles]:
        """Up to so many of the latest readings, less the origin, and their times."""
        stop = int(self.charts.status[cc.COUNT])
        kept = self._kept(max(stop - min(count, ACCEPTED_MAX), 0), stop)
        return kept[:, cc.VALUES :], kept[:, cc.TIME]

    def keep(self, kept: Integers) -> None:
        """Keep only the channels at these places, and begin their charts again."""
        old, count = self.charts, len(self.charts.columns)
        terms = np.r_[(kept + count * np.arange(1 + REGRESSORS)[:, None]).ravel(), -1]
        self._moments = self._moments[np.ix_(terms, terms)]
        self._slot_sums = self._slot_sums.take(kept, -1)
        self.charts = ChannelGroup(old.columns[kept]).charts._replace(
            **{name: getattr(old, name).take(kept, -1) for name in ("fit", "profiles", "running")},
            **{name: getattr(old, name) for name in ("limits", "seasons", "status")},
            history=old.history.take(np.append(range(cc.VALUES), cc.VALUES + kept), -1),
            trace=old.trace.take(np.concatenate([[0], 1 + kept, 1 + count + kept]), -1),
        )
        self._solve(self._moments)
        if old.running[cc.BLAME].argmax() not in kept:
            self._restart(self.charts.running[cc.LAST])

    def trial(self) -> Self:
        """A copy that can chart one reading, and that neither keeps nor learns it."""
        twin, charts = object.__new__(type(self)), self.charts
        changed = {name: getattr(charts, name).copy() for name in ("running", "status")}
        rings = {name: getattr(charts, name)[:1].copy() for name in ("history", "trace")}
        twin.charts = charts._replace(**changed, **rings)
        twin.charts.status[cc.DUE] = math.inf
        return twin

    def state(self) -> State:
        return {name: packed(array) for name, array in self._arrays().items()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Raises ValueError if the sizes disagree."""
        columns = np.zeros(len(state["columns"]) // 8, np.int64)
        self = cls(columns, unpacked(state["seasons"]).tolist())
        for name, array in self._arrays().items():
            array[:] = unpacked(state[name]).reshape(array.shape)
        if not (0 <= self.charts.status[cc.COUNT] < math.inf and (self.charts.seasons > 0).all()):
            raise ValueError("a source's normal running is damaged")
        return self

    def _arrays(self) -> dict[str, Any]:
        sums = {"moments": self._moments, "histograms": self._histograms}
        sums |= {"slot_sums": self._slot_sums, "learned": self._learned}
        return self.charts._asdict() | sums

    def _kept(self, start: int, stop: int) -> Doubles:
        return from_ring(self.charts.history, np.arange(start, stop))

    def _learn(self, options: Options) -> None:
        status = self.charts.status
        count = int(status[cc.COUNT])
        start, stop = int(self._learned[0]) - RUN_IN, count - DELAY
        self._learned[0] = stop
        status[cc.DUE] = count + min(max(count // 16, BLOCK_MIN), BLOCK_MAX)
        if not (options.adapt and options.normal):
            return
        kept = self._kept(start, stop + ONSET)
        is_faulty = kept[:, cc.WEIGHT] < 0
        is_faulty[max(count - int(status[cc.ALARMED]) - start, 0) :] = True
        is_faulty = np.convolve(is_faulty, np.ones(ONSET + 1), "valid") > 0
        kept = kept[:-ONSET]
        kept[is_faulty, cc.VALUES :] = math.nan
        is_learned = ~is_faulty & (kept[:, cc.WEIGHT] > 1 / ABSURD)
        is_learned[:RUN_IN] = False
        if is_learned.any():
            js = lagged(kept[:, cc.VALUES :], by_mode=status[cc.WITHIN] < 1)[is_learned]
            kept = kept[is_learned]
            self._moments *= min(1, MEMORY / self._moments[-1, -1])
            self._moments += (js.T * kept[:, cc.WEIGHT]) @ js
            self._note_extremes(js)
            self._count(kept, 1.0)
            self._renew(js, kept[:, cc.TIME], options)

    def _renew(self, js: Doubles, times: Doubles, options: Options) -> None:
        """Bring all that the kernel reads up to date, after these readings were learned."""
        xs = js[:, : len(self.charts.columns)]
        self._solve(self._moments)
        self._set_limits()
        is_timed = np.isfinite(times)
        if is_timed.any() and (seasons := season_lengths(options, float(times[is_timed][-1]))):
            self._learn_seasons(seasons, xs[is_timed], times[is_timed], clock_of(options.timezone))

    def _solve(self, moments: Doubles) -> None:
        charts, fit = self.charts, self.charts.fit
        solution = solve(moments, fit[cc.RESOLUTION], charts.status[cc.WITHIN])
        fit[cc.MEAN], fit[cc.SCALE], fit[cc.NOISE] = solution.mean, solution.scale, solution.noise
        charts.weights[:], charts.whitening[:] = solution.weights, solution.whitening
        charts.relations[:] = solution.relations

    def _note_mode(self) -> None:
        """Count the spread that an accepted state adds to every channel as being between modes."""
        scale = self.charts.fit[cc.SCALE]
        before = scale.copy()
        self._solve(self._moments)
        if (moves := (before > 0) & (scale > 0)).any():
            self.charts.status[cc.WITHIN] *= min((before[moves] / scale[moves]).max(), 1)

    def _note_extremes(self, js: Doubles) -> None:
        fit, count = self.charts.fit, len(self.charts.columns)
        moves = abs(js[:, :count] - js[:, count : 2 * count])
        spells = moves[len(js) % READINGS_MIN :].reshape(-1, READINGS_MIN, count).mean(axis=1)
        fit[cc.QUIETEST] = np.minimum(fit[cc.QUIETEST], spells.min(axis=0, initial=math.inf))
        finest = np.where(moves > 0, moves, math.inf).min(axis=0)
        fit[cc.RESOLUTION] = np.minimum(fit[cc.RESOLUTION], finest)
        fit[cc.LOW] = np.minimum(fit[cc.LOW], js[:, :count].min(axis=0))
        fit[cc.HIGH] = np.maximum(fit[cc.HIGH], js[:, :count].max(axis=0))

    def _count(self, kept: Doubles, weight: float) -> None:
        """Add the charts of some readings of the history to their histograms."""
        histograms, bins = self._histograms, np.searchsorted(_EDGES[1:-1], kept[:, : cc.CHARTS])
        histograms *= MEMORY / max(histograms[0].sum(), MEMORY)
        np.add.at(histograms, (np.arange(cc.CHARTS), bins), weight)

    def _set_limits(self) -> None:
        """Each is above its chart's median by twice as much as the 95th percentile is."""
        totals = np.cumulative_sum(self._histograms, axis=1, include_initial=True)
        wanted = totals[0, -1] * np.array([0.5, 0.95])
        median, high = np.transpose([np.interp(wanted, t, _EDGES) for t in totals])
        doubt = 1 + FEW_READINGS / self._moments[-1, -1]
        self.charts.limits[:] = median, doubt * np.maximum(2 * (high - median), MARGINS)

    def _learn_seasons(
        self, seasons: tuple[float, ...], xs: Doubles, times: Doubles, clock: Doubles
    ) -> None:
        """A profile counts after two seasons. A slot's variance is its own plus all slots' mean."""
        if len(seasons) != len(self.charts.seasons):
            blank = ChannelGroup(self.charts.columns, seasons)
            lengths, profiles = blank.charts.seasons, blank.charts.profiles
            self.charts = self.charts._replace(seasons=lengths, profiles=profiles)
            self._slot_sums, self._learned[1] = blank._slot_sums, times[0]
        least, slots = (self.charts.fit[cc.SCALE] / 10) ** 2, np.empty((len(xs), len(seasons)), int)
        fill_slots(clock, 0.0, times, np.array([(each, SLOTS) for each in seasons], float), slots)
        powers = np.hstack([np.ones_like(xs), xs, xs**2])
        for season, length in enumerate(seasons):
            sums, profile = self._slot_sums[season], self.charts.profiles[season]
            sums += ((np.arange(SLOTS)[:, None] == slots[:, season]) @ powers).reshape(sums.shape)
            counts, totals, squares = sums.swapaxes(0, 1)
            profile[:, 0] = means = totals / np.maximum(counts, 1)
            scatter, degrees = (squares - totals * means).clip(0), (counts - 1).clip(0)
            pooled = scatter.sum(axis=0) / np.maximum(degrees.sum(axis=0), 1) + least
            is_known = (degrees > 0) & (least > 0) & (times[-1] - self._learned[1] >= 2 * length)
            profile[:, 1] = np.where(is_known, scatter / np.maximum(degrees, 1) + pooled, math.inf)

    def _restart(self, j: Doubles) -> None:
        """Begin the charts again from a reading, with no alarm."""
        running, status = self.charts.running, self.charts.status
        running[:REGRESSORS] = j[: running.shape[1]]
        running[[cc.MEAN_E, cc.MEAN_SQUARE, cc.HELD]] = 0
        running[cc.MOVES] = np.minimum(2 * self.charts.fit[cc.QUIETEST], cc.VALUE_MAX)
        status[: cc.CHARTS] = self.charts.limits[0] if status[cc.COUNT] else _USUAL_CHARTS
        status[[cc.ANOMALY, cc.ALARMED, cc.CALM, cc.HOLD]] = 0, 0, math.inf, 1

    def _replay(self, xs: Doubles, times: Doubles) -> Doubles:
        """Chart readings that are known to be normal, and return their rows of the history."""
        rows = np.zeros((len(xs), self.charts.columns.max() + 1))
        scores, parts = np.zeros(_HISTORY), []
        rows[:, self.charts.columns] = xs + self.charts.fit[cc.ORIGIN]
        for start in range(0, len(xs), _HISTORY):
            part, before = slice(start, start + _HISTORY), int(self.charts.status[cc.COUNT])
            _kernel()(self.charts, _UTC, rows[part], times[part].copy(), math.inf, scores)
            parts.append(self._kept(before, int(self.charts.status[cc.COUNT])))
        return np.vstack(parts)


def values_held(options: Options, channels: int) -> int:
    """The most numbers that one source's groups take, or its normal readings before them."""
    if not options.normal:
        return 0
    squares, seasonal = 22 * min(channels, CHANNELS_MAX), 5 * SLOTS * season_count(options)
    each = squares + seasonal + _HISTORY + 2 * TRACE_READINGS
    shared = cc.VALUES * _HISTORY + cc.CHARTS * len(_EDGES)
    return max(channels * options.normal, channels * each + shared)


@cache
def _kernel() -> Any:
    charts, row = ChannelGroup(np.zeros(1, np.int64)).charts, np.zeros(1)
    return direct(cc.chart_rows, charts, _UTC, _UTC, row, 1.0, row)


def _without_outliers(xs: Doubles) -> Doubles:
    """A value that misses the range of the middle 98% by twice its width becomes a gap.

    The first eighth has no say in that range, since a sensor may be starting or warming up.
    """
    start = len(xs) // 8
    low, high = np.quantile(lagged(xs[start:])[:, : xs.shape[1]], [0.01, 0.99], 0, method="nearest")
    is_far = (xs < low - 2 * (high - low)) | (xs > high + 2 * (high - low))
    is_far[start:] &= high > low
    return np.where(is_far, math.nan, xs)
