"""Takes each message to the service, and acknowledges it only once the service has."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic

import msgspec

from streamcl.errors import BadInput, brief
from streamcl.wire.refusals import Refused, Reply
from streamcl_adapters.mqtt import topics
from streamcl_adapters.mqtt.broker import Broker, Delivery
from streamcl_adapters.mqtt.payloads import Payloads
from streamcl_adapters.service.models import Wanted, prepared
from streamcl_adapters.service.pipeline import Pipeline, Request, Unsendable, refusal_in

REMEMBERED_MAX = 10_000  # Of models, and of producers. Past it all are looked up again.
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
        self, broker: Broker, pipeline: Pipeline, routes: Routes, payloads: Payloads, wanted: Wanted
    ) -> None:
        self.counts = Counter[str]()
        self._broker, self._pipeline = broker, pipeline
        self._routes, self._payloads, self._wanted = routes, payloads, wanted
        self._replies = topics.made_from(routes.reply)
        self._statuses: dict[str, Reply] = {}
        self._own: dict[str, str] = {}  # The bridge's producer for each model.
        self._last_seqs: dict[tuple[str, str], int] = {}
        self._warnings, self._warned_since = 0, monotonic()

    def run(self, is_stopping: Callable[[], bool]) -> None:
        while not is_stopping():
            delivery = self._broker.receive(0 if self._pipeline else _IDLE_WAIT_S)
            if delivery is not None:
                self._forward(delivery)
            elif self._pipeline:
                self._pipeline.advance()
        self._pipeline.drain()

    def _forward(self, delivery: Delivery) -> None:
        message, routes = delivery.message, self._routes
        levels = next(
            (m for t in routes.topics if (m := topics.wildcards(t, message.topic)) is not None),
            None,
        )
        if levels is None or message.retain or self._replies.fullmatch(message.topic):
            # A session keeps old subscriptions, and each new one replays what is retained.
            self._drop(delivery, None)
            return
        model = topics.filled(routes.model, levels)
        try:
            request = {"model": model, "kind": self._wanted.kind}
            if routes.source is not None:
                request["source"] = topics.filled(routes.source, levels)
            request |= self._payloads.request(bytes(message.payload))
        except BadInput as error:
            self._drop(delivery, error)
            return
        try:
            self._prepare(request)
            self._send(request, partial(self._settle, delivery, request, levels))
        except (Refused, Unsendable) as error:
            if error.code in _FATAL_CODES:
                raise
            self._drop(delivery, error)

    def _prepare(self, request: Request) -> None:
        model, y = request["model"], request.get("y")
        status = self._statuses.get(model)
        if status is None or (status["kind"] is None and y is not None):
            if len(self._statuses) >= REMEMBERED_MAX:
                self._statuses.clear()
            status = self._statuses[model] = prepared(self._pipeline, model, self._wanted)
        is_whole = type(y) is int or (type(y) is float and y.is_integer())
        if is_whole and not (status["kind"] or self._wanted.kind):
            raise BadInput(
                f"the first label of {brief(model)} is {brief(y)}, which could be a class or an "
                "amount; pass --kind classifier or --kind regressor"
            )

    def _send(self, request: Request, settle: Callable[[Reply], None]) -> None:
        """Only a request whose number follows the last one's may overlap it."""
        model = request["model"]
        if request["op"] == "predict":
            reply = self._pipeline.call(request)
            if not reply["ok"] and reply["error"]["code"] == "duplicate_id":  # It came twice.
                reply = self._pipeline.call(request | {"id": None})
            settle(reply)
            return
        if len(self._last_seqs) >= REMEMBERED_MAX:
            self._last_seqs.clear()
            self._own.clear()
        if "producer" not in request:
            own = self._own.setdefault(model, f"bridge-{os.urandom(12).hex()}")
            request |= {"producer": own, "seq": self._last_seqs.get((model, own), 0) + 1}
        key, seq = (model, request["producer"]), request["seq"]
        last = self._last_seqs.get(key)
        if last is not None and seq <= last + 1:
            self._pipeline.send(request, settle)
        else:
            reply = self._pipeline.call(request | {"allow_gap": True})
            if not reply["ok"] and reply["error"]["code"] == "unknown_producer":
                self._own.pop(model, None)
                del request["producer"]
                self._send(request, settle)
                return
            settle(reply)
        self._last_seqs[key] = max(seq, last or 0)

    def _settle(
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
            self._answer(request, levels, reply)
        self._broker.acknowledge(delivery)

    def _answer(self, request: Request, levels: list[str], reply: Reply) -> None:
        self.counts["answered"] += 1
        echoed = {key: request[key] for key in ("model", "id", "source", "time") if key in request}
        answer = {key: value for key, value in reply.items() if key not in ("ok", "ref")}
        topic = topics.filled(self._routes.reply, levels, request["model"])
        if topics.is_publishable(topic):
            self._broker.publish(topic, msgspec.json.encode(echoed | answer))

    def _drop(self, delivery: Delivery, error: BadInput | None) -> None:
        self._pipeline.drain()  # MQTT wants its acknowledgements in order.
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
