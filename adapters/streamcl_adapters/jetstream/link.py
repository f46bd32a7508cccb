"""The way to one shard, whoever owns it. Every request that goes in gets one reply. No I/O."""

from collections import deque
from collections.abc import Callable
from itertools import count

import msgspec
from msgspec import Struct, structs

from streamcl.service.roles import Role
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode, is_packed
from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream import messages
from streamcl_adapters.jetstream.messages import Call, Gap, HangUp, Piece, Session
from streamcl_adapters.jetstream.roster import Owner

HOLD_S = 30.0
"""How long a request may wait for its shard to have an owner."""
PROBE_S = 0.5
"""An empty parcel this often, while replies are due, shows up the loss of the last piece."""
_PARCEL_BYTES = 2**18

Done = Callable[[bytes | Refused], None]
"""Takes the worker's reply, or why there is none."""


class Errand(Struct):
    peer: bytes
    role: Role | None
    model: str
    frame: bytes
    done: Done
    began: float
    parcel: int = 0
    is_repeat: bool = False
    """Whether a worker may have acted on it already."""


class Link:
    """`post` sends a message to a worker."""

    def __init__(self, shard: int, piece_bytes: int, post: Callable[[str, bytes], None]) -> None:
        self.owner: Owner | None = None
        self._shard = shard
        self._piece_bytes = piece_bytes
        self._post = post
        self._waiting: deque[Errand] = deque()
        self._sent: dict[int, Errand] = {}
        self._session: Session | None = None
        self._is_open = False
        self._sent_at = 0.0
        self._numbers = count(1)

    def __len__(self) -> int:
        return len(self._waiting) + len(self._sent)

    def oldest(self) -> float | None:
        """When the oldest request with no reply came."""
        errand = next(iter(self._sent.values() or self._waiting), None)
        return None if errand is None else errand.began

    def add(self, errand: Errand) -> None:
        self._waiting.append(errand)

    def steer(self, owner: Owner | None, is_overdue: bool, now: float) -> None:
        """Call this often. A worker that is overdue gets nothing new: it has probably died."""
        if owner != self.owner:
            self._end_session(taken=None)
            self.owner = owner
        self._is_open = owner is not None and not is_overdue
        self.flush(now)
        if self._sent and self._is_open and now - self._sent_at >= PROBE_S:
            self._send([], now)
        while self._waiting and now - self._waiting[0].began > HOLD_S:
            cause = f"no worker has served shard {self._shard} for {HOLD_S:g} s; resend later"
            self._waiting.popleft().done(Refused(cause, "busy"))

    def flush(self, now: float) -> None:
        while self._waiting and self._is_open:
            errands, size_bytes = [], 0
            while self._waiting and size_bytes < _PARCEL_BYTES:
                errands.append(self._waiting.popleft())
                size_bytes += len(errands[-1].frame)
            self._send(errands, now)

    def hear(self, message: Piece | HangUp) -> None:
        if self._session is None or message.session != self._session.number:
            return
        if isinstance(message, HangUp):
            self._end_session(message.taken)
            return
        try:
            parcel = self._session.join(message)
        except Gap:
            self._end_session(taken=None)
            return
        for ticket, reply in [] if parcel is None else messages.decode_answers(parcel):
            errand = self._sent.pop(ticket)
            if errand.is_repeat and (frame := _without_held_ids(errand.frame, reply)):
                errand.frame, errand.is_repeat = frame, False
                self._waiting.append(errand)
            else:
                errand.done(reply)

    def close(self, cause: Refused) -> None:
        """Refuse all that is left, with `cause` where that cannot mislead."""
        self._end_session(taken=None)
        while self._waiting:
            self._waiting.popleft().done(cause)

    def _send(self, errands: list[Errand], now: float) -> None:
        assert self.owner is not None
        if self._session is None:
            number = next(self._numbers)
            self._session = Session(self._shard, self.owner.epoch, number, self._piece_bytes)
        calls = []
        for errand in errands:
            ticket, errand.parcel = next(self._numbers), self._session.parcels_out
            self._sent[ticket] = errand
            calls.append(Call(ticket, errand.peer, errand.role, errand.model, errand.frame))
        for piece in self._session.cut(calls):
            self._post(self.owner.worker, piece)
        self._sent_at = now

    def _end_session(self, taken: int | None) -> None:
        """Whatever is safe to send again goes back to the head of the queue, in its order."""
        sent, self._sent, self._session, self._is_open = self._sent, {}, None, False
        again = []
        for errand in sent.values():
            if taken is not None and errand.parcel >= taken:
                again.append(errand)
            elif _is_repeatable(decode(errand.frame)):
                errand.is_repeat = True
                again.append(errand)
            else:
                cause = (
                    "the worker failed with this request under way, so it may or may not have been "
                    'applied; give requests "producer" and "seq" to have them applied exactly once'
                )
                errand.done(Refused(cause, "unconfirmed"))
        self._waiting.extendleft(reversed(again))


def _is_repeatable(request: wire.Request) -> bool:
    if isinstance(request, wire.Change) and not isinstance(request, wire.Invalid):
        return request.seq is not None
    return True


def _without_held_ids(frame: bytes, reply: bytes) -> bytes | None:
    """If a prediction's first sending got through, its ids are held and only its answer is due."""
    if b"duplicate_id" not in reply:
        return None
    codec = msgspec.msgpack if is_packed(frame) else msgspec.json
    request, error = decode(frame), codec.decode(reply).get("error", {})
    if not isinstance(request, wire.Predict) or error.get("code") != "duplicate_id":
        return None
    encoded: bytes = codec.encode(structs.replace(request, id=None, ids=None))
    return encoded
