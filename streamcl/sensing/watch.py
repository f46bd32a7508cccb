"""A watch holds one source's channel groups, and the alarm that they raise together.

Channels that come together are learned together. So a slow sensor, or one that was
added later, has a group of its own.
"""

import copy
import math
from typing import Any, Self

import msgspec
import numpy as np

from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.results import Trace
from streamcl.schema.options import Options
from streamcl.sensing.channel_group import CHANNELS_MAX, READINGS_MIN, ChannelGroup
from streamcl.sensing.kernel import control_chart as cc
from streamcl.sensing.segments import packed, unpacked
from streamcl.sensing.silence import Cadence

CAUSES_MAX = 5
CAUSE_SHARE = 0.3  # Of the first cause's blame, for another's.
USUAL_SHARE = 0.8  # Of the readings. Channels that are in so many come together.


class Watch:
    """A watch learns each channel from the first `normal` readings that have it."""

    def __init__(self, *groups: ChannelGroup) -> None:
        self.groups, self.cadence = [*groups], Cadence()
        self.anomaly: float | None = None
        self.alarmed, self.since = 0, 0.0
        """For how many readings it has been in alarm, and since which time."""
        self.awaited_until = math.inf
        """When it is next to be checked for silence."""
        self._waiting: list[bytes] = []
        """The time and the row of each reading that has a channel which is not learned yet."""
        self.columns: list[int] = []
        self._unlearned: list[int] = []

    def follow(self, columns: list[int]) -> None:
        """Watch these columns of a row from now on, and no others."""
        wanted = set(columns)
        for group in [*self.groups]:
            kept = [at for at, c in enumerate(group.charts.columns.tolist()) if c in wanted]
            if not kept:
                self.groups.remove(group)
            elif len(kept) < len(group.charts.columns):
                group.keep(np.array(kept))
        self.columns, self._unlearned = columns, sorted(wanted - self._learned())
        self._waiting = self._waiting if self._unlearned else []
        if self.alarmed:
            self._settle()

    def room(self, normal: int) -> int:
        """How many more readings can come before it may watch other columns."""
        return max(normal - len(self._waiting), 1)

    def unwatched(self, normal: int) -> list[int]:
        """The columns that it should watch, and has had too few readings of."""
        return self._unlearned if len(self._waiting) < normal else []

    def advance(self, xs: Doubles, times: Doubles, options: Options) -> list[float | None]:
        """Take one or more of the readings, and score them. Only the last can change the alarm."""
        groups, scores = self.groups, np.zeros(len(xs))
        if len(groups) != 1 or self._unlearned:
            xs = xs[:1]
        count, is_alarmed = 1, False
        for group in groups:
            count = group.advance(xs, times, scores, options)
            is_alarmed = is_alarmed or group.charts.status[cc.ALARMED] > 0
        if is_alarmed and not self.alarmed:
            self.since = float(times[count - 1])
        self.alarmed = self.alarmed + 1 if is_alarmed else 0
        anomalies: list[float | None] = scores[:count].tolist() if groups else [None]
        self.anomaly = anomalies[-1]
        if self._unlearned and not all(map(math.isnan, xs[0, self._unlearned].tolist())):
            self._waiting.append(bytes(packed(np.append(times[0], xs[0]))))
        if self._waiting and len(self._waiting) >= (options.normal or 0):
            self._fit_group(options)
        return anomalies

    def accept(self, forget: bool, options: Options) -> None:
        """With `forget`, only the readings of the alarm stay, if they are enough to fit."""
        earlier, self.groups = self.groups, []
        for group in earlier:
            charts = group.charts
            xs, times = group.latest(self.alarmed)
            if not forget:
                group.accept(options)
            elif len(xs) >= 2 * READINGS_MIN and _counts(xs).min() >= READINGS_MIN:
                xs += charts.fit[cc.ORIGIN]
                group = ChannelGroup.fitted(charts.columns, xs, times, options)
            else:
                continue
            self.groups.append(group)
        self._waiting = [] if forget else self._waiting
        self.cadence.heard, self.cadence.is_silent = None, False
        self.follow(self.columns)
        self._settle()

    def causes(self) -> dict[int, tuple[float, float]]:
        """The columns most to blame, worst first, each with its measured and expected value."""
        found = []
        for charts in (each.charts for each in self.groups if each.charts.status[cc.ALARMED]):
            blame = charts.running[cc.BLAME].tolist()
            latest = charts.trace[int(charts.status[cc.COUNT] - 1) % len(charts.trace)].tolist()
            least, count = CAUSE_SHARE * max(blame), len(blame)
            found += [
                (-each, int(charts.columns[at]), (latest[1 + at], latest[1 + count + at]))
                for at, each in enumerate(blame)
                if each >= least
            ]
        return {column: values for _, column, values in sorted(found)[:CAUSES_MAX]}

    def trace(self, names: list[str]) -> Trace:
        """The latest values of the causes, as far as they are in the first one's group."""
        causes = [*self.causes()]
        charts = next(each.charts for each in self.groups if causes[0] in each.charts.columns)
        rows, columns = np.roll(charts.trace, -int(charts.status[cc.COUNT]), 0), [*charts.columns]
        rows = rows[np.isfinite(rows[:, 0])]
        values: list[Any] = np.where(np.isnan(rows), np.array(None), rows).T.tolist()
        places = {names[at]: 1 + columns.index(at) for at in causes if at in columns}
        measured = {name: values[at] for name, at in places.items()}
        expected = {name: values[at + len(columns)] for name, at in places.items()}
        return Trace(times=values[0], measured=measured, expected=expected)

    def spikes(self) -> int:
        return int(sum(each.charts.status[cc.SPIKES] for each in self.groups))

    def after(self, x: Doubles, time: float, options: Options) -> Self:
        """A copy that has scored one more reading, of shape [1, columns], and learned nothing."""
        twin = copy.copy(self)
        twin.groups = [each.trial() for each in self.groups]
        twin._waiting, twin._unlearned = [], []
        twin.advance(x, np.array([time], float), options)
        return twin

    def state(self) -> State:
        return {
            "references": [each.state() for each in self.groups],
            "cadence": msgspec.to_builtins(self.cadence),
            "waiting": self._waiting,
            "anomaly": self.anomaly,
            "alarmed": self.alarmed,
            "since": self.since,
        }

    @classmethod
    def from_state(cls, state: State, options: Options) -> Self:
        """A migrated state has no groups, but readings to fit and each column's `blame`."""
        watch = cls(*map(ChannelGroup.from_state, state["references"]))
        watch.cadence = msgspec.convert(state["cadence"], Cadence)
        watch._waiting = [bytes(row) for row in state["waiting"]]
        if blame := state.get("blame"):
            watch.follow([*range(len(blame))])
            while watch._waiting:
                watch._fit_group(options)
            for charts in (each.charts for each in watch.groups):
                charts.running[cc.BLAME], charts.trace[:] = np.take(blame, charts.columns), math.nan
                if state["alarmed"] and np.argmax(blame) in charts.columns:
                    fields = [cc.ANOMALY, cc.ALARMED, cc.CALM, cc.HOLD]
                    charts.status[fields] = state["anomaly"], 1, 0, cc.HOLD_MIN
        watch.anomaly = None if state["anomaly"] is None else float(state["anomaly"])
        watch.alarmed, watch.since = int(state["alarmed"]), float(state["since"])
        return watch

    def fits(self, columns: int) -> bool:
        """Whether what was stored can go on with rows of this width."""
        rows_fit = all(len(row) in range(8, 8 * columns + 9, 8) for row in self._waiting)
        return rows_fit and all(0 <= column < columns for column in self._learned())

    def _learned(self) -> set[int]:
        return {column for each in self.groups for column in each.charts.columns.tolist()}

    def _settle(self) -> None:
        """Follow the groups, after they have changed with no reading."""
        states = [each.charts.status for each in self.groups]
        self.anomaly = max((float(status[cc.ANOMALY]) for status in states), default=None)
        self.alarmed *= any(status[cc.ALARMED] for status in states)

    def _fit_group(self, options: Options) -> None:
        """Fit one group to the waiting readings, so that no reading waits for all of a wide row."""
        width = max(len(self._waiting[-1]) // 8, self._unlearned[-1] + 2)
        rows = np.array([widened(unpacked(row), width) for row in self._waiting])
        xs, patterns = rows[:, 1:][:, self._unlearned], dict[bytes, list[int]]()
        for at, count in enumerate(_counts(xs).tolist()):
            if count >= READINGS_MIN:
                pattern = b"" if count >= USUAL_SHARE * len(xs) else np.isnan(xs[:, at]).tobytes()
                patterns.setdefault(pattern, []).append(at)
        if patterns:
            alike = patterns[min(patterns)]
            places = np.array_split(alike, math.ceil(len(alike) / CHANNELS_MAX))[0]
            columns, has = np.take(self._unlearned, places), _counts(xs[:, places].T) > 0
            fitted = ChannelGroup.fitted(columns, xs[has][:, places], rows[has, 0], options)
            self.groups.append(fitted)
            self.follow(self.columns)
        if not patterns or (len(patterns) == 1 and len(alike) <= CHANNELS_MAX):
            self._waiting = []


def _counts(xs: Doubles) -> Any:
    return (~np.isnan(xs)).sum(axis=0)
