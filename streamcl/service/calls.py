"""A request's sender and the way back to it, on a node and in a gateway alike."""

from collections.abc import Callable
from time import monotonic

from msgspec import Struct

from streamcl.service.core.operations import failure
from streamcl.service.telemetry import Telemetry
from streamcl.wire.codec import encode
from streamcl.wire.refusals import Refused, Reply, refusal
from streamcl.wire.requests import Request, Role


class Sender(Struct, gc=False):
    peer: bytes
    role: Role | None
    reply: Callable[[bytes], None] | None
    """None on an input that has no way back."""


class Call(Struct, gc=False):
    sender: Sender
    request: Request
    packed: bool
    began: float
    telemetry: Telemetry

    def reply(self, reply: Reply, lost: Refused | None = None) -> None:
        """Send the reply, or with `lost` why the writes that it awaited are not durable."""
        request = self.request
        if lost is not None:
            reply = refusal(lost)
        if request.ref is not None:
            reply["ref"] = request.ref
        if not reply["ok"]:
            self.telemetry.refused(request.model, reply["error"]["code"], reply["error"]["message"])
        if self.sender.reply is not None:
            try:
                body = encode(reply, self.packed)
            except (TypeError, ValueError, OverflowError) as error:
                body = encode(failure(request, error) | {"ref": request.ref}, self.packed)
            self.sender.reply(body)
        self.telemetry.answered(type(request), monotonic() - self.began)
