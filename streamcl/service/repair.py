"""What follows a failed write, or a failure inside a model: reload it, and wait for the disk."""

import logging
import threading
from functools import partial
from time import monotonic

from streamcl.errors import BadFile, brief
from streamcl.service.core.core import Core
from streamcl.service.core.steps import Steps, aside
from streamcl.service.keeper import Keeper
from streamcl.service.lanes import Lanes
from streamcl.service.store import Store, as_refusal

RETRY_S = 1.0

log = logging.getLogger(__name__)


class Repairs:
    """While a slot has a fault it refuses changes, and goes on predicting."""

    def __init__(self, core: Core, lanes: Lanes, keeper: Keeper, store: Store) -> None:
        self._core = core
        self._lanes = lanes
        self._keeper = keeper
        self._store = store
        self._under_way: set[str] = set()
        self._retries: dict[str, tuple[float, bool]] = {}  # When, and whether it is reloaded yet.

    def begin(self, name: str) -> None:
        """See to a slot that has a fault, unless that is already in hand."""
        if name not in self._under_way and name not in self._retries:
            self._start(name, is_reloaded=False)

    def retry(self) -> None:
        for name, (when, is_reloaded) in list(self._retries.items()):
            if when <= monotonic():
                del self._retries[name]
                self._start(name, is_reloaded)

    def _start(self, name: str, is_reloaded: bool) -> None:
        self._under_way.add(name)
        self._lanes.interpose(name, self._repair(name, is_reloaded))

    def _repair(self, name: str, is_reloaded: bool) -> Steps[None]:
        try:
            if not is_reloaded:
                yield from self._reload(name)
                is_reloaded = True
            yield from aside(partial(self._store.try_writing, name))
        except BadFile as error:
            log.error("model %s is set aside: %s", brief(name), error, exc_info=error.__cause__)
            self._core.failed[name] = str(error)
            self._keeper.broken.pop(name, None)
            del self._core.slots[name]
        except Exception as error:
            self._core.slots[name].fault = as_refusal(error)
            self._retries[name] = (monotonic() + RETRY_S, is_reloaded)
        else:
            log.info("model %s: learning resumes from what was stored", brief(name))
            self._keeper.broken.pop(name, None)
            self._core.slots[name].fault = None
        finally:
            self._under_way.remove(name)

    def _reload(self, name: str) -> Steps[None]:
        settled = threading.Event()
        self._keeper.await_writes(name, lambda _: settled.set())
        yield from aside(settled.wait)
        slot = yield from aside(partial(self._store.load, name))
        spoilt = self._core.slots[name]
        slot.fault, slot.predictions = spoilt.fault, spoilt.predictions
        self._core.slots[name] = slot
