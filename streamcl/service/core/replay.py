"""Rebuild a slot from its checkpoint and the journal entries that followed."""

from collections.abc import Iterable

from streamcl.service.core import rows
from streamcl.service.core.archives import unpack_model
from streamcl.service.core.entries import (
    AnyChange,
    Bounded,
    Copied,
    Dropped,
    Expired,
    Frozen,
    Held,
    Labelled,
    Learned,
    Limited,
    Opened,
    RolledBack,
    Shelved,
    decode_entry,
)
from streamcl.service.core.opening import new_model
from streamcl.service.core.slot import Slot
from streamcl.storage.archive import Tree
from streamcl.wire.codec import decode
from streamcl.wire.requests import Label, Learn


def replay(name: str, checkpoint: Tree | None, position: int, entries: Iterable[bytes]) -> Slot:
    slot = Slot(name) if checkpoint is None else Slot.from_checkpoint(name, position, checkpoint)
    for encoded in entries:
        entry = decode_entry(encoded)
        if entry.change is not None:
            _apply(slot, entry.change, entry.time)
        slot.record(entry.time, entry.change, entry.turn)
        slot.writes.clear()  # They were stored the first time, and the notices were given.
        slot.notices.clear()
    return slot


def _apply(slot: Slot, change: AnyChange, now: float) -> None:
    match change:
        case Opened():
            slot.install(new_model(change), change.kind)
        case Copied(archive, kind):
            slot.install(unpack_model(archive, "the journal")[0], kind)
        case RolledBack(archive, undo):
            slot.list_snapshot(undo)
            slot.install(unpack_model(archive, "the journal")[0], slot.books.kind)
        case Learned() | Labelled() | Bounded():
            slot.absorb(_teach(slot, change), now)
        case Held(ids, served):
            slot.pending.add(ids, served, now, slot.books.limits)
        case Expired(before):
            slot.pending.expire(before)
        case Shelved(snapshot):
            slot.list_snapshot(snapshot)
        case Frozen(frozen):
            slot.books.frozen = frozen
        case Limited(limits):
            slot.books.limits = limits
        case Dropped():
            slot.empty()


def _teach(slot: Slot, change: Learned | Labelled | Bounded) -> int:
    """Returns how many samples that was."""
    model = slot.existing_model()
    if isinstance(change, Bounded):
        model.boundary(change.task)
        return 0
    request = decode(change.frame)
    if isinstance(change, Learned):
        assert isinstance(request, Learn)
        taught = rows.of_learn(request)
        model.fit(taught.xs, taught.ys, request.task)
    else:
        assert isinstance(request, Label)
        taught = rows.of_label(request)
        slot.learn_served(change.served, taught.ys)
        slot.pending.remove(taught.ids)
    return len(taught.ys)
