"""Forwards each message to the service, and acknowledges it only once the service has."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic

import msgspec

from streamcl.client.session import UNSENDABLE, OnReply, Request, Session, error_code, refusal_in
from streamcl.errors import BadInput, brief
from streamcl.wire.refusals import Refused, Reply
from streamcl_adapters.mqtt import topics
from streamcl_adapters.mqtt.broker import Broker, Delivery
from streamcl_adapters.mqtt.payloads import Payloads
from streamcl_adapters.provisioning import ModelSpec, ensure_model

CACHED_MAX = 10_000  # Of models, and of producers. Past it all are looked up again.
WARNINGS_MAX = 20  # In each period. The rest are only counted.
_WARNING_PERIOD_S = 60
_IDLE_WAIT_S = 0.05
# No message is to blame for these, so the bridge stops and the broker keeps what it has.
_FATAL_CODES = ("forbidden", "model_failed")

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Routes:
    """Each name may hold {1}, {2}... for what the wildcards matched."""

    topics: list[str]
    model: str
    source: str | None
    reply: str

    def __post_init__(self) -> None:
        topics.check(self.topics, [self.model, self.source or "", self.reply])
        if not topics.is_publishable(self.reply):
            raise BadInput(f"--reply is {brief(self.reply)}; give a topic with no + or #")
        if any(topics.made_from(self.reply).fullmatch(topic) for topic in self.topics):
            raise BadInput(
                f"--reply {brief(self.reply)} could be any message's topic; make it longer"
            )


class Bridge:
    def __init__(
        self, broker: Broker, session: Session, routes: Routes, payloads: Payloads, spec: ModelSpec
    ) -> None:
        self.counts = Counter[str]()
        self._broker, self._session = broker, session
        self._routes, self._payloads, self._spec = routes, payloads, spec
        self._replies = topics.made_from(routes.reply)
        self._statuses: dict[str, Reply] = {}
        self._producers: dict[str, str] = {}  # By model, for messages that name none.
        self._last_seqs: dict[tuple[str, str], int] = {}
        self._warnings, self._warned_since = 0, monotonic()

    def run(self, is_stopping: Callable[[], bool]) -> None:
        while not is_stopping():
            delivery = self._broker.receive(0 if self._session.oldest else _IDLE_WAIT_S)
            if delivery is not None:
                self._forward(delivery)
            elif self._session.oldest:
                self._session.poll()
        self._session.flush()

    def _forward(self, delivery: Delivery) -> None:
        message, routes = delivery.message, self._routes
        levels = next(
            (m for t in routes.topics if (m := topics.wildcards(t, message.topic)) is not None),
            None,
        )
        if levels is None or message.retain or self._replies.fullmatch(message.topic):
            # The broker keeps old subscriptions, and each new one replays what is retained.
            self._skip(delivery, None)
            return
        model = topics.filled(routes.model, levels)
        try:
            request = {"model": model, "kind": self._spec.kind}
            if routes.source is not None:
                request["source"] = topics.filled(routes.source, levels)
            request |= self._payloads.request(bytes(message.payload))
        except BadInput as error:
            self._skip(delivery, error)
            return
        try:
            self._check_model(request)
            self._send(request, partial(self._on_reply, delivery, request, levels))
        except (Refused, *UNSENDABLE) as error:
            if error.code in _FATAL_CODES:
                raise
            self._skip(delivery, error)

    def _check_model(self, request: Request) -> None:
        model, y = request["model"], request.get("y")
        status = self._statuses.get(model)
        if status is None or (status["kind"] is None and y is not None):
            if len(self._statuses) >= CACHED_MAX:
                self._statuses.clear()
            status = self._statuses[model] = ensure_model(self._session, model, self._spec)
        is_whole = type(y) is int or (type(y) is float and y.is_integer())
        if is_whole and not (status["kind"] or self._spec.kind):
            raise BadInput(
                f"the first label of {brief(model)} is {brief(y)}, which could be a class or an "
                "amount; pass --kind classifier or --kind regressor"
            )

    def _send(self, request: Request, on_reply: OnReply) -> None:
        """Only a request whose sequence number follows the last one's may be in flight with it."""
        model = request["model"]
        if request["op"] == "predict":
            self._session.flush()
            on_reply(self._session.call(request, may_be_repeat=True))  # The broker may redeliver.
            return
        if len(self._last_seqs) >= CACHED_MAX:
            self._last_seqs.clear()
            self._producers.clear()
        if "producer" not in request:
            own = self._producers.setdefault(model, f"bridge-{os.urandom(12).hex()}")
            request |= {"producer": own, "seq": self._last_seqs.get((model, own), 0) + 1}
        key, seq = (model, request["producer"]), request["seq"]
        last = self._last_seqs.get(key)
        if last is not None and seq <= last + 1:
            self._session.send(request, on_reply=on_reply)
        else:
            self._session.flush()
            reply = self._session.call(request | {"allow_gap": True})
            if error_code(reply) == "unknown_producer":
                self._producers.pop(model, None)
                del request["producer"]
                self._send(request, on_reply)
                return
            on_reply(reply)
        self._last_seqs[key] = max(seq, last or 0)

    def _on_reply(
        self, delivery: Delivery, request: Request, levels: list[str], reply: Reply
    ) -> None:
        if not reply["ok"]:
            error = refusal_in(reply)
            if error.code in _FATAL_CODES:
                raise error
            if error.code in ("out_of_order", "unknown_producer"):
                raise BadInput(f"the service has lost count, so start the bridge again: {error}")
            self._warn(delivery, error)
        elif reply.get("duplicate"):
            self.counts["repeated"] += 1
        elif request["op"] in ("learn", "label"):
            self.counts["taught"] += 1
        else:
            self._publish(request, levels, reply)
        self._broker.acknowledge(delivery)

    def _publish(self, request: Request, levels: list[str], reply: Reply) -> None:
        self.counts["answered"] += 1
        echoed = {key: request[key] for key in ("model", "id", "source", "time") if key in request}
        answer = {key: value for key, value in reply.items() if key not in ("ok", "ref")}
        topic = topics.filled(self._routes.reply, levels, request["model"])
        if topics.is_publishable(topic):
            self._broker.publish(topic, msgspec.json.encode(echoed | answer))

    def _skip(self, delivery: Delivery, error: BadInput | None) -> None:
        self._session.flush()  # MQTT wants its acknowledgements in order.
        if error is not None:
            self._warn(delivery, error)
        self._broker.acknowledge(delivery)

    def _warn(self, delivery: Delivery, error: BadInput) -> None:
        self.counts["refused"] += 1
        if monotonic() - self._warned_since > _WARNING_PERIOD_S:
            self._warnings, self._warned_since = 0, monotonic()
        self._warnings += 1
        if self._warnings <= WARNINGS_MAX:
            log.warning("skipped a message on %s: %s", brief(delivery.message.topic), error)
        elif self._warnings == WARNINGS_MAX + 1:
            log.warning("more are being skipped; for a minute they are only counted")
