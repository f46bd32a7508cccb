"""An administrator's requests: making, moving, freezing, checkpointing and dropping models."""

from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.base import Change, Checked, Operation
from streamcl.service.core.records import Mutation
from streamcl.service.core.steps import Pace, Steps, done
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Reply


class Create(Change):
    request: wire.Create

    def check(self, entry: ModelEntry, now: float) -> Checked:
        return (yield from self.context.factory.check_create(entry, self.request)) or {}


class Merge(Change):
    request: wire.Merge

    def check(self, entry: ModelEntry, now: float) -> Checked:
        return self.context.factory.check_merge(entry, self.request)


class Upload(Operation):
    request: wire.Upload

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        return done(self.context.transfers.upload(self.request))


class Import(Change):
    request: wire.Import

    def check(self, entry: ModelEntry, now: float) -> Checked:
        archive = self.context.transfers.uploaded(entry.name, self.request.transfer)
        return self.context.factory.check_import(entry, archive)


class Export(Operation):
    request: wire.Export

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        entry.existing_model()
        return self.context.transfers.export(entry, self.request)


class Checkpoint(Change):
    request: wire.Checkpoint

    def check(self, entry: ModelEntry, now: float) -> Checked:
        entry.existing_model()
        yield from entry.checkpoint(required=True)
        return {}


class Accept(Change):
    request: wire.Accept

    def check(self, entry: ModelEntry, now: float) -> Checked:
        entry.existing_model().check_source(self.request.source)
        return done(Accepted(self.request.source, self.request.forget))


class Accepted(Mutation, tag="Accepted"):
    source: str | None
    forget: bool

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.existing_model().accept(self.source, self.forget)
        entry.note_change(0, now)
        return done({})


class Freeze(Change):
    request: wire.Freeze

    def check(self, entry: ModelEntry, now: float) -> Checked:
        entry.existing_model()
        frozen, discards = self.request.frozen, self.request.frozen and self.request.discard
        is_same = (frozen, discards) == (entry.metadata.frozen, entry.metadata.discards)
        return done({"frozen": frozen} if is_same else Frozen(frozen, discards))


class Frozen(Mutation, tag="Frozen"):
    frozen: bool
    discards: bool = False

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.metadata.frozen, entry.metadata.discards = self.frozen, self.discards
        message = "learning is paused" if self.frozen else "learning has resumed"
        entry.events.append(("freeze", message + ", and labels are discarded" * self.discards))
        return done({"frozen": self.frozen})


class NameTarget(Change):
    """The operation that names a target. It needs no model: the first sample may yet make one."""

    request: wire.NameTarget
    role = "teach"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        target = self.request.target
        return done({} if target == entry.metadata.target else TargetNamed(target))


class TargetNamed(Mutation, tag="TargetNamed"):
    target: str

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.metadata.target, entry.is_report_stale = self.target, True
        return done({})


class Drop(Change):
    """The operation that deletes a model. It works even on a failed model, and on a full disk."""

    request: wire.Drop
    serves_failed = True
    _is_discarded = False

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        request, catalog = self.request, self.context.catalog
        is_full = entry.fault is not None and entry.fault.code == "disk_full"
        if entry.name in catalog.failed:
            request.allow_gap = request.takeover = True  # Its sequence numbers are lost with it.
            self._is_discarded = True
        elif is_full and entry.position:  # Even one whose drop is logged may still have its files.
            is_numbered = request.producer is not None and request.seq is not None
            self._is_discarded = not (is_numbered and entry.metadata.dedup.check(request, 0))
        if self._is_discarded:
            yield from catalog.discard(entry)
        return (yield from super().run(entry, now))

    def check(self, entry: ModelEntry, now: float) -> Checked:
        if self._is_discarded:
            yield from entry.checkpoint()  # For the sequence numbers, which the new log lacks.
        else:
            entry.existing_model()
        return Dropped()


class Dropped(Mutation, tag="Dropped"):
    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.clear()
        entry.events.append(("dropped", "the model and its snapshots are deleted"))
        return done({})
