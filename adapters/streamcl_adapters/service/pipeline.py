"""Requests in flight, whose replies are handed over in the order of sending.

`Client` numbers its own requests and does not say which one was refused. An adapter must choose the
numbers, so that they outlive its process, and must know the fate of each request.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import msgspec

from streamcl.client.link import WAIT_S, Link, Unreachable
from streamcl.client.values import pack
from streamcl.errors import BadInput
from streamcl.wire.refusals import Refused, Reply

IN_FLIGHT_MAX = 256
BYTES_MAX = 4 << 20
_RESEND_PAUSE_S = 0.2
_PING = pack({"op": "ping"})
_decode = msgspec.msgpack.Decoder().decode

Request = dict[str, Any]
Settle = Callable[[Reply], None]


class Unsendable(BadInput):
    """A request is too large, or cannot be encoded. Nothing was sent."""


@dataclass
class _Letter:
    frame: bytes
    settle: Settle
    reply: Reply | None = None


def _give_up(cause: Exception) -> None:
    raise cause


class Pipeline:
    """Sends everything again after a lost connection or a transient refusal.

    `stalled` is called with the cause after each `timeout_s` without progress, and `waiting`
    every few milliseconds while a reply is due. Either may raise to end the wait.
    """

    def __init__(
        self,
        link: Link,
        timeout_s: float,
        stalled: Callable[[Exception], None] = _give_up,
        waiting: Callable[[], None] = lambda: None,
    ) -> None:
        if not 0 < timeout_s < math.inf:
            raise BadInput(f"--timeout is {timeout_s:g}; give a number of seconds above 0")
        self._waiting = waiting
        self._link = link
        self._timeout_s = timeout_s
        self._stalled = stalled
        self._letters: dict[int, _Letter] = {}
        self._refs = itertools.count()
        self._bytes = 0
        self._is_last_alone = False
        self._obstacle: Refused | None = None
        self._resend_at: float | None = None
        self._checked_at = self._progress_at = self._pinged_at = self._stalled_at = monotonic()

    def __len__(self) -> int:
        return len(self._letters)

    @property
    def silent_s(self) -> float:
        return monotonic() - self._progress_at

    def send(self, request: Request, settle: Settle, alone: bool = False) -> None:
        """`alone` is for a request that its number does not keep in order with its neighbours."""
        ref = next(self._refs)
        try:
            frame = pack(request | {"ref": ref})
        except BadInput as error:
            raise Unsendable(str(error)) from None
        if alone or self._is_last_alone:
            self.drain()
        while len(self._letters) >= IN_FLIGHT_MAX or self._bytes >= BYTES_MAX:
            self.advance()
        if not self._letters:
            self._progress_at = monotonic()
        self._letters[ref] = _Letter(frame, settle)
        self._bytes += len(frame)
        self._is_last_alone = alone
        if self._resend_at is None:
            self._link.send(frame)

    def call(self, request: Request) -> Reply:
        """The reply, which may be a refusal."""
        replies: list[Reply] = []
        self.send(request, replies.append, alone=True)
        self.drain()
        return replies[0]

    def ask(self, request: Request) -> Reply:
        return accepted(self.call(request))

    def drain(self) -> None:
        while self._letters:
            self.advance()

    def advance(self) -> None:
        """Wait briefly for one reply, and settle what can be."""
        if (frame := self._link.receive(wait=True)) is not None:
            self._take(frame)
        while self._letters:
            ref, letter = next(iter(self._letters.items()))
            if letter.reply is None:
                self._keep_going()
                return
            del self._letters[ref]
            self._bytes -= len(letter.frame)
            letter.settle(letter.reply)

    def _take(self, frame: bytes) -> None:
        try:
            reply = _decode(frame)
            ok, letter = reply["ok"], self._letters.get(reply.get("ref"))
        except (msgspec.DecodeError, TypeError, KeyError):
            raise Unreachable(f"what answers at {self._link.endpoint} is not streamcl") from None
        if letter is None:
            if self._obstacle is None:  # It answers pings, so it is at work.
                self._progress_at = monotonic()
            return
        is_first = letter is next(iter(self._letters.values()))
        if not ok and reply["error"]["retry"]:
            self._obstacle = refusal_in(reply)
            self._resend_soon()
        elif not ok and reply["error"]["code"] == "out_of_order" and not is_first:
            self._resend_soon()
        else:
            letter.reply = reply
            if is_first:
                self._obstacle, self._progress_at = None, monotonic()

    def _resend_soon(self) -> None:
        self._resend_at = self._resend_at or monotonic() + _RESEND_PAUSE_S

    def _keep_going(self) -> None:
        link, now = self._link, monotonic()
        if now - self._checked_at < WAIT_S:
            return
        self._checked_at = now
        self._waiting()
        if link.broke():
            self._resend_soon()
        if link.is_rejected:
            raise Unreachable(
                f"the service at {link.endpoint} refused this client's key; "
                "add the public key to its list of clients"
            )
        if self._resend_at is not None and now >= self._resend_at:
            self._resend_at = None
            link.reopen()
            for letter in self._letters.values():
                if letter.reply is None:
                    link.send(letter.frame)
        if now - max(self._progress_at, self._stalled_at) >= self._timeout_s:
            self._stalled_at = now
            silence = f"no answer from {link.endpoint} within {self._timeout_s:g} s"
            self._stalled(self._obstacle or Unreachable(f"{silence} ({link.diagnosis})"))
            self._resend_soon()
        elif now - max(self._progress_at, self._pinged_at) >= self._timeout_s / 4:
            self._pinged_at = now
            link.send(_PING)


def refusal_in(reply: Reply) -> Refused:
    return Refused(reply["error"]["message"], reply["error"]["code"])


def accepted(reply: Reply) -> Reply:
    if not reply["ok"]:
        raise refusal_in(reply)
    return reply
