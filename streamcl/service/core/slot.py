"""Everything that the service knows under one model's name."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import Struct

from streamcl.errors import brief
from streamcl.model import Model, Served, Snapshot
from streamcl.results import Kind, Report
from streamcl.service.core.entries import AnyChange, Entry, Limited, Turn, encode_entry
from streamcl.service.core.ledger import Ledger
from streamcl.service.core.pending import Pending, Waiting
from streamcl.service.core.settings import Limits
from streamcl.service.core.shelf import Shelf
from streamcl.service.core.steps import Pace, Steps, aside
from streamcl.service.core.summary import Summary
from streamcl.service.core.writes import KeepSnapshots, SaveCheckpoint, SaveSnapshot, Write
from streamcl.storage.archive import Tree
from streamcl.wire.refusals import Refused
from streamcl.wire.replies import ModelInfo, SnapshotInfo, SnapshotReason
from streamcl.wire.requests import Id

encode_served = msgspec.msgpack.Encoder().encode
_decode_served = msgspec.msgpack.Decoder(Served).decode


class Books(Struct):
    """What is stored beside the model itself, apart from the pending predictions."""

    limits: Limits = msgspec.field(default_factory=Limits)
    ledger: Ledger = msgspec.field(default_factory=Ledger)
    shelf: Shelf = msgspec.field(default_factory=Shelf)
    kind: Kind | None = None
    """None while a classifier stands in, until the first label decides."""
    frozen: bool = False
    samples_total: int = 0
    last_sample_time: float | None = None


_Checkpointed = tuple[Books, list[tuple[Id, Waiting]], int]


class Slot:
    """A slot with no model keeps its producers' numbers: before a first success, after a drop."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model: Model | None = None
        self.books = Books()
        self.pending = Pending()
        self.position = 0
        """How many entries its journal has had."""
        self.checkpoint_position = 0
        self.checkpoint_time: float | None = None
        self.journal_bytes = 0
        """Of the entries since `checkpoint_position`."""
        self.writes: list[Write] = []
        self.notices: list[tuple[str, str]] = []
        """Kinds and messages for an operator. Whoever drives the core drains both lists."""
        self.fault: Refused | None = None
        """Why its journal takes no entries for now."""
        self.report = Report()
        self.is_report_stale = False
        self.predictions = 0
        self.used_at = 0.0
        self.paces: dict[str, Pace] = {}
        """By op, since a row of one may take many times as long as a row of another."""
        self._is_shelf_changed = False

    @classmethod
    def from_checkpoint(cls, name: str, position: int, state: Tree) -> Self:
        slot = cls(name)
        slot.position = slot.checkpoint_position = position
        slot.books, waiting, expired = msgspec.msgpack.decode(state["books"], type=_Checkpointed)
        slot.pending = Pending(waiting, expired)
        slot.model = None if state["model"] is None else Model.from_state(state["model"])
        return slot

    @property
    def samples(self) -> int:
        return 0 if self.model is None else self.model.samples

    def existing_model(self) -> Model:
        if self.model is None:
            raise Refused(
                f'there is no model {brief(self.name)}; "models" lists them', "unknown_model"
            )
        return self.model

    def summary(self, is_idle: bool = False) -> Summary:
        """Any thread may ask, since this reads only values that are replaced whole."""
        model, books, fault = self.model, self.books, self.fault
        info = ModelInfo(
            name=self.name,
            kind=books.kind,
            samples=0 if model is None else model.samples,
            task="default" if model is None else model.task,
            frozen=books.frozen,
            pending=len(self.pending),
            idle=is_idle,
            problem=None if fault is None else str(fault),
        )
        return Summary(
            info=info,
            report=self.report,
            position=self.position,
            samples_total=books.samples_total,
            predictions=self.predictions,
            expired=self.pending.expired,
            last_sample_time=books.last_sample_time,
            checkpoint_time=self.checkpoint_time,
        )

    def check_writable(self) -> None:
        if self.fault is not None:
            raise Refused(str(self.fault), self.fault.code)

    def refresh_report(self) -> Steps[None]:
        model = self.model
        if model is not None and self.is_report_stale:
            self.is_report_stale = False
            report = yield from aside(model.report)
            self.report = msgspec.structs.replace(report, kind=self.books.kind)

    def checkpoint(self, required: bool = False) -> Steps[None]:
        model_state = None if self.model is None else (yield from aside(self.model.state))
        books = msgspec.msgpack.encode(
            (self.books, list(self.pending.by_id.items()), self.pending.expired)
        )
        state = {"model": model_state, "books": np.frombuffer(books, np.uint8)}
        self.writes.append(SaveCheckpoint(self.position, state, self.model is not None, required))
        self.checkpoint_position, self.journal_bytes = self.position, 0

    def record(self, now: float, change: AnyChange | None, turn: Turn | None = None) -> None:
        """Journal a change that has just been made, and use up its number."""
        if self.position == 0 and not isinstance(change, Limited):
            self.record(now, Limited(self.books.limits))
        if turn is not None:
            self.books.ledger.note(turn, self.books.limits.producers)
        entry = encode_entry(Entry(now, change, turn))
        self.writes.append(entry)
        self.position += 1
        self.journal_bytes += len(entry)
        if self._is_shelf_changed:
            self._is_shelf_changed = False
            self.writes.append(KeepSnapshots(set(self.books.shelf.by_number)))

    def install(self, model: Model, kind: Kind | None) -> None:
        self.model, self.books.kind = model, kind
        self.is_report_stale = True

    def learn_served(self, served: Sequence[bytes], ys: Sequence[Any]) -> None:
        self.existing_model().learn_served(decoded(served), ys)

    def absorb(self, samples: int, now: float) -> list[SnapshotInfo]:
        """After the model has changed: count what it learned, and shelve what it snapshotted."""
        model = self.existing_model()
        self.is_report_stale = True
        if samples:
            self.books.samples_total += samples
            self.books.last_sample_time = now
        self.notices += [(event.kind, event.message) for event in model.take_events()]
        return [self.shelve(taken, "boundary", now) for taken in model.take_snapshots()]

    def shelve(self, snapshot: Snapshot, reason: SnapshotReason, now: float) -> SnapshotInfo:
        listed = self.list_snapshot(
            SnapshotInfo(
                name=snapshot.name,
                reason=reason,
                time=now,
                samples=snapshot.samples,
                task=snapshot.task,
                retained=snapshot.retained,
            )
        )
        self.writes.append(SaveSnapshot(self.books.shelf.last_number, snapshot.state))
        return listed

    def list_snapshot(self, snapshot: SnapshotInfo) -> SnapshotInfo:
        self._is_shelf_changed = True
        return self.books.shelf.add(snapshot, self.books.limits.snapshots)

    def empty(self) -> None:
        """Forget the model. The numbers stay, or a resent request would bring it back."""
        shelf = Shelf(last_number=self.books.shelf.last_number)
        self.books = Books(self.books.limits, self.books.ledger, shelf)
        self.model, self.pending, self.report, self.predictions = None, Pending(), Report(), 0
        self._is_shelf_changed = True


def decoded(served: Sequence[bytes]) -> list[Served]:
    return [_decode_served(encoded) for encoded in served]
