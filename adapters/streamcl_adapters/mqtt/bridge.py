"""The bridge, which turns a broker's messages into requests, and their replies into predictions.

A message is acknowledged only once the service or a spool has stored it. One that cannot be used is
counted and skipped. The bridge stops only for a fault that would cost every message.
"""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic, sleep

import msgspec

from streamcl.client.session import UNSENDABLE, Request, error_code, refusal_in
from streamcl.errors import BadInput, brief
from streamcl.wire.refusals import Reply
from streamcl_adapters.forwarder import Forwarder, Message, OnReply
from streamcl_adapters.mqtt import topics
from streamcl_adapters.mqtt.broker import Broker, Delivery
from streamcl_adapters.mqtt.joiner import Joiner, Reading, bare_value, is_bare
from streamcl_adapters.mqtt.routes import Route, Routes
from streamcl_adapters.payloads import Payloads, content_origin, hashed, kind_needed, read_points

PAYLOAD_BYTES_MAX = 4 << 20
TOPICS_MAX = 10_000  # That are known to carry records. Past it all are found out again.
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
    """How many of them are not stored yet, and one more while they are being sent."""


class Bridge:
    """`forwarder` makes the way to the service, given what to call with each reply."""

    def __init__(
        self,
        broker: Broker,
        forwarder: Callable[[OnReply], Forwarder],
        routes: Routes,
        payloads: Payloads,
        joiner: Joiner,
    ) -> None:
        self.counts = Counter[str]()
        self._broker, self._forwarder = broker, forwarder(self._on_reply)
        self._routes, self._payloads, self._joiner = routes, payloads, joiner
        self._record_topics: set[str] = set()  # A bare value on one of these is a fault.
        self._unacknowledged = deque[_Unacknowledged]()  # MQTT wants them acknowledged in order.
        self._warnings, self._warned_since = Counter[str](), monotonic()
        self._listened_s = 0.0
        """The joiner's clock. It stops for a stall or a backlog, when no device is really quiet."""

    def run(self, is_stopping: Callable[[], bool]) -> None:
        with closing(self._forwarder) as forwarder:
            while not is_stopping():
                began, has_backlog = monotonic(), len(self._unacknowledged) >= _BACKLOG_MESSAGES
                delivery, wait_s = None, 0 if forwarder.is_busy else _IDLE_WAIT_S
                if forwarder.is_full:
                    sleep(wait_s)
                elif (delivery := self._broker.receive(wait_s)) is not None:
                    self._forward(self._readings(delivery), delivery)
                if not has_backlog:
                    self._listened_s += min(monotonic() - began, _IDLE_WAIT_S)
                    self._forward_joined(self._listened_s)
                forwarder.poll(waits=delivery is None)
            self._forward_joined(math.inf)
            forwarder.flush()
            self.counts["held"] = forwarder.held

    def _forward_joined(self, now: float) -> None:
        if readings := [*self._joiner.ended(now)]:
            self._forward(readings, None)

    def _readings(self, delivery: Delivery) -> list[Reading]:
        topic, payload = delivery.topic, delivery.payload
        try:
            if (route := self._routes.route(topic)) is None:
                return []
            if len(payload) > PAYLOAD_BYTES_MAX:
                raise BadInput(f"it has over {PAYLOAD_BYTES_MAX >> 20} MiB")
            if topic in self._record_topics or not is_bare(payload):
                # Each new subscription replays what is retained.
                return [] if delivery.is_retained else [(route, payload)]
            if not delivery.is_retained:
                return self._joiner.add(route, bare_value(payload), self._listened_s)
            self._joiner.add_retained(route, bare_value(payload))
        except BadInput as error:
            self._skip(topic, error)
        return []

    def _forward(self, readings: list[Reading], delivery: Delivery | None) -> None:
        self._unacknowledged.append(message := _Unacknowledged(delivery))
        for route, payload in readings:
            whole = delivery if delivery and payload is delivery.payload else None
            for request in self._requests(route, payload, whole):
                message.requests += 1
                on_stored = partial(self._settle, message)
                try:
                    self._forwarder.send(Message(request, route.topic, on_stored))
                except UNSENDABLE as error:
                    message.requests -= 1
                    self._skip(route.topic, error)
        self._settle(message)

    def _requests(self, route: Route, payload: bytes, whole: Delivery | None) -> Iterator[Request]:
        """A request for each usable record. `whole` is the delivery, unless it was joined."""
        try:
            points = read_points(payload)
        except BadInput as error:
            self._skip(route.topic, error)
            return
        digest = hashed(route.topic, payload)
        for index, point in enumerate(points):
            origin: Request = {}
            if whole and whole.qos:  # A redelivery keeps its packet id, which has 16 bits.
                mark = digest ^ whole.packet ^ index << 16
                origin = {"delivery": mark, "redelivered": whole.is_redelivered}
            try:
                request = self._payloads.request(point, route.model, route.source)
                if "seq" in request and len(points) > 1:  # Their numbers fall back at a resend.
                    origin = content_origin(request)
                elif "seq" in request:  # The device's numbers only tell the service of repeats.
                    device = hashed(request.pop("producer"))
                    origin |= {"device": device, "seq": request.pop("seq"), "digest": digest}
            except Exception as error:  # Whatever a record sets off, it costs only itself.
                self._skip(route.topic, error)
                continue
            if whole:
                if len(self._record_topics) >= TOPICS_MAX:
                    self._record_topics.clear()
                self._record_topics.add(route.topic)
            yield request | {"origin": origin}

    def _on_reply(self, message: Message, reply: Reply) -> None:
        """A `duplicate` answers the forwarder's own retry, so it is no repeat of the message."""
        request, topic, code = message.request, message.tag, error_code(reply)
        if code == "kind_needed":
            self._skip(topic, kind_needed(request))
        elif code is not None:
            self._skip(topic, refusal_in(reply), "discarded" if code == "discarded" else "refused")
        elif reply.get("repeated") or (reply.get("duplicate") and request["op"] == "observe"):
            self.counts["repeated"] += 1
        elif reply.get("labelled") == 0:
            cause = (
                "its span made no sample; check that it has the readings' source and clock, "
                "and give --timezone if their times have no zone"
            )
            self._skip(topic, BadInput(cause))
        elif request["op"] in ("learn", "label"):
            self.counts["taught"] += 1
        else:
            self.counts["answered"] += 1
            with suppress(BadInput):  # It was spooled by a run that had other topics.
                if route := self._routes.route(topic, request["model"]):
                    self._publish(route, request, reply)

    def _publish(self, route: Route, request: Request, reply: Reply) -> None:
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

    def _skip(self, topic: str, error: Exception, counted_as: str = "refused") -> None:
        """One noisy device does not use up the warnings of the others."""
        self.counts[counted_as] += 1
        if monotonic() - self._warned_since > _WARNING_PERIOD_S:
            self._warnings, self._warned_since = Counter(), monotonic()
        warnings = self._warnings
        if warnings.total() < WARNINGS_MAX and warnings[topic] < _WARNINGS_PER_TOPIC:
            warnings[topic] += 1
            log.warning("skipped a message on %s: %s", brief(topic), error)
            if warnings.total() == WARNINGS_MAX or warnings[topic] == _WARNINGS_PER_TOPIC:
                log.warning("more like it are only counted, for up to a minute")
