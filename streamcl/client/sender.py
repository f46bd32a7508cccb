"""Numbers one model's requests, and hands them to a session."""

import os
import secrets
import threading
from typing import TypeVar

from streamcl.client.connection import Unreachable
from streamcl.client.session import Producer, Request, Session, accepted
from streamcl.wire.refusals import Refused, Reply

Failure = TypeVar("Failure", bound=Refused | Unreachable)


class Sender:
    """Holds changes in memory until they are acknowledged, and blocks when the window is full."""

    def __init__(self, session: Session, model: str, name: str | None) -> None:
        self._session = session
        self._model = model
        self._name = name
        self._producer: Producer | None = None
        self._maker = _current_thread()

    @property
    def is_connected(self) -> bool:
        self._poll()
        return not self._session.is_stalled

    @property
    def unacknowledged(self) -> int:
        self._poll()
        return self._session.unacknowledged

    def send(self, request: Request) -> None:
        """Send a change, and do not wait for its acknowledgement."""
        request["model"], kept = self._model, False
        try:
            self._poll()  # Before sending, so that a refusal raised here is never this request's.
            self._session.send(request, self._ready_producer())
            kept = True
            self._session.raise_refusals()
        except (Refused, Unreachable) as error:
            raise with_fate(error, kept) from None

    def submit(self, request: Request, may_be_slow: bool = True) -> Reply:
        """Send a change that teaches, and return its reply. A spool may return an empty one."""
        return self.change(request, may_be_slow)

    def change(self, request: Request, may_be_slow: bool = True) -> Reply:
        """Send a change, and return its reply. All but `observe` flush first."""
        request["model"] = self._model
        try:
            if request["op"] != "observe":
                self.flush()
            reply = self._session.call(request, self._ready_producer(), may_be_slow=may_be_slow)
        except (Refused, Unreachable) as error:
            raise with_fate(error, kept="seq" in request) from None
        return accepted(reply)

    def query(self, request: Request, may_be_slow: bool = True) -> Reply:
        """Return the reply, without waiting for earlier requests to be acknowledged."""
        request["model"] = self._model
        return accepted(self._session.call(request, may_be_slow=may_be_slow))

    def flush(self) -> None:
        self._session.flush()
        self._session.raise_refusals()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self.abort()

    def close_unattended(self) -> None:
        """A script that ends without closing must not lose its last samples in silence."""
        if self._maker == _current_thread():  # Else the socket may be in use.
            self.close()

    def abort(self) -> None:
        self._session.close()

    def _poll(self) -> None:
        """Take the replies that have come. This never waits."""
        self._session.check_open()
        self._session.poll_if_due()

    def _ready_producer(self) -> Producer:
        """A producer whose next number is the one that the service expects."""
        if self._producer is None or self._producer.rejection:
            self._session.flush()
            if self._name:
                seq = self.query({"op": "status", "producer": self._name})["expected"]
                self._producer = Producer(self._name, seq, new_instance(), first_seq=seq)
            else:
                self._producer = Producer()
        return self._producer


def new_instance() -> int:
    return secrets.randbits(63)


def with_fate(error: Failure, kept: bool) -> Failure:
    """Say what became of the change that the failing call was to make."""
    error.kept = kept
    fate = "was kept, so do not repeat it" if kept else "was not kept"
    error.args = (f"{error}; this call's own request {fate}",)
    return error


def _current_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()
