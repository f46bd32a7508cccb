"""The requests that change a model. Each is applied once, and ends as one journal entry."""

import logging
from functools import partial

from streamcl.errors import BadInput, brief
from streamcl.service.core import history, teaching
from streamcl.service.core.entries import AnyChange, Bounded, Dropped, Frozen, Turn
from streamcl.service.core.observing import observe
from streamcl.service.core.opening import Opener
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Pace, Steps
from streamcl.service.core.transfers import Transfers
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Refused, Reply, refusal

_Outcome = tuple[AnyChange | None, Reply]
"""What to journal, and what the reply has beside `ok` and `samples`."""

log = logging.getLogger(__name__)


class Changer:
    def __init__(
        self, opener: Opener, transfers: Transfers, read_snapshot: history.ReadSnapshot
    ) -> None:
        self._opener = opener
        self._transfers = transfers
        self._read_snapshot = read_snapshot

    def run(
        self, slot: Slot, request: wire.Change, frame: bytes, now: float, pace: Pace
    ) -> Steps[Reply]:
        producer, seq = request.producer, request.seq
        if (producer is None) != (seq is None):
            raise BadInput("'producer' and 'seq' go together; give both, or neither")
        slot.check_writable()
        if producer is not None and seq is not None:
            early = slot.books.ledger.preempt(producer, seq, request.allow_gap, slot.samples)
            if early is not None:
                return early
        samples = slot.samples
        try:
            change, extras = yield from self._apply(slot, request, frame, now, pace)
            reply = {"ok": True, "samples": slot.samples, **extras}
            is_remembered = bool(extras) and type(request) is not wire.Observe
        except Exception as error:
            if isinstance(error, Refused) and error.retry:
                raise  # It uses up no number.
            if not isinstance(error, BadInput) or slot.samples != samples:
                # The model may be half changed. It is read back from disk, without this request.
                slot.fault = Refused("the model is being reloaded; try again shortly", "busy")
                error = unforeseen(request, error)
            change, reply, is_remembered = None, refusal(error), True
        if producer is not None and seq is not None:
            slot.record(now, change, Turn(producer, seq, dict(reply) if is_remembered else None))
        elif change is not None:
            slot.record(now, change)
        return reply

    def _apply(
        self, slot: Slot, request: wire.Change, frame: bytes, now: float, pace: Pace
    ) -> Steps[_Outcome]:
        match request:
            case wire.Learn():
                return (
                    yield from teaching.learn(slot, request, frame, now, self._opener, pace)
                ), {}
            case wire.Observe():
                return (yield from observe(slot, request, frame, now, self._opener, pace))
            case wire.Label() if request.start is not None or request.end is not None:
                before = slot.samples
                span = yield from teaching.label_span(slot, request, frame, now, self._opener, pace)
                return span, {"labelled": slot.samples - before}
            case wire.Label():
                return (
                    yield from teaching.label(slot, request, frame, now, self._opener, pace)
                ), {}
            case wire.Boundary():
                return (yield from self._boundary(slot, request, now))
            case wire.Create():
                return (yield from self._opener.create(slot, request)), {}
            case wire.Import():
                archive = self._transfers.take(slot.name, request.transfer)
                return (yield from self._opener.adopt(slot, archive)), {}
            case wire.Rollback():
                change = yield from history.rollback(slot, request.to, self._read_snapshot, now)
                return change, {"undo": change.undo.name}
            case wire.Freeze():
                return _freeze(slot, request.frozen), {"frozen": request.frozen}
            case wire.Drop():
                slot.existing_model()
                slot.empty()
                slot.notices.append(("dropped", "the model and its snapshots are deleted"))
                return Dropped(), {}
            case wire.Checkpoint():
                slot.existing_model()
                yield from slot.checkpoint(required=True)
                return None, {}
        assert isinstance(request, wire.Invalid)
        raise Refused(request.message, request.code)

    def _boundary(self, slot: Slot, request: wire.Boundary, now: float) -> Steps[_Outcome]:
        trial = partial(history.after_boundary, task=request.task)
        model = yield from self._opener.ready(slot, request.kind, now, trial)
        if request.task == model.task:
            return None, {"snapshot": None}
        snapshot = yield from history.boundary(slot, model, request.task, now)
        return Bounded(request.task), {"snapshot": snapshot}


def _freeze(slot: Slot, frozen: bool) -> Frozen | None:
    slot.existing_model()
    if frozen == slot.books.frozen:
        return None
    slot.books.frozen = frozen
    slot.notices.append(("freeze", "learning is paused" if frozen else "learning has resumed"))
    return Frozen(frozen)


def unforeseen(request: wire.Request, error: Exception) -> Refused:
    """Log a failure that is ours and not the request's, and give the refusal that reports it."""
    log.error("model %s: %s failed", brief(request.model), request.op, exc_info=error)
    return Refused(
        f"{request.op} failed inside the service ({type(error).__name__}) and changed nothing; "
        "its log has the details",
        "internal_error",
    )
