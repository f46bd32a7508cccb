"""Each model's past, for the dashboard: fine while it is recent, and then each step's worst.

It is bounded, and does not grow while a model is idle.
"""

import struct
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from zlib import crc32

from msgspec.structs import replace

from streamcl.monitor.alerts import scores
from streamcl.monitor.history_log import Entry, HistoryLog, Point
from streamcl.monitor.view import Mark, ModelView, ServiceView, with_mark
from streamcl.results import Period

STEP_S = 1.0
POINTS_MAX = 120  # In each tier; the oldest is dropped.
TIER_STEPS_S = (STEP_S, 30.0, 720.0, 43_200.0)  # So they span 2 minutes, an hour, a day, 60 days.
PERIODS_MAX = 48  # The newest are kept.

# A checksum of its task's name, its start, probes and score. This is part of the stored format.
_PERIOD = struct.Struct("<IQHf")
_SCORE_MAX = 3e38


class History:
    """Every model's history. One thread writes it, and with no `folder` a restart clears it."""

    def __init__(self, folder: Path | None = None) -> None:
        self._log = None if folder is None else HistoryLog(folder)
        self._series: dict[str, _Series] = {}
        self._recorded_at: float | None = None
        self._lock = threading.Lock()

    def load(self) -> None:
        if self._log is not None:
            with self._lock:
                self._series = {name: _Series(entries) for name, entries in self._log.read()}

    def record(self, view: ServiceView, now: float) -> None:
        """Add what has changed in each model, and forget the models that are gone."""
        if not view.ready:
            return
        with self._lock:
            gone = self._series.keys() - {m.name for m in view.models} - view.failed_models.keys()
            for name in gone:
                del self._series[name]
            added = {
                model.name: self._extend(model, now, view.storage_failing) for model in view.models
            }
            self._recorded_at = now
        if self._log is not None:
            for name in gone:
                self._log.erase(name)
            for name, entries in added.items():
                if entries:
                    self._log.append(name, entries, self._series[name].entries)

    def points(self, name: str) -> list[Point]:
        """List a model's points, oldest first."""
        with self._lock:
            return self._series[name].points() if name in self._series else []

    def marks(self, name: str) -> list[Mark]:
        """List a model's marks, oldest first."""
        with self._lock:
            return list(self._series[name].marks) if name in self._series else []

    def unusable_input_time(self, name: str) -> float:
        """When the model last got input that it could not use, or 0."""
        with self._lock:
            return self._series[name].unusable_input_time if name in self._series else 0.0

    def _extend(self, model: ModelView, now: float, is_storage_failing: bool) -> list[Entry]:
        before = now if self._recorded_at is None else min(self._recorded_at, now)
        series = self._series.get(model.name)
        # A failed write also lowers a model's count, as it goes back to what was stored.
        if series is None or (series.is_replaced_by(model) and not is_storage_failing):
            # It begins from nothing, so that a quick feed is drawn at its true rate.
            series = self._series[model.name] = _Series([Point(before)] if before < now else [])
            if self._log is not None:
                self._log.erase(model.name)
        elif self._recorded_at is None:
            restart = Mark(time=now, kind="restart", message="the service started again")
            return [series.add(restart), *series.extend(model, now, before)]
        return series.extend(model, now, before)


def period_scores(points: Iterable[Point], periods: Sequence[Period]) -> list[list[float | None]]:
    """For each point, the score that each of today's `periods` had then.

    Periods merge as they age, so that score is the mean of its parts, weighted by their probes.
    """
    spans = [(_checksum(period.task), range(period.start, period.end)) for period in periods]

    @cache
    def row_of(task: int, start: int) -> int | None:
        return next(
            (row for row, (t, span) in enumerate(spans) if t == task and start in span), None
        )

    columns = []
    for point in points:
        sums, weights = [0.0] * len(periods), [0] * len(periods)
        for task, start, probes, score in _PERIOD.iter_unpack(point.periods):
            if (row := row_of(task, start)) is not None:
                sums[row] += probes * score
                weights[row] += probes
        columns.append([s / w if w else None for s, w in zip(sums, weights, strict=True)])
    return columns


class _Series:
    """One model's points and marks. Adding its stored entries in turn makes it again."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.marks: tuple[Mark, ...] = ()
        self._tiers: list[deque[Point]] = [deque(maxlen=POINTS_MAX) for _ in TIER_STEPS_S]
        self.unusable_input_time = 0.0
        self._model: ModelView | None = None
        for entry in entries:
            self.add(entry)

    def is_replaced_by(self, model: ModelView) -> bool:
        """Whether this is a new model under the old name."""
        known = self._model or model
        return model.created_time != known.created_time or model.samples_total < known.samples_total

    def extend(self, model: ModelView, now: float, before: float) -> list[Entry]:
        """Add what has changed since the last call, at the time `before`, and return it."""
        known, self._model = self._model, model
        if model == known:
            return []
        if model.unknown_inputs_total > (known.unknown_inputs_total if known else 0):
            self.unusable_input_time = now
        seen = set(known.marks if known else ())
        entries: list[Entry] = [mark for mark in model.marks if mark not in seen]
        point, latest = _point(model, now), self._tiers[0][-1] if self._tiers[0] else None
        if latest is None or replace(latest, time=now) != point:
            if latest is not None and latest.time < before:  # An idle spell is drawn flat.
                entries.append(replace(latest, time=before))
            entries.append(point)
        return [self.add(entry) for entry in entries]

    def add(self, entry: Entry) -> Entry:
        if isinstance(entry, Point):
            self._add_point(entry)
        elif entry.kind == "restart" and self._is_unchanged_since_restart():
            self.marks = (*self.marks[:-1], entry)  # A crash loop must not push out earlier events.
        else:
            self.marks = with_mark(self.marks, entry)
        return entry

    def points(self) -> list[Point]:
        points = list(self._tiers[0])
        for tier in self._tiers[1:]:
            points[:0] = [point for point in tier if not points or point.time < points[0].time]
        return points

    def entries(self) -> list[Entry]:
        return [*self.points(), *self.marks]

    def _add_point(self, point: Point) -> None:
        for tier in self._tiers:
            while tier and tier[-1].time > point.time:  # The clock was set back.
                tier.pop()
        latest = self._tiers[0][-1] if self._tiers[0] else point
        for tier, step_s in zip(self._tiers[1:], TIER_STEPS_S[1:], strict=True):
            if tier and tier[-1].time < latest.time <= point.time - step_s:
                tier.append(latest)  # An idle spell keeps its start, too.
            if not tier or point.time // step_s > tier[-1].time // step_s:
                tier.append(point)
            elif point.trouble > tier[-1].trouble:  # Each step keeps its worst point.
                if len(tier) > 1 and replace(tier[-2], time=tier[-1].time) != tier[-1]:
                    tier.pop()  # But not in place of the first, or of an idle spell's end.
                tier.append(point)
        self._tiers[0].append(point)

    def _is_unchanged_since_restart(self) -> bool:
        changed_at = max((tier[-1].time for tier in self._tiers if tier), default=0.0)
        return any(m.kind == "restart" and m.time >= changed_at for m in self.marks[-1:])


def _point(model: ModelView, now: float) -> Point:
    report = model.report
    periods = b"".join(
        _PERIOD.pack(_checksum(each.task), each.start, each.probes, min(each.score, _SCORE_MAX))
        for each in report.periods[-PERIODS_MAX:]
        if each.score is not None
    )
    totals = model.samples_total, model.predictions_total, report.readings
    recent, _, retained = figures = scores(report)
    errors = [
        s if report.kind == "regressor" else 1 - s for s in (recent, retained) if s is not None
    ]
    return Point(
        now, *totals, *figures, report.anomaly, periods, sum(errors, report.anomaly or 0.0)
    )


def _checksum(task: str) -> int:
    return crc32(task.encode())
