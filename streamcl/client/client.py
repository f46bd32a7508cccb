"""The client: a method for each request."""

import logging
import math
import os
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from streamcl.client.connection import Connection, KeyPath
from streamcl.client.sender import Sender
from streamcl.client.session import DEFAULT_WINDOW, Request, RetryPolicy, Session
from streamcl.client.spool import DEFAULT_SPOOL_BYTES, Spool
from streamcl.client.store_forward import SpooledSender
from streamcl.client.transfer import download, upload
from streamcl.client.values import (
    as_future,
    as_ids,
    as_time,
    as_times,
    as_x,
    as_xs,
    as_y,
    as_ys,
    check_matched,
)
from streamcl.errors import BadInput, BadOption, brief
from streamcl.input_warnings import InputWarnings, warn
from streamcl.results import Kind, Prediction, Report, Retraction
from streamcl.samples import as_records, as_rows
from streamcl.suffixes import misleading_suffix
from streamcl.wire.refusals import BLOCKING_CODES, Refused, Reply
from streamcl.wire.replies import ModelInfo, SnapshotInfo, WantedSample
from streamcl.wire.requests import DEFAULT_ENDPOINT, DEFAULT_MODEL, OPS, Change, Id

DEFAULT_TIMEOUT_S = 10.0
SLOW_WORK_TIMEOUTS = 60
"""While the service answers pings, slow work gets this many timeouts to finish."""

_TEACHING_OPS = ("learn", "observe", "label", "boundary")
_OPTIONAL_FIELDS = frozenset(Prediction.__struct_fields__) - {"y", "task", "probabilities"}

AnyClient = TypeVar("AnyClient", bound="Client")

log = logging.getLogger(__name__)


class Client:
    """One model of a running service. Use a client from one thread at a time.

    `learn`, `learn_many`, `label` and `label_many` return without waiting, while up to `window`
    requests are in flight. Each is applied exactly once, across restarts of the service. If
    one is refused, a later call other than a prediction raises `Refused`; `flush` finds out now.
    After `timeout_s` with no answer a call raises `Unreachable`, and the next call tries again.
    What a passing refusal such as a freeze holds back is kept, and delivered during later calls.

    `producer` names the series of sequence numbers, and carries on from where that name stopped.
    `key` and `server_key` are the paths of this client's secret key and the service's public key.

    With `spool`, a folder, teaching, observing and labelling are stored there first, and go on
    while the service is away. Past `spool_bytes`, such a call raises and its sample is not kept.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        model: str = DEFAULT_MODEL,
        kind: Kind | None = None,
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        window: int = DEFAULT_WINDOW,
        producer: str | None = None,
        key: KeyPath = None,
        server_key: KeyPath = None,
        spool: str | os.PathLike[str] | None = None,
        spool_bytes: int = DEFAULT_SPOOL_BYTES,
    ) -> None:
        limits = {"timeout_s": timeout_s, "window": window, "spool_bytes": spool_bytes}
        for name, value in limits.items():
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise BadOption(f"{name} is {brief(value)}; it must be a finite number above 0")
        self._kind = kind
        self._warnings = InputWarnings(warn)
        policy = RetryPolicy(
            timeout_s=timeout_s,
            slow_work_timeouts=SLOW_WORK_TIMEOUTS,
            gives_up=lambda request, why: _gives_up(request, why, session.stalled_s / timeout_s),
            skips_gaps=True,
        )
        session: Session = Session(Connection(endpoint, key, server_key, timeout_s), policy, window)
        if spool is None:
            self._sender = Sender(session, model, producer)
        else:
            try:
                opened = Spool(Path(spool).expanduser(), model, producer, int(spool_bytes))
            except BaseException:
                session.close()
                raise
            self._sender = SpooledSender(session, model, opened, timeout_s)
        weakref.finalize(self, self._sender.close_unattended)

    def __enter__(self: AnyClient) -> AnyClient:
        return self

    def __exit__(self, failure: type[BaseException] | None, error: object, trace: object) -> None:
        if failure is None:
            self.close()
        elif issubclass(failure, TimeoutError):  # A second wait would only double the first.
            self._sender.abort()
        else:
            try:
                self.close()
            except (BadInput, OSError) as second:
                log.warning("while closing the client: %s", second)

    @property
    def is_connected(self) -> bool:
        """False while the service is away, silent or failing. This never waits."""
        return self._sender.is_connected

    @property
    def unacknowledged(self) -> int:
        """How many changes the service has not acknowledged yet, those in the spool included."""
        return self._sender.unacknowledged

    def learn(self, x: Any, y: Any, *, task: str | None = None, source: str | None = None) -> None:
        """Teach one sample."""
        self._send({"op": "learn", "x": as_x(x), "y": as_y(y)}, task, source)

    def try_learn(self, x: Any, y: Any, **scope: Any) -> bool:
        """As `learn`, but where that would wait for the service, return False and keep nothing."""
        if has_room := self._sender.has_room():
            self.learn(x, y, **scope)
        return has_room

    def learn_many(
        self, xs: Any, ys: Any, *, task: str | None = None, source: str | None = None
    ) -> None:
        """Teach the rows of a list, array or data frame: all of them, or none if one is bad."""
        xs, ys = as_xs(xs), as_ys(ys, self._is_classifier)
        check_matched(xs, ys, "ys")
        self._send({"op": "learn", "xs": xs, "ys": ys}, task, source)

    def label(self, id: Id, y: Any) -> None:
        """Give the true label of an earlier prediction that had this `id`."""
        self._send({"op": "label", "id": id, "y": as_y(y)})

    def try_label(self, id: Id, y: Any) -> bool:
        """As `label`, but where that would wait for the service, return False and keep nothing."""
        if has_room := self._sender.has_room():
            self.label(id, y)
        return has_room

    def label_many(self, ids: Any, ys: Any) -> None:
        """Give the true labels of earlier predictions: all of them, or none if one is bad."""
        self._send({"op": "label", "ids": as_ids(ids), "ys": as_ys(ys, self._is_classifier)})

    def predict(
        self,
        x: Any,
        *,
        id: Id | None = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
    ) -> Prediction:
        """Predict, after all that this client has taught. With an `id`, `label` can follow."""
        request = {"op": "predict", "x": as_x(x), "id": id, "detail": detail}
        reply = self._sender.query(self._scoped(request, task, source), may_be_slow=False)
        return self._prediction(reply, reply["classes"])

    def predict_many(
        self,
        xs: Any,
        *,
        ids: Any = None,
        times: Any = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
    ) -> list[Prediction]:
        """Predict each row of a list, array or data frame. Only a forecaster uses the `times`."""
        ids = None if ids is None else as_ids(ids)
        request = {"op": "predict", "xs": as_xs(xs), "ids": ids, "detail": detail}
        request |= {} if times is None else {"times": as_times(times)}
        return self._predictions(self._sender.query(self._scoped(request, task, source)))

    def observe(
        self,
        x: Any,
        *,
        time: float | None = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
        future: Any = None,
    ) -> Prediction:
        """Predict, and have the reading kept for `label_span`. The default time is Unix time.

        A forecaster takes a `future`: for each lead, a mapping of the inputs that are known ahead.
        """
        request = {"op": "observe", "x": as_x(x), "time": as_time(time), "detail": detail}
        request |= {} if future is None else {"future": as_future(future)}
        reply = self._sender.submit(self._scoped(request, task, source), may_be_slow=False)
        if not reply:  # It waits in the spool.
            return Prediction()
        if "duplicate" in reply:  # The reading got through, and its answer was lost.
            return self.predict(x, task=task, source=source, detail=detail)
        return self._prediction(reply, reply["classes"])

    def observe_many(
        self,
        xs: Any,
        *,
        times: Any = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
        futures: Any = None,
    ) -> list[Prediction]:
        """Observe consecutive readings: all of them, or none if one is bad."""
        xs = as_xs(xs)
        if times is not None:
            check_matched(xs, times := as_times(times), "times")
        request = {"op": "observe", "xs": xs, "times": times, "detail": detail}
        if futures is not None:
            request["futures"] = [*map(as_future, as_rows(futures, "futures"))]
            check_matched(xs, request["futures"], "futures")
        reply = self._sender.submit(self._scoped(request, task, source))
        if not reply:
            return [Prediction() for _ in request["times"]]
        if "duplicate" in reply:
            request = {"op": "predict", "xs": xs, "detail": detail}
            reply = self._sender.query(self._scoped(request, task, source))
        return self._predictions(reply)

    def label_span(
        self, start: float, end: float, y: Any, *, source: str | None = None
    ) -> int | None:
        """Label all that was observed from `start` to `end`.

        Returns how many samples that made or corrected, or None if the label waits in the spool.
        """
        start, end = as_time(start, "the span's start"), as_time(end, "the span's end")
        return self._label_observed({"from": start, "to": end, "y": as_y(y)}, source)

    def label_event(
        self, time: float, *, source: str | None = None, cap: float | None = None
    ) -> int | None:
        """Teach each reading that was observed up to `time` how long it had left, or `cap` if less.

        Returns what `label_span` does.
        """
        event = {"event_time": as_time(time, "the event's time"), "cap": as_time(cap, "cap")}
        return self._label_observed(event, source)

    def wanted(self, limit: int = 100) -> list[WantedSample]:
        """The newest observed samples that want a label, under a `label_budget`. See `label`."""
        reply = self._ask({"op": "wanted", "limit": limit})
        return msgspec.convert(reply["wanted"], list[WantedSample])

    def status(self) -> Report:
        """How the model is doing. One that does not exist gives an empty report."""
        return msgspec.convert(self._ask({"op": "status"}), Report)

    def boundary(self, task: str) -> str | None:
        """Begin or resume a task. Returns the snapshot of the task that closed, if one did."""
        reply = self._sender.submit({"op": "boundary", "task": task, "kind": self._kind})
        return reply.get("snapshot")

    def create(
        self,
        kind: Kind | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        copy_of: str | None = None,
    ) -> None:
        """Make the model, or copy another, with these options."""
        self._ask({"op": "create", "kind": kind or self._kind, "options": options, "from": copy_of})

    def merge(self, models: Iterable[str], *, base: str) -> None:
        """Make the model from all that the named ones have learned since they were `base`."""
        names = [models] if isinstance(models, str) else list(models)
        self._ask({"op": "merge", "models": names, "base": base})

    def export_model(self, path: str | os.PathLike[str]) -> None:
        """Save the model, as it is now, to a file on this machine that `streamcl.load` opens."""
        if problem := misleading_suffix(Path(path)):
            raise BadInput(problem)
        download(self._ask, Path(path), {"op": "export"})

    def to_onnx(self, path: str | os.PathLike[str], task: str | None = None) -> None:
        """Write the model's answers, as they are now, to an ONNX file on this machine."""
        download(self._ask, Path(path), {"op": "export", "format": "onnx", "task": task})

    def import_model(self, path: str | os.PathLike[str]) -> None:
        """Make the model from a file on this machine that `save` or `export_model` wrote."""
        upload(self._ask, Path(path))

    def snapshots(self) -> list[SnapshotInfo]:
        """What the model can be rolled back to, oldest first."""
        return msgspec.convert(self._ask({"op": "snapshots"})["snapshots"], list[SnapshotInfo])

    def rollback(self, to: str) -> str:
        """Restore a snapshot. Returns the name of a new one, which undoes this."""
        return str(self._ask({"op": "rollback", "to": to})["undo"])

    def accept(self, source: str | None = None, *, forget: bool = False) -> None:
        """Accept a source's present state as normal. With `forget`, the old normal is dropped."""
        self._ask({"op": "accept", "source": source, "forget": forget})

    def accept_drift(self) -> str:
        """Measure forgetting from the present on. Returns the snapshot that undoes this."""
        return str(self._ask({"op": "accept_drift"})["undo"])

    def rename_class(self, old: Any, new: Any) -> str:
        """Rename a class, or merge it into another. Returns the snapshot that undoes this."""
        return str(self._ask({"op": "rename", "from": as_y(old), "to": as_y(new)})["undo"])

    def configure(self, **options: Any) -> str | None:
        """Change options. Returns the snapshot that undoes this, or None if nothing changed."""
        undo: str | None = self._ask({"op": "configure", "options": options})["undo"]
        return undo

    def retract(
        self, start: float | None = None, end: float | None = None, *, source: str | None = None
    ) -> int:
        """Take back a source's samples from `start` to `end`, or all of them. Returns how many.

        What `learn` taught has the Unix time of its arrival. It warns of any out of reach.
        """
        span = {"from": as_time(start, "the span's start"), "to": as_time(end, "the span's end")}
        reply = self._ask({"op": "retract", "source": source} | span)
        if (counts := msgspec.convert(reply, Retraction)).out_of_reach:
            warn(str(counts))
        return counts.retracted

    def freeze(self, frozen: bool = True, *, discard: bool = False) -> None:
        """Pause learning, or with False resume it. Predictions go on.

        Senders keep their labels until it resumes. `discard` refuses for good those that reach it.
        """
        self._ask({"op": "freeze", "frozen": frozen, "discard": discard})

    def drop(self) -> None:
        """Delete the model and its snapshots for good, even one that was set aside."""
        try:
            self._ask({"op": "drop"})
        except Refused as error:
            if error.code != "model_failed":
                raise
            self._sender.query({"op": "drop"})  # Such a model cannot tell a producer its number.

    def checkpoint(self) -> None:
        """Write the model's whole state now, so that a restart has nothing to relearn."""
        self._ask({"op": "checkpoint"})

    def models(self) -> list[ModelInfo]:
        """Every model of the service, by name."""
        return msgspec.convert(self._ask({"op": "models"})["models"], list[ModelInfo])

    def ping(self) -> str:
        """Check that the service answers. Returns its version."""
        return str(self._sender.query({"op": "ping"}, may_be_slow=False)["version"])

    def flush(self) -> None:
        """Wait until all that was taught is on the service's disk, and raise if any is not."""
        self._sender.flush()

    def close(self) -> None:
        """Flush, and disconnect even if that raises. A spool keeps what cannot be delivered."""
        self._sender.close()

    def _prediction(self, row: Reply, classes: list[Any]) -> Prediction:
        y = row["y"]
        prediction = Prediction(ready=y is not None, y=y, task=row["task"])
        if y is not None:  # Else a batch has padded the row with 0.
            prediction.probabilities = dict(zip(classes, row["probabilities"], strict=True))
        for name in _OPTIONAL_FIELDS.intersection(row):
            setattr(prediction, name, row[name])
        if prediction.unknown:
            self._warnings.unknown_keys(prediction.unknown, prediction.ready)
        return prediction

    def _predictions(self, reply: Reply) -> list[Prediction]:
        columns = {name: reply[name] for name in Prediction.__struct_fields__ if name in reply}
        rows = as_records(columns | {"y": reply["ys"]}, len(reply["ys"]))
        return [self._prediction(row, reply["classes"]) for row in rows]

    def _label_observed(self, fields: Request, source: str | None) -> int | None:
        reply = self._sender.submit(self._scoped({"op": "label"} | fields, None, source))
        if reply and reply.get("expired"):
            InputWarnings(warn).readings_expired(source or "default")
        return int(reply.get("labelled", 0)) if reply else None

    def _is_classifier(self) -> bool:
        return (self._kind or self.status().kind) == "classifier"

    def _scoped(self, request: Request, task: str | None, source: str | None) -> Request:
        if self._kind is not None or task is not None or source is not None:
            request["kind"], request["task"], request["source"] = self._kind, task, source
        return request

    def _send(self, request: Request, task: str | None = None, source: str | None = None) -> None:
        """Send a change, and do not wait for its acknowledgement."""
        self._sender.send(self._scoped(request, task, source))

    def _ask(self, request: Request) -> Reply:
        """Settle, then return the reply."""
        if issubclass(OPS[request["op"]], Change):
            return self._sender.change(request)
        self._sender.settle()
        return self._sender.query(request)


def _gives_up(request: Request, refusal: Refused, timeouts_waited: float) -> bool:
    """What teaches is kept through any passing refusal, and a single prediction through none.

    All else must not run late, so it is given up before the call's timeout would leave it kept.
    """
    if request["op"] in _TEACHING_OPS:
        return False
    is_urgent = request["op"] == "ping" or "x" in request
    return is_urgent or refusal.code in BLOCKING_CODES or timeouts_waited >= 0.5
