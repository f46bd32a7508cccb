"""`predict` and `observe`: answers, and what is kept of them for a late label."""

from collections.abc import Sequence
from functools import partial
from time import monotonic

from streamcl.errors import BadInput, OverLimit
from streamcl.model import Model, Served, restored_model
from streamcl.results import TRAITS, Kind, Prediction
from streamcl.samples import in_row
from streamcl.service.core import rows
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.factory import check_kind
from streamcl.service.core.operations.base import Change, Checked, Operation
from streamcl.service.core.pending import encode_served, wanted_ids
from streamcl.service.core.records import Mutation, PreparedMutation
from streamcl.service.core.rows import RequestSamples
from streamcl.service.core.steps import UNPACED, Pace, Steps, done, finish, offload
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode_as
from streamcl.wire.refusals import Reply
from streamcl.wire.replies import ALARM_FIELDS, DETAILS, FLAGS

AT_ONCE_ROWS_MAX = 64
"""A `predict` with more rows than this is queued among the model's changes."""
REPLY_VALUES_MAX = 2_500_000  # Each takes about 90 bytes while the reply is made.
_STEP_S_MIN = 60.0
_STAND_IN_SOURCE = "(a model that is not made yet)"  # So the original's windows answer for no one.


class Predict(Operation):
    request: wire.Predict
    role = "predict"

    @classmethod
    def least_role(cls, request: wire.Predict, has_model: bool) -> wire.Role:
        makes_model = not has_model and (request.ids or request.id is not None)
        return "teach" if makes_model else cls.role

    def answer(self, now: float) -> Reply | None:
        request = self.request
        entry = self.context.catalog.loaded.get(request.model)
        if entry is None or (model := entry.model) is None or model.options.encoder:
            return None
        entry.used_at = monotonic()
        if request.kind is not None:
            check_kind(entry.name, entry.metadata.kind, request.kind)
        has_ids = request.id is not None or request.ids is not None
        if request.x is not None and request.xs is None and request.times is None and not has_ids:
            x = rows.unpacked(request.x, "x")
            prediction = model.predict(x, request.task, request.detail, request.source)
            entry.note_answers(request.source, [prediction], now)
            reply = _single_reply(prediction, request.detail, model.kind)
            reply["samples"] = model.samples
            return reply
        is_long = isinstance(request.xs, list) and len(request.xs) > AT_ONCE_ROWS_MAX
        if is_long or len((asked := rows.of_predict(request)).xs) > AT_ONCE_ROWS_MAX:
            return None
        return finish(self._predict(entry, model, asked, request.source, now, UNPACED))

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        request = yield from self.embedded(self.request, entry)
        asked, factory = rows.of_predict(request), self.context.factory
        check_kind(entry.name, entry.metadata.kind, request.kind)
        model, source = entry.model, request.source
        if model is None and asked.ids:
            entry.check_writable()
            entry.pending.check_free(asked.ids, asked.batch)
            trial = partial(self._serve, asked=asked, source=source, part=slice(0, None))
            model = yield from factory.ensure_model(entry, request.kind, now, trial)
        if model is None:
            model, source = (yield from factory.stand_in(entry.name)), _STAND_IN_SOURCE
        return (yield from self._predict(entry, model, asked, source, now, self.context.new_pace()))

    def awaits_commit(self, reply: Reply, is_log_broken: bool) -> bool:
        return False

    def _predict(
        self,
        entry: ModelEntry,
        model: Model,
        asked: RequestSamples,
        source: str | None,
        now: float,
        pace: Pace,
    ) -> Steps[Reply]:
        """Predict a slice at a time, and hold what was served for late labels."""
        count, predictions, served = len(asked.xs), list[Prediction](), list[bytes]()
        _check_reply_size(model, count, self.request.detail)

        def predict(part: slice) -> None:
            answers, kept = self._serve(model, asked, source, part)
            predictions.extend(answers)
            served.extend(map(encode_served, kept))

        if not (model.options.window or model.options.forecast):
            yield from pace.run(count, predict)
        elif count <= AT_ONCE_ROWS_MAX:
            predict(slice(0, count))
        else:  # Consecutive readings cannot be sliced, so a copy answers them on another thread.
            model = yield from offload(partial(restored_model, model.state()))
            model.warnings = entry.warnings
            yield from offload(partial(predict, slice(0, count)))
        if asked.ids:
            entry.pending.check_free(asked.ids, asked.batch)
            held = Held([*asked.ids], served, entry.pending.clock())
            finish(held.apply(entry, now, UNPACED))
            if entry.fault is None:  # Else it is in memory alone: a full disk stops no prediction.
                entry.log(now, held)
        entry.note_answers(source, predictions, now)
        reply = _reply(predictions, asked.batch, self.request.detail, model.kind)
        return reply | {"samples": model.samples}

    def _serve(
        self, model: Model, asked: RequestSamples, source: str | None, part: slice
    ) -> tuple[Sequence[Prediction], Sequence[Served]]:
        """Predict these rows and, if they have ids, give what a late label needs."""
        xs, how = asked.xs[part], (self.request.task, self.request.detail, source)
        if not asked.batch:
            if not asked.ids:
                return [model.predict(xs[0], *how)], []
            prediction, served = model.serve(xs[0], *how)
            return [prediction], [served]
        try:
            if not asked.ids:
                return model.predict_many(xs, *how, asked.times[part]), []
            pairs = model.serve_many(xs, *how)
            return [prediction for prediction, _ in pairs], [served for _, served in pairs]
        except BadInput:  # Its message counts rows from the slice. One by one gives the true row.
            for row, x in enumerate(xs, part.start):
                with in_row(row):
                    model.predict(x, *how)
            raise


class Held(Mutation, tag="Held"):
    """Predictions that now wait for their labels."""

    ids: list[wire.Id]
    served: list[bytes]
    clock: float
    """When they were served, by `Pending.clock`."""

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.pending.add(self.ids, self.served, now, self.clock, entry.metadata.limits)
        return done({})


class Expired(Mutation, tag="Expired"):
    """The expiry of the predictions that were served before a time, by `Pending.clock`."""

    before: float

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.pending.expire(self.before)
        return done({})


class ClockSet(Mutation, tag="ClockSet"):
    """A forward jump of the system's clock since the last reading."""

    step_s: float

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.existing_model().skip_time(now - self.step_s, now)
        return done({})


class Waited(Mutation, tag="Waited"):
    """A spell in which no source of the model sent a reading, by the service's clock."""

    seconds: float

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.existing_model().wait(self.seconds)
        entry.note_change(0, now)
        return done({})


class Observe(Change):
    """The operation that answers readings with no label, and keeps them for a later span."""

    request: wire.Observe
    role = "teach"
    caches_reply = False

    def check(self, entry: ModelEntry, now: float) -> Checked:
        request = yield from self.embedded(self.request, entry)
        seen = rows.of_observe(request, now)
        if not seen.times:
            return _reply([], True, request.detail, entry.metadata.kind)
        trial = partial(_check_observed, request, seen)
        model = yield from self.context.factory.ensure_model(entry, request.kind, now, trial)
        _check_reply_size(model, len(seen.times), request.detail)
        if request.cursor is not None and model.options.forecast:
            entry.check_not_frozen()  # They are its labels, and come from an input that can wait.
        if (step_s := entry.pending.take_step_s(now)) > _STEP_S_MIN:
            entry.commit(now, ClockSet(step_s))
        is_held = request.id is not None or model.options.label_budget
        clock = entry.pending.clock() if is_held else None
        return ReadingsTaken(self.frame, clock).given((request, seen))

    def awaits_commit(self, reply: Reply, is_log_broken: bool) -> bool:
        return self.request.durable or not reply["ok"] or "duplicate" in reply


class ReadingsTaken(PreparedMutation[tuple[wire.Observe, RequestSamples]], tag="Observed"):
    """The readings of one `observe` request. One with no time gets that of its record."""

    frame: bytes
    clock: float | None
    """By `Pending.clock`, for readings that may be held. One with an id takes it from any other."""

    def prepare(self, entry: ModelEntry, now: float) -> tuple[wire.Observe, RequestSamples]:
        request = decode_as(wire.Observe, self.frame)
        return request, rows.of_observe(request, now)

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        request, seen = self.prepared(entry, now)
        model, clock, limits = entry.existing_model(), self.clock, entry.metadata.limits
        how = request.task, request.source, request.detail, not entry.metadata.frozen
        stamped = request.stamped or (request.time is None and request.times is None)
        before, predictions, wanted = model.samples, list[Prediction](), list[Served]()

        def observe(part: slice) -> None:
            xs, times, futures = seen.xs[part], seen.times[part], seen.futures[part] or None
            predictions.extend(model.observe_many(xs, times, *how, futures, stamped))
            wanted.extend(model.wanted)

        if seen.batch:
            check = partial(_check_observed, request, seen, model)
            yield from pace.run_all_or_none(len(seen.times), check, observe)
        else:
            x, id = seen.xs[0], request.id
            served = [] if id is None else [model.serve(x, request.task, False, request.source)[1]]
            predictions.append(model.observe(x, seen.times[0], *how, request.future, stamped))
            wanted.extend(model.wanted)
            if id is not None and clock is not None:
                entry.pending.add([id], map(encode_served, served), now, clock, limits)
        entry.note_answers(request.source, predictions, now)
        entry.note_change(model.samples - before, now)
        reply = _reply(predictions, seen.batch, request.detail, model.kind)
        if wanted and clock is not None:
            ids = wanted_ids(now, entry.position, len(predictions), seen.batch)
            each = [ids[row] if one.wants_label else None for row, one in enumerate(predictions)]
            entry.pending.add([*filter(None, each)], map(encode_served, wanted), now, clock, limits)
            reply["label_id"] = each if seen.batch else each[0]
        return reply


def _check_observed(request: wire.Observe, seen: RequestSamples, model: Model) -> None:
    model.check_observed(seen.xs, seen.times, request.task, request.source, seen.futures or None)


def _check_reply_size(model: Model, rows: int, detail: bool) -> None:
    """Refuse too large a reply. A row has a value for each class or target, and maybe bounds."""
    values = len(model.labels.names) * (3 if detail and model.kind == "regressor" else 1)
    values *= len(model.options.leads) or 1
    if rows * values > REPLY_VALUES_MAX:
        raise OverLimit(
            f"the reply would hold {rows * values:,} values, and the limit is "
            f"{REPLY_VALUES_MAX:,}; send at most {REPLY_VALUES_MAX // values:,} rows at once"
        )


def _reply(each: list[Prediction], batch: bool, detail: bool, kind: Kind | None) -> Reply:
    if not batch:
        return _single_reply(each[0], detail, kind)
    is_flagged = any(one.unknown or one.wants_label for one in each)
    has_alarms = TRAITS[kind].has_alarms or any(one.anomaly is not None for one in each)
    details = _extra_fields(detail, is_flagged, has_alarms)
    classes = [*{label: None for one in each for label in one.probabilities}]
    reply: Reply = {"ok": True, "ys": [one.y for one in each], "classes": classes}
    reply["probabilities"] = [[one.probabilities.get(c, 0.0) for c in classes] for one in each]
    return reply | {name: [getattr(one, name) for one in each] for name in ("task", *details)}


def _single_reply(only: Prediction, detail: bool, kind: Kind | None) -> Reply:
    reply: Reply = {
        "ok": True,
        "y": only.y,
        "task": only.task,
        "classes": [*only.probabilities],
        "probabilities": [*only.probabilities.values()],
    }
    has_alarms = TRAITS[kind].has_alarms or only.anomaly is not None
    for name in _extra_fields(detail, bool(only.unknown) or only.wants_label, has_alarms):
        reply[name] = getattr(only, name)
    return reply


def _extra_fields(detail: bool, is_flagged: bool, has_alarms: bool) -> tuple[str, ...]:
    fields = (*DETAILS, *FLAGS) if detail else FLAGS if is_flagged else ()
    return (*fields, *ALARM_FIELDS) if has_alarms else fields
