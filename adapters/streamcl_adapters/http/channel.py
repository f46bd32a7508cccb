"""A channel, which carries one HTTP request at a time to the service."""

from streamcl.client.session import Producer, Request, Session
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.requests import DEFAULT_MODEL
from streamcl_adapters.outbox import MODELS_MAX, Outbox
from streamcl_adapters.provisioning import ModelSpec


def gives_up(request: Request, cause: Refused) -> bool:
    """The retry policy of a channel's session. The HTTP client hears of all but a brief refusal."""
    return cause.code != "busy"


class Channel:
    """A session that numbers each change, so that its own resends are applied once."""

    def __init__(self, session: Session, spec: ModelSpec) -> None:
        self.session, self.outbox = session, Outbox(session, spec)
        self.is_handed_over = False
        """Whether the writer has kept it, to wait for its replies."""
        self._producers: dict[str, Producer] = {}

    @property
    def is_idle(self) -> bool:
        return not self.is_handed_over and self.session.oldest is None and self.outbox.is_flushed

    def change(self, request: Request) -> Reply:
        """The reply comes once the change is stored. What the service lost count of goes again."""
        model = request.get("model", DEFAULT_MODEL)
        producer = self._producers.pop(model, None) or Producer()
        reply = self.session.call(dict(request), producer)
        if producer.rejection is None:
            if len(self._producers) >= MODELS_MAX:
                self._producers.clear()
            self._producers[model] = producer
            return reply
        seq, cause = producer.rejection
        return reply if cause.retry or seq == 1 else self.change(request)
