"""The outbox, which delivers the messages of MQTT or HTTP to many models over one session."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamcl.client.session import Producer, Request, Session
from streamcl.errors import BadInput
from streamcl.wire.refusals import Reply
from streamcl_adapters.model_queue import BATCH_ROWS_MIN, ModelQueue, pieces
from streamcl_adapters.provisioning import ModelSpec, ensure_model

MODELS_MAX = 10_000  # Past it, all are looked up again.
_COLUMNS = {"x": "xs", "y": "ys", "time": "times"}


class Message(NamedTuple):
    request: Request
    tag: Any
    """The adapter's own note of where it came from."""


Batch = list[Message]
"""Messages whose requests differ only in their `_COLUMNS`."""


@dataclass
class RemoteModel:
    """A model of the service, which is made if need be. It is the handler of a `ModelQueue`."""

    session: Session
    name: str
    spec: ModelSpec
    replies: list[tuple[Message, Reply]] = field(default_factory=list)
    generation: int | None = None
    """None until the model has been checked against the spec."""
    has_encoder: bool = False

    def resync(self) -> None:
        self.generation = None
        status = ensure_model(self.session, self.name, self.spec)
        self.generation = status["generation"]
        self.has_encoder = bool(status.get("options", {}).get("encoder"))

    def request(self, part: Batch) -> Request:
        rows = [_as_image(row) if self.has_encoder else row for row, _ in part]
        request = rows[0] | {"kind": self.spec.kind, "generation": self.generation}
        if len(rows) > 1:
            for name in _COLUMNS.keys() & request:
                request[_COLUMNS[name]] = [row[name] for row in rows]
                del request[name]
        return request

    def conclude(self, part: Batch, request: Request, reply: Reply) -> None:
        self.replies += ((message, reply) for message in part)


class Held(NamedTuple):
    """The messages of a model that takes nothing for now, or that is not as the spec says."""

    model: RemoteModel
    cause: BadInput
    messages: list[Message]
    producer: Producer
    """Has the first one's number. It may have been applied, so a resend must keep to that."""


class Outbox:
    """A `ModelQueue` for each model, so that no model waits for another."""

    def __init__(self, session: Session, spec: ModelSpec) -> None:
        self.replies: list[tuple[Message, Reply]] = []
        """Each final reply, until `take_replies`."""
        self._session, self._spec = session, spec
        self._queues: dict[str, tuple[RemoteModel, ModelQueue[Batch]]] = {}
        self._unflushed: set[str] = set()

    @property
    def is_flushed(self) -> bool:
        return not self._unflushed

    def send(self, batch: Batch) -> None:
        if (name := batch[0].request["model"]) not in self._queues:
            model = RemoteModel(self._session, name, self._spec, self.replies)
            self._queues[name] = model, ModelQueue(self._session, Producer(), model)
            self._queues[name][1].is_stale = True
        self._unflushed.add(name)
        queue = self._queues[name][1]
        queue.parts += [batch] if len(batch) >= BATCH_ROWS_MIN else pieces(batch, 1)
        queue.send()

    def flush(self) -> Iterator[Held]:
        """Wait for every reply, and hand back the messages that the models have not taken."""
        for name in self._unflushed:
            model, queue = self._queues[name]
            queue.flush()
            if cause := queue.failure or (queue.held and queue.held[0]):
                del self._queues[name]
                messages = [message for batch in queue.parts for message in batch]
                yield Held(model, cause, messages, queue.producer)
        self._unflushed.clear()
        if len(self._queues) > MODELS_MAX:
            self._queues.clear()

    def take_replies(self) -> list[tuple[Message, Reply]]:
        taken = self.replies.copy()
        self.replies.clear()
        return taken


def _as_image(request: Request) -> Request:
    """For a model with an encoder, a lone field holds the image, in base64."""
    x = request.get("x")
    if isinstance(x, dict) and len(x) == 1:
        return request | {"x": next(iter(x.values()))}
    return request
