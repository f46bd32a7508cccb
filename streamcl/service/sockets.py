"""The service's ZeroMQ sockets: requests in, replies and events out."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import msgspec
import zmq

from streamcl.errors import BadOption, brief
from streamcl.service.config import Config
from streamcl.service.endpoints import bind
from streamcl.service.gate import Gate
from streamcl.service.inbox import Inbox, Receiver
from streamcl.service.mailbox import Mailbox
from streamcl.wire.requests import MESSAGE_BYTES_MAX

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
        self._inputs: list[Socket] = []
        if config.pull is not None:
            self._inputs.append(self._open(zmq.PULL, "pull", config.pull))
        if config.sub is not None or config.sub_connect:
            self._inputs.append(self._subscribe(config))
        self._events = (
            None if config.events is None else self._open(zmq.PUB, "events", config.events)
        )
        self._admitted = set() if self._gate is None else self._gate.keys()
        self._is_events_bound = True

    def readers(self, dispatcher: Receiver) -> dict[Socket, Callable[[], None]]:
        """What to call when each socket is readable."""
        readers: dict[Socket, Callable[[], None]] = {
            self._router: Inbox(self._router, dispatcher, self._gate, self.mailbox).read
        }
        for socket in self._inputs:
            readers[socket] = Inbox(socket, dispatcher, self._gate, None).read
        if self._gate is not None:
            readers[self._gate.socket] = self._gate.admit
        return readers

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
