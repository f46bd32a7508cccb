"""The owner's end of the links to one shard: calls come in, and replies go back. No I/O."""

from collections.abc import Callable
from functools import partial
from itertools import count
from time import monotonic

from msgspec import Struct

from streamcl.service.dispatcher import Sender
from streamcl_adapters.jetstream import messages
from streamcl_adapters.jetstream.messages import Answer, Gap, HangUp, Piece, Session

SESSIONS_MAX = 1024
"""One for each gateway. Past this, the one that has been quiet for longest is hung up on."""

Post = Callable[[str, bytes], None]


class _Caller(Struct):
    session: Session
    answers: list[Answer] = []


class Desk:
    """`receive` is the dispatcher's. `post` sends a message to a link's address."""

    def __init__(
        self,
        shard: int,
        piece_bytes: int,
        receive: Callable[[Sender, bytes, str], None],
        post: Post,
    ) -> None:
        self.is_open = True
        """Once False, it takes no more calls, and still answers those that it has."""
        self.unanswered: dict[int, float] = {}
        """When each call came, oldest first."""
        self._shard = shard
        self._piece_bytes = piece_bytes
        self._receive = receive
        self._post = post
        self._callers: dict[str, _Caller] = {}
        self._due: set[str] = set()
        self._numbers = count()

    def hear(self, piece: Piece, address: str) -> None:
        caller = self._callers.get(address)
        if caller is not None and piece.session < caller.session.number:
            return
        if caller is None or piece.session > caller.session.number:
            if piece.number > 0 or not self.is_open:
                turn_away(piece, address, self._post)
                return
            caller = _Caller(Session(self._shard, piece.epoch, piece.session, self._piece_bytes))
        if not self.is_open:
            return
        self._callers.pop(address, None)
        self._callers[address] = caller
        if len(self._callers) > SESSIONS_MAX:
            self._hang_up(next(iter(self._callers)))
        try:
            parcel = caller.session.join(piece)
        except Gap:
            self._hang_up(address)
            return
        if parcel is not None:
            self._take(caller, address, messages.decode_calls(parcel))

    def flush(self) -> None:
        """Send the replies that have gathered."""
        while self._due:
            address = self._due.pop()
            if (caller := self._callers.get(address)) is not None:
                answers, caller.answers = caller.answers, []
                for piece in caller.session.cut(answers):
                    self._post(address, piece)

    def close(self) -> None:
        """Hang up on all. No reply that comes after this goes anywhere."""
        self.is_open = False
        for address in list(self._callers):
            self._hang_up(address)

    def _take(self, caller: _Caller, address: str, calls: list[messages.Call]) -> None:
        if not calls:
            self._due.add(address)  # A probe.
        now, origin = monotonic(), address.encode()
        for call in calls:
            number = next(self._numbers)
            self.unanswered[number] = now
            reply = partial(self._answer, caller, address, number, call.ticket)
            self._receive(Sender(origin + call.peer, call.role, reply), call.frame, call.model)

    def _answer(self, caller: _Caller, address: str, number: int, ticket: int, body: bytes) -> None:
        del self.unanswered[number]
        if self._callers.get(address) is caller:
            caller.answers.append((ticket, body))
            self._due.add(address)

    def _hang_up(self, address: str) -> None:
        self.flush()
        session = self._callers.pop(address).session
        self._post(
            address, messages.encode(HangUp(self._shard, session.number, session.parcels_in))
        )


def turn_away(piece: Piece, address: str, post: Post) -> None:
    """Answer a piece of a session that is not open here. Only its first shows that it never was."""
    taken = 0 if piece.number == 0 else None
    post(address, messages.encode(HangUp(piece.shard, piece.session, taken)))
