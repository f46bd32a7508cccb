"""Store and forward: what teaches goes to the spool first, and from there to the service."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from streamcl.client.connection import Unreachable
from streamcl.client.sender import Sender, with_fate
from streamcl.client.session import Request, Session, accepted
from streamcl.client.spool import Spool, stamp_readings
from streamcl.errors import OverLimit
from streamcl.wire.refusals import Refused, Reply

_WARNING_PERIOD_S = 60
_CLOSING_S = 1.0  # For a link that has only just come back.

_Causes = type[Exception] | tuple[type[Exception], ...]

log = logging.getLogger(__name__)


class SpooledSender(Sender):
    """Changes that do not teach, such as `drop`, are not spooled: none may run days late."""

    def __init__(self, session: Session, model: str, spool: Spool, timeout_s: float) -> None:
        super().__init__(session, model, None)
        self._spool = session.spool = spool
        self._timeout_s = timeout_s
        self._is_open = True
        self._warned_at = -math.inf

    def has_room(self) -> bool:
        return True

    def send(self, request: Request) -> None:
        self._poll()  # Before sending, so that a refusal raised here is never this request's.
        self._append(request)
        self._fill_window()
        self._raise_refusals()

    def submit(self, request: Request, may_be_slow: bool = True) -> Reply:
        is_reading, reply = request["op"] == "observe", {}
        stamp_readings(request)
        is_next = self._catch_up()
        if is_reading and self._is_frozen:
            with self._outlasting(Unreachable):
                return super().submit(request, may_be_slow)
            return {}
        self._append(request)
        if is_next:
            producer = self._spool.producer
            with self._outlasting():
                reply = self._session.call(
                    request, producer, may_be_slow=may_be_slow, waits_if_stalled=False
                )
            if reply and not producer.rejection:
                return accepted(reply)
        self._fill_window()
        if not is_reading:
            self._raise_refusals()
        return {}

    def change(self, request: Request) -> Reply:
        """If `create` could not wait in the spool, the first sample would make another model."""
        if request["op"] == "create" and not self._answers():
            self.send(request)
            return {}
        return super().change(request)

    def query(self, request: Request, may_be_slow: bool = True) -> Reply:
        self._catch_up()
        return super().query(request, may_be_slow)

    def flush(self) -> None:
        self._session.check_open()
        self._drain(lambda: self._session.oldest is not None)
        self._spool.trim()
        self._session.raise_refusals()

    def close(self) -> None:
        """What the service cannot take now stays in the spool."""
        if not self._is_open or self._session.is_inherited:
            self.abort()
            return
        self._session.drop_deadline()
        session, grace_ends = self._session, monotonic() + min(_CLOSING_S, self._timeout_s)

        def is_delivering() -> bool:
            has_stalled = session.is_stalled and monotonic() > grace_ends
            return session.oldest is not None and not has_stalled

        try:
            with self._outlasting():
                self._drain(is_delivering)
            self._spool.trim()
            session.raise_refusals()
        finally:
            self.abort()

    def abort(self) -> None:
        self._is_open = False
        self._spool.close()
        super().abort()

    def _append(self, request: Request) -> None:
        request["model"] = self._model
        try:
            self._spool.append(request)
        except OverLimit:  # What has been acknowledged lately may make room.
            self._spool.trim()
            self._spool.append(request)

    def _answers(self) -> bool:
        self._poll()
        with self._outlasting():
            self._session.call({"op": "ping"}, may_be_slow=False, waits_if_stalled=False)
            return True
        return False

    def _raise_refusals(self) -> None:
        try:
            self._session.raise_refusals()
        except Refused as error:
            raise with_fate(error, kept=True) from None

    def _poll(self) -> None:
        """Take the replies that have come, and fill the window. This never waits."""
        with self._outlasting():
            super()._poll()
            self._fill_window()
        if self._session.is_stalled and self._is_warning_due():
            self._warn(self._session.stall_cause())

    def _catch_up(self) -> bool:
        """Whether the next request can be sent at once. Waits up to half a timeout for that."""
        session, spool = self._session, self._spool
        deadline = monotonic() + self._timeout_s / 2

        def is_behind() -> bool:
            producer, oldest = spool.producer, session.oldest
            is_blocked = producer.rejection or (oldest and oldest.producer is not producer)
            has_backlog = producer.next_seq <= spool.last_seq or spool.inherited_seq is not None
            return bool(is_blocked or has_backlog or session.is_full())

        self._poll()
        with self._outlasting():
            self._drain(lambda: is_behind() and not session.is_stalled and monotonic() < deadline)
        return not (is_behind() or session.is_stalled)

    def _drain(self, is_waiting: Callable[[], bool]) -> None:
        def is_waiting_still() -> bool:
            self._fill_window()
            return is_waiting()

        self._session.wait_for_acks(is_waiting_still)

    def _fill_window(self) -> None:
        """Only one instance of one producer is in flight at a time, which keeps the order."""
        session, spool = self._session, self._spool
        producer, oldest = spool.producer, session.oldest
        if oldest is not None:
            if oldest.producer is not producer or oldest.seq is None or producer.rejection:
                return
            spool.acknowledge(oldest.seq - 1)
        elif producer.rejection:
            seq, cause = producer.rejection
            log.warning("%s; so the spool %s goes on under a new name", cause, spool.path)
            spool.acknowledge(seq - 1)
            spool.rename()
        else:
            spool.acknowledge(producer.next_seq - 1)
            if producer.next_seq - 1 == spool.inherited_seq:
                spool.take_over()
        producer = spool.producer
        last_seq = spool.last_seq if spool.inherited_seq is None else spool.inherited_seq
        while producer.next_seq <= last_seq and not session.is_full():
            request = spool.read(producer.next_seq)
            if request["op"] == "observe":  # Nobody waits for its answer.
                request |= {"durable": True, "detail": False}
            session.send(request, producer)

    @contextmanager
    def _outlasting(self, causes: _Causes = (Refused, Unreachable)) -> Iterator[None]:
        """A service that is away, or that takes nothing for now, is only worth a warning."""
        try:
            yield
        except causes as cause:
            if self._is_warning_due():
                self._warn(cause)

    def _is_warning_due(self) -> bool:
        return monotonic() - self._warned_at >= _WARNING_PERIOD_S

    def _warn(self, cause: Exception) -> None:
        self._warned_at = monotonic()
        log.warning("%s; keeping requests in the spool %s", cause, self._spool.path)
