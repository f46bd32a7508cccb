"""Numbers one model's requests, and hands them to a session."""

import secrets
import threading
from collections.abc import Callable
from typing import TypeVar

from streamcl.client.connection import Unreachable
from streamcl.client.session import Producer, Request, Session, accepted, refusal_in
from streamcl.wire.refusals import BLOCKING_CODES, Refused, Reply

Failure = TypeVar("Failure", bound=Refused | Unreachable)


class Sender:
    """Holds changes in memory until they are acknowledged, and blocks when the window is full.

    What a passing refusal holds back is kept. Administration overtakes it, so that the same client
    can lift the cause, and so do readings during a freeze, which stops no predictions.
    """

    def __init__(self, session: Session, model: str, name: str | None) -> None:
        self._session = session
        self._model = model
        self._name = name
        self._producer: Producer | None = None
        self._overtaking = Producer()  # For what need not wait behind teaching that is held back.
        self._maker = threading.get_ident()

    @property
    def is_connected(self) -> bool:
        self._poll()
        return self._session.is_answering() and (self._is_frozen or not self._session.is_stalled)

    @property
    def unacknowledged(self) -> int:
        self._poll()
        return self._session.unacknowledged

    def has_room(self) -> bool:
        """Whether `send` would not wait for the service. This never does."""
        self._poll()
        session = self._session
        if self._producer and not self._producer.rejection:
            return session.has_room()
        if self._name and not session.oldest:
            session.send(self._seq_query(), on_reply=self._carry_on)
        return not session.oldest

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
        if request["op"] == "observe" and self._is_frozen:
            return self._call(request | {"durable": True}, self._overtaking_producer, may_be_slow)
        return self._call(request, self._producer_with_room, may_be_slow)

    def change(self, request: Request) -> Reply:
        """Send an administrator's change, and return its reply."""

        def producer() -> Producer:
            return self._overtaking_producer() if self._session.oldest else self._ready_producer()

        return self._call(request, producer, may_be_slow=True)

    def query(self, request: Request, may_be_slow: bool = True) -> Reply:
        """Return the reply, without waiting for earlier requests to be acknowledged."""
        request["model"] = self._model
        return accepted(self._session.call(request, may_be_slow=may_be_slow))

    def flush(self) -> None:
        self._session.flush()
        self._session.raise_refusals()

    def settle(self) -> None:
        """Flush all that does not wait for an operator."""
        try:
            self.flush()
        except Refused as error:
            if error.lost or error.code not in BLOCKING_CODES:
                raise
            self._session.raise_refusals()

    def close(self) -> None:
        self._session.drop_deadline()
        try:
            if not self._session.is_inherited:
                self.flush()
        except Refused as error:
            error.lost = error.lost or {error.code: self._session.unacknowledged}
            raise
        finally:
            self.abort()

    def close_unattended(self) -> None:
        """A script that ends without closing must not lose its last samples in silence.

        Another thread leaves the socket alone, since it may be in use.
        """
        if self._maker == threading.get_ident() or self._session.is_inherited:
            self.close()

    def abort(self) -> None:
        self._session.close()

    @property
    def _is_frozen(self) -> bool:
        """Whether the service is there, and holds teaching back because the model is frozen."""
        refusal = self._session.refusal
        return refusal is not None and refusal.code == "frozen" and not self._session.is_down

    def _call(self, request: Request, producer: Callable[[], Producer], may_be_slow: bool) -> Reply:
        """All but `observe` settle first."""
        request["model"] = self._model
        try:
            if request["op"] != "observe":
                self.settle()
            reply = self._session.call(request, producer(), may_be_slow=may_be_slow)
        except (Refused, Unreachable) as error:
            raise with_fate(error, kept="seq" in request) from None
        if not reply["ok"] and (refusal := refusal_in(reply)).retry:
            raise with_fate(refusal, kept=False)
        return accepted(reply)

    def _overtaking_producer(self) -> Producer:
        if self._overtaking.rejection:
            self._overtaking = Producer()
        return self._overtaking

    def _producer_with_room(self) -> Producer:
        self._session.wait_for_room()
        return self._ready_producer()

    def _poll(self) -> None:
        """Take the replies that have come. This never waits."""
        self._session.check_open()
        self._session.poll_if_due()

    def _ready_producer(self) -> Producer:
        """A producer whose next number is the one that the service expects."""
        if self._producer is None or self._producer.rejection:
            self._session.flush()
            if self._name:
                self._carry_on(self.query(self._seq_query()))
            else:
                self._producer = Producer()
        assert self._producer
        return self._producer

    def _seq_query(self) -> Request:
        return {"op": "status", "model": self._model, "producer": self._name}

    def _carry_on(self, reply: Reply) -> None:
        """Take over the named series, at the number that the service expects."""
        assert self._name
        seq = accepted(reply)["expected"]
        self._producer = Producer(self._name, seq, new_instance(), first_seq=seq)


def new_instance() -> int:
    return secrets.randbits(63)


def with_fate(error: Failure, kept: bool) -> Failure:
    """Say what became of the change that the failing call was to make."""
    error.kept = kept
    fate = "was kept, so do not repeat it" if kept else "was not kept"
    error.args = (f"{error}; this call's own request {fate}",)
    return error
