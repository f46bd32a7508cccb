"""Boundaries, snapshots and rollback. The model in use predicts until each is ready."""

from collections.abc import Callable
from functools import partial

from streamcl.errors import BadInput, brief
from streamcl.model import Model, Snapshot, restored_model
from streamcl.model.rollback import undo_snapshot
from streamcl.results import TRAITS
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
        trial = partial(_check_boundary, task=task)
        model = yield from self.context.factory.ensure_model(entry, kind, now, trial)
        _check_has_tasks(model)
        return {"snapshot": None} if task == model.task else TaskSwitched(task)


class TaskSwitched(Mutation, tag="Bounded"):
    task: str

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        model = yield from offload(partial(_after_boundary, entry.existing_model(), self.task))
        entry.install(model, entry.metadata.kind)
        return {"snapshot": next((taken.name for taken in entry.note_change(0, now)), None)}


class Rollback(Change):
    request: wire.Rollback
    role = "admin"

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
        entry.index_snapshot(self.undo)
        yield from entry.roll_back(self.prepared(entry, now))
        dedup = entry.metadata.dedup
        dedup.rewind(dedup.cursors if self.cursors is None else self.cursors)
        return {"undo": self.undo.name}


class AcceptDrift(Change):
    """The operation that makes the present the reference, and its snapshot the best."""

    request: wire.AcceptDrift
    role = "admin"

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        reply = yield from super().run(entry, now)
        if entry.is_report_stale:
            yield from scheduled_snapshot(entry, now)
        return reply

    def check(self, entry: ModelEntry, now: float) -> Checked:
        accepted = yield from offload(partial(_after_accepting_drift, entry.existing_model()))
        undo = yield from save_undo(entry, "accept", "the present is the new reference", now)
        return DriftAccepted(undo).given(accepted)


class DriftAccepted(PreparedMutation[Model], tag="DriftAccepted"):
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return _after_accepting_drift(entry.existing_model())

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        successor = self.prepared(entry, now)
        report = yield from offload(successor.report)
        reply = install_successor(entry, successor, self.undo)
        entry.metadata.snapshots.mark_outdated(report.drift_accepted_samples)
        return reply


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


def _check_has_tasks(model: Model) -> None:
    if not TRAITS[model.kind].takes_labels:
        raise BadInput(f"a {model.kind} takes no labels, so it has no tasks; send no boundary")


def _check_boundary(model: Model, task: str) -> None:
    _check_has_tasks(model)
    _after_boundary(model, task)


def _after_boundary(model: Model, task: str) -> Model:
    successor = restored_model(model.state())
    successor.boundary(task)
    return successor


def save_undo(entry: ModelEntry, event: str, message: str, now: float) -> Steps[SnapshotInfo]:
    """Save the snapshot that undoes a change which is about to be made, and tell of the change."""
    undo = yield from _save_present(entry, "rollback", undo_snapshot, now)
    entry.events.append((event, f"{message}; {brief(undo.name)} undoes that"))
    return undo


def install_successor(entry: ModelEntry, successor: Model, undo: SnapshotInfo) -> Reply:
    entry.index_snapshot(undo)
    entry.install(successor, entry.metadata.kind)
    return {"undo": undo.name}


def _after_accepting_drift(model: Model) -> Model:
    successor = restored_model(model.state())
    successor.accept_drift()
    return successor


def _save_present(
    entry: ModelEntry, reason: SnapshotReason, take: Callable[[Model], Snapshot], now: float
) -> Steps[SnapshotInfo]:
    snapshot = yield from offload(partial(take, entry.existing_model()))
    yield from entry.refresh_report()  # The snapshot has just paid for it.
    return entry.save_snapshot(snapshot, reason, now)
