"""A watch holds one source's references, and the alarm that they raise together.

Channels that come together are learned together, as a group. So a slow sensor, or one that was
added later, has a reference of its own.
"""

import copy
import math
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.results import Trace
from streamcl.schema.options import Options
from streamcl.sensing import control_chart as cc
from streamcl.sensing.reference import CHANNELS_MAX, READINGS_MIN, Reference
from streamcl.sensing.silence import Cadence

CAUSES_MAX = 5
CAUSE_SHARE = 0.3  # Of the first cause's blame, for another's.
USUAL_SHARE = 0.8  # Of the readings. Channels that are in so many come together.


class Cause(NamedTuple):
    """A cause is a channel that is to blame for an alarm, with its latest values or NaN."""

    column: int
    measured: float
    expected: float


class Watch:
    """A watch learns each channel from the first `normal` readings that have it."""

    def __init__(self, *references: Reference) -> None:
        self.references, self.cadence = [*references], Cadence()
        self.anomaly: float | None = None
        self.alarmed, self.since = 0, 0.0
        """For how many readings it has been in alarm, and since which time."""
        self._waiting: list[bytes] = []
        """The time and the row of each reading that has a channel which is not learned yet."""
        self.columns: list[int] = []
        self._unlearned: list[int] = []

    def follow(self, columns: list[int]) -> None:
        """Watch these columns of a row from now on, and no others."""
        wanted = set(columns)
        for reference in [*self.references]:
            kept = [at for at, c in enumerate(reference.charts.columns.tolist()) if c in wanted]
            if not kept:
                self.references.remove(reference)
            elif len(kept) < len(reference.charts.columns):
                reference.keep(np.array(kept))
        learned = {column for each in self.references for column in each.charts.columns.tolist()}
        self.columns, self._unlearned = columns, sorted(wanted - learned)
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
        references, scores = self.references, np.zeros(len(xs))
        if len(references) != 1 or self._unlearned:
            xs = xs[:1]
        count, is_alarmed = 1, False
        for reference in references:
            count = reference.advance(xs, times, scores, options)
            is_alarmed = is_alarmed or reference.charts.status[cc.ALARMED] > 0
        if is_alarmed and not self.alarmed:
            self.since = float(times[count - 1])
        self.alarmed = self.alarmed + 1 if is_alarmed else 0
        anomalies: list[float | None] = scores[:count].tolist() if references else [None]
        self.anomaly = anomalies[-1]
        if self._unlearned and not all(map(math.isnan, xs[0, self._unlearned].tolist())):
            self._waiting.append(np.append(times[0], xs[0]).astype("<f8").tobytes())
        if self._waiting and len(self._waiting) >= (options.normal or 0):
            self._fit_group(options)
        return anomalies

    def accept(self, forget: bool, options: Options) -> None:
        """With `forget`, only the readings of the alarm stay, if they are enough to fit."""
        earlier, self.references = self.references, []
        for reference in earlier:
            charts = reference.charts
            xs, times = reference.latest(self.alarmed)
            if not forget:
                reference.accept(options)
            elif len(xs) >= 2 * READINGS_MIN and _counts(xs).min() >= READINGS_MIN:
                xs += charts.fit[cc.ORIGIN]
                reference = Reference.fitted(charts.columns, xs, times, options)
            else:
                continue
            self.references.append(reference)
        self._waiting = [] if forget else self._waiting
        self.cadence.heard, self.cadence.is_silent = None, False
        self.follow(self.columns)
        self._settle()

    def causes(self) -> list[Cause]:
        """The channels most to blame for the alarm, worst first."""
        found = []
        for charts in (each.charts for each in self.references if each.charts.status[cc.ALARMED]):
            blame = charts.running[cc.BLAME].tolist()
            latest = charts.trace[int(charts.status[cc.COUNT] - 1) % len(charts.trace)].tolist()
            least, count = CAUSE_SHARE * max(blame), len(blame)
            found += [
                (-each, Cause(int(charts.columns[at]), latest[1 + at], latest[1 + count + at]))
                for at, each in enumerate(blame)
                if each >= least
            ]
        return [cause for _, cause in sorted(found)[:CAUSES_MAX]]

    def trace(self, names: list[str]) -> Trace:
        """The latest values of the causes, as far as they are in the first one's group."""
        causes = [cause.column for cause in self.causes()]
        charts = next(each.charts for each in self.references if causes[0] in each.charts.columns)
        rows, columns = np.roll(charts.trace, -int(charts.status[cc.COUNT]), 0), [*charts.columns]
        rows = rows[np.isfinite(rows[:, 0])]
        values: list[Any] = np.where(np.isnan(rows), np.array(None), rows).T.tolist()
        places = {names[at]: 1 + columns.index(at) for at in causes if at in columns}
        measured = {name: values[at] for name, at in places.items()}
        expected = {name: values[at + len(columns)] for name, at in places.items()}
        return Trace(times=values[0], measured=measured, expected=expected)

    def spikes(self) -> int:
        return int(sum(each.charts.status[cc.SPIKES] for each in self.references))

    def trial(self) -> Self:
        """A copy that can score one reading, and learns nothing."""
        twin = copy.copy(self)
        twin.references = [each.trial() for each in self.references]
        twin._waiting, twin._unlearned = [], []
        return twin

    def state(self) -> State:
        return {
            "references": [each.state() for each in self.references],
            "cadence": msgspec.to_builtins(self.cadence),
            "waiting": self._waiting,
            "anomaly": self.anomaly,
            "alarmed": self.alarmed,
            "since": self.since,
        }

    @classmethod
    def from_state(cls, state: State, options: Options) -> Self:
        """In place of references, a state may give readings to fit and each column's `blame`."""
        watch = cls(*map(Reference.from_state, state["references"]))
        watch.cadence = msgspec.convert(state["cadence"], Cadence)
        watch._waiting = [bytes(row) for row in state["waiting"]]
        if blame := state.get("blame"):
            watch.follow([*range(len(blame))])
            while watch._waiting:
                watch._fit_group(options)
            for charts in (each.charts for each in watch.references):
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
        watched = [column for each in self.references for column in each.charts.columns.tolist()]
        return rows_fit and all(0 <= column < columns for column in watched)

    def _settle(self) -> None:
        """Follow the references, after they have changed with no reading."""
        states = [each.charts.status for each in self.references]
        self.anomaly = max((float(status[cc.ANOMALY]) for status in states), default=None)
        self.alarmed *= any(status[cc.ALARMED] for status in states)

    def _fit_group(self, options: Options) -> None:
        """Fit one group to the waiting readings, so that no reading waits for all of a wide row."""
        width = max(len(self._waiting[-1]) // 8, self._unlearned[-1] + 2)
        rows = np.array([widened(np.frombuffer(row, "<f8"), width) for row in self._waiting])
        xs, groups = rows[:, 1:][:, self._unlearned], dict[bytes, list[int]]()
        for at, count in enumerate(_counts(xs).tolist()):
            if count >= READINGS_MIN:
                pattern = b"" if count >= USUAL_SHARE * len(xs) else np.isnan(xs[:, at]).tobytes()
                groups.setdefault(pattern, []).append(at)
        if groups:
            alike = groups[min(groups)]
            places = np.array_split(alike, math.ceil(len(alike) / CHANNELS_MAX))[0]
            columns, has = np.take(self._unlearned, places), _counts(xs[:, places].T) > 0
            fitted = Reference.fitted(columns, xs[has][:, places], rows[has, 0], options)
            self.references.append(fitted)
            self.follow(self.columns)
        if not groups or (len(groups) == 1 and len(alike) <= CHANNELS_MAX):
            self._waiting = []


def _counts(xs: Doubles) -> Any:
    return (~np.isnan(xs)).sum(axis=0)
