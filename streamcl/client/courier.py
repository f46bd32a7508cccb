"""Delivery: each request is sent again until it is settled, and every wait has an end."""

import os
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

import msgspec

from streamcl.client.link import WAIT_S, Link, Unreachable
from streamcl.client.values import pack
from streamcl.client.window import Letter, Window
from streamcl.errors import BadInput
from streamcl.wire.refusals import Refused, Reply

PATIENCE = 60
"""While the service answers pings, slow work gets this many timeouts to finish."""

_RESEND_PAUSE_S = 0.1
_POSTS_PER_LOOK = 16  # Finding that no reply has come costs as much as a send.
_PING = pack({"op": "ping"})
# After one of these, the service's count of our requests is no longer ours.
_UNNUMBERED_CODES = ("forbidden", "model_failed", "out_of_order", "unknown_producer")
_decode = msgspec.msgpack.Decoder().decode


class Courier:
    """Carries the requests of one model."""

    def __init__(self, link: Link, window: Window, model: str, timeout_s: float) -> None:
        self._link = link
        self._window = window
        self._model = model
        self._timeout_s = timeout_s
        self._is_open = True
        self._maker = (os.getpid(), threading.get_ident())
        self._awaited: Letter | None = None
        self._answer: Reply = {}
        self._refusals: list[Refused] = []  # Of posted requests, until they are raised.
        self._obstacle: Refused | None = None  # The latest transient refusal.
        self._resend_at: float | None = None
        self._checked_at = self._settled_at = self._heard_at = self._pinged_at = monotonic()

    def post(self, request: dict[str, Any]) -> None:
        """Send a numbered request once the window has room, and do not wait for its reply."""
        self._make_room()
        letter = self._send(request, numbered=True)
        if letter.ref % _POSTS_PER_LOOK == 0 or monotonic() - self._checked_at >= WAIT_S:
            while self._receive(wait=False):
                pass
            self._keep_connected()
        elif self._resend_at is not None:
            self._keep_connected()

    def call(self, request: dict[str, Any], numbered: bool = False, patient: bool = False) -> Reply:
        """Send a request and return its reply, or raise its refusal."""
        letter = self._awaited = self._send(request, numbered)
        try:
            self._wait_while(self._is_awaiting, patient)
        finally:
            if self._awaited is not None:
                self._abandon(letter)
        reply = self._answer
        if reply["ok"]:
            return reply
        if letter.sendings > 1 and reply["error"]["code"] == "duplicate_id":
            # The first sending got through and holds the ids. Only its reply was lost.
            return self.call(request | {"id": None, "ids": None}, patient=patient)
        raise _refusal(reply)

    def observe(self, request: dict[str, Any], patient: bool) -> Reply:
        """Return the answer at once, and keep the request until the service has stored it."""
        self._make_room()
        reply = self.call(request, numbered=True, patient=patient)
        letters = self._window.letters.values()
        if self._window.is_half_full() and not any(each.is_repeated for each in letters):
            self._repeat_newest()
        return reply

    def flush(self) -> None:
        """Wait until the service has settled everything that was posted."""
        self._settle_while(lambda: bool(self._window.letters))

    def raise_refusals(self) -> None:
        """Raise the first refusal of a posted request, with a note on any that followed."""
        if self._refusals:
            first, *others = self._refusals
            self._refusals = []
            if others:
                first.add_note(f"{len(others)} more were refused, the last with: {others[-1]}")
            raise first

    def close(self) -> None:
        try:
            self.flush()
            self.raise_refusals()
        finally:
            self.hang_up()

    def close_unattended(self) -> None:
        """A script that ends without closing must not lose its last samples in silence."""
        if self._maker == (os.getpid(), threading.get_ident()):  # Else the socket may be in use.
            self.close()

    def hang_up(self) -> None:
        self._is_open = False
        self._refusals = []
        for letter in list(self._window.letters.values()):
            self._window.remove(letter)
        self._link.close()

    def _send(self, request: dict[str, Any], numbered: bool) -> Letter:
        if not self._is_open:
            raise BadInput("this client is closed; make a new one")
        if numbered and self._window.next_seq is None:
            self._agree_numbering()
        request["model"] = self._model
        letter = self._window.add(request, numbered)
        if self._resend_at is None:
            self._transmit(letter)
        return letter

    def _transmit(self, letter: Letter) -> None:
        letter.sendings += 1
        self._link.send(letter.frame)

    def _make_room(self) -> None:
        if self._window.is_full():
            self._settle_while(self._window.is_full)

    def _settle_while(self, waiting: Callable[[], bool]) -> None:
        def is_unsettled() -> bool:
            if is_waiting := waiting():
                self._repeat_newest()
            return is_waiting

        self._wait_while(is_unsettled, patient=True)

    def _repeat_newest(self) -> None:
        newest = next(reversed(self._window.letters.values()), None)
        if newest and newest.is_answered and not newest.is_repeated and self._resend_at is None:
            newest.is_repeated = True
            self._transmit(newest)

    def _agree_numbering(self) -> None:
        self.flush()
        if self._window.is_named:
            status = self.call({"op": "status", "producer": self._window.producer}, patient=True)
            self._window.next_seq = status["expected"]
        else:
            self._window.rename()

    def _receive(self, wait: bool) -> bool:
        frame = self._link.receive(wait)
        if frame is None:
            return False
        self._heard_at = monotonic()
        try:
            reply = _decode(frame)
            ok, letter = reply["ok"], self._window.letters.get(reply.get("ref"))
        except (msgspec.DecodeError, TypeError, KeyError):
            raise Unreachable(f"what answers at {self._link.endpoint} is not streamcl") from None
        if letter is None:  # A ping's reply, or a second reply to a request that was resent.
            return True
        if not ok and letter.seq is not None and self._may_yet_succeed(reply):
            self._resend_soon()
        else:
            self._settle(letter, reply)
        return True

    def _may_yet_succeed(self, reply: Reply) -> bool:
        error = _refusal(reply)
        if error.retry:
            self._obstacle = error
            return True
        return error.code == "out_of_order" and reply["expected"] in self._window.numbers()

    def _settle(self, letter: Letter, reply: Reply) -> None:
        if letter.answers_early and reply["ok"] and "duplicate" not in reply:
            letter.is_answered, letter.is_repeated = True, False
        else:
            self._window.remove(letter)
            if letter.seq is not None:
                self._window.remove_answered(before=letter.ref)
        self._settled_at = self._heard_at
        if letter.seq is not None:
            self._obstacle = None
            if not reply["ok"] and reply["error"]["code"] in _UNNUMBERED_CODES:
                self._window.next_seq = None
        if letter is self._awaited:
            self._awaited, self._answer = None, reply
        elif not reply["ok"]:
            self._refusals.append(_refusal(reply))

    def _is_awaiting(self) -> bool:
        return self._awaited is not None

    def _abandon(self, letter: Letter) -> None:
        """Stop waiting. A numbered request must still be delivered; any other must not run late."""
        self._awaited = None
        if letter.seq is None:
            self._window.remove(letter)
            self._link.reopen()
            self._resend_at = monotonic()

    def _wait_while(self, waiting: Callable[[], bool], patient: bool) -> None:
        began = monotonic()
        while waiting():
            self._receive(wait=True)
            if waiting():
                self._keep_connected()
                self._keep_time(began, patient)

    def _resend_soon(self) -> None:
        if self._resend_at is None:
            self._resend_at = monotonic() + _RESEND_PAUSE_S

    def _keep_connected(self) -> None:
        now = monotonic()
        if now - self._checked_at >= WAIT_S:
            self._checked_at = now
            if self._link.broke():
                self._resend_soon()
            if self._link.is_rejected:
                self._link.is_rejected = False
                raise Unreachable(
                    f"the service at {self._link.endpoint} refused this client's key; "
                    "add the public key to its list of clients"
                )
        if self._resend_at is not None and now >= self._resend_at:
            self._resend_at = None
            self._link.reopen()
            for letter in self._window.letters.values():
                self._transmit(letter)

    def _keep_time(self, began: float, patient: bool) -> None:
        """Raise if the service has been silent, or has settled nothing, for too long."""
        now = monotonic()
        stalled_s = now - max(began, self._settled_at)
        silent_s = now - max(began, self._heard_at)
        patient = patient and self._obstacle is None
        if max(silent_s, stalled_s / PATIENCE if patient else stalled_s) >= self._timeout_s:
            raise self._failure()
        if patient and min(silent_s, now - self._pinged_at) >= self._timeout_s / 4:
            self._pinged_at = now
            self._link.send(_PING)

    def _failure(self) -> Exception:
        count = len(self._window.numbers())
        undelivered = f"; requests not acknowledged: {count}" if count else ""
        if self._obstacle is not None and self._heard_at > monotonic() - self._timeout_s / 2:
            return Refused(f"{self._obstacle}{undelivered}", self._obstacle.code)
        return Unreachable(
            f"no answer from {self._link.endpoint} within {self._timeout_s:g} s "
            f"({self._link.diagnosis}){undelivered}"
        )


def _refusal(reply: Reply) -> Refused:
    return Refused(reply["error"]["message"], reply["error"]["code"])
