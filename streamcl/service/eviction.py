"""Which models leave memory: the quiet ones and, past the limit, the least recently used."""

import ctypes
import heapq
import math
from functools import partial
from operator import attrgetter
from time import monotonic, time

from streamcl.service.config import Memory
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.steps import Steps
from streamcl.service.group_commit import GroupCommit
from streamcl.service.registry import Registry
from streamcl.service.scheduler import Scheduler
from streamcl.wire.refusals import Refused

_EVICTING_MAX = 8  # At once, for being quiet. Each needs a checkpoint that learning waits behind.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it, and needs it.


class Eviction:
    """The eviction of models. Each is checkpointed first, so loading it again replays nothing."""

    def __init__(
        self, registry: Registry, scheduler: Scheduler, commits: GroupCommit, memory: Memory
    ) -> None:
        self._registry = registry
        self._scheduler = scheduler
        self._commits = commits
        self._memory = memory
        self._evicting: set[str] = set()
        self._has_freed = False

    def after_recovery(self, entry: ModelEntry) -> None:
        is_full = len(self._registry.loaded) > self._memory.loaded_models
        is_quiet = self._is_quiet(time() - (entry.checkpoint_time or time()))
        if is_full or (is_quiet and not _awaits_readings(entry)):
            self._has_freed |= self._registry.evict(entry)

    def make_room(self) -> None:
        room = self._memory.loaded_models + len(self._evicting)
        if len(self._registry.loaded) > room:
            loaded = sum(entry.model is not None for entry in self._registry.loaded.values())
            self._begin(self._candidates(), loaded - room)

    def tick(self) -> None:
        now = monotonic()
        self.make_room()
        quiet = [entry for entry in self._candidates() if self._is_quiet(now - entry.used_at)]
        quiet = [entry for entry in quiet if not _awaits_readings(entry)]
        self._begin(quiet, _EVICTING_MAX - len(self._evicting))
        if self._has_freed and not self._evicting and _trim_heap is not None:
            self._has_freed = False
            self._scheduler.submit(partial(_trim_heap, 0))

    def _is_quiet(self, unused_s: float) -> bool:
        return 0 < self._memory.idle_after_s <= unused_s

    def _candidates(self) -> list[ModelEntry]:
        return [
            entry
            for name, entry in self._registry.loaded.items()
            if entry.model is not None and entry.fault is None and name not in self._evicting
        ]

    def _begin(self, entries: list[ModelEntry], count: int) -> None:
        free = (entry for entry in entries if not self._scheduler.is_busy(entry.name))
        for entry in heapq.nsmallest(count, free, key=attrgetter("used_at")):
            self._evicting.add(entry.name)
            self._scheduler.queue_next(entry.name, self._save(entry, entry.used_at))

    def _save(self, entry: ModelEntry, used_at: float) -> Steps[None]:
        try:
            yield from entry.refresh_report()
            if entry.is_dirty and entry.fault is None:
                yield from entry.checkpoint()
                self._registry.flush(entry)
        finally:
            self._commits.await_writes(entry.name, partial(self._saved, entry, used_at))

    def _saved(self, entry: ModelEntry, used_at: float, _: Refused | None) -> None:
        self._scheduler.queue_next(entry.name, self._evict(entry, used_at))

    def _evict(self, entry: ModelEntry, used_at: float) -> Steps[None]:
        yield None
        self._evicting.remove(entry.name)
        if self._registry.loaded.get(entry.name) is not entry or entry.used_at != used_at:
            return
        if self._registry.evict(entry):
            self._has_freed = True
        else:
            entry.used_at = monotonic()  # It is not all saved, so others go first.


def _awaits_readings(entry: ModelEntry) -> bool:
    """Whether a source may yet fall silent, which only a loaded model can tell."""
    return entry.model is not None and entry.model.seconds_to_silence() < math.inf
