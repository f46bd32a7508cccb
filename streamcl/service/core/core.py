"""From a request to its reply."""

from collections.abc import Callable
from importlib.metadata import version

from msgspec import structs

from streamcl.errors import BadInput, brief
from streamcl.results import Report
from streamcl.service.core import rows
from streamcl.service.core.changing import Changer, unforeseen
from streamcl.service.core.history import ReadSnapshot
from streamcl.service.core.opening import Opener, check_kind
from streamcl.service.core.originals import Fetch, Originals
from streamcl.service.core.predicting import AT_ONCE_ROWS_MAX, Answers
from streamcl.service.core.settings import Defaults, Limits
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Pace, Steps
from streamcl.service.core.summary import Summary
from streamcl.service.core.transfers import Transfers
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Refused, Reply, refusal
from streamcl.wire.replies import ModelInfo

_STAND_IN_SOURCE = "(a model that is not made yet)"  # So the original's windows answer for no one.


class Core:
    """Every model of a service. `run` takes one request at a time for each model."""

    def __init__(
        self,
        defaults: Defaults,
        limits: Limits,
        read_snapshot: ReadSnapshot,
        new_pace: Callable[[], Pace],
        fetch: Fetch,
        saved: bytes | None,
    ) -> None:
        self.slots: dict[str, Slot] = {}
        self.idle: dict[str, Summary] = {}
        """Models that have left memory. Each must be back in `slots` before `run` is asked."""
        self.failed: dict[str, str] = {}
        """Models that were set aside, each with the cause."""
        self.limits = limits
        self.transfers = Transfers()
        originals = Originals(self.slots, defaults, fetch, saved)
        self._opener = Opener(self.slots, self.idle, originals, defaults, limits.models)
        self._changer = Changer(self._opener, self.transfers, read_snapshot)
        self._new_pace = new_pace
        self._version = version("streamcl")

    def has_model(self, name: str) -> bool:
        return name in self.idle or (name in self.slots and self.slots[name].model is not None)

    def summaries(self) -> list[Summary]:
        """Of every model. Any thread may ask: one that is leaving or coming back is not missed."""
        before, idle, after = self.slots.copy(), self.idle.copy(), self.slots.copy()
        loaded = {
            n: slot.summary() for n, slot in (before | after).items() if slot.model is not None
        }
        return [*(idle | loaded).values()]

    def answer(self, request: wire.Request, now: float) -> Reply | None:
        """Reply at once, even in the middle of a `run`; or None if the request needs one."""
        try:
            if type(request) is wire.Predict:
                return self._predict_at_once(request, now)
            if isinstance(request, wire.Invalid) and request.seq is None:
                raise Refused(request.message, request.code)
            if isinstance(request, wire.Ping):
                return {"ok": True, "version": self._version}
            if isinstance(request, wire.Models):
                return {"ok": True, "models": self._list_models()}
        except Exception as error:
            return _failure(request, error)
        return None

    def run(self, request: wire.Request, frame: bytes, now: float) -> Steps[Reply]:
        """Carry out a request that `answer` left, or any `predict`."""
        slot = self.slot(request.model)
        slot.used_at = now
        try:
            self._check_sound(request.model)
            if isinstance(request, wire.Change):
                op = request.op
                pace = slot.paces.get(op) or slot.paces.setdefault(op, self._new_pace())
                return (yield from self._changer.run(slot, request, frame, now, pace))
            if isinstance(request, wire.Predict):
                return (yield from self._predict(slot, request, now))
            if isinstance(request, wire.Status):
                return (yield from _status(slot, request))
            if isinstance(request, wire.Upload):
                return self.transfers.upload(request, now)
            slot.existing_model()
            if isinstance(request, wire.Export):
                return (yield from self.transfers.export(slot, request, now))
            return {"ok": True, "snapshots": [*slot.books.shelf.by_number.values()]}
        except Exception as error:
            return _failure(request, error)
        finally:
            if slot.position == 0 and slot.fault is None:
                del self.slots[slot.name]

    def slot(self, name: str) -> Slot:
        if name not in self.slots:
            slot = self.slots[name] = Slot(name)
            slot.books.limits = self.limits
        return self.slots[name]

    def _check_sound(self, name: str) -> None:
        if name in self.failed:
            raise Refused(f"model {brief(name)} is set aside: {self.failed[name]}", "model_failed")

    def _predict_at_once(self, request: wire.Predict, now: float) -> Reply | None:
        slot = self.slots.get(request.model)
        if isinstance(request.xs, list) and len(request.xs) > AT_ONCE_ROWS_MAX:
            return None
        asked = rows.of_predict(request)
        if slot is None or slot.model is None or len(asked.xs) > AT_ONCE_ROWS_MAX:
            return None
        slot.used_at = now
        check_kind(slot.name, slot.books.kind, request.kind)
        answers = Answers(slot.model, request, asked, request.source)
        answers.predict()
        return answers.conclude(slot, now)

    def _predict(self, slot: Slot, request: wire.Predict, now: float) -> Steps[Reply]:
        asked = rows.of_predict(request)
        check_kind(slot.name, slot.books.kind, request.kind)
        model, source = slot.model, request.source
        if model is None and asked.ids:
            slot.check_writable()
            slot.pending.check_free(asked.ids, asked.batch)
            model = yield from self._opener.ready(
                slot, request.kind, now, lambda new: Answers(new, request, asked, source).predict()
            )
        if model is None:
            model, source = (yield from self._opener.stand_in(slot.name)), _STAND_IN_SOURCE
        answers = Answers(model, request, asked, source)
        yield from answers.predict_in_steps(self._new_pace())
        return answers.conclude(slot, now)

    def _list_models(self) -> list[ModelInfo]:
        failed = [ModelInfo(name=name, problem=cause) for name, cause in self.failed.items()]
        served = [summary.info for summary in self.summaries()]
        return sorted(served + failed, key=lambda model: model.name)


def _status(slot: Slot, request: wire.Status) -> Steps[Reply]:
    reply: Reply = {"ok": True}
    if request.producer is not None:
        reply["expected"] = slot.books.ledger.next_number(request.producer)
    if slot.model is None:
        absent = Report(reasons={"samples": f"there is no model {brief(slot.name)} yet"})
        return reply | structs.asdict(absent)
    yield from slot.refresh_report()
    return {
        **reply,
        **structs.asdict(slot.report),
        "options": slot.model.options.as_dict(),
        "features": slot.model.features,
        "frozen": slot.books.frozen,
        "pending": len(slot.pending),
        "expired": slot.pending.expired,
        "skipped": slot.books.ledger.skipped,
    }


def _failure(request: wire.Request, error: Exception) -> Reply:
    return refusal(error if isinstance(error, BadInput) else unforeseen(request, error))
