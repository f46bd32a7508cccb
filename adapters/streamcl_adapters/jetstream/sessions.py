"""The session protocol between a router and a shard's owner, with no I/O.

Calls go one way and replies the other, in batches. NATS delivers at most once and limits a
message's size, so a batch goes in numbered fragments. A missing number ends the session, as a
broken connection would.

Messages are encoded by position, so their tags and the order of their fields are the protocol.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from time import monotonic

import msgspec
from msgspec import Struct, structs

from streamcl.service.calls import Sender
from streamcl.wire import requests as wire
from streamcl.wire.codec import decode, is_packed
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import Role
from streamcl_adapters.jetstream.membership import Owner

HOLD_S = 30.0
"""How long a request may wait for its shard to have an owner."""
PROBE_S = 0.5
"""An empty batch this often, while replies are due, reveals the loss of the last fragment."""
_BATCH_BYTES = 2**18

SESSIONS_MAX = 1024
"""One for each gateway. Past this, the one that has been quiet for longest is reset."""

Publish = Callable[[str, bytes], None]


class ForwardedCall(Struct, array_like=True, gc=False):
    call_id: int
    peer: bytes
    role: Role | None
    model: str
    frame: bytes


class Fragment(Struct, array_like=True, tag="Piece", gc=False):
    shard: int
    epoch: int
    session: int
    number: int
    is_last: bool
    data: bytes


class Reset(Struct, array_like=True, tag="HangUp"):
    """The server ends a session."""

    shard: int
    session: int
    accepted: int | None
    """How many batches arrived, if that is known. No later one will ever be acted on."""


Answer = tuple[int, bytes]
"""A call's id, and its reply."""

_encode = msgspec.msgpack.Encoder().encode
decode_fragment = msgspec.msgpack.Decoder(Fragment).decode
decode_fragment_or_reset = msgspec.msgpack.Decoder(Fragment | Reset).decode
_decode_calls = msgspec.msgpack.Decoder(list[ForwardedCall]).decode
_decode_answers = msgspec.msgpack.Decoder(list[Answer]).decode


class _Gap(Exception):
    """A fragment was lost."""


class Framer:
    """Fragmentation and reassembly, at one end of one session."""

    def __init__(self, shard: int, epoch: int, session: int, fragment_bytes: int) -> None:
        self.session = session
        self.batches_out = self.batches_in = 0
        self._shard = shard
        self._epoch = epoch
        self._fragment_bytes = fragment_bytes
        self._fragments_out = self._fragments_in = 0
        self._received: list[bytes] = []

    def split(self, content: list[ForwardedCall] | list[Answer]) -> Iterator[bytes]:
        batch, size = _encode(content), self._fragment_bytes
        self.batches_out += 1
        for start in range(0, len(batch), size):
            data, is_last = batch[start : start + size], start + size >= len(batch)
            yield _encode(
                Fragment(self._shard, self._epoch, self.session, self._fragments_out, is_last, data)
            )
            self._fragments_out += 1

    def reassemble(self, fragment: Fragment) -> bytes | None:
        """The batch that this fragment completes, if it does."""
        if fragment.number != self._fragments_in:
            raise _Gap
        self._fragments_in += 1
        self._received.append(fragment.data)
        if not fragment.is_last:
            return None
        batch, self._received = b"".join(self._received), []
        self.batches_in += 1
        return batch


Done = Callable[[bytes | Refused], None]
"""Takes the worker's reply, or why there is none."""


class PendingRequest(Struct):
    peer: bytes
    role: Role | None
    model: str
    frame: bytes
    done: Done
    began: float
    batch: int = 0
    is_retry: bool = False
    """Whether a worker may have acted on it already."""


class ClientSession:
    """The way to one shard, whoever owns it. Every request that goes in gets exactly one reply.

    After a loss, a reset or a change of owner it reopens under a new session number, and retries
    the requests that are idempotent. `publish` sends a message to a worker.
    """

    def __init__(self, shard: int, fragment_bytes: int, publish: Publish) -> None:
        self.owner: Owner | None = None
        self._shard = shard
        self._fragment_bytes = fragment_bytes
        self._publish = publish
        self._waiting: deque[PendingRequest] = deque()
        self._sent: dict[int, PendingRequest] = {}
        self._framer: Framer | None = None
        self._is_open = False
        self._sent_at = 0.0
        self._numbers = count(1)

    def __len__(self) -> int:
        return len(self._waiting) + len(self._sent)

    def oldest(self) -> float | None:
        """When the oldest request with no reply came."""
        pending = next(iter(self._sent.values() or self._waiting), None)
        return None if pending is None else pending.began

    def add(self, pending: PendingRequest) -> None:
        self._waiting.append(pending)

    def update_route(self, owner: Owner | None, is_suspect: bool, now: float) -> None:
        """Call this often. A suspect worker has probably died, and gets nothing new."""
        if owner != self.owner:
            self._end_session(accepted=None)
            self.owner = owner
        self._is_open = owner is not None and not is_suspect
        self.flush(now)
        if self._sent and self._is_open and now - self._sent_at >= PROBE_S:
            self._send([], now)
        while self._waiting and now - self._waiting[0].began > HOLD_S:
            cause = f"no worker has served shard {self._shard} for {HOLD_S:g} s; resend later"
            self._waiting.popleft().done(Refused(cause, "busy"))

    def flush(self, now: float) -> None:
        while self._waiting and self._is_open:
            requests, size_bytes = [], 0
            while self._waiting and size_bytes < _BATCH_BYTES:
                requests.append(self._waiting.popleft())
                size_bytes += len(requests[-1].frame)
            self._send(requests, now)

    def receive(self, message: Fragment | Reset) -> None:
        if self._framer is None or message.session != self._framer.session:
            return
        if isinstance(message, Reset):
            self._end_session(message.accepted)
            return
        try:
            batch = self._framer.reassemble(message)
        except _Gap:
            self._end_session(accepted=None)
            return
        for call_id, reply in [] if batch is None else _decode_answers(batch):
            pending = self._sent.pop(call_id)
            if pending.is_retry and (frame := _without_held_ids(pending.frame, reply)):
                pending.frame, pending.is_retry = frame, False
                self._waiting.append(pending)
            else:
                pending.done(reply)

    def close(self, cause: Refused) -> None:
        """Refuse all that is left, with `cause` where that cannot mislead."""
        self._end_session(accepted=None)
        while self._waiting:
            self._waiting.popleft().done(cause)

    def _send(self, requests: list[PendingRequest], now: float) -> None:
        assert self.owner is not None
        if self._framer is None:
            number = next(self._numbers)
            self._framer = Framer(self._shard, self.owner.epoch, number, self._fragment_bytes)
        calls = []
        for pending in requests:
            call_id, pending.batch = next(self._numbers), self._framer.batches_out
            self._sent[call_id] = pending
            calls.append(
                ForwardedCall(call_id, pending.peer, pending.role, pending.model, pending.frame)
            )
        for fragment in self._framer.split(calls):
            self._publish(self.owner.worker, fragment)
        self._sent_at = now

    def _end_session(self, accepted: int | None) -> None:
        """Whatever is safe to send again goes back to the head of the queue, in its order."""
        sent, self._sent, self._framer, self._is_open = self._sent, {}, None, False
        retries = []
        for pending in sent.values():
            if accepted is not None and pending.batch >= accepted:
                retries.append(pending)
            elif _is_idempotent(decode(pending.frame)):
                pending.is_retry = True
                retries.append(pending)
            else:
                cause = (
                    "the worker failed with this request under way, so it may or may not have been "
                    'applied; give requests "producer" and "seq" to have them applied exactly once'
                )
                pending.done(Refused(cause, "unconfirmed"))
        self._waiting.extendleft(reversed(retries))


def _is_idempotent(request: wire.Request) -> bool:
    """Reads are, and so are changes with a sequence number."""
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


class _ServerSession(Struct):
    framer: Framer
    answers: list[Answer] = []


class ServerSessions:
    """The shard owner's side of its sessions, one for each client.

    `dispatch` takes each request, and `publish` sends a message to a client's address.
    """

    def __init__(
        self,
        shard: int,
        fragment_bytes: int,
        dispatch: Callable[[Sender, bytes, str], None],
        publish: Publish,
    ) -> None:
        self.is_open = True
        """Once False, it takes no more calls, and still answers those that it has."""
        self.unanswered: dict[int, float] = {}
        """When each call came, oldest first."""
        self._shard = shard
        self._fragment_bytes = fragment_bytes
        self._dispatch = dispatch
        self._publish = publish
        self._sessions: dict[str, _ServerSession] = {}
        self._due: set[str] = set()
        self._numbers = count()

    def receive(self, fragment: Fragment, address: str) -> None:
        session = self._sessions.get(address)
        if session is not None and fragment.session < session.framer.session:
            return
        if session is None or fragment.session > session.framer.session:
            if fragment.number > 0 or not self.is_open:
                reject(fragment, address, self._publish)
                return
            framer = Framer(self._shard, fragment.epoch, fragment.session, self._fragment_bytes)
            session = _ServerSession(framer)
        if not self.is_open:
            return
        self._sessions.pop(address, None)
        self._sessions[address] = session
        if len(self._sessions) > SESSIONS_MAX:
            self._reset(next(iter(self._sessions)))
        try:
            batch = session.framer.reassemble(fragment)
        except _Gap:
            self._reset(address)
            return
        if batch is not None:
            self._accept(session, address, _decode_calls(batch))

    def flush(self) -> None:
        """Send the replies that have gathered."""
        while self._due:
            address = self._due.pop()
            if (session := self._sessions.get(address)) is not None:
                answers, session.answers = session.answers, []
                for fragment in session.framer.split(answers):
                    self._publish(address, fragment)

    def close(self) -> None:
        """Reset every session. No reply that comes after this goes anywhere."""
        self.is_open = False
        for address in list(self._sessions):
            self._reset(address)

    def _accept(self, session: _ServerSession, address: str, calls: list[ForwardedCall]) -> None:
        if not calls:
            self._due.add(address)  # A probe.
        now, origin = monotonic(), address.encode()
        for call in calls:
            number = next(self._numbers)
            self.unanswered[number] = now
            reply = partial(self._reply, session, address, number, call.call_id)
            self._dispatch(Sender(origin + call.peer, call.role, reply), call.frame, call.model)

    def _reply(
        self, session: _ServerSession, address: str, number: int, call_id: int, body: bytes
    ) -> None:
        del self.unanswered[number]
        if self._sessions.get(address) is session:
            session.answers.append((call_id, body))
            self._due.add(address)

    def _reset(self, address: str) -> None:
        self.flush()
        framer = self._sessions.pop(address).framer
        self._publish(address, _encode(Reset(self._shard, framer.session, framer.batches_in)))


def reject(fragment: Fragment, address: str, publish: Publish) -> None:
    """Reset a session that is not open here. Only its first fragment shows that it never was."""
    accepted = 0 if fragment.number == 0 else None
    publish(address, _encode(Reset(fragment.shard, fragment.session, accepted)))
