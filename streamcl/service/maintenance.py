"""Periodic jobs: reports, checkpoints, scheduled snapshots and the expiry of what is stale."""

import math
from collections.abc import Callable
from functools import partial
from time import monotonic, time

from msgspec import Struct, field

from streamcl.sensing.silence import PATIENCE, Cadence
from streamcl.service.config import Storage
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.history import scheduled_snapshot
from streamcl.service.core.operations.inference import Expired, Waited
from streamcl.service.core.records import Limited
from streamcl.service.core.settings import Limits
from streamcl.service.core.steps import Steps
from streamcl.service.registry import Registry
from streamcl.service.scheduler import Scheduler

TICK_S = 0.25
REPORT_INTERVAL_S = 1.0
REPORT_SHARE = 0.03
"""The share of the time that may go on reports which nobody has asked for."""
VACANT_MAX = 1000
"""Names with no model whose sequence numbers are kept. The oldest is forgotten."""
SILENCE_MIN_S = 10.0
"""A shorter wait for readings leaves no source silent, however fast they came."""
_SAVES_PER_TICK_MAX = 4

_Job = Callable[[ModelEntry], Steps[None]]


class _Timers(Struct):
    seen_at: float
    checkpointed_at: float
    reported_at: float = -REPORT_INTERVAL_S
    report_s: float = 0.005  # How long the last one took.
    is_busy: bool = False
    readings: int = -1
    arrivals: Cadence = field(default_factory=Cadence)
    """Of the model's readings, which may come in batches."""


class Maintenance:
    def __init__(
        self, registry: Registry, scheduler: Scheduler, storage: Storage, limits: Limits
    ) -> None:
        self._registry = registry
        self._scheduler = scheduler
        self._storage = storage
        self._limits = limits
        self._timers: dict[str, _Timers] = {}
        self._report_credit_s = 0.0

    def tick(self) -> None:
        """Start whatever is due. Call this every `TICK_S`."""
        now = monotonic()
        entries = self._registry.loaded
        self._timers |= {name: _Timers(now, now) for name in entries if name not in self._timers}
        if len(self._timers) > len(entries) + len(self._registry.idle):
            for name in self._timers.keys() - entries.keys() - self._registry.idle.keys():
                del self._timers[name]
        free = [e for e in entries.values() if e.fault is None and not self._timers[e.name].is_busy]
        for entry in [entry for entry in free if entry.model is None][:-VACANT_MAX]:
            self._start(entry, self._erase)
        saves, changed = 0, sum(entry.is_dirty for entry in entries.values())
        for entry in free:
            if self._needs_limiting(entry):
                self._start(entry, self._enforce_limits)
            elif self._silence_s(entry, now):
                self._start(entry, self._note_silence)
            elif saves < _SAVES_PER_TICK_MAX and (save := self._due_save(entry, now, changed)):
                saves += 1
                self._start(entry, save)
        stale = [e for e in free if e.is_report_stale and not self._timers[e.name].is_busy]
        self._start_reports(stale, now)

    def after_learning(self, entry: ModelEntry) -> None:
        """Queue a snapshot that is due by count ahead of the next request, which may spoil it."""
        if entry.samples_to_snapshot <= 0 and self._storage.snapshot_interval_s:
            self._scheduler.queue_next(entry.name, self._run(entry.name, _snapshot))

    def checkpoint_all(self) -> None:
        for entry in self._registry.loaded.values():
            self._scheduler.queue_next(entry.name, self._run(entry.name, _checkpoint))

    def _due_save(self, entry: ModelEntry, now: float, changed: int) -> _Job | None:
        timers = self._timers[entry.name]
        since_s, replay_s = now - timers.checkpointed_at, entry.replay_s * changed
        if entry.checkpoint_position < 0:  # The last one failed.
            replay_s = math.inf
        if entry.is_dirty and (
            self._storage.is_checkpoint_due(since_s, replay_s, entry.log_bytes)
            or (entry.model is None and entry.log_bytes)  # So that a dropped model's files go.
        ):
            timers.checkpointed_at = now
            return _checkpoint
        newest = next(reversed(entry.metadata.snapshots.by_number.values()), None)
        age_s = now - timers.seen_at if newest is None else abs(time() - newest.time)
        is_new = entry.samples != (0 if newest is None else newest.samples)
        return _snapshot if is_new and 0 < self._storage.snapshot_interval_s <= age_s else None

    def _start_reports(self, stale: list[ModelEntry], now: float) -> None:
        self._report_credit_s = min(self._report_credit_s + TICK_S * REPORT_SHARE, REPORT_SHARE)
        for entry in sorted(stale, key=lambda entry: self._timers[entry.name].reported_at):
            timers = self._timers[entry.name]
            if self._report_credit_s <= 0 or now - timers.reported_at < REPORT_INTERVAL_S:
                return
            self._report_credit_s -= timers.report_s
            self._start(entry, partial(_report, timers=timers))

    def _start(self, entry: ModelEntry, job: _Job) -> None:
        timers = self._timers[entry.name]
        timers.is_busy = True
        self._scheduler.queue_next(entry.name, self._run(entry.name, job, timers))

    def _run(self, name: str, job: _Job, timers: _Timers | None = None) -> Steps[None]:
        try:
            entry = self._registry.loaded.get(name)  # The job before this one may have replaced it.
            if entry is not None and entry.fault is None:
                yield from job(entry)
                self._registry.flush(entry)
        finally:
            if timers is not None:
                timers.is_busy = False

    def _needs_limiting(self, entry: ModelEntry) -> bool:
        limits = self._limits
        has_expired = entry.pending.has_older(entry.pending.clock() - limits.pending_age_s)
        return has_expired or entry.metadata.limits != limits

    def _enforce_limits(self, entry: ModelEntry) -> Steps[None]:
        yield None
        now, limits = time(), self._limits
        if entry.metadata.limits != limits:
            entry.commit(now, Limited(limits))
        if entry.pending.has_older(before := entry.pending.clock() - limits.pending_age_s):
            entry.commit(now, Expired(before))

    def _silence_s(self, entry: ModelEntry, now: float) -> float:
        """How long the model has had no reading, if that leaves a source silent, or else 0."""
        timers, model = self._timers[entry.name], entry.model
        if model is None or not model.options.normal:
            return 0.0
        if timers.readings != model.readings:
            timers.readings = model.readings
            timers.arrivals.hear(now)
        waited_s = now - (timers.arrivals.heard or now)
        usual_s = max(SILENCE_MIN_S, PATIENCE * timers.arrivals.pauses[0])
        return waited_s if waited_s > max(usual_s, model.seconds_to_silence()) else 0.0

    def _note_silence(self, entry: ModelEntry) -> Steps[None]:
        yield None
        if seconds := self._silence_s(entry, monotonic()):
            entry.commit(time(), Waited(seconds))

    def _erase(self, entry: ModelEntry) -> Steps[None]:
        yield None
        if entry.model is None:
            self._registry.erase(entry)


def _checkpoint(entry: ModelEntry) -> Steps[None]:
    if entry.is_dirty:
        yield from entry.checkpoint()


def _snapshot(entry: ModelEntry) -> Steps[None]:
    if entry.model is not None:
        yield from scheduled_snapshot(entry, time())


def _report(entry: ModelEntry, timers: _Timers) -> Steps[None]:
    timers.reported_at = monotonic()
    yield from entry.refresh_report()
    timers.report_s = monotonic() - timers.reported_at
