"""Boundaries, snapshots, rollback and corrections.

Each change builds a successor on another thread, while the model in use predicts.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from streamcl.errors import BadInput, brief
from streamcl.model import Model, Snapshot, restored_model
from streamcl.model.origins import Selection, feed_tag
from streamcl.model.rollback import undo_snapshot
from streamcl.results import COUNTERS, TRAITS, Label, Retraction
from streamcl.schema.labels import check_new_class_name
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.base import Change, Checked
from streamcl.service.core.records import Mutation, PreparedMutation
from streamcl.service.core.steps import Pace, Steps, done, offload
from streamcl.storage.saved_model import unpack_model
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Reply
from streamcl.wire.replies import SnapshotInfo, SnapshotReason


class Boundary(Change):
    request: wire.Boundary
    role = "teach"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        task, kind = self.request.task, self.request.kind
        switched = TaskSwitched(task)
        model = yield from self.context.factory.ensure_model(entry, kind, now, switched.successor)
        return {"snapshot": None} if task == _check_has_tasks(model).task else switched


class TaskSwitched(Mutation, tag="Bounded"):
    task: str

    def successor(self, model: Model) -> Model:
        return _changed_copy(_check_has_tasks(model), lambda copy: copy.boundary(self.task))

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        model = yield from offload(partial(self.successor, entry.existing_model()))
        entry.install(model, entry.metadata.kind)
        return {"snapshot": next((taken.name for taken in entry.note_change(0, now)), None)}


class _Correction(PreparedMutation[Model]):
    """A change that installs a successor, and lists the snapshot that undoes it."""

    if TYPE_CHECKING:  # Each subclass has the field, in the place where it is stored.
        undo: SnapshotInfo

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        return done(install_successor(entry, self.prepared(entry, now), self.undo))


class Rollback(Change):
    request: wire.Rollback

    def check(self, entry: ModelEntry, now: float) -> Checked:
        to = self.request.to
        entry.existing_model()
        number = entry.metadata.snapshots.find(to)
        read = partial(self.context.read_snapshot, entry.name, number)
        archive, origin = yield from offload(read)
        restored, _ = yield from offload(partial(unpack_model, archive, origin))
        undo = yield from save_undo(entry, "rollback", f"restored {brief(to)}", now)
        cursors = entry.metadata.snapshots.cursors.get(number, {})
        return RolledBack(archive, undo, cursors).given(restored)


class RolledBack(PreparedMutation[Model], tag="RolledBack"):
    archive: bytes
    undo: SnapshotInfo
    cursors: dict[str, str] | None = None
    """None in a record of a release whose rollbacks left the cursors as they were."""

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return unpack_model(self.archive, "the write-ahead log")[0]

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        restored = self.prepared(entry, now)
        dedup, undone = entry.metadata.dedup, entry.metadata.undone
        before = yield from offload(entry.existing_model().report)
        after = yield from offload(restored.report)
        reply = install_successor(entry, restored, self.undo)
        for name in COUNTERS:
            undone[name] = undone.get(name, 0) + getattr(before, name) - getattr(after, name)
        entry.metadata.snapshots.mark_outdated(after.drift_accepted_samples)
        dedup.rewind(dedup.cursors if self.cursors is None else self.cursors)
        return reply


class AcceptDrift(Change):
    """The operation that makes the present the reference, and its snapshot the best."""

    request: wire.AcceptDrift

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        reply = yield from super().run(entry, now)
        if entry.is_report_stale:
            yield from scheduled_snapshot(entry, now)
        return reply

    def check(self, entry: ModelEntry, now: float) -> Checked:
        accepted = yield from offload(partial(_after_accepting_drift, entry))
        undo = yield from save_undo(entry, "accept", "the present is the new reference", now)
        return DriftAccepted(undo).given(accepted)


class DriftAccepted(PreparedMutation[Model], tag="DriftAccepted"):
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return _after_accepting_drift(entry)

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        successor = self.prepared(entry, now)
        report = yield from offload(successor.report)
        reply = install_successor(entry, successor, self.undo)
        entry.metadata.snapshots.mark_outdated(report.drift_accepted_samples)
        return reply


class Rename(Change):
    """The operation that renames a class, or merges it into another."""

    request: wire.Rename

    def check(self, entry: ModelEntry, now: float) -> Checked:
        old, new = self.request.old, self.request.new
        check_new_class_name(new)
        renamed = yield from offload(partial(_after_renaming, entry, old, new))
        undo = yield from save_undo(entry, "rename", f"class {brief(old)} is now {brief(new)}", now)
        return Renamed(old=old, new=new, undo=undo).given(renamed)


class Renamed(_Correction, tag="Renamed"):
    old: Label
    new: Label
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return _after_renaming(entry, self.old, self.new)


class Configure(Change):
    request: wire.Configure

    def check(self, entry: ModelEntry, now: float) -> Checked:
        model, options = entry.existing_model(), self.request.options
        configured = yield from offload(partial(model.configured, options))
        if not (changed := configured.options.differences(model.options)):
            return {"undo": None}
        message = ", ".join(f"{name} is now {brief(value)}" for name, value in changed.items())
        undo = yield from save_undo(entry, "configure", message, now)
        return Configured(options=options, undo=undo).given(configured)


class Configured(_Correction, tag="Configured"):
    options: dict[str, Any]
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return entry.existing_model().configured(self.options)


class Retract(Change):
    request: wire.Retract

    @classmethod
    def least_role(cls, request: wire.Retract, has_model: bool) -> wire.Role:
        return "teach" if request.fed else cls.role

    def check(self, entry: ModelEntry, now: float) -> Checked:
        request = self.request
        selection = Selection.checked(request.source, request.start, request.end)
        if request.fed:
            if request.producer is None:
                raise BadInput("'fed' takes back what a producer fed; give 'producer' and 'seq'")
            selection = selection._replace(source=request.source, tag=feed_tag(request.producer))
        successor, counts = yield from offload(partial(entry.existing_model().retracted, selection))
        if not counts.retracted:
            return asdict(counts) | {"undo": None}
        undo = yield from save_undo(entry, "retract", str(counts), now)
        return Retracted(selection=selection, counts=counts, undo=undo).given(successor)


class Retracted(_Correction, tag="Retracted"):
    selection: Selection
    counts: Retraction
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return entry.existing_model().retracted(self.selection)[0]

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        return asdict(self.counts) | (yield from super().apply(entry, now, pace))


class Snapshotted(Mutation, tag="Shelved"):
    """A snapshot by the clock or by count, whose file is written before this record."""

    snapshot: SnapshotInfo

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.index_snapshot(self.snapshot)
        return done({})


def scheduled_snapshot(entry: ModelEntry, now: float) -> Steps[None]:
    snapshot = yield from _save_present(
        entry, "schedule", lambda model: model.snapshot(f"scheduled@{model.samples}"), now
    )
    entry.commit(now, Snapshotted(snapshot))


def _check_has_tasks(model: Model) -> Model:
    if not TRAITS[model.kind].takes_labels:
        raise BadInput(f"a {model.kind} takes no labels, so it has no tasks; send no boundary")
    return model


def _changed_copy(model: Model, change: Callable[[Model], object]) -> Model:
    change(successor := restored_model(model.state()))
    return successor


def _after_accepting_drift(entry: ModelEntry) -> Model:
    return _changed_copy(entry.existing_model(), lambda copy: copy.accept_drift())


def _after_renaming(entry: ModelEntry, old: Label, new: Label) -> Model:
    return _changed_copy(entry.existing_model(), lambda copy: copy.rename_class(old, new))


def save_undo(entry: ModelEntry, event: str, message: str, now: float) -> Steps[SnapshotInfo]:
    """Save the snapshot that undoes a change which is about to be made, and tell of the change."""
    undo = yield from _save_present(entry, "rollback", undo_snapshot, now)
    entry.events.append((event, f"{message}; {brief(undo.name)} undoes that"))
    return undo


def install_successor(entry: ModelEntry, successor: Model, undo: SnapshotInfo) -> Reply:
    entry.index_snapshot(undo)
    entry.install(successor, entry.metadata.kind)
    return {"undo": undo.name}


def _save_present(
    entry: ModelEntry, reason: SnapshotReason, take: Callable[[Model], Snapshot], now: float
) -> Steps[SnapshotInfo]:
    snapshot = yield from offload(partial(take, entry.existing_model()))
    yield from entry.refresh_report()  # The snapshot has just paid for it.
    return entry.save_snapshot(snapshot, reason, now)
