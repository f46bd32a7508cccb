"""The client's socket: it sends and receives frames, and knows when the connection is lost."""

import os
import select
from time import monotonic, sleep

import zmq
from zmq.utils.monitor import recv_monitor_message

from streamcl.errors import BadInput, brief
from streamcl.wire.keys import PUBLIC, SECRET, read_key

WAIT_S = 0.02
"""The longest that one `receive` blocks."""
PATIENCE_S_MIN = 0.25
"""A shorter timeout is a deadline. It ends a call, and is no reason to give up the connection."""

_SILENT_S = 0.1  # With no answer for this long, the service counts as silent.
_NAP_S = 1e-4
_CONNECT_S = 1.0  # With no handshake for this long, the service counts as down.
_BACKOFF_MAX = 64

KeyPath = str | os.PathLike[str] | None

_DONTWAIT = int(zmq.DONTWAIT)  # pyzmq's enums cost a microsecond each time they are used.
_HANDSHAKE_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_WATCHED = (
    _HANDSHAKE_FAILED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_DISCONNECTED
)


class Unreachable(TimeoutError):
    """The service did not answer in time, or did not let this client in."""

    kept: bool | None = None
    """From a call that changes the model: whether that change is still on its way."""


class Connection:
    """A DEALER socket that can be replaced, which discards whatever it had not yet sent.

    A NAT may drop a connection with no reset, so one that answers nothing for half of `timeout_s`
    counts as lost. That time doubles until something is heard, or else a large frame could never
    cross a slow link.
    """

    def __init__(self, endpoint: str, key: KeyPath, server_key: KeyPath, timeout_s: float) -> None:
        if (key is None) != (server_key is None):
            raise BadInput("give both key and server_key, or neither")
        self.endpoint = endpoint
        self.diagnosis = "is `streamcl serve` running there?"
        """The likeliest reason for silence."""
        self.is_closed = False
        self.is_down = False
        """From a failure until the next handshake, as far as `was_lost` has seen."""
        self.is_silent = False
        """From an answer that is overdue until the next frame comes."""
        self._timeout_s = max(timeout_s, PATIENCE_S_MIN)
        self._backoff = 1
        self._unanswered_since: float | None = None
        self._connecting_since: float | None = None
        self._is_rejected = False
        self._keys: dict[int, bytes] = {}
        if key is not None and server_key is not None:
            secret = read_key(key, SECRET)
            self._keys = {
                zmq.CURVE_SECRETKEY: secret,
                zmq.CURVE_PUBLICKEY: zmq.curve_public(secret),
                zmq.CURVE_SERVERKEY: read_key(server_key, PUBLIC),
            }
        self._open()

    def send(self, frame: bytes) -> None:
        if self._unanswered_since is None:
            self._unanswered_since = monotonic()
        try:
            zmq.backend.Socket.send(self._socket, frame, _DONTWAIT)  # It skips a wrapper in Python.
        except zmq.Again:
            return  # A failed handshake leaves no connection, which `was_lost` reports.

    def receive(self, wait_s: float) -> bytes | None:
        """Wait for a frame, for `wait_s` at most."""
        try:
            frame = self._socket.recv(0 if wait_s >= WAIT_S else _DONTWAIT)
        except zmq.Again:
            if not 0 < wait_s < WAIT_S:
                return None
            try:  # ZeroMQ's own timeouts are whole milliseconds.
                select.select([self._descriptor], [], [], wait_s)
            except ValueError:  # `select` takes only the first 1024 descriptors.
                sleep(min(wait_s, _NAP_S))
            return self.receive(0)
        self._unanswered_since, self._backoff, self.is_silent = None, 1, False
        return frame

    def was_lost(self) -> bool:
        """Whether the connection was lost since the last call, and with it perhaps some frames."""
        lost, now = False, monotonic()
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)["event"]
            self.is_down = event != zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._connecting_since = now if self.is_down else None
            lost |= self.is_down
            self._is_rejected |= event == zmq.EVENT_HANDSHAKE_FAILED_AUTH
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.diagnosis = "it was connected, so it may have stopped or be overloaded"
            elif event & _HANDSHAKE_FAILED:
                self.diagnosis = (
                    "the handshake failed: check that the service uses keys, and the server key"
                    if self._keys
                    else "the handshake failed: the service may need a key, or not be streamcl"
                )
        silent_s = 0 if self._unanswered_since is None else now - self._unanswered_since
        self.is_silent |= silent_s >= _SILENT_S
        if self._connecting_since is not None:
            connecting_s = now - self._connecting_since
            self.is_down |= connecting_s >= min(_CONNECT_S, self._timeout_s / 2)
            return lost or connecting_s >= self._timeout_s
        if silent_s < self._backoff * self._timeout_s / 2:
            return lost
        self.is_down, self._backoff = True, min(2 * self._backoff, _BACKOFF_MAX)
        self._connecting_since = now
        return True

    def raise_if_rejected(self) -> None:
        """Raise, once, if `was_lost` found that the service turned our key away."""
        if self._is_rejected:
            self._is_rejected = False
            raise Unreachable(
                f"the service at {self.endpoint} refused this client's key; "
                "add the public key to its list of clients"
            )

    def reopen(self) -> None:
        self.close()
        self._open()

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._socket.disable_monitor()
            self._monitor.close(linger=0)
            self._socket.close()

    def _open(self) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._descriptor: int = self._socket.fileno()
        self.is_closed = False
        self._unanswered_since, self._connecting_since = None, monotonic()
        options: dict[int, int | bytes] = {
            zmq.LINGER: 0,
            zmq.SNDHWM: 0,  # The session's window bounds both queues.
            zmq.RCVHWM: 0,
            zmq.RCVTIMEO: round(WAIT_S * 1000),
            zmq.IPV6: "[" in self.endpoint,
            zmq.TCP_KEEPALIVE: 1,
            zmq.TCP_KEEPALIVE_IDLE: 30,
            zmq.TCP_KEEPALIVE_INTVL: 10,
        }
        for option, value in (options | self._keys).items():
            self._socket.set(option, value)
        # pyzmq's own name for a monitor repeats when descriptors are reused.
        address = f"inproc://{os.urandom(8).hex()}"
        self._monitor: zmq.Socket[bytes] = self._socket.get_monitor_socket(_WATCHED, address)
        try:
            self._socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise BadInput(
                f"cannot connect to {brief(self.endpoint)} ({os.strerror(error.errno or 0)}); "
                "give an endpoint such as tcp://127.0.0.1:5555"
            ) from None
