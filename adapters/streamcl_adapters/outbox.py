"""The outbox, which delivers the messages of MQTT or HTTP to many models over one session."""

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
Replies = list[tuple[Message, Reply]]


class RemoteModel:
    """A model of the service, which is made if need be, and the queue of its messages."""

    def __init__(self, session: Session, name: str, spec: ModelSpec, replies: Replies) -> None:
        self.name = name
        self.generation: int | None = None
        """None until the model has been checked against the spec."""
        self.queue = ModelQueue[Batch](session, Producer(), self)
        self.queue.is_stale = True
        self._session, self._spec, self._replies = session, spec, replies
        self._has_encoder = False

    @property
    def unsent(self) -> list[Message]:
        """The first may have been applied, so a resend must keep to the queue's producer."""
        return [message for batch in self.queue.parts for message in batch]

    def resync(self) -> None:
        self.generation = None
        status = ensure_model(self._session, self.name, self._spec)
        self.generation = status["generation"]
        self._has_encoder = bool(status.get("options", {}).get("encoder"))

    def request(self, part: Batch) -> Request:
        rows = [_as_image(row) if self._has_encoder else row for row, _ in part]
        request = rows[0] | {"kind": self._spec.kind, "generation": self.generation}
        if len(rows) > 1:
            for name in _COLUMNS.keys() & request:
                request[_COLUMNS[name]] = [row[name] for row in rows]
                del request[name]
        return request

    def conclude(self, part: Batch, request: Request, reply: Reply) -> None:
        self._replies += ((message, reply) for message in part)


class Outbox:
    """A `ModelQueue` for each model, so that no model waits for another."""

    def __init__(self, session: Session, spec: ModelSpec) -> None:
        self._session, self._spec = session, spec
        self._models: dict[str, RemoteModel] = {}
        self._unflushed: set[RemoteModel] = set()
        self._replies: Replies = []

    @property
    def is_flushed(self) -> bool:
        return not self._unflushed

    def new_model(self, name: str) -> RemoteModel:
        return RemoteModel(self._session, name, self._spec, self._replies)

    def send(self, batch: Batch) -> None:
        name = batch[0].request["model"]
        model = self._models[name] = self._models.get(name) or self.new_model(name)
        self._unflushed.add(model)
        model.queue.parts += [batch] if len(batch) >= BATCH_ROWS_MIN else pieces(batch, 1)
        model.queue.send()

    def flush(self) -> dict[RemoteModel, BadInput]:
        """Wait for every reply. Hand over each model that has messages unsent, with the cause."""
        stopped = {}
        for model in self._unflushed:
            model.queue.flush()
            if cause := model.queue.failure or model.queue.held:
                stopped[self._models.pop(model.name)] = cause
        self._unflushed.clear()
        if len(self._models) > MODELS_MAX:
            self._models.clear()
        return stopped

    def take_replies(self) -> Replies:
        """The final replies that have come since the last call."""
        taken = self._replies.copy()
        self._replies.clear()
        return taken


def _as_image(request: Request) -> Request:
    """For a model with an encoder, a lone field holds the image, in base64."""
    x = request.get("x")
    if isinstance(x, dict) and len(x) == 1:
        return request | {"x": next(iter(x.values()))}
    return request
