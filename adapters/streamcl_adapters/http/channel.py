"""A channel, which carries one HTTP request at a time to the service."""

from collections.abc import Callable
from functools import partial

from streamcl.client.session import REJECTION_CODES, OnReply, Producer, Request, Session, error_code
from streamcl.errors import BadInput
from streamcl.wire.refusals import PASSING_CODES, Refused, Reply
from streamcl.wire.requests import DEFAULT_MODEL, OPS, Change
from streamcl_adapters.forwarder import MODELS_MAX


def gives_up(request: Request, cause: Refused) -> bool:
    """The retry policy of a channel's session. The HTTP client hears of all but a brief refusal."""
    return cause.code != "busy"


class Channel:
    """A session that numbers each change, so that its own resends are applied once."""

    def __init__(self, connect: Callable[[], Session]) -> None:
        self._connect = connect
        self._producers: dict[str, Producer] = {}
        self.session = connect()

    def send(self, request: Request, on_reply: OnReply) -> None:
        """Start a request. The reply to a change comes only once the change is stored."""
        model, producer = request.get("model", DEFAULT_MODEL), None
        if not isinstance(model, str) or not isinstance(request.get("producer"), str | None):
            raise BadInput("'model' and 'producer' must be strings")
        if (request.get("producer") is None) != (request.get("seq") is None):
            raise BadInput("'producer' and 'seq' go together; give both, or neither")
        if request["op"] == "observe":
            request["durable"] = True
        if request.get("seq") is None and issubclass(OPS[request["op"]], Change):
            if len(self._producers) >= MODELS_MAX and self.session.oldest is None:
                self._producers.clear()
            producer = self._producers.get(model) or self._producers.setdefault(model, Producer())
            on_reply = partial(self._replied, producer, producer.next_seq, dict(request), on_reply)
        self.session.send(request, producer, on_reply)

    def abandon(self) -> None:
        """Discard whatever is in flight, which must not run after its client has been refused."""
        if self.session.oldest is not None:
            self.session.close()
            self.session, self._producers = self._connect(), {}

    def _replied(
        self, sender: Producer, seq: int, request: Request, on_reply: OnReply, reply: Reply
    ) -> None:
        """Resend under a new name what was refused for its number, unless it had a new one."""
        model, code = request.get("model", DEFAULT_MODEL), error_code(reply)
        if code in REJECTION_CODES and self._producers.get(model) is sender:
            del self._producers[model]  # Its numbers now have a gap.
        if code in REJECTION_CODES and code not in PASSING_CODES and seq > 1:
            self.send(request, on_reply)
        else:
            on_reply(reply)
