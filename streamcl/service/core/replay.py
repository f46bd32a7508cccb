"""Rebuild a slot from its checkpoint and the journal entries that followed."""

from collections.abc import Iterable

from streamcl.service.core import rows
from streamcl.service.core.archives import unpack_model
from streamcl.service.core.entries import (
    AnyChange,
    Bounded,
    Copied,
    Decided,
    Dropped,
    Expired,
    Frozen,
    Held,
    Labelled,
    Learned,
    Limited,
    Observed,
    Opened,
    RolledBack,
    Shelved,
    Spanned,
    decode_entry,
)
from streamcl.service.core.opening import new_model
from streamcl.service.core.slot import Slot
from streamcl.storage.archive import Tree
from streamcl.wire.codec import decode
from streamcl.wire.requests import Label, Learn, Observe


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
        case Decided(kind):
            slot.install(slot.existing_model().with_kind(kind), kind)
        case Learned() | Observed() | Labelled() | Spanned():
            before = slot.samples
            _teach(slot, change, now)
            slot.absorb(slot.samples - before, now)
        case Bounded(task):
            slot.existing_model().boundary(task)
            slot.absorb(0, now)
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


def _teach(slot: Slot, change: Learned | Observed | Labelled | Spanned, now: float) -> None:
    model, request = slot.existing_model(), decode(change.frame)
    if isinstance(request, Learn):
        taught = rows.of_learn(request)
        model.fit(taught.xs, taught.ys, request.task, source=request.source)
    elif isinstance(request, Observe):
        seen = rows.of_observe(request, now)
        model.observe_many(seen.xs, seen.times, request.task, request.source)
    elif isinstance(change, Labelled):
        assert isinstance(request, Label)
        taught = rows.of_label(request)
        slot.learn_served(change.served, taught.ys)
        slot.pending.remove(taught.ids)
    else:
        assert isinstance(request, Label)
        model.label_span(request.source, *rows.span_of(request), request.y)
