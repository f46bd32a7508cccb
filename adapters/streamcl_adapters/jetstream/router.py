"""Sends each request to the owner of its model's shard."""

import asyncio
import os
from collections.abc import Callable
from time import monotonic

from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream.connection import Connection
from streamcl_adapters.jetstream.layout import REPLY_SUBJECT, WORKER_SUBJECT, FleetLayout
from streamcl_adapters.jetstream.membership import Membership
from streamcl_adapters.jetstream.sessions import (
    ClientSession,
    PendingRequest,
    decode_fragment_or_reset,
)

ROUTE_UPDATE_S = 0.05


class Router:
    """Await `subscribe` once, and call `update_routes` every `ROUTE_UPDATE_S`."""

    def __init__(self, connection: Connection, layout: FleetLayout) -> None:
        self.layout = layout
        self._connection = connection
        self._address = REPLY_SUBJECT.format(router=os.urandom(8).hex())
        self._due: set[int] = set()
        self.sessions = [
            ClientSession(n, connection.fragment_bytes, self._publish) for n in range(layout.shards)
        ]

    async def subscribe(self, after: Callable[[], None] = lambda: None) -> None:
        """`after` is called whenever replies may have been passed on."""

        def receive(data: bytes, _: str) -> None:
            message = decode_fragment_or_reset(data)
            self.sessions[message.shard].receive(message)
            after()

        await self._connection.subscribe(self._address, receive)

    def send(self, shard: int, pending: PendingRequest) -> None:
        """All that is sent in one turn of the event loop shares a batch."""
        self.sessions[shard].add(pending)
        if not self._due:
            asyncio.get_running_loop().call_soon(self._flush)
        self._due.add(shard)

    def update_routes(self, membership: Membership, membership_now: float) -> None:
        """`membership_now` is by the clock with which its heartbeats were recorded."""
        now = monotonic()
        for shard, session in enumerate(self.sessions):
            owner = membership.owner(shard)
            is_suspect = owner is not None and membership.is_suspect(owner.worker, membership_now)
            session.update_route(owner, is_suspect, now)

    def close(self, cause: Refused) -> None:
        for session in self.sessions:
            session.close(cause)

    def _flush(self) -> None:
        now = monotonic()
        while self._due:
            self.sessions[self._due.pop()].flush(now)

    def _publish(self, worker: str, fragment: bytes) -> None:
        self._connection.publish(WORKER_SUBJECT.format(worker=worker), fragment, self._address)
