"""Everything that the service knows under one model's name."""

from time import monotonic

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from streamcl.errors import brief
from streamcl.input_warnings import InputWarnings
from streamcl.model import Model, Snapshot, restored_model
from streamcl.monitor.alerts import falls
from streamcl.monitor.answers import LatestAnswers
from streamcl.monitor.view import ModelView
from streamcl.results import COUNTERS, Kind, Prediction, Report
from streamcl.sensing.segments import SEGMENTS, Segments
from streamcl.sensing.sources import DEFAULT_SOURCE
from streamcl.service.core.dedup import DedupTable, Sequenced
from streamcl.service.core.pending import Pending, StoredPending
from streamcl.service.core.records import (
    KeepSnapshots,
    Limited,
    Mutation,
    Record,
    SaveCheckpoint,
    SaveSnapshot,
    Write,
    encode_record,
)
from streamcl.service.core.settings import Limits
from streamcl.service.core.snapshots import SnapshotIndex, due_at
from streamcl.service.core.steps import UNPACED, Pace, Steps, finish, offload
from streamcl.storage.archive import Tree
from streamcl.wire.refusals import Refused
from streamcl.wire.replies import ModelInfo, SnapshotInfo, SnapshotReason, best_snapshot

_MODEL_KEY, _METADATA_KEY = "model", "books"  # A checkpoint's two parts, as stored.

_Event = tuple[str, str] | tuple[str, str, str | None]
"""A kind and a message, and perhaps the source that they are about."""


class Metadata(Struct):
    """What a checkpoint holds beside the model and its pending predictions. Names are stored."""

    limits: Limits = Limits()
    dedup: DedupTable = field(name="ledger", default_factory=DedupTable)
    snapshots: SnapshotIndex = field(name="shelf", default_factory=SnapshotIndex)
    kind: Kind | None = None
    """None while a classifier stands in, until the first label decides."""
    frozen: bool = False
    discards: bool = False
    """Whether its freeze refuses labels for good, so that their senders do not keep them."""
    samples_total: int = 0
    created_time: float | None = None
    last_sample_time: float | None = None
    undone: dict[str, int] = {}
    """What rollbacks have taken off each of the report's `COUNTERS`."""
    target: str | None = None
    """What to call the target of a regressor whose labels are bare numbers."""


class _Checkpointed(Struct, array_like=True):
    metadata: Metadata
    expired: int
    pending: StoredPending


class ModelSummary(Struct, frozen=True):
    """What is listed and monitored of a model. It is all that stays in memory of an idle one."""

    info: ModelInfo
    view: ModelView
    """Its report's `COUNTERS` include what was rolled back, so that they never fall."""
    position: int
    clock_origin: float


class ModelEntry:
    """A named model and its bookkeeping. The entry outlives a drop, to keep sequence numbers."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model: Model | None = None
        self.metadata = Metadata()
        self.pending = Pending()
        self.position = 0
        """How many records its log has had."""
        self.checkpoint_position = 0
        self.checkpoint_time: float | None = None
        self.log_bytes = 0
        """Of the records since `checkpoint_position`."""
        self.replay_s = 0.0
        """How long those took to apply."""
        self.writes: list[Write] = []
        self.events: list[_Event] = []
        """Kinds and messages for an operator. Whoever drives the core drains both lists."""
        self.fault: Refused | None = None
        """Why its log takes no records for now."""
        self.report = Report()
        self.is_report_stale = False
        self.predictions = 0
        self._answers = LatestAnswers()
        self.warnings = _warnings_into(self.events)
        self.used_at = monotonic()
        self.paces: dict[str, Pace] = {}
        """By kind of work, since a row of one may take many times as long as a row of another."""
        self._is_index_changed = False
        self._monitored = self.report
        self._fallen: set[str] = set()  # The names of the falls that have had their event.
        self._snapshot_samples = 0  # As of the last snapshot, or when the model was installed.

    @property
    def samples(self) -> int:
        return 0 if self.model is None else self.model.samples

    @property
    def is_dirty(self) -> bool:
        """Whether its log has records that its checkpoint lacks."""
        return self.position != self.checkpoint_position

    @property
    def samples_to_snapshot(self) -> int:
        """How many more samples make a snapshot due. A first one counts from nothing."""
        since = self._snapshot_samples if self.metadata.snapshots.by_number else 0
        return due_at(since) - self.samples

    def existing_model(self) -> Model:
        if self.model is None:
            raise Refused(
                f'there is no model {brief(self.name)}; "models" lists them', "unknown_model"
            )
        return self.model

    def check_not_frozen(self) -> None:
        if self.metadata.frozen:
            name, discards = brief(self.name), self.metadata.discards
            effect = "discards the samples that it is sent" if discards else "learns nothing"
            raise Refused(
                f"model {name} is frozen and {effect}; to resume, run `streamcl freeze --off "
                f'--model {name}` or send {{"op": "freeze", "frozen": false}}',
                "discarded" if discards else "frozen",
            )

    def check_writable(self) -> None:
        if self.fault is not None:
            raise Refused(str(self.fault), self.fault.code)

    def summary(self, is_idle: bool = False) -> ModelSummary:
        """Summarise the model. Any thread may ask: it reads values that are replaced whole."""
        model, metadata, fault = self.model, self.metadata, self.fault
        info = ModelInfo(
            name=self.name,
            kind=metadata.kind,
            samples=0 if model is None else model.samples,
            task="default" if model is None else model.task,
            frozen=metadata.frozen,
            pending=len(self.pending),
            idle=is_idle,
            problem=None if fault is None else str(fault),
        )
        view = ModelView(
            name=self.name,
            report=self._monitored,
            samples_total=metadata.samples_total,
            predictions_total=self.predictions,
            unknown_inputs_total=self.warnings.unknown_inputs,
            pending_labels=info.pending,
            expired_labels_total=self.pending.expired,
            frozen=info.frozen,
            idle=is_idle,
            created_time=metadata.created_time,
            last_sample_time=metadata.last_sample_time,
            checkpoint_time=self.checkpoint_time,
            snapshots=tuple(metadata.snapshots.by_number.copy().values()),
            answers=dict(self._answers),
            leads=() if model is None else model.options.leads,
        )
        return ModelSummary(info, view, self.position, self.pending.clock_origin)

    def carry_over(self, earlier: ModelSummary) -> None:
        """Keep what is never stored, when this entry is reloaded in place of another."""
        self.predictions = earlier.view.predictions_total
        self._answers = LatestAnswers(earlier.view.answers)
        self.warnings.unknown_inputs = earlier.view.unknown_inputs_total
        self.pending.clock_origin = earlier.clock_origin

    def refresh_report(self) -> Steps[None]:
        model = self.model
        if model is not None and self.is_report_stale:
            self.is_report_stale = False
            report = yield from offload(model.report)
            self.report = _as_served(report, self.metadata)
            undone = self.metadata.undone
            totals = {name: getattr(report, name) + undone.get(name, 0) for name in COUNTERS}
            self._monitored = replace(self.report, **totals)
            self._note_falls(report)

    def checkpoint(self, required: bool = False) -> Steps[None]:
        model_state = None if self.model is None else (yield from offload(self.model.state))
        segments: Segments = []
        pending = yield from self.pending.state(segments)
        stored = _Checkpointed(self.metadata, self.pending.expired, pending)
        metadata = np.frombuffer(msgspec.msgpack.encode(stored), np.uint8)
        state = {_MODEL_KEY: model_state, _METADATA_KEY: metadata, SEGMENTS: segments}
        self.writes.append(SaveCheckpoint(self.position, state, self.model is not None, required))
        self.checkpoint_position, self.log_bytes, self.replay_s = self.position, 0, 0.0

    def restore(self, position: int, checkpoint: Tree) -> None:
        self.position = self.checkpoint_position = position
        stored = msgspec.msgpack.decode(checkpoint[_METADATA_KEY], type=_Checkpointed)
        self.metadata, self.pending = stored.metadata, Pending(stored.expired)
        self.pending.restore(stored.pending, checkpoint[SEGMENTS])
        if checkpoint[_MODEL_KEY] is not None:
            self.install(restored_model(checkpoint[_MODEL_KEY]), self.metadata.kind)

    def commit(self, now: float, mutation: Mutation) -> None:
        """Apply and log a quick mutation that has no sequence number."""
        finish(mutation.apply(self, now, UNPACED))
        self.log(now, mutation)

    def log(
        self, now: float, mutation: Mutation | None, sequenced: Sequenced | None = None
    ) -> None:
        """Log a mutation that has just been applied, and use up its sequence number."""
        if self.position == 0 and not isinstance(mutation, Limited):
            self.log(now, Limited(self.metadata.limits))
        if sequenced is not None:
            self.metadata.dedup.advance(sequenced, self.metadata.limits.producers)
        record = encode_record(Record(now, mutation, sequenced))
        self.writes.append(record)
        self.position += 1
        self.log_bytes += len(record)
        if self._is_index_changed:
            self._is_index_changed = False
            self.writes.append(KeepSnapshots(set(self.metadata.snapshots.by_number)))

    def install(self, model: Model, kind: Kind | None) -> None:
        self.model, self.metadata.kind, self._snapshot_samples = model, kind, model.samples
        model.warnings = self.warnings
        self.is_report_stale = True

    def note_answers(self, source: str | None, predictions: list[Prediction], now: float) -> None:
        """Count a source's predictions, and keep the last that has an answer."""
        self.predictions += len(predictions)
        for each in reversed(predictions):
            if each.y is not None:
                self._answers.note(source or DEFAULT_SOURCE, each, now)
                return

    def note_change(self, samples: int, now: float) -> list[SnapshotInfo]:
        """Count the samples that a change taught the model, and take its events and snapshots."""
        model = self.existing_model()
        self.is_report_stale = True
        if samples:
            self.metadata.samples_total += samples
            self.metadata.last_sample_time = now
        self.events += [(each.kind, each.message, each.source) for each in model.take_events()]
        return [
            self.index_snapshot(self.save_snapshot(taken, "boundary", now))
            for taken in model.take_snapshots()
        ]

    def save_snapshot(self, snapshot: Snapshot, reason: SnapshotReason, now: float) -> SnapshotInfo:
        """Write a snapshot's file, which counts for nothing unless `index_snapshot` comes next."""
        index = self.metadata.snapshots
        self.writes.append(SaveSnapshot(index.last_number + 1, snapshot.state))
        return SnapshotInfo(
            name=index.unused_name(snapshot.name),
            reason=reason,
            time=now,
            samples=snapshot.samples,
            task=snapshot.task,
            retained=snapshot.retained,
            merit=snapshot.merit,
            drift_accepted_samples=snapshot.drift_accepted_samples,
        )

    def index_snapshot(self, snapshot: SnapshotInfo) -> SnapshotInfo:
        self._is_index_changed, self._snapshot_samples = True, snapshot.samples
        metadata = self.metadata
        return metadata.snapshots.add(snapshot, metadata.dedup.cursors, metadata.limits.snapshots)

    def start_log_anew(self) -> None:
        """Begin an empty log, once the store has discarded the last. The sequence numbers stay."""
        self.clear()
        self.position, self.checkpoint_position, self.fault = 0, -1, None
        self._is_index_changed = False

    def clear(self) -> None:
        """Forget the model. The sequence numbers stay, or a resent request would bring it back."""
        index = SnapshotIndex(last_number=self.metadata.snapshots.last_number)
        self.metadata = Metadata(self.metadata.limits, self.metadata.dedup, index)
        self.metadata.dedup.rewind({})
        self.model, self.pending, self.report, self.predictions = None, Pending(), Report(), 0
        self._monitored, self._fallen, self._answers = self.report, set(), LatestAnswers()
        self.warnings = _warnings_into(self.events)
        self._is_index_changed = True

    def _note_falls(self, report: Report) -> None:
        """Raise or clear their events. One clears at half its threshold, so that it cannot flap."""
        for name, threshold, size, text in falls(report):
            if name not in self._fallen and size > threshold:
                self._fallen.add(name)
                best = best_snapshot(self.metadata.snapshots.by_number.values())
                advice = f"; the best snapshot is {brief(best.name)}" if best else ""
                self.events.append((name, f"its {text}{advice}"))
            elif name in self._fallen and size <= threshold / 2:
                self._fallen.remove(name)
                self.events.append(("cleared", f"the {name} alert is over"))


def _warnings_into(events: list[_Event]) -> InputWarnings:
    """Make warnings into events. A reference to the entry would keep an evicted model in memory."""
    return InputWarnings(lambda message: events.append(("input", message)))


def _as_served(report: Report, metadata: Metadata) -> Report:
    targets = report.targets
    if metadata.target is not None and [each.name for each in targets] == ["y"]:
        targets = [replace(targets[0], name=metadata.target)]
    return replace(report, kind=metadata.kind, targets=targets)
