"""An administrator's requests: making, moving, freezing, checkpointing and dropping models."""

from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.base import Change, Checked, Operation
from streamcl.service.core.records import Mutation
from streamcl.service.core.steps import Pace, Steps, done
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Reply


class Create(Change):
    request: wire.Create
    role = "admin"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        return (yield from self.context.factory.check_create(entry, self.request)) or {}


class Upload(Operation):
    request: wire.Upload
    role = "admin"

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        return done(self.context.transfers.upload(self.request, now))


class Import(Change):
    request: wire.Import
    role = "admin"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        archive = self.context.transfers.take(entry.name, self.request.transfer)
        return self.context.factory.check_import(entry, archive)


class Export(Operation):
    request: wire.Export
    role = "admin"

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        entry.existing_model()
        return self.context.transfers.export(entry, self.request, now)


class Checkpoint(Change):
    request: wire.Checkpoint
    role = "admin"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        entry.existing_model()
        yield from entry.checkpoint(required=True)
        return {}


class Freeze(Change):
    request: wire.Freeze
    role = "admin"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        entry.existing_model()
        frozen = self.request.frozen
        return done({"frozen": frozen} if frozen == entry.metadata.frozen else Frozen(frozen))


class Frozen(Mutation, tag="Frozen"):
    frozen: bool

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.metadata.frozen = self.frozen
        message = "learning is paused" if self.frozen else "learning has resumed"
        entry.events.append(("freeze", message))
        return done({"frozen": self.frozen})


class Drop(Change):
    request: wire.Drop
    role = "admin"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        entry.existing_model()
        return done(Dropped())


class Dropped(Mutation, tag="Dropped"):
    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.clear()
        entry.events.append(("dropped", "the model and its snapshots are deleted"))
        return done({})
