"""`learn` and `label`. A batch is checked whole, so it can be learned in slices and not fail."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice

from streamcl.model import Model
from streamcl.model.origins import feed_tag
from streamcl.service.core import rows
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.base import Change, Checked, Operation
from streamcl.service.core.operations.history import install_successor, save_undo
from streamcl.service.core.pending import decode_served
from streamcl.service.core.records import Mutation, PreparedMutation
from streamcl.service.core.rows import RequestSamples
from streamcl.service.core.steps import Pace, Steps, offload
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode_as
from streamcl.wire.refusals import Reply
from streamcl.wire.replies import SnapshotInfo

_COALESCED_MAX = 64  # More would gain little, and keep their acknowledgements waiting.


class Learn(Change):
    request: wire.Learn
    role = "teach"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        request = yield from self.embedded(self.request, entry)
        taught = rows.of_learn(request)
        if not taught.ys:
            return {}
        entry.check_not_frozen()

        def trial(model: Model) -> None:
            model.check(taught.xs, taught.ys, request.task, request.source)

        yield from self.context.factory.ensure_model(entry, request.kind, now, trial, taught.ys[0])
        return Learned(self.frame).given((request, taught))

    def run_coalesced(
        self, entry: ModelEntry, following: Iterator[Operation], now: float
    ) -> list[Reply]:
        """Coalesce single samples that a settled model can just take, up to its next snapshot."""
        model, metadata, replies = entry.model, entry.metadata, list[Reply]()
        if model is None or not metadata.kind or metadata.frozen or entry.fault is not None:
            return replies
        writes_snapshots = model.options.auto_boundary
        if model.options.encoder or writes_snapshots or not rows.is_single(self.request):
            return replies
        before, due_in, kinds = model.samples, entry.samples_to_snapshot, (None, metadata.kind)
        limit = due_in if 0 < due_in < _COALESCED_MAX else _COALESCED_MAX

        def learn(most: int) -> int:
            samples = before
            for each in islice(chain((self,), following), min(most, limit)):
                if type(each) is not Learn or not rows.is_single(request := each.request):
                    break
                if request.kind not in kinds or not metadata.dedup.is_next(request):
                    break
                try:
                    _learn_one(model, request, now)
                except Exception as error:
                    replies.append(each.refuse(entry, now, error, samples))
                    break
                request.x = None  # The next request can reuse its memory, long before its reply.
                each.log(entry, now, Learned(each.frame), None)
                replies.append({"ok": True, "samples": (samples := model.samples)})
            entry.note_change(samples - before, now)
            return len(replies)

        self._pace(entry, "coalesced").step(learn)
        return replies


class Learned(PreparedMutation[tuple[wire.Learn, RequestSamples]], tag="Learned"):
    """The labelled samples of one `learn` request."""

    frame: bytes

    def prepare(self, entry: ModelEntry, now: float) -> tuple[wire.Learn, RequestSamples]:
        request = decode_as(wire.Learn, self.frame)
        return request, rows.of_learn(request)

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        (request, taught), model = self.prepared(entry, now), entry.existing_model()
        count, before, how = len(taught.ys), model.samples, (request.task, request.source)
        if taught.batch:
            times, tag = taught.times or [now] * count, _tag(request)
            batch = yield from pace.check(count, partial(model.check, taught.xs, taught.ys, *how))
            yield from pace.run(
                count, lambda part: model.learn_checked(batch.part(part), *how, 1, times[part], tag)
            )
        else:
            _learn_one(model, request, now)
        entry.note_change(model.samples - before, now)
        return {}


def _learn_one(model: Model, request: wire.Learn, now: float) -> None:
    x, time = rows.unpacked(request.x, "x"), now if request.time is None else request.time
    model.learn_one(x, request.y, request.task, request.source, time, _tag(request))


def _tag(request: wire.Change) -> int:
    """Tag what a feed teaches, so that it can take just that back. Only a feed has a cursor."""
    return feed_tag(request.producer) if request.cursor and request.producer else 0


class Label(Change):
    """A late label: for pending predictions by id, or for readings in a span or before an event."""

    request: wire.Label
    role = "teach"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        if self.request.event_time is not None or self.request.cap is not None:
            return self._check_event(entry, now)
        is_span = self.request.start is not None or self.request.end is not None
        return self._check_span(entry, now) if is_span else self._check_ids(entry, now)

    def _check_ids(self, entry: ModelEntry, now: float) -> Checked:
        kind, labels = self.request.kind, rows.of_label(self.request)
        entry.check_not_frozen()
        served = entry.pending.look_up(labels.ids, labels.batch)
        if not labels.ys:
            return {}
        trial = partial(_check_served, served, labels)
        yield from self.context.factory.ensure_model(entry, kind, now, trial, labels.ys[0])
        return Labelled(self.frame, served).given(labels)

    def _check_span(self, entry: ModelEntry, now: float) -> Checked:
        request, span = self.request, rows.span_of(self.request)
        entry.existing_model()
        entry.check_not_frozen()
        model = yield from self.context.factory.ensure_model(
            entry, request.kind, now, lambda new: new.check_span(*span), request.y
        )
        if not _tag(request) and model.is_relabelling(*span):
            relabelled = yield from offload(partial(model.relabelled, *span))
            message = f"{relabelled[1]:,} samples have a new label"
            undo = yield from save_undo(entry, "relabel", message, now)
            return SpanRelabelled(self.frame, undo).given(relabelled)
        if model.check_span(*span):
            return SpanLabelled(self.frame)
        return _labelled(0, model.has_expired(*span[:3]))

    def _check_event(self, entry: ModelEntry, now: float) -> Checked:
        event = rows.event_of(self.request)
        is_undecided = entry.existing_model() and entry.metadata.kind is None
        entry.check_not_frozen()
        kind = self.request.kind or ("regressor" if is_undecided else None)
        model = yield from self.context.factory.ensure_model(
            entry, kind, now, lambda new: new.check_event(*event)
        )
        if model.check_event(*event):
            return EventLabelled(self.frame)
        return _labelled(0, model.has_expired(event[0], -math.inf, event[1]))


class Labelled(PreparedMutation[RequestSamples], tag="Labelled"):
    frame: bytes
    served: list[bytes]

    def prepare(self, entry: ModelEntry, now: float) -> RequestSamples:
        return rows.of_label(decode_as(wire.Label, self.frame))

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        labels, model = self.prepared(entry, now), entry.existing_model()

        def learn(part: slice) -> None:
            model.learn_served(decode_served(self.served[part]), labels.ys[part], now)

        check = partial(_check_served, self.served, labels, model)
        yield from pace.run_all_or_none(len(labels.ys), check, learn)
        entry.pending.remove(labels.ids)
        entry.note_change(len(labels.ys), now)
        return {}


class SpanLabelled(Mutation, tag="Spanned"):
    """A label for the readings that were observed in a span of time."""

    frame: bytes

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        span = rows.span_of(request := decode_as(wire.Label, self.frame))
        label = partial(entry.existing_model().label_span, *span, tag=_tag(request))
        return _label_observed(entry, label, span[:3], now, pace)


class SpanRelabelled(PreparedMutation[tuple[Model, int]], tag="Relabelled"):
    """A label for a span that has samples with another label."""

    frame: bytes
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> tuple[Model, int]:
        return entry.existing_model().relabelled(*rows.span_of(decode_as(wire.Label, self.frame)))

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        successor, corrected = self.prepared(entry, now)
        reply = install_successor(entry, successor, self.undo)
        made = yield from SpanLabelled(self.frame).apply(entry, now, pace)
        return reply | {"labelled": corrected + made["labelled"]}


class EventLabelled(Mutation, tag="Ended"):
    """An event, such as a failure, that labels the readings before it."""

    frame: bytes

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        event = rows.event_of(decode_as(wire.Label, self.frame))
        label = partial(entry.existing_model().label_event, *event)
        return _label_observed(entry, label, (event[0], -math.inf, event[1]), now, pace)


def _label_observed(
    entry: ModelEntry,
    label: Callable[[int], int],
    times: tuple[str | None, float, float],
    now: float,
    pace: Pace,
) -> Steps[Reply]:
    model = entry.existing_model()
    before, has_expired = model.samples, model.has_expired(*times)
    while pace.step(label):
        yield None
    entry.note_change(model.samples - before, now)
    return _labelled(model.samples - before, has_expired)


def _labelled(samples: int, has_expired: bool) -> Reply:
    return {"labelled": samples} | ({"expired": True} if has_expired else {})


def _check_served(served: list[bytes], labels: RequestSamples, model: Model) -> None:
    model.check_served(decode_served(served), labels.ys)
