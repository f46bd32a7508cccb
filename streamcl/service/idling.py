"""Models that nobody uses leave memory, and come back with their next request."""

import ctypes
import heapq
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from time import time

from streamcl.errors import BadFile, brief
from streamcl.service.config import Memory
from streamcl.service.core.core import Core
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Steps
from streamcl.service.keeper import Keeper
from streamcl.service.lanes import Awaited, Lanes
from streamcl.service.store import Store
from streamcl.wire.refusals import Refused

_LEAVING_MAX = 8  # At once, for being quiet. Each needs a checkpoint that learning waits behind.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it, and needs it.

log = logging.getLogger(__name__)


class Idling:
    """A model leaves only once its checkpoint is durable, so coming back replays nothing."""

    def __init__(
        self,
        core: Core,
        lanes: Lanes,
        keeper: Keeper,
        store: Store,
        memory: Memory,
        settle: Callable[[Slot], None],
    ) -> None:
        self._core = core
        self._lanes = lanes
        self._keeper = keeper
        self._store = store
        self._memory = memory
        self._settle = settle
        self._leaving: set[str] = set()
        self._loading: dict[str, Future[Slot]] = {}
        self._loader = ThreadPoolExecutor(1, "load")  # However many wake, other work has threads.
        self._has_freed = False

    def admit(self, slot: Slot) -> None:
        """Take in a slot that has been recovered."""
        now = slot.used_at = time()
        self._core.slots[slot.name] = slot
        is_full = len(self._core.slots) > self._memory.loaded_models
        if _is_at_rest(slot) and (is_full or self._is_quiet(slot.checkpoint_time or now, now)):
            self._unload(slot)

    def wake(self, name: str) -> Steps[None]:
        """Bring the model back if it is idle. A failure that may pass raises Refused."""
        while name in self._core.idle:
            if name not in self._loading:
                self._loading[name] = self._loader.submit(self._store.load, name)
            loading = self._loading[name]
            try:
                yield Awaited(loading)
            except BadFile:
                pass  # It is set aside below.
            except Exception as error:
                message = f"the model cannot be read back ({type(error).__name__}); resend later"
                raise Refused(message, "storage_failed") from error
            finally:
                if self._loading.get(name) is loading:  # Else another job has seen to it.
                    self._arrive(name, self._loading.pop(name))

    def make_room(self) -> None:
        """Past the limit, send away the models that were used longest ago."""
        room = self._memory.loaded_models + len(self._leaving)
        if len(self._core.slots) > room:
            loaded = sum(slot.model is not None for slot in self._core.slots.values())
            self._send_away(self._candidates(), loaded - room)

    def tick(self) -> None:
        now = time()
        self.make_room()
        quiet = [slot for slot in self._candidates() if self._is_quiet(slot.used_at, now)]
        self._send_away(quiet, _LEAVING_MAX - len(self._leaving))
        if self._has_freed and not self._leaving and _trim_heap is not None:
            self._has_freed = False
            self._loader.submit(_trim_heap, 0)

    def close(self) -> None:
        self._loader.shutdown()

    def _is_quiet(self, used_at: float, now: float) -> bool:
        return 0 < self._memory.idle_after_s <= now - used_at

    def _candidates(self) -> list[Slot]:
        return [
            slot
            for name, slot in self._core.slots.items()
            if slot.model is not None and slot.fault is None and name not in self._leaving
        ]

    def _send_away(self, slots: list[Slot], count: int) -> None:
        free = (slot for slot in slots if not self._lanes.is_busy(slot.name))
        for slot in heapq.nsmallest(count, free, key=attrgetter("used_at")):
            self._leaving.add(slot.name)
            self._lanes.interpose(slot.name, self._save(slot, slot.used_at))

    def _save(self, slot: Slot, used_at: float) -> Steps[None]:
        try:
            yield from slot.refresh_report()
            if slot.position != slot.checkpoint_position and slot.fault is None:
                yield from slot.checkpoint()
                self._settle(slot)
        finally:
            self._keeper.await_writes(slot.name, partial(self._saved, slot, used_at))

    def _saved(self, slot: Slot, used_at: float, _: Refused | None) -> None:
        self._lanes.interpose(slot.name, self._leave(slot, used_at))

    def _leave(self, slot: Slot, used_at: float) -> Steps[None]:
        yield None
        self._leaving.remove(slot.name)
        if self._core.slots.get(slot.name) is not slot or slot.used_at != used_at:
            return
        if _is_at_rest(slot) and not self._keeper.has_writes(slot.name):
            self._unload(slot)
        else:
            slot.used_at = time()  # It is not all saved, so others go first.

    def _unload(self, slot: Slot) -> None:
        self._core.idle[slot.name] = slot.summary(is_idle=True)
        del self._core.slots[slot.name]
        self._has_freed = True

    def _arrive(self, name: str, loaded: Future[Slot]) -> None:
        summary, error = self._core.idle[name], loaded.exception()
        if error is None and loaded.result().position != summary.position:
            error = BadFile("what is stored of it changed while it was idle; restart the service")
        if error is None:
            slot = self._core.slots[name] = loaded.result()
            slot.predictions, slot.used_at = summary.predictions, time()
        elif isinstance(error, BadFile):
            log.error("model %s is set aside: %s", brief(name), error, exc_info=error.__cause__)
            self._core.failed[name] = str(error)
        else:
            log.warning("model %s cannot be read back: %s", brief(name), error)
            return
        del self._core.idle[name]


def _is_at_rest(slot: Slot) -> bool:
    is_saved = slot.position == slot.checkpoint_position
    return slot.model is not None and slot.fault is None and is_saved
