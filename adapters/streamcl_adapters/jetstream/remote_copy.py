"""A warm start from a model on another shard: its owner is asked to export it."""

import asyncio
from time import monotonic

import msgspec

from streamcl.client.session import error_code, refusal_in
from streamcl.errors import brief
from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream.router import Router
from streamcl_adapters.jetstream.sessions import PendingRequest

FRESH_S = 5.0
"""How long a copy of the default base is used. It answers for every model not yet made."""
_TIMEOUT_S = 40.0  # Two shards that each copy from the other must not wait for ever.


class RemoteCopier:
    def __init__(self, router: Router, default_base: str | None) -> None:
        self._router = router
        self._default_base = default_base
        self._loop = asyncio.get_running_loop()
        self._default: tuple[float, bytes] | None = None
        self._refreshing = asyncio.Lock()

    def fetch(self, shard: int, model: str) -> bytes | None:
        """The model's archive, or None if it is this shard's own. It blocks the calling thread."""
        if self._router.layout.shard_of(model) == shard:
            return None
        work = self._export_default(model) if model == self._default_base else self._export(model)
        try:
            limited = asyncio.wait_for(work, _TIMEOUT_S)
            return asyncio.run_coroutine_threadsafe(limited, self._loop).result()
        except TimeoutError:
            raise Refused(f"model {brief(model)} is slow to copy; resend later", "busy") from None

    async def _export_default(self, model: str) -> bytes:
        async with self._refreshing:
            if self._default is None or monotonic() - self._default[0] > FRESH_S:
                archive = await self._export(model)
                self._default = monotonic(), archive
            return self._default[1]

    async def _export(self, model: str) -> bytes:
        content, transfer = bytearray(), None
        while True:
            request = {"op": "export", "transfer": transfer, "offset": len(content)}
            reply = await self._request(model, msgspec.msgpack.encode(request))
            fields = msgspec.msgpack.decode(reply)
            if fields["ok"]:
                content += fields["data"]
                transfer = fields["transfer"]
                if len(content) == fields["size"]:
                    return bytes(content)
            elif error_code(fields) == "unknown_transfer":  # Its shard has just moved.
                content, transfer = bytearray(), None
            else:
                raise refusal_in(fields)

    async def _request(self, model: str, frame: bytes) -> bytes:
        outcome: asyncio.Queue[bytes | Refused] = asyncio.Queue()
        pending = PendingRequest(b"", "admin", model, frame, outcome.put_nowait, monotonic())
        self._router.send(self._router.layout.shard_of(model), pending)
        if isinstance(reply := await outcome.get(), Refused):
            raise reply
        return reply
