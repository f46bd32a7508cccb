"""The service's ZeroMQ sockets: requests in, replies and events out."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import msgspec
import zmq

from streamcl.errors import BadOption, OverLimit, brief
from streamcl.service.config import Config
from streamcl.service.dispatcher import Dispatcher, Sender
from streamcl.service.endpoints import bind
from streamcl.service.gate import Gate
from streamcl.service.mailbox import Mailbox
from streamcl.service.roles import Role
from streamcl.wire.requests import DEFAULT_MODEL, MESSAGE_BYTES_MAX, NAME_CHARACTERS_MAX

ENVELOPE_FRAMES_MAX = 16
ENVELOPE_FRAME_BYTES_MAX = 512

_DONTWAIT = int(zmq.DONTWAIT)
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


class Sockets:
    """Binds all that the config asks for. They close with `stack`."""

    def __init__(self, config: Config, stack: ExitStack) -> None:
        self.bound: dict[str, str] = {}
        """The endpoint of each socket, by the name of its setting."""
        self._stack = stack
        self._context: zmq.Context[Socket] = zmq.Context()
        stack.callback(self._context.destroy)
        self._gate = None if config.security is None else Gate(self._context, config.security)
        self._router = self._open(zmq.ROUTER, "listen", config.listen)
        self._router.set(zmq.ROUTER_MANDATORY, 1)
        self.mailbox = Mailbox(self._router)
        self._inputs: dict[str, Socket] = {}
        if config.pull is not None:
            self._inputs["pull"] = self._open(zmq.PULL, "pull", config.pull)
        if config.sub is not None or config.sub_connect:
            self._inputs["sub"] = self._subscribe(config)
        self._events = (
            None if config.events is None else self._open(zmq.PUB, "events", config.events)
        )
        self._admitted = set() if self._gate is None else self._gate.keys()
        self._is_events_bound = True

    def readers(self, dispatcher: Dispatcher) -> dict[Socket, Callable[[], None]]:
        """What to call when each socket is readable."""
        readers: dict[Socket, Callable[[], None]] = {
            socket: partial(self._read_input, socket, name.encode(), dispatcher)
            for name, socket in self._inputs.items()
        }
        if self._gate is not None:
            readers[self._gate.socket] = self._gate.admit
        return {self._router: partial(self._read_request, dispatcher)} | readers

    def publish(self, event: dict[str, Any]) -> None:
        if self._events is not None:
            self._events.send_multipart([event["model"].encode(), msgspec.json.encode(event)])

    def enforce_revocations(self) -> None:
        """Subscribers send nothing that could be checked, so a revocation makes all reconnect."""
        if self._gate is None:
            return
        self._gate.refresh()
        is_revoked = not self._admitted <= self._gate.keys()
        self._admitted = self._gate.keys()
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
        if self._gate is not None:
            self._gate.guard(socket)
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

    def _read_request(self, dispatcher: Dispatcher) -> None:
        envelope, frame, role, is_whole = self._read(self._router)
        sender = Sender(envelope[0], role, partial(self.mailbox.post, envelope))
        if is_whole:
            dispatcher.receive(sender, frame)
        else:
            dispatcher.turn_away(sender, frame, _long_envelope())

    def _read_input(self, socket: Socket, name: bytes, dispatcher: Dispatcher) -> None:
        envelope, frame, role, is_whole = self._read(socket)
        sender = Sender(name, role, None)
        topic = envelope[0].decode(errors="replace") if envelope else ""
        if is_whole and len(topic) <= NAME_CHARACTERS_MAX:
            dispatcher.receive(sender, frame, topic or DEFAULT_MODEL)
        else:
            problem = f"a topic names a model, so keep it to {NAME_CHARACTERS_MAX} characters"
            dispatcher.turn_away(
                sender, frame, OverLimit(problem) if is_whole else _long_envelope()
            )

    def _read(self, socket: Socket) -> tuple[list[bytes], bytes, Role | None, bool]:
        """The envelope, the last frame, the sender's role, and whether the envelope is whole."""
        envelope: list[bytes] = []
        is_whole = True
        while (frame := socket.recv(_DONTWAIT, copy=False)).more:
            is_whole &= (
                len(envelope) <= ENVELOPE_FRAMES_MAX and len(frame) <= ENVELOPE_FRAME_BYTES_MAX
            )
            if is_whole:
                envelope.append(frame.bytes)
        role = "admin" if self._gate is None else self._gate.role(frame)
        return envelope, frame.bytes, role, is_whole


def _long_envelope() -> OverLimit:
    return OverLimit(
        f"too much comes before the request; send at most {ENVELOPE_FRAMES_MAX} frames of "
        f"{ENVELOPE_FRAME_BYTES_MAX} bytes, and the request as the last frame"
    )
