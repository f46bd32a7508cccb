"""What a gateway has in place of the dispatcher: it forwards requests, with backpressure."""

from collections import Counter
from functools import partial
from importlib.metadata import version
from time import monotonic

import msgspec

from streamcl.errors import BadInput, brief
from streamcl.service.auth import check_permitted
from streamcl.service.dispatcher import Sender
from streamcl.service.scheduler import PEER_BYTES_MAX, QUEUED_BYTES_MAX
from streamcl.service.telemetry import ThrottledLog
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode, encode, is_packed
from streamcl.wire.refusals import CODES, Refused, Reply, refusal
from streamcl_adapters.jetstream.router import Router
from streamcl_adapters.jetstream.sessions import Done, PendingRequest

BACKPRESSURE_BYTES = 4 * 2**20
"""With this much on its way through workers that keep up, senders are made to wait."""
_KEEPING_UP_S = 1.0
_OVERHEAD_BYTES = 2048  # About what a request takes here and at its worker, apart from its message.
_MODELS = msgspec.msgpack.encode({"op": "models"})


class _Origin(msgspec.Struct, gc=False):
    sender: Sender
    model: str
    ref: object
    packed: bool


class Proxy:
    """Routes by `request.model` alone, so it forwards a new kind of request as it stands."""

    def __init__(self, router: Router) -> None:
        self.rejected = dict.fromkeys(CODES, 0)
        """The refusals that are the gateway's own. Workers count theirs."""
        self._router = router
        self._warnings = ThrottledLog()
        self._version = version("streamcl")
        self._bytes = 0
        self._peer_bytes: Counter[bytes] = Counter()
        self._shard_bytes = [0] * router.layout.shards

    def is_idle(self) -> bool:
        return self._bytes == 0

    def has_backlog(self) -> bool:
        """Whether to read no more for now. A shard that is stuck must not hold up the others."""
        if self._bytes < BACKPRESSURE_BYTES:
            return False
        since = monotonic() - _KEEPING_UP_S
        loads = zip(self._router.sessions, self._shard_bytes, strict=True)
        return (
            sum(size for session, size in loads if (session.oldest() or 0) > since)
            >= BACKPRESSURE_BYTES
        )

    def receive(self, sender: Sender, frame: bytes, model: str = wire.DEFAULT_MODEL) -> None:
        request = decode(frame, model)
        origin = _Origin(sender, request.model, request.ref, is_packed(frame))
        try:
            if sender.role != "admin":  # The worker checks again, knowing if the model exists.
                check_permitted(sender.role, request, has_model=True)
            if isinstance(request, wire.Invalid) and request.seq is None:
                raise Refused(request.message, request.code)
            if isinstance(request, wire.Ping):
                self._reply(origin, {"ok": True, "version": self._version})
                return
            self._check_room(sender.peer)
        except BadInput as error:
            self._reply(origin, refusal(error))
            return
        if isinstance(request, wire.Models):
            self._list_models(origin)
        else:
            shard = self._router.layout.shard_of(request.model)
            self._send(shard, origin, frame, partial(self._forward_reply, origin))

    def turn_away(self, sender: Sender, frame: bytes, error: BadInput) -> None:
        request = decode(frame)
        self._reply(_Origin(sender, request.model, request.ref, is_packed(frame)), refusal(error))

    def _check_room(self, peer: bytes) -> None:
        """As on one node, a peer with nothing under way gets in even when all is full."""
        held = self._peer_bytes[peer]
        if held >= PEER_BYTES_MAX or self._bytes >= QUEUED_BYTES_MAX * (1 if held else 2):
            raise Refused("too many requests are waiting; await replies, then resend", "busy")

    def _send(self, shard: int, origin: _Origin, frame: bytes, then: Done) -> None:
        peer, size_bytes = origin.sender.peer, len(frame) + _OVERHEAD_BYTES

        def done(outcome: bytes | Refused) -> None:
            self._count(shard, peer, -size_bytes)
            then(outcome)

        self._count(shard, peer, size_bytes)
        pending = PendingRequest(peer, origin.sender.role, origin.model, frame, done, monotonic())
        self._router.send(shard, pending)

    def _count(self, shard: int, peer: bytes, more_bytes: int) -> None:
        self._bytes += more_bytes
        self._shard_bytes[shard] += more_bytes
        if held := self._peer_bytes.pop(peer, 0) + more_bytes:
            self._peer_bytes[peer] = held

    def _forward_reply(self, origin: _Origin, outcome: bytes | Refused) -> None:
        if isinstance(outcome, Refused):
            self._reply(origin, refusal(outcome))
        elif origin.sender.reply is not None:
            origin.sender.reply(outcome)

    def _list_models(self, origin: _Origin) -> None:
        """Ask every shard. A list that lacked some models would mislead, so one refusal is all."""
        replies: list[Reply] = []

        def gather(outcome: bytes | Refused) -> None:
            read = msgspec.msgpack.decode
            replies.append(refusal(outcome) if isinstance(outcome, Refused) else read(outcome))
            if len(replies) == self._router.layout.shards:
                models = [model for reply in replies for model in reply.get("models", ())]
                whole = {"ok": True, "models": sorted(models, key=lambda model: model["name"])}
                self._reply(origin, next((reply for reply in replies if not reply["ok"]), whole))

        for shard in range(self._router.layout.shards):
            self._send(shard, origin, _MODELS, gather)

    def _reply(self, origin: _Origin, reply: Reply) -> None:
        if origin.ref is not None:
            reply["ref"] = origin.ref
        if not reply["ok"]:
            code, message = reply["error"]["code"], reply["error"]["message"]
            self.rejected[code] = self.rejected.get(code, 0) + 1
            line = "model %s: refused (%s): %s"
            self._warnings.warn(code, line, brief(origin.model), code, message)
        if origin.sender.reply is not None:
            origin.sender.reply(encode(reply, origin.packed))
