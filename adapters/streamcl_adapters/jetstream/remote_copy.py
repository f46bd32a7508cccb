"""A warm start from a model on another shard: its owner is asked to export it."""

import asyncio
import threading
from queue import Empty, SimpleQueue
from time import monotonic

import msgspec

from streamcl.client.session import Request, accepted, error_code
from streamcl.errors import brief
from streamcl.wire.refusals import Refused, Reply
from streamcl_adapters.jetstream.router import Router
from streamcl_adapters.jetstream.sessions import PendingRequest

FRESH_S = 5.0
"""How long a copy of the default base is used. It answers for every model not yet made."""
_TIMEOUT_S = 40.0  # Two shards that each copy from the other must not wait for ever.


class RemoteCopier:
    """Its methods are for the dispatchers' threads, which block while the loop does the I/O."""

    def __init__(self, router: Router, default_base: str | None) -> None:
        self._router = router
        self._default_base = default_base
        self._loop = asyncio.get_running_loop()
        self._default: tuple[float, bytes] | None = None
        self._refreshing = threading.Lock()

    def fetch(self, shard: int, model: str) -> bytes | None:
        """The model's archive, or None if it is this shard's own."""
        if self._router.layout.shard_of(model) == shard:
            return None
        if model != self._default_base:
            return self._export(model)
        with self._refreshing:
            if self._default is None or monotonic() - self._default[0] > FRESH_S:
                archive = self._export(model)
                self._default = monotonic(), archive
            return self._default[1]

    def _export(self, model: str) -> bytes:
        content, transfer = bytearray(), None
        while True:
            reply = self._ask(model, {"op": "export", "transfer": transfer, "offset": len(content)})
            if error_code(reply) == "unknown_transfer":  # Its shard has just moved.
                return self._export(model)
            content += accepted(reply)["data"]
            transfer = reply["transfer"]
            if len(content) == reply["size"]:
                return bytes(content)

    def _ask(self, model: str, request: Request) -> Reply:
        outcomes, frame = SimpleQueue[bytes | Refused](), msgspec.msgpack.encode(request)
        pending = PendingRequest(b"", "admin", model, frame, outcomes.put, monotonic())
        shard = self._router.layout.shard_of(model)
        self._loop.call_soon_threadsafe(self._router.send, shard, pending)
        try:
            outcome = outcomes.get(timeout=_TIMEOUT_S)
        except Empty:
            raise Refused(f"model {brief(model)} is slow to copy; resend later", "busy") from None
        if isinstance(outcome, Refused):
            raise outcome
        return msgspec.msgpack.decode(outcome, type=Reply)
