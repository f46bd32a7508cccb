"""A request's way through: answered at once, or else queued, applied, stored and answered."""

import logging
from collections.abc import Callable
from functools import partial
from time import monotonic, time
from typing import Any

from msgspec import Struct

from streamcl.errors import BadInput, brief
from streamcl.service.chores import TICK_S, Chores
from streamcl.service.config import Config
from streamcl.service.core.changing import unforeseen
from streamcl.service.core.core import Core
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Pace, Steps, aside
from streamcl.service.idling import Idling
from streamcl.service.keeper import Keeper
from streamcl.service.lanes import Lanes
from streamcl.service.repair import Repairs
from streamcl.service.roles import Role, check_permitted
from streamcl.service.store import Store
from streamcl.service.watch import Watch
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode, encode, is_packed
from streamcl.wire.refusals import Refused, Reply, refusal

# Other work is done in steps of about SHORT_S for a while after each prediction, else of LONG_S.
SHORT_S, LONG_S, ALERT_S = 60e-6, 5e-3, 5.0

log = logging.getLogger(__name__)


class Sender(Struct, gc=False):
    peer: bytes
    role: Role | None
    reply: Callable[[bytes], None] | None
    """None on an input that has no way back."""


class _Call(Struct, gc=False):
    sender: Sender
    request: wire.Request
    packed: bool
    began: float


class Dispatcher:
    """Call `receive` with each frame and `work` in between, from one thread.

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
        self._store = store
        self._elsewhere = elsewhere
        new_pace = partial(Pace, monotonic, self._step_s)
        defaults = config.defaults
        saved = None if defaults.from_file is None else defaults.from_file.read_bytes()
        self.core = Core(defaults, config.limits, store.read_snapshot, new_pace, self._fetch, saved)
        self.watch = Watch(self.core, publish)
        self._lanes = Lanes(wake)
        self._keeper = Keeper(self._store, wake)
        self._repairs = Repairs(self.core, self._lanes, self._keeper, self._store)
        self._chores = Chores(self.core, self._lanes, config.storage, self._settle)
        self._idling = Idling(
            self.core, self._lanes, self._keeper, store, config.memory, self._settle
        )
        self._alert_until = self._tick_at = 0.0
        self._is_stopping = False

    def recover(self) -> None:
        for name, slot in self._store.recover():
            if isinstance(slot, Slot):
                self._idling.admit(slot)
                replayed = slot.position - slot.checkpoint_position
                log.info(
                    "model %s: %d samples; %d entries replayed", brief(name), slot.samples, replayed
                )
            else:
                self.core.failed[name] = str(slot)
                log.error("model %s is set aside: %s", brief(name), slot, exc_info=slot.__cause__)

    def receive(self, sender: Sender, frame: bytes, model: str = wire.DEFAULT_MODEL) -> None:
        began = monotonic()
        request = decode(frame, model)
        call = _Call(sender, request, is_packed(frame), began)
        try:
            if sender.role != "admin":
                check_permitted(sender.role, request, self.core.has_model(request.model))
            reply = self.core.answer(request, time()) if self._may_overtake(call) else None
            if reply is None:
                self._queue(call, frame)
                return
        except BadInput as error:
            reply = refusal(error)
        self._reply(call, reply)
        if (slot := self.core.slots.get(request.model)) is not None and slot.writes:
            self._settle(slot)

    def turn_away(self, sender: Sender, frame: bytes, error: BadInput) -> None:
        """Refuse a request for the way that it came."""
        self._reply(_Call(sender, decode(frame), is_packed(frame), monotonic()), refusal(error))

    def work(self, is_quiet: bool) -> float:
        """Take a short turn, and return how long the caller may wait for a frame or a wake."""
        if self._keeper.has_receipts():
            self._collect()
        if self.has_backlog():
            self._lanes.work(self._step_s() / 2)
        now = monotonic()
        if now >= self._tick_at and not self._is_stopping:
            self._tick_at = now + TICK_S
            self._idling.tick()
            self._chores.tick()
            self._repairs.retry()
        can_step = self.has_backlog()
        self._keeper.send(hurry=is_quiet and not can_step)
        if can_step or self._keeper.can_send():
            return 0
        return TICK_S if self._is_stopping else self._tick_at - now

    def has_backlog(self) -> bool:
        """Whether `work` has a step that it could take now."""
        return bool(self._lanes.runnable) and not self._keeper.is_full()

    def stop(self, wait: Callable[[float], None]) -> None:
        """Finish what is under way, refuse what is queued, and checkpoint every model."""
        self._is_stopping = True
        self.drain(wait)
        self._chores.checkpoint_all()
        self.drain(wait)
        self._lanes.close()
        self._idling.close()
        self._keeper.close()

    def drain(self, wait: Callable[[float], None]) -> None:
        """Work until all that was received is stored and answered."""
        wait_s = self.work(is_quiet=True)
        while not (self._lanes.is_idle() and self._keeper.is_idle()):
            wait(wait_s)
            wait_s = self.work(is_quiet=True)

    def _step_s(self) -> float:
        return SHORT_S if monotonic() < self._alert_until else LONG_S

    def _may_overtake(self, call: _Call) -> bool:
        """A prediction goes ahead of others' learning, but sees all that its own sender taught."""
        request = call.request
        if type(request) is not wire.Predict:
            if type(request) is wire.Observe and request.xs is None:
                self._alert_until = call.began + ALERT_S
            return True
        if self._lanes.holds(request.model, call.sender.peer):
            return False
        self._alert_until = call.began + ALERT_S
        return (request.id is None and request.ids is None) or not self._keeper.is_full()

    def _queue(self, call: _Call, frame: bytes) -> None:
        if not self._lanes.has_room(call.sender.peer):
            raise Refused("too many requests are waiting; await replies, then resend", "busy")
        self._lanes.queue(call.request.model, self._job(call, frame), call.sender.peer, len(frame))

    def _job(self, call: _Call, frame: bytes) -> Steps[None]:
        request = call.request
        is_arriving = request.model not in self.core.slots
        try:
            if self._is_stopping:
                raise Refused("the service is stopping; resend later", "busy")
            if is_arriving:
                yield from self._idling.wake(request.model)
        except Refused as error:
            self._reply(call, refusal(error))
            return
        reply = yield from self.core.run(request, frame, time())
        if is_arriving:
            self._idling.make_room()
        if (slot := self.core.slots.get(request.model)) is not None:
            self._settle(slot)
        if self._waits_for_disk(request, reply):
            self._keeper.await_writes(request.model, partial(self._reply, call, reply))
        else:
            self._reply(call, reply)

    def _waits_for_disk(self, request: wire.Request, reply: Reply) -> bool:
        if type(request) is wire.Observe:
            return request.durable or not reply["ok"] or "duplicate" in reply
        if isinstance(request, wire.Change):
            return True
        return type(request) is not wire.Predict and request.model not in self._keeper.broken

    def _fetch(self, name: str) -> Steps[bytes | None]:
        archive = None
        if self._elsewhere is not None:
            archive = yield from aside(partial(self._elsewhere, name))
        if archive is None:
            yield from self._idling.wake(name)
        return archive

    def _settle(self, slot: Slot) -> None:
        """Pass on what the core has left in a slot."""
        if slot.writes:
            self._keeper.add(slot.name, slot.writes)
            slot.writes.clear()
        while slot.notices:
            self.watch.noticed(slot, *slot.notices.pop(0))
        if slot.fault is not None:
            self._repairs.begin(slot.name)

    def _collect(self) -> None:
        for name, receipt in self._keeper.collect():
            self.watch.stored(name, receipt)
            slot = self.core.slots.get(name)
            if slot is not None and receipt.checkpointed:
                slot.checkpoint_time = time()
            if slot is not None and receipt.checkpoint_error is not None:
                slot.checkpoint_position = -1  # So that one is due again.
            if receipt.error is not None:
                self.core.slot(name).fault = self._keeper.broken[name]
                self._repairs.begin(name)

    def _reply(self, call: _Call, reply: Reply, failure: Refused | None = None) -> None:
        """`failure` is why the writes that the reply waited for are not durable."""
        sender, request = call.sender, call.request
        if failure is not None:
            reply = refusal(failure)
        if request.ref is not None:
            reply["ref"] = request.ref
        if not reply["ok"]:
            self.watch.refused(request.model, reply["error"]["code"], reply["error"]["message"])
        if sender.reply is not None:
            try:
                body = encode(reply, call.packed)
            except (TypeError, ValueError, OverflowError) as error:
                body = encode(
                    refusal(unforeseen(request, error)) | {"ref": request.ref}, call.packed
                )
            sender.reply(body)
        self.watch.answered(type(request), monotonic() - call.began)
