"""Periodic jobs: reports, checkpoints, scheduled snapshots, expiry and eviction."""

import ctypes
import heapq
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from time import monotonic, time

from msgspec import Struct, field

from streamcl.sensing.silence import PATIENCE, Cadence
from streamcl.service.config import Config
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.history import scheduled_snapshot
from streamcl.service.core.operations.inference import Expired, Waited
from streamcl.service.core.records import Limited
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
_SAVES_PER_SWEEP_MAX = 4
_EVICTING_MAX = 8  # At once, for being quiet. Each needs a checkpoint that learning waits behind.
_MODELS_PER_STEP = 32  # To look at these takes about as long as a prediction.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it, and needs it.

_Job = Callable[[ModelEntry], Steps[None]]


class _Timers(Struct):
    """What is timed for one model. It outlasts an eviction."""

    seen_at: float
    checkpointed_at: float
    reported_at: float = -REPORT_INTERVAL_S
    report_s: float = 0.005  # How long the last one took.
    readings: int = -1
    arrivals: Cadence = field(default_factory=Cadence)
    """Of the model's readings, which may come in batches."""


class Maintenance:
    """The service's own jobs, which it queues among each model's requests as they fall due."""

    def __init__(self, registry: Registry, scheduler: Scheduler, config: Config) -> None:
        self._registry = registry
        self._scheduler = scheduler
        self._storage, self._memory, self._limits = config.storage, config.memory, config.limits
        self._timers: dict[str, _Timers] = {}
        self._busy: set[str] = set()  # The models that have one of these jobs.
        self._evicting: set[str] = set()
        self._has_freed = False
        self._report_credit_s = 0.0

    def sweep(self) -> Iterator[None]:
        """Start whatever is due, and yield after every few models. Call this every `TICK_S`."""
        loaded, idle = self._registry.loaded, self._registry.idle
        if len(self._timers) > len(loaded) + len(idle):
            self._timers = {n: t for n, t in self._timers.items() if n in loaded or n in idle}
        self.make_room()
        saves, changed = 0, sum(entry.is_dirty for entry in loaded.values())
        vacant, stale = [], []
        for number, name in enumerate([*loaded], start=1):
            if number % _MODELS_PER_STEP == 0:
                yield None
            entry, now = loaded.get(name), monotonic()
            if entry is None or entry.fault is not None or name in self._busy:
                continue
            if name not in self._timers:
                self._timers[name] = _Timers(now, now)
            if entry.model is None:
                vacant.append(name)
            if self._needs_limiting(entry):
                self._start(name, self._enforce_limits)
            elif self._silence_s(entry, now):
                self._start(name, self._note_silence)
            elif self._is_quiet(entry, now - entry.used_at) and len(self._evicting) < _EVICTING_MAX:
                self._begin_eviction(entry)
            elif saves < _SAVES_PER_SWEEP_MAX and (save := self._due_save(entry, now, changed)):
                saves += 1
                self._start(name, save)
            elif entry.is_report_stale:
                stale.append(name)
        for name in vacant[:-VACANT_MAX]:
            self._start(name, self._erase)
        self._start_reports(stale)
        if self._has_freed and not self._evicting and _trim_heap is not None:
            self._has_freed = False
            self._scheduler.submit(partial(_trim_heap, 0))

    def after_recovery(self, entry: ModelEntry) -> None:
        is_full = len(self._registry.loaded) > self._memory.loaded_models
        if is_full or self._is_quiet(entry, time() - (entry.checkpoint_time or time())):
            self._has_freed |= self._registry.evict(entry)

    def after_learning(self, entry: ModelEntry) -> None:
        """Queue a snapshot that is due by count ahead of the next request, which may spoil it."""
        if entry.samples_to_snapshot <= 0 and self._storage.snapshot_interval_s:
            self._start(entry.name, _snapshot)

    def make_room(self) -> None:
        """Evict the least recently used models, if too many are loaded."""
        loaded, room = self._registry.loaded, self._memory.loaded_models + len(self._evicting)
        if len(loaded) > room:
            models = [entry for entry in loaded.values() if entry.model is not None]
            free = (e for e in models if e.fault is None and not self._scheduler.is_busy(e.name))
            for entry in heapq.nsmallest(len(models) - room, free, key=attrgetter("used_at")):
                self._begin_eviction(entry)

    def checkpoint_all(self) -> None:
        for name in self._registry.loaded:
            self._start(name, _checkpoint)

    def _start(self, name: str, job: _Job) -> None:
        self._busy.add(name)
        self._scheduler.queue_next(name, self._run(name, job))

    def _run(self, name: str, job: _Job) -> Steps[None]:
        try:
            entry = self._registry.loaded.get(name)  # The job before this one may have replaced it.
            if entry is not None and entry.fault is None:
                yield from job(entry)
                self._registry.flush(entry)
        finally:
            self._busy.discard(name)
            self._evicting.discard(name)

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

    def _start_reports(self, stale: list[str]) -> None:
        self._report_credit_s = min(self._report_credit_s + TICK_S * REPORT_SHARE, REPORT_SHARE)
        for name in sorted(stale, key=lambda name: self._timers[name].reported_at):
            timers = self._timers[name]
            if self._report_credit_s <= 0 or monotonic() - timers.reported_at < REPORT_INTERVAL_S:
                return
            self._report_credit_s -= timers.report_s
            self._start(name, partial(_report, timers=timers))

    def _needs_limiting(self, entry: ModelEntry) -> bool:
        has_expired = entry.pending.has_older(entry.pending.clock() - self._limits.pending_age_s)
        return has_expired or entry.metadata.limits != self._limits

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
        return waited_s if waited_s > usual_s and waited_s > model.seconds_to_silence() else 0.0

    def _note_silence(self, entry: ModelEntry) -> Steps[None]:
        yield None
        if seconds := self._silence_s(entry, monotonic()):
            entry.commit(time(), Waited(seconds))

    def _erase(self, entry: ModelEntry) -> Steps[None]:
        yield None
        if entry.model is None:
            self._registry.erase(entry)

    def _is_quiet(self, entry: ModelEntry, unused_s: float) -> bool:
        """A model stays while a source may yet fall silent, which only a loaded one can tell."""
        is_unused, model = 0 < self._memory.idle_after_s <= unused_s, entry.model
        return is_unused and model is not None and model.seconds_to_silence() == math.inf

    def _begin_eviction(self, entry: ModelEntry) -> None:
        if not self._scheduler.is_busy(entry.name):
            self._evicting.add(entry.name)
            self._start(entry.name, partial(self._evict, used_at=entry.used_at))

    def _evict(self, entry: ModelEntry, used_at: float) -> Steps[None]:
        """Checkpoint a model, so that loading it replays nothing, and evict it if still unused."""
        yield from entry.refresh_report()
        yield from _checkpoint(entry)
        self._registry.flush(entry)
        yield from self._registry.finish_writes(entry.name)
        if entry.used_at != used_at or any(self._scheduler.following(entry.name)):
            return
        if self._registry.evict(entry):
            self._has_freed = True
        else:
            entry.used_at = monotonic()  # It is not all saved, so others go first.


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
