"""Sends each request to the owner of its model's shard."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from time import monotonic

from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream import messages
from streamcl_adapters.jetstream.broker import Broker
from streamcl_adapters.jetstream.layout import Layout
from streamcl_adapters.jetstream.link import Errand, Link
from streamcl_adapters.jetstream.roster import Roster

STEER_S = 0.05


class Router:
    """Await `listen` once, and call `steer` every `STEER_S`. `clock` is the roster's."""

    def __init__(
        self, broker: Broker, layout: Layout, roster: Roster, clock: Callable[[], float]
    ) -> None:
        self.layout = layout
        self._broker = broker
        self._roster = roster
        self._clock = clock
        self._address = f"link.{os.urandom(8).hex()}"
        self._due: set[int] = set()
        self.links = [Link(n, broker.piece_bytes, self._post) for n in range(layout.shards)]

    async def listen(self, after: Callable[[], None] = lambda: None) -> None:
        """`after` is called whenever replies may have been passed on."""

        def hear(data: bytes, _: str) -> None:
            message = messages.decode_piece_or_hang_up(data)
            self.links[message.shard].hear(message)
            after()

        await self._broker.listen(self._address, hear)

    def send(self, shard: int, errand: Errand) -> None:
        """All that is sent in one turn of the event loop shares a parcel."""
        self.links[shard].add(errand)
        if not self._due:
            asyncio.get_running_loop().call_soon(self._flush)
        self._due.add(shard)

    async def ask(self, model: str, frame: bytes) -> bytes:
        """Send a request of the fleet's own. Returns its reply, or raises Refused."""
        outcome: asyncio.Future[bytes | Refused] = asyncio.get_running_loop().create_future()
        done = partial(_settle, outcome)
        self.send(
            self.layout.shard_of(model), Errand(b"", "admin", model, frame, done, monotonic())
        )
        if isinstance(reply := await outcome, Refused):
            raise reply
        return reply

    def steer(self) -> None:
        now, roster_now = monotonic(), self._clock()
        for shard, link in enumerate(self.links):
            owner = self._roster.owner(shard)
            is_overdue = owner is not None and self._roster.is_overdue(owner.worker, roster_now)
            link.steer(owner, is_overdue, now)

    def close(self, cause: Refused) -> None:
        for link in self.links:
            link.close(cause)

    def _flush(self) -> None:
        now = monotonic()
        while self._due:
            self.links[self._due.pop()].flush(now)

    def _post(self, worker: str, piece: bytes) -> None:
        self._broker.post(f"worker.{worker}", piece, self._address)


def _settle(outcome: asyncio.Future[bytes | Refused], reply: bytes | Refused) -> None:
    if not outcome.cancelled():
        outcome.set_result(reply)
