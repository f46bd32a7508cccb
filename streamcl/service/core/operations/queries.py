"""The requests that only read, and the request that could not be read."""

from msgspec import structs

from streamcl.errors import brief
from streamcl.results import Report
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.base import Change, Checked, Operation
from streamcl.service.core.pending import decode_served
from streamcl.service.core.steps import Steps, done
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.replies import WantedSample


class Ping(Operation):
    request: wire.Ping
    role = "predict"

    def answer(self, now: float) -> Reply:
        return {"ok": True, "version": self.context.version}


class Models(Operation):
    request: wire.Models
    role = "predict"

    def answer(self, now: float) -> Reply:
        return {"ok": True, "models": self.context.catalog.listing()}


class Status(Operation):
    request: wire.Status
    role = "predict"

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        reply: Reply = {"ok": True, "generation": entry.metadata.dedup.generation}
        if self.request.producer is not None:
            reply["expected"] = entry.metadata.dedup.next_number(self.request.producer)
            reply["cursor"] = entry.metadata.dedup.cursors.get(self.request.producer)
        if entry.model is None:
            absent = Report(reasons={"samples": f"there is no model {brief(entry.name)} yet"})
            return reply | structs.asdict(absent)
        yield from entry.refresh_report()
        return {
            **reply,
            **structs.asdict(entry.report),
            "options": entry.model.options.as_dict(),
            "features": entry.model.features,
            "frozen": entry.metadata.frozen,
            "pending": len(entry.pending),
            "expired": entry.pending.expired,
            "skipped": entry.metadata.dedup.skipped,
        }


class Snapshots(Operation):
    request: wire.Snapshots
    role = "predict"

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        entry.existing_model()
        return done({"ok": True, "snapshots": [*entry.metadata.snapshots.by_number.values()]})


class Wanted(Operation):
    request: wire.Wanted
    role = "teach"

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        is_image = bool(entry.existing_model().options.encoder)
        ids, samples = entry.pending.wanted(self.request.limit), []
        for id, each in zip(ids, decode_served(entry.pending.look_up(ids, True)), strict=True):
            x = {} if is_image else {name: v for name, v in each.sample().items() if v == v}
            if each.time is not None:
                samples.append(WantedSample(id=str(id), source=each.source, time=each.time, x=x))
        return done({"ok": True, "wanted": samples})


class Invalid(Change):
    """The refusal of a request that could not be read. It uses up any sequence number."""

    request: wire.Invalid
    role = "teach"

    @classmethod
    def least_role(cls, request: wire.Invalid, has_model: bool) -> wire.Role:
        return "predict" if request.seq is None else cls.role

    def answer(self, now: float) -> None:
        if self.request.seq is None:
            raise Refused(self.request.message, self.request.code)

    def check(self, entry: ModelEntry, now: float) -> Checked:
        raise Refused(self.request.message, self.request.code)
