"""The work that a clock calls for: reports, checkpoints, snapshots and forgetting what is stale."""

from collections.abc import Callable
from functools import partial
from time import monotonic, time

from msgspec import Struct

from streamcl.service.config import Storage
from streamcl.service.core.core import Core
from streamcl.service.core.entries import Expired, Limited
from streamcl.service.core.history import scheduled_snapshot
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Steps
from streamcl.service.core.writes import Erase
from streamcl.service.lanes import Lanes

TICK_S = 0.25
REPORT_INTERVAL_S = 1.0
REPORT_SHARE = 0.03
"""The share of the time that may go on reports which nobody has asked for."""
VACANT_MAX = 1000
"""Names with no model whose producers' numbers are kept. The oldest is forgotten."""
_SAVES_PER_TICK_MAX = 4

_Chore = Callable[[Slot], Steps[None]]


class _Timers(Struct):
    seen_at: float
    checkpointed_at: float
    reported_at: float = -REPORT_INTERVAL_S
    report_s: float = 0.005  # How long the last one took.
    is_busy: bool = False


class Chores:
    """`settle` is told of each slot that a chore has changed."""

    def __init__(
        self, core: Core, lanes: Lanes, storage: Storage, settle: Callable[[Slot], None]
    ) -> None:
        self._core = core
        self._lanes = lanes
        self._storage = storage
        self._settle = settle
        self._timers: dict[str, _Timers] = {}
        self._report_credit_s = 0.0

    def tick(self) -> None:
        """Start whatever is due. Call this every `TICK_S`."""
        now = monotonic()
        slots = self._core.slots
        self._core.transfers.expire(time())
        self._timers |= {name: _Timers(now, now) for name in slots if name not in self._timers}
        if len(self._timers) > len(slots) + len(self._core.idle):
            for name in self._timers.keys() - slots.keys() - self._core.idle.keys():
                del self._timers[name]
        free = [s for s in slots.values() if s.fault is None and not self._timers[s.name].is_busy]
        for slot in [slot for slot in free if slot.model is None][:-VACANT_MAX]:
            self._start(slot, self._erase)
        saves = 0
        for slot in free:
            if self._is_untidy(slot):
                self._start(slot, self._tidy)
            elif saves < _SAVES_PER_TICK_MAX and (save := self._due_save(slot, now)):
                saves += 1
                self._start(slot, save)
        stale = [s for s in free if s.is_report_stale and not self._timers[s.name].is_busy]
        self._start_reports(stale, now)

    def checkpoint_all(self) -> None:
        for slot in self._core.slots.values():
            self._lanes.interpose(slot.name, self._run(slot.name, _checkpoint, _Timers(0, 0)))

    def _due_save(self, slot: Slot, now: float) -> _Chore | None:
        timers = self._timers[slot.name]
        if slot.position != slot.checkpoint_position and (
            now - timers.checkpointed_at >= self._storage.checkpoint_interval_s
            or slot.journal_bytes >= self._storage.checkpoint_journal_bytes
            or (slot.model is None and slot.journal_bytes)  # So that a dropped model's files go.
        ):
            timers.checkpointed_at = now
            return _checkpoint
        newest = next(reversed(slot.books.shelf.by_number.values()), None)
        age_s = now - timers.seen_at if newest is None else abs(time() - newest.time)
        is_new = slot.samples != (0 if newest is None else newest.samples)
        return _snapshot if is_new and 0 < self._storage.snapshot_interval_s <= age_s else None

    def _start_reports(self, stale: list[Slot], now: float) -> None:
        self._report_credit_s = min(self._report_credit_s + TICK_S * REPORT_SHARE, REPORT_SHARE)
        for slot in sorted(stale, key=lambda slot: self._timers[slot.name].reported_at):
            timers = self._timers[slot.name]
            if self._report_credit_s <= 0 or now - timers.reported_at < REPORT_INTERVAL_S:
                return
            self._report_credit_s -= timers.report_s
            self._start(slot, partial(_report, timers=timers))

    def _start(self, slot: Slot, chore: _Chore) -> None:
        timers = self._timers[slot.name]
        timers.is_busy = True
        self._lanes.interpose(slot.name, self._run(slot.name, chore, timers))

    def _run(self, name: str, chore: _Chore, timers: _Timers) -> Steps[None]:
        try:
            slot = self._core.slots.get(name)  # The job before this one may have replaced it.
            if slot is not None and slot.fault is None:
                yield from chore(slot)
                self._settle(slot)
        finally:
            timers.is_busy = False

    def _is_untidy(self, slot: Slot) -> bool:
        limits = self._core.limits
        return slot.books.limits != limits or slot.pending.has_older(time() - limits.pending_age_s)

    def _tidy(self, slot: Slot) -> Steps[None]:
        yield None
        now, limits = time(), self._core.limits
        if slot.books.limits != limits:
            slot.books.limits = limits
            slot.record(now, Limited(limits))
        if slot.pending.has_older(before := now - limits.pending_age_s):
            slot.pending.expire(before)
            slot.record(now, Expired(before))

    def _erase(self, slot: Slot) -> Steps[None]:
        yield None
        if slot.model is None:
            slot.writes.append(Erase())
            del self._core.slots[slot.name]


def _checkpoint(slot: Slot) -> Steps[None]:
    if slot.position != slot.checkpoint_position:
        yield from slot.checkpoint()


def _snapshot(slot: Slot) -> Steps[None]:
    if slot.model is not None:
        yield from scheduled_snapshot(slot, time())


def _report(slot: Slot, timers: _Timers) -> Steps[None]:
    timers.reported_at = monotonic()
    yield from slot.refresh_report()
    timers.report_s = monotonic() - timers.reported_at
