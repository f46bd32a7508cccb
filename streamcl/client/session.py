"""The client session: it retries each request in flight until the service acknowledges it.

A request with a sequence number is idempotent, because the service applies each number of a
producer once. So after a lost connection or a transient refusal, the session reconnects and resends
all that is in flight, in order. It has no thread, and does this only inside its methods.
"""

import math
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

import msgspec

from streamcl.client.connection import WAIT_S, Connection, Unreachable
from streamcl.client.values import pack
from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.wire.refusals import Refused, Reply

DEFAULT_WINDOW = 256
WINDOW_BYTES_MAX = 4 * 2**20
UNSENDABLE = (BadSample, OverLimit)
"""Raised for a request that cannot be encoded, or is too large. It has used no sequence number."""

_RESEND_PAUSE_S = 0.1
_SENDS_PER_POLL = 16  # Finding that no reply has come costs as much as a send.
_PING = pack({"op": "ping"})
# These refusals use no sequence number. An operator can lift the first kind.
_BLOCKED_CODES = ("forbidden", "model_failed")
REJECTION_CODES = (*_BLOCKED_CODES, "out_of_order", "producer_in_use", "unknown_producer")
_decode = msgspec.msgpack.Decoder().decode

Request = dict[str, Any]
OnReply = Callable[[Reply], None]


@dataclass
class Producer:
    """One series of sequence numbers, for one model."""

    name: str = field(default_factory=lambda: os.urandom(12).hex())
    next_seq: int = 1
    instance: int | None = None
    """For a name that others may use too. It takes the name over with the number `first_seq`."""
    first_seq: int = 1
    is_spooled: bool = False
    """Whether its owner has a copy of each request, so that none is lost by a rejection."""
    rejection: tuple[int, Refused] | None = None
    """The first number that the service would not use, and why. The series ends there."""


def _give_up(cause: Exception) -> None:
    raise cause


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """How long a session keeps trying."""

    timeout_s: float
    """The longest that the service may be silent, or may go on refusing for a transient cause."""
    slow_work_timeouts: float = math.inf
    """How many timeouts a reply may take while the service answers pings."""
    retries_unnumbered: bool = True
    """Whether a request with no sequence number is retried after a transient refusal."""
    gives_up: Callable[[Request, Refused], bool] = lambda request, refusal: False
    """Is asked at each transient refusal. If it says so, that refusal is the request's reply."""
    skips_gaps: bool = False
    """If the service has lost acknowledged requests: whether to report that, and send the rest."""
    on_timeout: Callable[[Exception], None] = _give_up
    """Is given the cause of each timeout. If it returns, the session reconnects and tries on."""
    on_poll: Callable[[], None] = lambda: None
    """Is called every few milliseconds while a reply is due, and may raise to end the wait."""


class InFlight(msgspec.Struct, gc=False):
    """A request that the service has not acknowledged, or whose reply waits for earlier ones."""

    ref: int
    frame: bytes
    producer: Producer | None
    on_reply: OnReply | None
    seq: int | None
    answers_early: bool
    """Whether its reply does not wait for the service's disk, and so is no acknowledgement."""
    attempts: int = 0
    is_answered: bool = False
    """Whether it has had that early answer."""
    is_ack_requested: bool = False
    """Whether it has been sent again since, for the reply to a duplicate does wait for the disk."""
    reply: Reply | None = None
    """Held until `on_reply` has been called for every earlier request."""


class Session:
    """Up to `window` requests, or WINDOW_BYTES_MAX, may be in flight; then `send` blocks.

    A request takes its sequence number from a `Producer`, or brings its own `producer` and `seq`.
    Any acknowledgement vouches for the early answers before it, so a session that observes
    without `durable` must keep to one model.
    """

    def __init__(
        self, connection: Connection, policy: RetryPolicy, window: int = DEFAULT_WINDOW
    ) -> None:
        self._connection = connection
        self._policy = policy
        self._window = window
        self._in_flight: dict[int, InFlight] = {}  # By ref, oldest first.
        self._in_flight_bytes = 0
        self._last_ref = 0
        self._awaited: InFlight | None = None
        self._awaited_reply: Reply = {}
        self._refusals: dict[str, Refused] = {}  # The first of each code, until `raise_refusals`.
        self._lost = Counter[str]()  # Requests, by code.
        self._transient: Refused | None = None  # The latest refusal that is being retried.
        self._resend_at: float | None = None
        self._checked_at = self._heard_at = self._pinged_at = monotonic()
        self._progress_at = self._waiting_since = self._checked_at

    @property
    def oldest(self) -> InFlight | None:
        """None if nothing is in flight."""
        return next(iter(self._in_flight.values()), None)

    @property
    def unacknowledged(self) -> int:
        return sum(each.seq is not None and each.reply is None for each in self._in_flight.values())

    @property
    def is_stalled(self) -> bool:
        """Whether the service is down, or is refusing for a transient cause."""
        return self._connection.is_down or self._transient is not None

    @property
    def stalled_s(self) -> float:
        """For how long the service has been silent, or has refused for a transient cause."""
        heard_at = self._progress_at if self._transient else self._heard_at
        return monotonic() - max(heard_at, self._progress_at)

    def send(
        self, request: Request, producer: Producer | None = None, on_reply: OnReply | None = None
    ) -> None:
        """Send once the window has room, and do not wait for the reply.

        Each `on_reply` is called by a later method, in the order of sending. Without one, a refusal
        is kept for `raise_refusals`.
        """
        if self.is_full():
            self.wait_for_acks(self.is_full)
        self._start(request, producer, on_reply)

    def call(
        self,
        request: Request,
        producer: Producer | None = None,
        *,
        may_be_slow: bool = True,
        may_be_repeat: bool = False,
        waits_if_stalled: bool = True,
    ) -> Reply:
        """Return the reply, which may be a refusal. Only a `producer`'s request waits for room.

        `may_be_repeat` says that the service may have had the request from an earlier session.
        """

        def is_waiting() -> bool:
            if not waits_if_stalled and self._awaited is not None and self.is_stalled:
                raise self.stall_cause()
            return self._awaited is not None

        if producer is not None and self.is_full():
            self.wait_for_acks(self.is_full)
        entry = self._awaited = self._start(request, producer, None)
        try:
            self._wait_while(is_waiting, may_be_slow)
        finally:
            if self._awaited is not None:
                self._abandon(entry)
        reply = self._awaited_reply
        if (may_be_repeat or entry.attempts > 1) and error_code(reply) == "duplicate_id":
            # The first attempt got through and holds the ids. Only its reply was lost.
            return self.call(request | {"id": None, "ids": None}, may_be_slow=may_be_slow)
        is_filling = entry.is_answered and self.is_full(0.5)
        if is_filling and not any(each.is_ack_requested for each in self._in_flight.values()):
            self._request_ack()
        return reply

    def ask(self, request: Request) -> Reply:
        """Flush, then return the request's reply or raise its refusal."""
        self.flush()
        return accepted(self.call(request))

    def flush(self) -> None:
        """Wait until nothing is in flight."""
        self.wait_for_acks(lambda: bool(self._in_flight))

    def wait_for_acks(self, is_waiting: Callable[[], bool]) -> None:
        def lacks_acks() -> bool:
            if lacks := is_waiting():
                self._request_ack()
            return lacks

        self._wait_while(lacks_acks, may_be_slow=True)

    def is_full(self, share: float = 1) -> bool:
        return (
            len(self._in_flight) >= share * self._window
            or self._in_flight_bytes >= share * WINDOW_BYTES_MAX
        )

    def poll(self) -> None:
        """Wait briefly for one reply, for a caller with an event loop of its own."""
        self._receive(wait=True)
        self._deliver()
        if self._in_flight:
            self._check_connection()
            self._check_timeout(may_be_slow=True)

    def poll_if_due(self) -> None:
        """Take the replies that have come, without waiting. Cheap enough for every `send`."""
        if self._last_ref % _SENDS_PER_POLL == 0 or monotonic() - self._checked_at >= WAIT_S:
            while self._receive(wait=False):
                pass
            self._deliver()
            self._check_connection()
        elif self._resend_at is not None:
            self._check_connection()

    def raise_refusals(self) -> None:
        """Raise the first refusal that nobody has been told of, with a count of any others."""
        if self._refusals:
            refusals, lost = self._refusals, self._lost
            self._refusals, self._lost = {}, Counter()
            causes = (
                f"{cause} ({lost[code]:,} requests in all)" if lost[code] > 1 else str(cause)
                for code, cause in refusals.items()
            )
            error = Refused("; also: ".join(causes), next(iter(refusals)))
            error.lost = dict(lost)
            raise error

    def stall_cause(self) -> Refused | Unreachable:
        connection, timeout_s = self._connection, self._policy.timeout_s
        unacknowledged = f"; requests not acknowledged: {n}" if (n := self.unacknowledged) else ""
        if self._transient is not None and self._heard_at > monotonic() - timeout_s / 2:
            return Refused(f"{self._transient}{unacknowledged}", self._transient.code)
        return Unreachable(
            f"no answer from {connection.endpoint} within {timeout_s:g} s "
            f"({connection.diagnosis}){unacknowledged}"
        )

    def check_open(self) -> None:
        if self._connection.is_closed:
            raise BadInput("this client is closed; make a new one")

    def close(self) -> None:
        """Disconnect, and discard whatever is in flight."""
        self._refusals = {}
        self._in_flight, self._in_flight_bytes = {}, 0
        self._connection.close()

    # Sending

    def _start(
        self, request: Request, producer: Producer | None, on_reply: OnReply | None
    ) -> InFlight:
        self.check_open()
        if producer is not None:
            request["producer"], request["seq"] = producer.name, producer.next_seq
            if producer.instance is not None:
                request["instance"] = producer.instance
                if producer.next_seq == producer.first_seq:
                    request["takeover"] = True
        ref = request["ref"] = self._last_ref = self._last_ref + 1
        answers_early = request["op"] == "observe" and not request.get("durable")
        entry = InFlight(ref, pack(request), producer, on_reply, request.get("seq"), answers_early)
        if not self._in_flight:
            self._progress_at = monotonic()
        self._in_flight[ref] = entry
        self._in_flight_bytes += len(entry.frame)
        if producer is not None:
            producer.next_seq += 1
        if self._resend_at is None:
            self._transmit(entry)
        return entry

    def _transmit(self, entry: InFlight) -> None:
        entry.attempts += 1
        self._connection.send(entry.frame)

    def _request_ack(self) -> None:
        """If the newest request has only an early answer, nothing else will acknowledge it."""
        newest = next(reversed(self._in_flight.values()), None)
        if newest and newest.is_answered and not newest.is_ack_requested and not self._resend_at:
            newest.is_ack_requested = True
            self._transmit(newest)

    def _remove(self, entry: InFlight) -> None:
        del self._in_flight[entry.ref]
        self._in_flight_bytes -= len(entry.frame)

    def _abandon(self, entry: InFlight) -> None:
        """Stop waiting. A numbered request must still be delivered; any other must not run late."""
        self._awaited = None
        if entry.seq is None:
            self._remove(entry)
            self._connection.reopen()
            self._resend_at = monotonic()

    # Receiving

    def _receive(self, wait: bool) -> bool:
        frame = self._connection.receive(wait)
        if frame is None:
            return False
        self._heard_at = monotonic()
        try:
            reply = _decode(frame)
            ok, entry = reply["ok"], self._in_flight.get(reply.get("ref"))
        except (msgspec.DecodeError, TypeError, KeyError):
            endpoint = self._connection.endpoint
            raise Unreachable(f"what answers at {endpoint} is not streamcl") from None
        if entry is None:  # A ping's reply, or a second reply to a request that was resent.
            return True
        if entry.seq is not None or self._policy.retries_unnumbered:
            if not ok and self._prepare_retry(entry, reply):
                self._schedule_resend()
                return True
            self._transient = None
        self._progress_at = self._heard_at
        self._accept(entry, reply)
        return True

    def _prepare_retry(self, entry: InFlight, reply: Reply) -> bool:
        """False if the refusal is final."""
        refusal, producer = refusal_in(reply), entry.producer
        if refusal.retry and self._policy.gives_up(_decode(entry.frame), refusal):
            return False
        if refusal.retry or (producer and producer.is_spooled and refusal.code in _BLOCKED_CODES):
            self._transient = refusal
            return True
        if refusal.code != "out_of_order" or entry.seq is None:
            return False
        if entry is not self.oldest:  # The number that the service expects may be an earlier one's.
            return True
        if not self._policy.skips_gaps or (producer and producer.rejection):
            return False
        request = _decode(entry.frame)
        if not request.get("allow_gap"):
            message = (
                f"the service has lost what it acknowledged of model {brief(request['model'])} "
                f"from seq {reply['expected']} on, as when a backup is restored; "
                "all that came later is being delivered"
            )
            self._report(Refused(message, refusal.code), entry.seq - reply["expected"])
            frame = pack(request | {"allow_gap": True})
            self._in_flight_bytes += len(frame) - len(entry.frame)
            entry.frame = frame
        return True

    def _report(self, refusal: Refused, lost: int = 1) -> None:
        self._refusals.setdefault(refusal.code, refusal)
        self._lost[refusal.code] += lost

    def _accept(self, entry: InFlight, reply: Reply) -> None:
        ok = reply["ok"]
        if entry.answers_early and ok and "duplicate" not in reply:
            entry.is_answered, entry.is_ack_requested = True, False
        elif entry.on_reply is not None:
            entry.reply = reply
        else:
            self._remove(entry)
            if entry.seq is not None:
                self._remove_answered(before=entry.ref)
        if entry is self._awaited:
            self._awaited, self._awaited_reply = None, reply
            is_told = True
        else:
            is_told = entry.on_reply is not None
        if not ok:
            refusal, producer = refusal_in(reply), entry.producer
            if producer and entry.seq and refusal.code in REJECTION_CODES:
                producer.rejection = producer.rejection or (entry.seq, refusal)
                is_told |= producer.is_spooled
            if not is_told:
                self._report(refusal)

    def _remove_answered(self, before: int) -> None:
        """A request that is on the service's disk has all those before it there too."""
        if next(iter(self._in_flight), before) < before:
            for entry in [e for e in self._in_flight.values() if e.ref < before and e.is_answered]:
                self._remove(entry)

    def _deliver(self) -> None:
        while self._in_flight:
            oldest = next(iter(self._in_flight.values()))
            if oldest.on_reply is None or oldest.reply is None:
                return
            self._remove(oldest)
            oldest.on_reply(oldest.reply)

    # Waiting, reconnecting and timing out

    def _wait_while(self, is_waiting: Callable[[], bool], may_be_slow: bool) -> None:
        self._waiting_since = monotonic()
        waiting = is_waiting()
        while waiting:
            self._receive(wait=True)
            self._deliver()
            if waiting := is_waiting():
                self._check_connection()
                self._check_timeout(may_be_slow)

    def _schedule_resend(self) -> None:
        if self._resend_at is None:
            self._resend_at = monotonic() + _RESEND_PAUSE_S

    def _check_connection(self) -> None:
        connection, now = self._connection, monotonic()
        if now - self._checked_at >= WAIT_S:
            self._checked_at = now
            self._policy.on_poll()
            if connection.was_lost():
                self._schedule_resend()
            connection.raise_if_rejected()
        if self._resend_at is not None and now >= self._resend_at:
            self._resend_at = None
            connection.reopen()
            for entry in self._in_flight.values():
                if entry.reply is None:
                    self._transmit(entry)

    def _check_timeout(self, may_be_slow: bool) -> None:
        """Pings tell a service that is at slow work from one that has gone."""
        policy, now = self._policy, monotonic()
        unanswered_s = now - max(self._waiting_since, self._progress_at)
        silent_s = min(unanswered_s, now - self._heard_at)
        may_be_slow = may_be_slow and self._transient is None
        allowed_s = policy.timeout_s * (policy.slow_work_timeouts if may_be_slow else 1)
        if silent_s >= policy.timeout_s or unanswered_s >= allowed_s:
            policy.on_timeout(self.stall_cause())
            self._waiting_since = now
            self._schedule_resend()
        elif may_be_slow and min(silent_s, now - self._pinged_at) >= policy.timeout_s / 4:
            self._pinged_at = now
            self._connection.send(_PING)


def error_code(reply: Reply) -> str | None:
    return None if reply["ok"] else str(reply["error"]["code"])


def refusal_in(reply: Reply) -> Refused:
    return Refused(reply["error"]["message"], reply["error"]["code"])


def accepted(reply: Reply) -> Reply:
    """Return the reply, unless it is a refusal, which is raised."""
    if not reply["ok"]:
        raise refusal_in(reply)
    return reply
