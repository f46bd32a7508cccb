"""A request's way through: answered at once, or else queued, run, committed and answered."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from time import monotonic, time
from typing import Any

from streamcl.errors import BadInput
from streamcl.monitor.view import ServiceView
from streamcl.service.auth import check_permitted
from streamcl.service.calls import Call, Sender
from streamcl.service.config import Config
from streamcl.service.core.encoders import Encoders
from streamcl.service.core.factory import ModelFactory
from streamcl.service.core.operations import OPERATIONS, Context, Operation, failure
from streamcl.service.core.steps import Pace, Steps
from streamcl.service.core.transfers import Transfers
from streamcl.service.group_commit import GroupCommit
from streamcl.service.maintenance import TICK_S, Maintenance
from streamcl.service.registry import Registry
from streamcl.service.scheduler import Scheduler
from streamcl.service.store import Store
from streamcl.service.telemetry import Telemetry
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode, is_packed
from streamcl.wire.refusals import Refused, Reply, refusal

# Other work takes short steps for a while after each prediction, so that the next need not wait.
SHORT_STEP_S, LONG_STEP_S, SHORT_STEPS_FOR_S = 60e-6, 5e-3, 5.0
_TURN_S_MAX = 1e-3  # No further step begins after this, so that acknowledgements leave promptly.


class Dispatcher:
    """The service without its sockets. One thread calls `receive` with each frame, and `work`.

    `elsewhere` gives the archive of a model to copy that another dispatcher holds, or else None.
    """

    def __init__(
        self,
        config: Config,
        store: Store,
        wake: Callable[[], None],
        publish: Callable[[dict[str, Any]], None],
        elsewhere: Callable[[str], bytes | None] | None = None,
    ) -> None:
        self.is_ready = False
        """Set by the owner after `recover`. Until then the view is empty."""
        self._telemetry = Telemetry(publish)
        scheduler = self._scheduler = Scheduler(wake)
        commits = self._commits = GroupCommit(store, wake)
        registry = Registry(store, scheduler, commits, self._telemetry, config.limits, elsewhere)
        self.registry = registry
        self._maintenance = Maintenance(registry, scheduler, config)
        defaults = config.defaults
        saved = None if defaults.from_file is None else defaults.from_file.read_bytes()
        encoders = Encoders(config.all_encoders)
        self._context = Context(
            catalog=registry,
            factory=ModelFactory(registry, defaults, saved, config.limits.models, encoders),
            encoders=encoders,
            transfers=Transfers(),
            read_snapshot=store.read_snapshot,
            new_pace=partial(Pace, monotonic, self._step_s),
            version=version("streamcl"),
        )
        self._ticks = self._tick()
        self._short_steps_until = self._tick_at = 0.0
        self._is_stopping = False

    def recover(self) -> None:
        for entry in self.registry.recover():
            self._maintenance.after_recovery(entry)

    def view(self) -> ServiceView:
        """Give what the service publishes about itself. Any thread may ask."""
        if not self.is_ready:
            return ServiceView()
        registry = self.registry
        return self._telemetry.view(registry.summaries(), registry.failed, registry.has_fault())

    def receive(
        self, sender: Sender, frame: bytes, model: str, problem: BadInput | None = None
    ) -> None:
        """Take a request, for `model` unless it names one. A `problem` in transport refuses it."""
        began = monotonic()
        request = decode(frame, model)
        call = Call(sender, request, is_packed(frame), began, self._telemetry)
        operation = OPERATIONS[type(request)](request, frame, self._context)
        try:
            if problem is not None:
                raise problem
            if sender.role != "admin":
                check_permitted(sender.role, request, self.registry.has_model(request.model))
            reply = operation.answer(time()) if self._may_overtake(call) else None
            if reply is None:
                self._scheduler.queue(call, operation, self._serve(call, operation))
                return
        except Exception as error:
            reply = failure(request, error)
        call.reply(reply)
        entry = self.registry.loaded.get(request.model)
        if entry is not None and (entry.writes or entry.events):
            self.registry.flush(entry)

    def work(self, is_quiet: bool) -> float:
        """Work for a short time, and return how long the caller may wait for a frame or a wake."""
        if self._commits.has_receipts():
            for name, receipt in self._commits.collect():
                self._telemetry.stored(name, receipt)
                self.registry.note_receipt(name, receipt)
        if self.has_backlog():
            self._scheduler.work(min(self._step_s() / 2, _TURN_S_MAX))
        now = monotonic()
        if now >= self._tick_at and not self._is_stopping:
            self._tick_at = now + next(self._ticks)
        can_step = self.has_backlog()
        send_in_s = self._commits.send(is_quiet and not can_step)
        tick_in_s = TICK_S if self._is_stopping else self._tick_at - now
        return 0 if can_step else min(send_in_s, tick_in_s)

    def has_backlog(self) -> bool:
        """Whether `work` has a step that it could take now."""
        return bool(self._scheduler.runnable) and not self._commits.is_full()

    def stop(self, wait: Callable[[float], None]) -> None:
        """Finish what is under way, refuse what is queued, and checkpoint every model."""
        self._is_stopping = True
        self.drain(wait)
        self._maintenance.checkpoint_all()
        self.drain(wait)
        self.close()

    def close(self) -> None:
        """End the helper threads."""
        self._scheduler.close()
        self.registry.close()
        self._commits.close()

    def drain(self, wait: Callable[[float], None]) -> None:
        """Work until all that was received is stored and answered."""
        wait_s = self.work(is_quiet=True)
        while not (self._scheduler.is_idle() and self._commits.is_idle()):
            wait(wait_s)
            wait_s = self.work(is_quiet=True)

    def _tick(self) -> Iterator[float]:
        """Do the periodic work a step at a time, and yield how long the next step can wait."""
        while True:
            self._context.transfers.expire()
            self.registry.retry_repairs()
            self._commits.sync_overdue()
            for _ in self._maintenance.sweep():
                yield 0
            yield TICK_S

    def _step_s(self) -> float:
        return SHORT_STEP_S if monotonic() < self._short_steps_until else LONG_STEP_S

    def _may_overtake(self, call: Call) -> bool:
        """Whether a request may skip the queue. A prediction waits for what its sender taught."""
        request = call.request
        if type(request) is not wire.Predict:
            if type(request) is wire.Observe and request.xs is None:
                self._short_steps_until = call.began + SHORT_STEPS_FOR_S
            return True
        if self._scheduler.holds(request.model, call.sender.peer):
            return False
        self._short_steps_until = call.began + SHORT_STEPS_FOR_S
        return (request.id is None and request.ids is None) or not self._commits.is_full()

    def _serve(self, call: Call, operation: Operation) -> Steps[None]:
        name, registry = call.request.model, self.registry
        is_arriving = name not in registry.loaded
        try:
            if self._is_stopping:
                raise Refused("the service is stopping; resend later", "busy")
            if is_arriving:
                yield from registry.load(name)
            now = time()
            entry = registry.acquire(name, operation.serves_failed)
        except Refused as error:
            call.reply(refusal(error))
            return
        position, samples, began = entry.position, entry.samples, monotonic()
        try:
            replies = operation.run_coalesced(entry, self._scheduler.following(name), now)
            if not replies:
                replies = [(yield from operation.run(entry, now))]
        except Exception as error:
            replies = [failure(call.request, error)]
        calls = self._scheduler.take_calls(name, len(replies))
        if entry.position != position and entry.is_dirty:
            entry.replay_s += monotonic() - began
        registry.release(entry)
        if entry.samples > samples:
            self._maintenance.after_learning(entry)
        if is_arriving:
            self._maintenance.make_room()
        if operation.awaits_commit(replies[0], name in self._commits.broken):
            self._commits.await_writes(name, partial(_reply_each, calls, replies), len(calls))
        else:
            _reply_each(calls, replies, None)


def _reply_each(calls: list[Call], replies: list[Reply], lost: Refused | None) -> None:
    for call, reply in zip(calls, replies, strict=True):
        call.reply(reply, lost)
