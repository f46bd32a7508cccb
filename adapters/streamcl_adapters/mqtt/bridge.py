"""Forwards each message to the service, and acknowledges it only once the service has.

A fault of one message, device or model is counted and skipped. The bridge stops only for a fault
that would cost every message, so that the broker keeps them.
"""

import hashlib
import logging
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from time import monotonic

import msgspec

from streamcl.client.session import UNSENDABLE, Request, Session, error_code, refusal_in
from streamcl.errors import BadInput, BadOption, brief
from streamcl.wire.refusals import Refused, Reply
from streamcl_adapters.mqtt import topics
from streamcl_adapters.mqtt.broker import Broker, Delivery
from streamcl_adapters.mqtt.joiner import Joiner, Reading, bare_value, is_bare
from streamcl_adapters.mqtt.payloads import Payloads, is_image
from streamcl_adapters.mqtt.routes import Route, Routes
from streamcl_adapters.mqtt.sequencer import Sequencer
from streamcl_adapters.mqtt.storage_faults import STORAGE_FAILED, StorageFaults
from streamcl_adapters.provisioning import ModelSpec, ensure_model

CACHED_MAX = 10_000  # Of models, and of topics. Past it all are looked up again.
RECHECK_S = 60  # A model that was dropped comes back with the service's options, not the bridge's.
WARNINGS_MAX = 20  # In each period. The rest are only counted.
_WARNINGS_PER_TOPIC = 5
_WARNING_PERIOD_S = 60
_IDLE_WAIT_S = 0.05
_BACKLOG_MESSAGES = 10  # With this many unacknowledged, a broker may be holding others back.

log = logging.getLogger(__name__)


@dataclass
class _Unacknowledged:
    """A message, or the place among them of a reading that was joined from earlier ones."""

    delivery: Delivery | None
    requests: int = 1
    """How many are in flight for it, and one more while they are being sent."""


class Bridge:
    def __init__(
        self,
        broker: Broker,
        session: Session,
        routes: Routes,
        payloads: Payloads,
        joiner: Joiner,
        spec: ModelSpec,
        faults: StorageFaults,
    ) -> None:
        self.counts = Counter[str]()
        self._broker, self._session, self._joiner = broker, session, joiner
        self._routes, self._payloads, self._spec = routes, payloads, spec
        self._faults = faults
        self._sequencer = Sequencer(session, routes.is_shared)
        self._statuses: dict[str, Reply] = {}
        self._recheck_at = monotonic() + RECHECK_S
        self._json_topics: set[str] = set()  # A bare value on one of these is a fault.
        self._unacknowledged = deque[_Unacknowledged]()  # MQTT wants them acknowledged in order.
        self._warnings, self._warned_since = Counter[str](), monotonic()
        self._listened_s = 0.0
        """The joiner's clock. It stops for a stall or a backlog, when no device is really quiet."""

    def run(self, is_stopping: Callable[[], bool]) -> None:
        session = self._session
        while not is_stopping():
            began, has_backlog = monotonic(), len(self._unacknowledged) >= _BACKLOG_MESSAGES
            delivery = self._broker.receive(0 if session.oldest else _IDLE_WAIT_S)
            if delivery is not None:
                self._forward(self._readings(delivery), delivery)
                session.poll_if_due()
            elif session.oldest:
                session.poll()
            if not has_backlog:
                self._listened_s += min(monotonic() - began, _IDLE_WAIT_S)
                self._forward_joined(self._listened_s)
            try:
                session.raise_refusals()
            except Refused as gap:
                log.warning("%s", gap)
        self._forward_joined(math.inf)
        session.flush()

    def _forward_joined(self, now: float) -> None:
        if readings := [*self._joiner.ended(now)]:
            self._forward(readings, None)

    def _readings(self, delivery: Delivery) -> list[Reading]:
        route, payload = self._routes.route(delivery.topic), delivery.payload
        if route is None:
            return []
        if route.topic in self._json_topics or is_image(payload) or not is_bare(payload):
            # Each new subscription replays what is retained.
            return [] if delivery.is_retained else [(route, payload)]
        try:
            if not delivery.is_retained:
                return self._joiner.add(route, bare_value(payload), self._listened_s)
            self._joiner.add_retained(route, bare_value(payload))
        except BadInput as error:
            self._skip(route, error)
        return []

    def _forward(self, readings: list[Reading], delivery: Delivery | None) -> None:
        self._unacknowledged.append(message := _Unacknowledged(delivery))
        for route, payload in readings:
            try:
                request = self._request(route, payload)
            except Exception as error:  # Whatever a payload sets off, it costs only itself.
                self._skip(route, error)
                continue
            if delivery and payload is delivery.payload:
                if len(self._json_topics) >= CACHED_MAX:
                    self._json_topics.clear()
                self._json_topics.add(route.topic)
            if self._suits_model(route, request):
                self._send(route, request, message)
        self._settle(message)

    def _request(self, route: Route, payload: bytes) -> Request:
        request: Request = {"model": route.model, "kind": self._spec.kind}
        if route.source is not None:
            request["source"] = route.source
        request |= self._payloads.request(payload)
        if "producer" in request:  # The service tells a repeat from a reboot by this.
            digest = hashlib.blake2b(route.topic.encode() + b"\0" + payload, digest_size=8).digest()
            request["digest"] = int.from_bytes(digest, "little", signed=True)
        return request

    def _suits_model(self, route: Route, request: Request) -> bool:
        model, y = route.model, request.get("y")
        if self._spec.options and monotonic() >= self._recheck_at:
            self._statuses, self._recheck_at = {}, monotonic() + RECHECK_S
        status = self._statuses.get(model)
        if status is None or (status["kind"] is None and y is not None):
            if len(self._statuses) >= CACHED_MAX:
                self._statuses.clear()
            self._session.flush()  # What earlier replies raise is not this model's fault.
            try:
                status = self._statuses[model] = ensure_model(self._session, model, self._spec)
            except BadInput as error:
                if self._routes.has_one_model or error.code == BadOption.code or self._is_revoked():
                    raise
                self._skip(route, error)
                return False
        x = request.get("x")
        if status.get("options", {}).get("encoder") and isinstance(x, dict) and len(x) == 1:
            (request["x"],) = x.values()  # The one field holds the image, in base64.
        is_whole = type(y) is int or (type(y) is float and y.is_integer())
        if is_whole and not (status["kind"] or self._spec.kind):
            cause = (
                f"the first label of {brief(model)} is {brief(y)}, which could be a class or an "
                "amount; pass --kind classifier or --kind regressor"
            )
            self._skip(route, BadInput(cause))
            return False
        return True

    def _is_revoked(self) -> bool:
        return error_code(self._session.call({"op": "ping"})) == "forbidden"

    @cached_property
    def _may_teach(self) -> bool:
        return error_code(self._session.call({"op": "learn", "xs": [], "ys": []})) != "forbidden"

    def _send(self, route: Route, request: Request, message: _Unacknowledged) -> None:
        on_reply = partial(self._on_reply, route, request, message)
        message.requests += 1
        try:
            if request["op"] == "observe" and "id" in request and not self._may_teach:
                fields = request.keys() & {"model", "kind", "source", "task", "x", "id", "detail"}
                query = {"op": "predict"} | {name: request[name] for name in fields}
                on_reply(self._session.call(query, may_be_repeat=True))  # The broker may redeliver.
            else:
                self._sequencer.send(request, on_reply)
        except UNSENDABLE as error:
            message.requests -= 1
            self._skip(route, error)

    def _on_reply(
        self, route: Route, request: Request, message: _Unacknowledged, reply: Reply
    ) -> None:
        if error_code(reply) != STORAGE_FAILED:
            self._faults.note_stored(route.model)
        if not reply["ok"]:
            error = refusal_in(reply)
            is_only_model_gone = error.code == "model_failed" and self._routes.has_one_model
            if error.code == "forbidden" or is_only_model_gone:  # A role holds for every model.
                raise error
            self._skip(route, error)
        elif reply.get("duplicate"):
            self.counts["repeated"] += 1
        elif reply.get("labelled") == 0:
            cause = (
                "its span made no sample; check that it has the readings' source and clock, "
                "and give --timezone if their times have no zone"
            )
            self._skip(route, BadInput(cause))
        elif request["op"] in ("learn", "label"):
            self.counts["taught"] += 1
        else:
            self._publish(route, request, reply)
        self._settle(message)

    def _publish(self, route: Route, request: Request, reply: Reply) -> None:
        self.counts["answered"] += 1
        echoed = {key: request[key] for key in ("model", "id", "source", "time") if key in request}
        answer = {key: value for key, value in reply.items() if key not in ("ok", "ref")}
        if topics.is_publishable(route.reply):
            self._broker.publish(route.reply, msgspec.json.encode(echoed | answer))
        if "label_id" in reply and topics.is_publishable(route.ask):
            x = None if isinstance(request["x"], bytes) else request["x"]
            asked = {"id": reply["label_id"], "topic": route.topic, "x": x, "y": reply["y"]}
            self._broker.publish(route.ask, msgspec.json.encode(echoed | asked))

    def _settle(self, message: _Unacknowledged) -> None:
        message.requests -= 1
        while self._unacknowledged and not self._unacknowledged[0].requests:
            if (delivery := self._unacknowledged.popleft().delivery) is not None:
                self._broker.acknowledge(delivery)

    def _skip(self, route: Route, error: Exception) -> None:
        """One noisy device does not use up the warnings of the others."""
        self.counts["refused"] += 1
        if monotonic() - self._warned_since > _WARNING_PERIOD_S:
            self._warnings, self._warned_since = Counter(), monotonic()
        warnings, topic = self._warnings, route.topic
        if warnings.total() < WARNINGS_MAX and warnings[topic] < _WARNINGS_PER_TOPIC:
            warnings[topic] += 1
            log.warning("skipped a message on %s: %s", brief(topic), error)
            if warnings.total() == WARNINGS_MAX or warnings[topic] == _WARNINGS_PER_TOPIC:
                log.warning("more like it are only counted, for up to a minute")
