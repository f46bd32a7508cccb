"""The bridge, which turns a broker's messages into requests, and their replies into predictions.

It takes the messages that have come, stores them all, and only then acknowledges them. One that
cannot be used is counted and skipped. The bridge stops only for a fault that would cost them all.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from time import monotonic, sleep

import msgspec

from streamcl.client.session import Request, refusal_in
from streamcl.errors import BadInput, brief
from streamcl.wire.refusals import Reply
from streamcl_adapters.line_protocol import Point
from streamcl_adapters.mqtt import topics
from streamcl_adapters.mqtt.broker import Broker, Delivery
from streamcl_adapters.mqtt.forwarder import Forwarder
from streamcl_adapters.mqtt.joiner import Joiner, Reading, bare_value, is_bare
from streamcl_adapters.mqtt.open_readings import OpenReadings
from streamcl_adapters.mqtt.routes import Route, Routes
from streamcl_adapters.outbox import Message
from streamcl_adapters.payloads import Payloads, content_origin, hashed, kind_needed, read_points

PAYLOAD_BYTES_MAX = 4 << 20
TOPICS_MAX = 10_000  # Whose routes and kinds of payload are known. Others are found out again.
WARNINGS_MAX = 20  # In each period. The rest are only counted.
_WARNINGS_PER_TOPIC = 5
_WARNING_PERIOD_S = 60
_IDLE_WAIT_S = 0.05

log = logging.getLogger(__name__)


class Bridge:
    """The loop that takes messages from the broker. `counts` has what became of them."""

    def __init__(
        self,
        broker: Broker,
        forwarder: Forwarder,
        routes: Routes,
        payloads: Payloads,
        joiner: Joiner,
        open_readings: OpenReadings,
    ) -> None:
        self.counts = Counter[str]()
        self._broker, self._forwarder = broker, forwarder
        self._route = lru_cache(TOPICS_MAX)(routes.route)
        self._payloads, self._joiner = payloads, joiner
        self._open_readings = open_readings
        joiner.restore(open_readings.restored)
        self._record_topics: set[str] = set()  # A bare value on one of these is a fault.
        self._warnings, self._warned_since = Counter[str](), monotonic()
        self._listened_s = 0.0
        """The joiner's clock. It runs only while the broker has nothing to give, since during a
        stall or a backlog no device is really quiet."""

    def run(self, is_stopping: Callable[[], bool]) -> None:
        forwarder = self._forwarder
        while not is_stopping():
            began = monotonic()
            group = self._broker.receive(0 if forwarder.is_retry_due else _IDLE_WAIT_S)
            if self._broker.is_connected:
                self._listened_s += min(monotonic() - began, _IDLE_WAIT_S)
            self._forward(self._messages(group))
            while forwarder.has_unstored and not is_stopping():
                sleep(_IDLE_WAIT_S)
                self._forward([])
            if not forwarder.has_unstored:
                self._open_readings.save(self._joiner.take_changes())
                self._broker.acknowledge(group)
        self.counts["held"] = forwarder.held + len(self._joiner)

    def _forward(self, messages: Iterable[Message]) -> None:
        for message, reply in self._forwarder.forward(messages):
            self._on_reply(message, reply)

    def _messages(self, group: list[Delivery]) -> Iterator[Message]:
        for delivery in group:
            try:
                yield from self._read(delivery)
            except BadInput as error:
                self._skip(delivery.topic, error)
        for reading in self._joiner.ended(self._listened_s):
            yield from self._joined(reading)

    def _read(self, delivery: Delivery) -> Iterator[Message]:
        topic, payload = delivery.topic, delivery.payload
        if (route := self._route(topic)) is None:
            return
        if len(payload) > PAYLOAD_BYTES_MAX:
            raise BadInput(f"it has over {PAYLOAD_BYTES_MAX >> 20} MiB")
        digest = hashed(topic, payload)
        # A redelivery keeps its packet id, which has 16 bits. At QoS 0 there is neither.
        mark = digest ^ delivery.packet if delivery.qos else secrets.randbits(63)
        origin = {"delivery": mark, "redelivered": delivery.is_redelivered}
        if topic in self._record_topics or not is_bare(payload):
            # Each new subscription replays what is retained.
            points = [] if delivery.is_retained else read_points(payload)
            for message in self._usable(route, points, origin, digest):
                if len(self._record_topics) >= TOPICS_MAX:
                    self._record_topics.clear()
                self._record_topics.add(topic)
                yield message
        elif delivery.is_retained:
            self._joiner.add_retained(route, bare_value(payload))
        elif self._open_readings.admit(mark, delivery.is_redelivered):
            for reading in self._joiner.add(route, bare_value(payload), self._listened_s, origin):
                yield from self._joined(reading)

    def _joined(self, reading: Reading) -> Iterator[Message]:
        route, values, origin = reading
        return self._usable(route, [Point(values)], origin, hashed(route.topic + ascii(values)))

    def _usable(
        self, route: Route, points: list[Point], origin: Request, digest: int
    ) -> Iterator[Message]:
        """A message for each usable record of a payload, which has this origin and digest."""
        for index, point in enumerate(points):
            own = origin | {"delivery": origin["delivery"] ^ index << 16}
            try:
                request = self._payloads.request(point, route.model, route.source)
                if "seq" in request and len(points) > 1:  # Their numbers fall back at a resend.
                    own = content_origin(request)
                elif "seq" in request:  # The device's numbers only tell the service of repeats.
                    device = hashed(request.pop("producer"))
                    own |= {"device": device, "seq": request.pop("seq"), "digest": digest}
            except Exception as error:  # Whatever a record sets off, it costs only itself.
                self._skip(route.topic, error)
            else:
                yield Message(request | {"origin": own}, route.topic)

    def _on_reply(self, message: Message, reply: Reply) -> None:
        """A `duplicate` answers the forwarder's own retry, so it is no repeat of the message."""
        (request, topic), code = message, None if reply["ok"] else refusal_in(reply).code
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
                if route := self._route(topic, request["model"]):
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
