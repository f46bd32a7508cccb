"""Each model's past, for the dashboard's charts: fine while it is recent, coarser as it ages.

It is bounded, lives in memory only, and does not grow while a model is idle.
"""

import struct
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from streamcl.monitor.alerts import scores
from streamcl.monitor.view import ModelView
from streamcl.results import Period

STEP_S = 1.0
POINTS_MAX = 120  # In each tier; the oldest is dropped.
TIER_STEPS_S = (STEP_S, 30.0, 720.0, 43_200.0)  # So they span 2 minutes, an hour, a day, 60 days.
PERIODS_MAX = 48  # The newest are kept.

_PERIOD = struct.Struct("<IQId")  # A checksum of its task's name, its start, probes and score.


class Point(Struct, frozen=True, gc=False):
    time: float
    samples: int
    predictions: int
    recent: float | None
    baseline: float | None
    retained: float | None
    periods: bytes
    """Packed, since as objects they would outweigh a small model."""


class History:
    """One thread records while others read."""

    def __init__(self) -> None:
        self._series: dict[str, _Series] = {}
        self._lock = threading.Lock()

    def record(self, models: Iterable[ModelView], now: float) -> None:
        """Add a point for each model that has changed, and forget the models that are gone."""
        with self._lock:
            by_model = {}
            for model in models:
                series = self._series.get(model.name)
                if series is not None and series.continues_with(model, now):
                    series.extend(model, now)
                else:
                    series = _Series(model, now)
                by_model[model.name] = series
            self._series = by_model

    def points(self, name: str) -> list[Point]:
        """Oldest first."""
        with self._lock:
            series = self._series.get(name)
            return series.points() if series else []


def period_scores(points: Iterable[Point], periods: Sequence[Period]) -> list[list[float | None]]:
    """For each point, the score that each of today's `periods` had then.

    Periods merge as they age, so that score is the mean of its parts, weighted by their probes.
    """
    latest_first = sorted(
        ((period.start, _checksum(period.task), row) for row, period in enumerate(periods)),
        reverse=True,
    )

    @cache
    def row_of(task: int, start: int) -> int | None:
        return next((row for s, t, row in latest_first if t == task and s <= start), None)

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
    def __init__(self, model: ModelView, now: float) -> None:
        self._model = model
        self._seen = now
        first = _point(model, now)
        self._tiers = [deque([first], POINTS_MAX) for _ in TIER_STEPS_S]

    def continues_with(self, model: ModelView, now: float) -> bool:
        """False for a new model under an old name, or once the clock was set back."""
        return model.samples_total >= self._model.samples_total and now >= self._seen

    def extend(self, model: ModelView, now: float) -> None:
        before, latest = self._model, self._tiers[0][-1]
        totals = (model.samples_total, model.predictions_total)
        if totals != (latest.samples, latest.predictions) or model.report != before.report:
            if latest.time < self._seen:  # Close the idle spell, so that it is drawn flat.
                self._add(replace(latest, time=self._seen))
            self._add(_point(model, now))
        self._model, self._seen = model, now

    def points(self) -> list[Point]:
        points = list(self._tiers[0])
        for tier in self._tiers[1:]:
            points[:0] = [point for point in tier if point.time < points[0].time]
        return points

    def _add(self, point: Point) -> None:
        self._tiers[0].append(point)
        for tier, step_s in zip(self._tiers[1:], TIER_STEPS_S[1:], strict=True):
            if point.time - tier[-1].time >= step_s:
                tier.append(point)


def _point(model: ModelView, now: float) -> Point:
    periods = b"".join(
        _PERIOD.pack(_checksum(period.task), period.start, period.probes, period.score)
        for period in model.report.periods[-PERIODS_MAX:]
        if period.score is not None
    )
    return Point(now, model.samples_total, model.predictions_total, *scores(model.report), periods)


def _checksum(task: str) -> int:
    return crc32(task.encode())
