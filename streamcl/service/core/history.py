"""Boundaries, snapshots and rollback. The model in use goes on predicting until each is ready."""

from collections.abc import Callable
from functools import partial

from streamcl.errors import brief
from streamcl.model import Model
from streamcl.service.core.archives import unpack_model
from streamcl.service.core.entries import RolledBack, Shelved
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Steps, aside
from streamcl.wire.replies import SnapshotInfo, SnapshotReason

ReadSnapshot = Callable[[str, int], tuple[bytes, str]]
"""From a model's name and a snapshot's number to its archive and, for messages, its origin."""


def after_boundary(model: Model, task: str) -> Model:
    successor = Model.from_state(model.state())
    successor.boundary(task)
    return successor


def boundary(slot: Slot, model: Model, task: str, now: float) -> Steps[str | None]:
    """Returns the name of the snapshot that was stored, if any."""
    slot.install((yield from aside(partial(after_boundary, model, task))), slot.books.kind)
    return next((snapshot.name for snapshot in slot.absorb(0, now)), None)


def scheduled_snapshot(slot: Slot, now: float) -> Steps[None]:
    snapshot = yield from _shelve_present(slot, "schedule", "scheduled", now)
    slot.record(now, Shelved(snapshot))


def rollback(slot: Slot, to: str, read: ReadSnapshot, now: float) -> Steps[RolledBack]:
    slot.existing_model()
    archive, origin = yield from aside(partial(read, slot.name, slot.books.shelf.find(to)))
    restored, _ = yield from aside(partial(unpack_model, archive, origin))
    undo = yield from _shelve_present(slot, "rollback", "undo", now)
    slot.install(restored, slot.books.kind)
    slot.notices.append(("rollback", f"restored {brief(to)}; {brief(undo.name)} undoes that"))
    return RolledBack(archive, undo)


def _shelve_present(
    slot: Slot, reason: SnapshotReason, stem: str, now: float
) -> Steps[SnapshotInfo]:
    model = slot.existing_model()
    snapshot = yield from aside(partial(model.snapshot, f"{stem}@{model.samples}"))
    return slot.shelve(snapshot, reason, now)
