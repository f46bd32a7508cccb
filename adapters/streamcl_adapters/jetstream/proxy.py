"""What a gateway has in place of the dispatcher: it forwards requests, with backpressure."""

from functools import partial
from importlib.metadata import version
from time import monotonic

import msgspec

from streamcl.errors import BadInput
from streamcl.service.auth import check_permitted
from streamcl.service.calls import Call, Sender
from streamcl.service.scheduler import REQUEST_BYTES, Admission
from streamcl.service.telemetry import Telemetry
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode, is_packed
from streamcl.wire.refusals import Refused, Reply, refusal
from streamcl_adapters.jetstream.router import Router
from streamcl_adapters.jetstream.sessions import Done, PendingRequest

BACKPRESSURE_BYTES = 4 * 2**20
"""With this much on its way through workers that keep up, senders are made to wait."""
_KEEPING_UP_S = 1.0
_MODELS = msgspec.msgpack.encode({"op": "models"})


class Proxy:
    """Routes by `request.model` alone, so it forwards a new kind of request as it stands."""

    def __init__(self, router: Router, telemetry: Telemetry) -> None:
        self._router = router
        self._telemetry = telemetry  # For the gateway's own refusals. Workers count theirs.
        self._version = version("streamcl")
        self._admission = Admission()
        self._shard_bytes = [0] * router.layout.shards

    def is_idle(self) -> bool:
        return self._admission.bytes == 0

    def has_backlog(self) -> bool:
        """Whether to read no more for now. A shard that is stuck must not hold up the others."""
        if self._admission.bytes < BACKPRESSURE_BYTES:
            return False
        since = monotonic() - _KEEPING_UP_S
        loads = zip(self._router.sessions, self._shard_bytes, strict=True)
        return (
            sum(size for session, size in loads if (session.oldest() or 0) > since)
            >= BACKPRESSURE_BYTES
        )

    def receive(self, sender: Sender, frame: bytes, model: str, problem: BadInput | None) -> None:
        request = decode(frame, model)
        bare = wire.Request(model=request.model, ref=request.ref)  # Its samples need not be held.
        call = Call(sender, bare, is_packed(frame), monotonic(), self._telemetry)
        try:
            if problem is not None:
                raise problem
            if sender.role != "admin":  # The worker checks again, knowing if the model exists.
                check_permitted(sender.role, request, has_model=True)
            if isinstance(request, wire.Invalid) and request.seq is None:
                raise Refused(request.message, request.code)
            if isinstance(request, wire.Ping):
                call.reply({"ok": True, "version": self._version})
                return
            self._admission.check(sender.peer)
        except BadInput as error:
            call.reply(refusal(error))
            return
        if isinstance(request, wire.Models):
            self._list_models(call)
        else:
            shard = self._router.layout.shard_of(request.model)
            self._send(shard, call, frame, partial(_forward, call))

    def _send(self, shard: int, call: Call, frame: bytes, then: Done) -> None:
        sender, size_bytes = call.sender, len(frame) + REQUEST_BYTES

        def count(more_bytes: int) -> None:
            self._admission.count(sender.peer, more_bytes)
            self._shard_bytes[shard] += more_bytes

        def done(outcome: bytes | Refused) -> None:
            count(-size_bytes)
            then(outcome)

        count(size_bytes)
        model = call.request.model
        self._router.send(
            shard, PendingRequest(sender.peer, sender.role, model, frame, done, call.began)
        )

    def _list_models(self, call: Call) -> None:
        """Ask every shard. A list that lacked some models would mislead, so one refusal is all."""
        replies: list[Reply] = []

        def gather(outcome: bytes | Refused) -> None:
            read = msgspec.msgpack.decode
            replies.append(refusal(outcome) if isinstance(outcome, Refused) else read(outcome))
            if len(replies) == self._router.layout.shards:
                models = [model for reply in replies for model in reply.get("models", ())]
                whole = {"ok": True, "models": sorted(models, key=lambda model: model["name"])}
                call.reply(next((reply for reply in replies if not reply["ok"]), whole))

        for shard in range(self._router.layout.shards):
            self._send(shard, call, _MODELS, gather)


def _forward(call: Call, outcome: bytes | Refused) -> None:
    if isinstance(outcome, Refused):
        call.reply(refusal(outcome))
    elif call.sender.reply is not None:
        call.sender.reply(outcome)
