"""The owner of every model's life. Nothing else moves a model between these states.

loaded    in memory
idle      evicted but for its summary; its next request loads it
faulted   loaded, after a failed write or a failure inside it: it predicts and refuses changes
          until it has been reloaded and its store takes writes again
failed    its stored state is unusable, so all is refused until a restart or a drop
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from time import monotonic, time

from streamcl.errors import BadFile, brief
from streamcl.service.core.entry import ModelEntry, ModelSummary
from streamcl.service.core.records import Erase
from streamcl.service.core.settings import Limits
from streamcl.service.core.steps import Awaited, Steps, offload
from streamcl.service.group_commit import GroupCommit
from streamcl.service.scheduler import Scheduler
from streamcl.service.store import Receipt, Store, as_refusal
from streamcl.service.telemetry import Telemetry
from streamcl.wire.refusals import Refused
from streamcl.wire.replies import ModelInfo

RETRY_S = 1.0

log = logging.getLogger(__name__)


class Registry:
    """Every model, by name. `elsewhere` gives the archive of one in another registry, or None."""

    def __init__(
        self,
        store: Store,
        scheduler: Scheduler,
        commits: GroupCommit,
        telemetry: Telemetry,
        limits: Limits,
        elsewhere: Callable[[str], bytes | None] | None,
    ) -> None:
        self._store = store
        self._scheduler = scheduler
        self._commits = commits
        self._telemetry = telemetry
        self._limits = limits
        self._elsewhere = elsewhere
        self.loaded: dict[str, ModelEntry] = {}
        """The faulted ones are among these, and so are names with no model."""
        self.idle: dict[str, ModelSummary] = {}
        self.failed: dict[str, str] = {}
        """Each with the cause."""
        self._loading: dict[str, Future[ModelEntry]] = {}
        self._loader = ThreadPoolExecutor(1, "load")  # However many load, other work has threads.
        self._repairing: set[str] = set()
        self._retries: dict[str, tuple[float, bool]] = {}  # When, and whether it is reloaded yet.

    def has_model(self, name: str) -> bool:
        return name in self.idle or (name in self.loaded and self.loaded[name].model is not None)

    def count(self) -> int:
        entries = self.loaded.values()
        return len(self.idle) + sum(e.model is not None or e.fault is not None for e in entries)

    def summaries(self) -> list[ModelSummary]:
        """Summarise every model, even one that is being evicted or loaded. Any thread may ask."""
        before, idle, after = self.loaded.copy(), self.idle.copy(), self.loaded.copy()
        loaded = {n: e.summary() for n, e in (before | after).items() if e.model is not None}
        return [*(idle | loaded).values()]

    def listing(self) -> list[ModelInfo]:
        failed = [ModelInfo(name=name, problem=cause) for name, cause in self.failed.items()]
        served = [summary.info for summary in self.summaries()]
        return sorted(served + failed, key=lambda model: model.name)

    def has_fault(self) -> bool:
        """Whether any model is faulted. Any thread may ask."""
        return any(entry.fault is not None for entry in list(self.loaded.values()))

    def recover(self) -> Iterator[ModelEntry]:
        """Load each stored model in turn."""
        for name, entry in self._store.recover():
            if isinstance(entry, BadFile):
                self._fail(name, entry)
                continue
            replayed = entry.position - entry.checkpoint_position
            message = "model %s: %d samples; %d entries replayed"
            log.info(message, brief(name), entry.samples, replayed)
            self.loaded[name] = entry
            yield entry

    def load(self, name: str) -> Steps[None]:
        """Load the model if it is idle. A failure that may pass raises Refused."""
        while name in self.idle:
            if name not in self._loading:
                self._loading[name] = self._loader.submit(self._store.load, name)
            loading = self._loading[name]
            try:
                yield Awaited(loading)
            except BadFile:
                pass  # It is marked as failed below.
            except Exception as error:
                message = f"the model cannot be read back ({type(error).__name__}); resend later"
                raise Refused(message, "storage_failed") from error
            finally:
                if self._loading.get(name) is loading:  # Else another job has seen to it.
                    self._finish_load(name, self._loading.pop(name))

    def fetch(self, name: str) -> Steps[bytes | None]:
        archive = None
        if self._elsewhere is not None:
            archive = yield from offload(partial(self._elsewhere, name))
        if archive is None:
            yield from self.load(name)
        return archive

    def acquire(self, name: str, may_have_failed: bool) -> ModelEntry:
        """The entry for a request to run on, after `load`. Follow it with `release`."""
        if name in self.failed and not may_have_failed:
            raise Refused(f"model {brief(name)} is set aside: {self.failed[name]}", "model_failed")
        return self._entry(name)

    def release(self, entry: ModelEntry) -> None:
        entry.used_at = monotonic()
        if entry.position == 0 and entry.fault is None:  # Nothing was ever stored under its name.
            del self.loaded[entry.name]
        else:
            self.flush(entry)

    def flush(self, entry: ModelEntry) -> None:
        """Pass on what the core has left in an entry: writes, events and a fault."""
        if entry.writes:
            self._commits.add(entry.name, entry.writes)
            entry.writes.clear()
        while entry.events:
            self._telemetry.event(entry, *entry.events.pop(0))
        if entry.fault is not None:
            self._begin_repair(entry.name)

    def finish_writes(self, name: str) -> Steps[None]:
        """Wait until the fate of all that was flushed for a model is known."""
        written = Future[Refused | None]()
        self._commits.await_writes(name, written.set_result)
        yield Awaited(written)

    def note_receipt(self, name: str, receipt: Receipt) -> None:
        entry = self.loaded.get(name)
        if entry is not None and receipt.checkpointed:
            entry.checkpoint_time = time()
        if entry is not None and receipt.checkpoint_error is not None:
            entry.checkpoint_position = -1  # So that one is due again.
        if receipt.error is not None:
            self._entry(name).fault = self._commits.broken[name]
            self._begin_repair(name)

    def evict(self, entry: ModelEntry) -> bool:
        """Make a model idle, if its durable checkpoint holds all of it. Returns whether it did."""
        is_saved = not (entry.is_dirty or self._commits.has_writes(entry.name))
        if entry.model is None or entry.fault is not None or not is_saved:
            return False
        self.idle[entry.name] = entry.summary(is_idle=True)
        del self.loaded[entry.name]
        return True

    def erase(self, entry: ModelEntry) -> None:
        """Forget a name that has no model, and its sequence numbers. Follow it with `flush`."""
        entry.writes.append(Erase())
        del self.loaded[entry.name]

    def discard(self, entry: ModelEntry) -> Steps[None]:
        name = entry.name
        yield from self.finish_writes(name)
        try:
            yield from offload(partial(self._store.discard, name))
        except OSError as error:
            raise as_refusal(error) from error
        self.failed.pop(name, None)
        self._retries.pop(name, None)
        self._commits.resume(name)
        entry.start_log_anew()

    def retry_repairs(self) -> None:
        for name, (when, is_reloaded) in list(self._retries.items()):
            if when <= monotonic():
                del self._retries[name]
                self._begin_repair(name, is_reloaded)

    def close(self) -> None:
        self._loader.shutdown()

    def _entry(self, name: str) -> ModelEntry:
        if name not in self.loaded:
            entry = self.loaded[name] = ModelEntry(name)
            entry.metadata.limits = self._limits
        return self.loaded[name]

    def _fail(self, name: str, error: BadFile) -> None:
        log.error("model %s is set aside: %s", brief(name), error, exc_info=error.__cause__)
        self.failed[name] = str(error)
        self.loaded.pop(name, None)
        self.idle.pop(name, None)

    def _finish_load(self, name: str, loaded: Future[ModelEntry]) -> None:
        summary, error = self.idle[name], loaded.exception()
        if error is None and loaded.result().position != summary.position:
            error = BadFile("what is stored of it changed while it was idle; restart the service")
        if error is None:
            entry = self.loaded[name] = loaded.result()
            entry.carry_over(summary)
            del self.idle[name]
        elif isinstance(error, BadFile):
            self._fail(name, error)
        else:
            log.warning("model %s cannot be read back: %s", brief(name), error)

    def _begin_repair(self, name: str, is_reloaded: bool = False) -> None:
        if name not in self._repairing and name not in self._retries:
            self._repairing.add(name)
            self._scheduler.queue_next(name, self._repair(name, is_reloaded))

    def _repair(self, name: str, is_reloaded: bool) -> Steps[None]:
        try:
            if not is_reloaded:
                yield from self._reload(name)
                is_reloaded = True
            yield from offload(partial(self._store.try_writing, name))
        except BadFile as error:
            self._fail(name, error)
            self._commits.resume(name)
        except Exception as error:
            self.loaded[name].fault = as_refusal(error)
            self._retries[name] = (monotonic() + RETRY_S, is_reloaded)
        else:
            log.info("model %s: learning resumes from what was stored", brief(name))
            self._commits.resume(name)
            self.loaded[name].fault = None
        finally:
            self._repairing.remove(name)

    def _reload(self, name: str) -> Steps[None]:
        yield from self.finish_writes(name)
        entry = yield from offload(partial(self._store.load, name))
        entry.carry_over(self.loaded[name].summary())
        entry.fault = self.loaded[name].fault
        self.loaded[name] = entry
