"""The service's ZeroMQ sockets on an event loop."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import zmq

from streamcl.service.sockets import Sockets
from streamcl_adapters.jetstream.relay import Relay

_BURST_S = 0.002  # Reading gives way to replies this often.
_RETRY_S = 0.002
_POLLIN = int(zmq.POLLIN)


class Pump:
    """A ZeroMQ descriptor signals a change only once, and a send can swallow that signal. So
    `prime` must follow anything that may have sent."""

    def __init__(self, sockets: Sockets, relay: Relay) -> None:
        self._loop = asyncio.get_running_loop()
        self._mailbox = sockets.mailbox
        self._relay = relay
        self._readers: dict[Any, Callable[[], None]] = {**sockets.readers(relay)}
        self._polled = [(socket, _POLLIN) for socket in self._readers]
        self._next: asyncio.Handle | None = None
        self._retry: asyncio.Handle | None = None
        self._is_reading = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        for socket in self._readers:
            self._loop.add_reader(socket.fileno(), self.prime)
        self._is_reading = True
        self.prime()
        try:
            yield
        finally:
            self._is_reading = False
            for socket in self._readers:
                self._loop.remove_reader(socket.fileno())

    def prime(self) -> None:
        if self._next is None:
            self._next = self._loop.call_soon(self._pump)

    def _pump(self) -> None:
        self._next, until = None, monotonic() + _BURST_S
        if self._mailbox.held and self._retry is None:
            self._mailbox.retry()
            self._retry = self._loop.call_later(_RETRY_S, self._retry_soon)
        while self._is_reading and (readable := zmq.zmq_poll(self._polled, 0)):
            if self._relay.has_backlog():
                return  # The next reply primes it again.
            for socket, _ in readable:
                self._readers[socket]()
            if monotonic() >= until:
                self.prime()
                return

    def _retry_soon(self) -> None:
        self._retry = None
        self.prime()
