"""Reading requests from one socket."""

from functools import partial
from typing import Protocol

import zmq

from streamcl.errors import BadInput, OverLimit
from streamcl.service.dispatcher import Sender
from streamcl.service.gate import Gate
from streamcl.service.mailbox import Mailbox
from streamcl.wire.requests import DEFAULT_MODEL, NAME_CHARACTERS_MAX

ENVELOPE_FRAMES_MAX = 16
ENVELOPE_FRAME_BYTES_MAX = 512
_BURST_BYTES = 2**14
_MESSAGE_BYTES = 256  # So that a burst of tiny messages ends too.
_DONTWAIT = int(zmq.DONTWAIT)


class Receiver(Protocol):
    """Whoever takes the requests: a dispatcher, or a gateway that passes them on."""

    def receive(self, sender: Sender, frame: bytes, model: str) -> None: ...

    def turn_away(self, sender: Sender, frame: bytes, error: BadInput) -> None: ...

    def has_backlog(self) -> bool: ...


class Inbox:
    """With a mailbox the socket is a ROUTER. With none it is an input that gets no replies."""

    def __init__(
        self,
        socket: zmq.Socket[bytes],
        dispatcher: Receiver,
        gate: Gate | None,
        mailbox: Mailbox | None,
    ) -> None:
        self._receive = socket.recv
        self._name = repr(socket).encode()  # To the queues, all its senders are one peer.
        self._dispatcher = dispatcher
        self._gate = gate
        self._mailbox = mailbox

    def read(self) -> None:
        """Take one message, and a burst more if it gave an idle service work to do.

        Small requests go faster in runs. Reading no more while there is a backlog leaves a flood
        waiting in ZeroMQ's queues, where it holds its sender back.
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
        envelope: list[bytes] = []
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
        role = "admin" if self._gate is None else self._gate.role(last)
        if self._mailbox is not None:
            sender = Sender(envelope[0], role, partial(self._mailbox.post, envelope))
        else:
            sender = Sender(self._name, role, None)
            model = b"".join(envelope[:1]).decode(errors="replace") or DEFAULT_MODEL
            if len(model) > NAME_CHARACTERS_MAX:
                problem = f"a topic names a model, so keep it to {NAME_CHARACTERS_MAX} characters"
        if problem is None:
            self._dispatcher.receive(sender, frame, model)
        else:
            self._dispatcher.turn_away(sender, frame, OverLimit(problem))
        return len(frame) + _MESSAGE_BYTES
