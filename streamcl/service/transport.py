"""The service's ZeroMQ sockets: requests in, replies and events out, with backpressure on both."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from time import monotonic
from typing import Any, Protocol

import msgspec
import zmq

from streamcl.errors import BadInput, BadOption, OverLimit, brief
from streamcl.service.auth import Authenticator
from streamcl.service.calls import Sender
from streamcl.service.config import Config
from streamcl.service.endpoints import bind
from streamcl.service.telemetry import ThrottledLog
from streamcl.wire.requests import DEFAULT_MODEL, MESSAGE_BYTES_MAX, NAME_CHARACTERS_MAX

ENVELOPE_FRAMES_MAX = 16
ENVELOPE_FRAME_BYTES_MAX = 512
_BURST_BYTES = 2**16
_MESSAGE_BYTES = 256  # So that a burst of tiny messages ends too.
_KEYS_S = 0.25  # How often the clients file is read.

PEER_BYTES_MAX = 16 * 2**20
HELD_BYTES_MAX = 64 * 2**20
"""Replies wait here for a peer that is slow to read. Past either limit a new one is dropped."""
_REPLY_BYTES = 256  # About what a held reply takes, apart from its frames.

_DONTWAIT, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)

_OPTIONS = {
    zmq.LINGER: 1000,  # Milliseconds for the last replies to leave.
    zmq.RCVHWM: 256,
    zmq.SNDHWM: 256,
    # ZeroMQ hangs up on a larger frame without a word. Up to here, the sender is told why not.
    zmq.MAXMSGSIZE: 4 * MESSAGE_BYTES_MAX,
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 60,
    zmq.TCP_KEEPALIVE_INTVL: 10,
}

Socket = zmq.Socket[bytes]


class Outbox:
    """The way out for replies. It never blocks, nor drops one in silence as ROUTER would."""

    def __init__(self, router: Socket) -> None:
        self.held: dict[bytes, deque[list[bytes]]] = {}
        self._send = partial(zmq.backend.Socket.send, router)  # It skips a wrapper in Python.
        self._peer_bytes: dict[bytes, int] = {}
        self._warnings = ThrottledLog()

    def post(self, envelope: list[bytes], body: bytes) -> None:
        peer = envelope[0]
        if peer not in self.held and self._try(envelope, body):
            return
        held_bytes = self._peer_bytes.get(peer, 0)
        if held_bytes >= PEER_BYTES_MAX or sum(self._peer_bytes.values()) >= HELD_BYTES_MAX:
            self._warnings.warn("unread", "dropped a reply to a client that is not reading")
            return
        frames = [*envelope, body]
        self.held.setdefault(peer, deque()).append(frames)
        self._peer_bytes[peer] = held_bytes + _size(frames)

    def retry(self) -> None:
        for peer, replies in list(self.held.items()):
            while replies and self._try(replies[0][:-1], replies[0][-1]):
                self._peer_bytes[peer] -= _size(replies.popleft())
            if not replies:
                del self.held[peer], self._peer_bytes[peer]

    def _try(self, envelope: list[bytes], body: bytes) -> bool:
        """Whether the reply is done with: sent, or its peer gone."""
        try:
            for frame in envelope:
                self._send(frame, _MORE)
            self._send(body, _DONTWAIT)
        except zmq.Again:
            return False
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
        return True


def _size(frames: list[bytes]) -> int:
    return _REPLY_BYTES + sum(map(len, frames))


class Receiver(Protocol):
    """Whoever takes the requests: a dispatcher, or a gateway that passes them on."""

    def receive(
        self, sender: Sender, frame: bytes, model: str, problem: BadInput | None
    ) -> None: ...

    def has_backlog(self) -> bool: ...


class Inbox:
    """The reader of one socket: a ROUTER or, with no outbox, an input that gets no replies."""

    def __init__(
        self,
        socket: Socket,
        dispatcher: Receiver,
        auth: Authenticator | None,
        outbox: Outbox | None,
    ) -> None:
        self._receive = socket.recv
        self._name = repr(socket).encode()  # To the queues, all its senders are one peer.
        self._dispatcher = dispatcher
        self._auth = auth
        self._outbox = outbox

    def read(self) -> None:
        """Take one message, and a burst more if it gave an idle service work to do.

        Small requests go faster in runs. Reading no more while there is a backlog leaves a flood
        waiting in ZeroMQ's queues, which is backpressure on its sender.
        """
        was_idle = not self._dispatcher.has_backlog()
        taken_bytes = self._read_one()
        if was_idle and self._dispatcher.has_backlog():
            try:
                while taken_bytes < _BURST_BYTES:
                    taken_bytes += self._read_one()
            except zmq.Again:
                return

    def _read_one(self) -> int:
        # A ROUTER's first frame is the peer's name. It is much quicker to receive as bytes.
        envelope = [] if self._outbox is None else [self._receive(_DONTWAIT)]
        problem = None
        while (last := self._receive(_DONTWAIT, copy=False)).more:
            if len(envelope) > ENVELOPE_FRAMES_MAX or len(last) > ENVELOPE_FRAME_BYTES_MAX:
                problem = (
                    f"too much comes before the request; send at most {ENVELOPE_FRAMES_MAX} frames "
                    f"of {ENVELOPE_FRAME_BYTES_MAX} bytes, and the request as the last frame"
                )
            elif problem is None:
                envelope.append(last.bytes)
        frame, model = last.bytes, DEFAULT_MODEL
        role = "admin" if self._auth is None else self._auth.role(last)
        if self._outbox is not None:
            sender = Sender(envelope[0], role, partial(self._outbox.post, envelope))
        else:
            sender = Sender(self._name, role, None)
            model = b"".join(envelope[:1]).decode(errors="replace") or DEFAULT_MODEL
            if len(model) > NAME_CHARACTERS_MAX:
                problem = f"a topic names a model, so keep it to {NAME_CHARACTERS_MAX} characters"
                model = DEFAULT_MODEL
        self._dispatcher.receive(sender, frame, model, OverLimit(problem) if problem else None)
        return len(frame) + _MESSAGE_BYTES


class Transport:
    """The sockets that the config asks for, bound. They close with `stack`."""

    def __init__(self, config: Config, stack: ExitStack) -> None:
        self.bound: dict[str, str] = {}
        """The endpoint of each socket, by the name of its setting."""
        self._stack = stack
        self._context: zmq.Context[Socket] = zmq.Context()
        stack.callback(self._context.destroy)
        self._auth = (
            None if config.security is None else Authenticator(self._context, config.security)
        )
        self._router = self._open(zmq.ROUTER, "listen", config.listen)
        self._router.set(zmq.ROUTER_MANDATORY, 1)
        self.outbox = Outbox(self._router)
        self._inputs = [] if config.pull is None else [self._open(zmq.PULL, "pull", config.pull)]
        if config.sub is not None or config.sub_connect:
            self._inputs.append(self._subscribe(config))
        self._events = (
            None if config.events is None else self._open(zmq.PUB, "events", config.events)
        )
        self._admitted = set() if self._auth is None else self._auth.keys()
        self._is_events_bound = True
        self._keys_at = 0.0

    def readers(self, dispatcher: Receiver) -> dict[Socket, Callable[[], None]]:
        """What to call when each socket is readable."""
        readers: dict[Socket, Callable[[], None]] = {
            self._router: Inbox(self._router, dispatcher, self._auth, self.outbox).read
        }
        for socket in self._inputs:
            readers[socket] = Inbox(socket, dispatcher, self._auth, None).read
        if self._auth is not None:
            readers[self._auth.socket] = self._auth.admit
        return readers

    def publish(self, event: dict[str, Any]) -> None:
        if self._events is not None:
            self._events.send_multipart([event["model"].encode(), msgspec.json.encode(event)])

    def enforce_revocations(self) -> None:
        """Make all subscribers reconnect if a key is revoked, as they send nothing to check."""
        if self._auth is None or monotonic() < self._keys_at:
            return
        self._keys_at = monotonic() + _KEYS_S
        self._auth.refresh()
        is_revoked = not self._admitted <= self._auth.keys()
        self._admitted = self._auth.keys()
        if self._events is not None and not self._is_events_bound:
            with suppress(zmq.ZMQError):  # The port is not free yet; the next call tries again.
                self._events.bind(self.bound["events"])
                self._is_events_bound = True
        elif self._events is not None and is_revoked:
            self._events.unbind(self.bound["events"])
            self._is_events_bound = False

    def _open(self, kind: int, name: str, endpoint: str | None) -> Socket:
        socket = self._context.socket(kind)
        for option, value in _OPTIONS.items():
            socket.set(option, value)
        if self._auth is not None:
            self._auth.guard(socket)
        if endpoint is not None:
            self.bound[name] = bind(socket, endpoint, self._stack)
        return socket

    def _subscribe(self, config: Config) -> Socket:
        socket = self._open(zmq.SUB, "sub", config.sub)
        socket.subscribe(b"")
        for endpoint in config.sub_connect:
            socket.set(zmq.IPV6, "[" in endpoint)
            try:
                socket.connect(endpoint)
            except zmq.ZMQError:
                raise BadOption(
                    f"sub_connect has {brief(endpoint)}; write tcp://HOST:PORT"
                ) from None
        return socket
