"""Sending replies without ever blocking, and without ROUTER's habit of dropping them in silence."""

from collections import deque
from functools import partial

import zmq

from streamcl.service.watch import Complaints

PEER_BYTES_MAX = 16 * 2**20
HELD_BYTES_MAX = 64 * 2**20
"""Replies wait here for a peer that is slow to read. Past either limit a new one is dropped."""
_REPLY_BYTES = 256  # About what a held reply takes, apart from its frames.

_LAST, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)


class Mailbox:
    def __init__(self, router: zmq.Socket[bytes]) -> None:
        self.held: dict[bytes, deque[list[bytes]]] = {}
        self._send = partial(zmq.backend.Socket.send, router)  # Twice as fast as `router.send`.
        self._peer_bytes: dict[bytes, int] = {}
        self._complaints = Complaints()

    def post(self, envelope: list[bytes], body: bytes) -> None:
        peer = envelope[0]
        if peer not in self.held and self._try(envelope, body):
            return
        held_bytes = self._peer_bytes.get(peer, 0)
        if held_bytes >= PEER_BYTES_MAX or sum(self._peer_bytes.values()) >= HELD_BYTES_MAX:
            self._complaints.warn("unread", "dropped a reply to a client that is not reading")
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
            self._send(body, _LAST)
        except zmq.Again:
            return False
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
        return True


def _size(frames: list[bytes]) -> int:
    return _REPLY_BYTES + sum(map(len, frames))
