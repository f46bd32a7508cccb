"""The client session: it retries each request in flight until the service acknowledges it.

A request with a sequence number is idempotent, because the service applies each number of a
producer once. So after a lost connection the session reconnects, and resends all that is in flight,
in order. A passing refusal holds back only its own series, which is one producer's requests to one
model: the refused request is retried, and the rest follow once it is taken. The session has no
thread, and does all this only inside its methods.
"""

import math
import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, field, replace
from itertools import takewhile
from time import monotonic
from typing import Any

import msgspec

from streamcl.client.connection import PATIENCE_S_MIN, WAIT_S, Connection, Unreachable
from streamcl.client.values import pack
from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.wire.refusals import BLOCKING_CODES, PASSING_CODES, Refused, Reply

DEFAULT_WINDOW = 256
WINDOW_BYTES_MAX = 4 * 2**20
UNSENDABLE = (BadSample, OverLimit)
"""Raised for a request that cannot be encoded, or is too large. It has used no sequence number."""

_RESEND_PAUSE_S = 0.1
_HEARTBEAT_S = 0.1
_SENDS_PER_POLL = 16  # Finding that no reply has come costs as much as a send.
_PING = pack({"op": "ping"})
REJECTION_CODES = (*PASSING_CODES, "out_of_order", "producer_in_use", "unknown_producer")
"""These refusals use no sequence number."""
_decode = msgspec.msgpack.Decoder().decode

Request = dict[str, Any]
OnReply = Callable[[Reply], None]
_Series = tuple[str | None, str] | int  # A model and a producer, or an unnumbered request's ref.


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
    """The longest that the service may be silent, or may go on refusing for a passing cause."""
    slow_work_timeouts: float = math.inf
    """How many timeouts a reply may take while the service answers pings."""
    gives_up: Callable[[Request, Refused], bool] = lambda request, refusal: False
    """Is asked at each passing refusal. If it says so, that refusal is the reply to the request and
    to the rest of its series. An earlier attempt may have been applied, so whoever sends them again
    must do so under the same numbers. If not, one that takes an operator still ends any wait."""
    skips_gaps: bool = False
    """If the service has lost acknowledged requests: whether to report that, and send the rest."""
    on_timeout: Callable[[Exception], None] = _give_up
    """Is given the cause of each timeout. If it returns, the session reconnects and tries on."""
    on_poll: Callable[[], None] = lambda: None
    """Is called every few milliseconds while a reply is due, and may raise to end the wait."""

    @property
    def is_deadline(self) -> bool:
        """Whether the timeout is so short that it bounds a whole call, whatever else is heard."""
        return self.timeout_s < PATIENCE_S_MIN


class InFlight(msgspec.Struct, gc=False):
    """A request that the service has not acknowledged, or whose reply waits for earlier ones."""

    ref: int
    frame: bytes
    producer: Producer | None
    on_reply: OnReply | None
    series: _Series
    seq: int | None
    answers_early: bool
    """Whether its reply does not wait for the service's disk, and so is no acknowledgement."""
    attempts: int = 0
    sent_at: float = 0.0
    is_reply_due: bool = False
    is_answered: bool = False
    """Whether it has had that early answer."""
    reply: Reply | None = None
    """Held until `on_reply` has been called for every earlier request."""


@dataclass
class _Hold:
    """A series that is held back. Only its requests up to `ref`, which was refused, are retried."""

    ref: int
    refusal: Refused
    tried_at: float
    """When the attempt that met the refusal was sent."""


class Session:
    """Up to `window` requests, or WINDOW_BYTES_MAX, may be in flight; then `send` blocks.

    A request takes its sequence number from a `Producer`, or brings its own `producer` and `seq`.
    Only the newest request's early answer is followed up, so a session that observes without
    `durable` must keep to one series.
    """

    def __init__(
        self, connection: Connection, policy: RetryPolicy, window: int = DEFAULT_WINDOW
    ) -> None:
        self.spool: Sized | None = None
        """The owner's store of unacknowledged requests, of which only the first are in flight."""
        self._connection = connection
        self._pid = os.getpid()
        self._policy = policy
        self._window = window
        self._in_flight = OrderedDict[int, InFlight]()  # By ref, oldest first.
        self._in_flight_bytes = 0
        self._last_ref = 0
        self._ack_ref = 0  # The last request that `_request_ack` sent again.
        self._awaited: InFlight | None = None
        self._awaited_reply: Reply = {}
        self._refusals: dict[str, Refused] = {}  # The first of each code, until `raise_refusals`.
        self._lost = Counter[str]()  # Requests, by code.
        self._holds: dict[_Series, _Hold] = {}
        self._resend_at: float | None = None
        self._checked_at = self._heard_at = self._pinged_at = monotonic()
        self._progress_at = self._waiting_since = self._checked_at

    @property
    def oldest(self) -> InFlight | None:
        """None if nothing is in flight."""
        return next(iter(self._in_flight.values()), None)

    @property
    def unacknowledged(self) -> int:
        if self.spool is not None:
            return len(self.spool)
        return sum(each.seq is not None and each.reply is None for each in self._in_flight.values())

    @property
    def refusal(self) -> Refused | None:
        """The passing refusal that holds a series back, if one does."""
        return next((hold.refusal for hold in self._holds.values() if hold.refusal.retry), None)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, whose socket and requests are the parent's."""
        return self._pid != os.getpid()

    @property
    def is_down(self) -> bool:
        return self._connection.is_down

    @property
    def is_stalled(self) -> bool:
        """Whether the service is down, or is refusing for a passing cause."""
        return self.is_down or self.refusal is not None

    @property
    def stalled_s(self) -> float:
        """For how long the service has owed a reply, or has refused for a passing cause."""
        if not self._in_flight:
            return 0.0
        heard_at = self._progress_at if self.refusal else self._heard_at
        return monotonic() - max(heard_at, self._progress_at)

    def send(
        self, request: Request, producer: Producer | None = None, on_reply: OnReply | None = None
    ) -> None:
        """Send once the window has room, and do not wait for the reply.

        Each `on_reply` is called by a later method, in the order of sending. Without one, a refusal
        is kept for `raise_refusals`.
        """
        self.wait_for_room()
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
        """Return the reply, which may be a refusal. This does not wait for room in the window.

        `may_be_repeat` says that the service may have had the request from an earlier session.
        """

        def is_waiting() -> bool:
            if self._awaited is None:
                return False
            if self._is_blocked(entry) or (not waits_if_stalled and self.is_stalled):
                raise self.stall_cause()
            return True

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
        if entry.is_answered and self._ack_ref not in self._in_flight and self.is_full(0.5):
            self._request_ack()
        return reply

    def ask(self, request: Request) -> Reply:
        """Flush, then return the request's reply or raise its refusal."""
        self.flush()
        return accepted(self.call(request))

    def flush(self) -> None:
        """Wait until nothing is in flight."""
        self.wait_for_acks(lambda: bool(self._in_flight))

    def wait_for_room(self) -> None:
        if self.is_full():
            self.wait_for_acks(self.is_full, may_be_slow=not self._policy.is_deadline)

    def has_room(self) -> bool:
        """Whether `send` would not wait. This never does."""
        if self.is_full():
            self._take_replies()
            self._request_ack()
        return not self.is_full()

    def is_answering(self) -> bool:
        """Whether no answer is overdue. This never waits, and pings a service that is quiet."""
        self._take_replies()
        if monotonic() - max(self._heard_at, self._pinged_at) >= _HEARTBEAT_S:
            self._ping()
        return not self._connection.is_silent

    def drop_deadline(self) -> None:
        """Give the service time from now on, as for a last flush."""
        self._policy = replace(self._policy, timeout_s=max(self._policy.timeout_s, PATIENCE_S_MIN))

    def wait_for_acks(self, is_waiting: Callable[[], bool], may_be_slow: bool = True) -> None:
        def lacks_acks() -> bool:
            if lacks := is_waiting():
                self._request_ack()
                if self._holds and all(map(self._is_blocked, self._in_flight.values())):
                    raise self.stall_cause()
            return lacks

        self._wait_while(lacks_acks, may_be_slow)

    def is_full(self, share: float = 1) -> bool:
        return (
            len(self._in_flight) >= share * self._window
            or self._in_flight_bytes >= share * WINDOW_BYTES_MAX
        )

    def poll(self) -> None:
        """Wait briefly for one reply, for a caller with an event loop of its own."""
        self._receive(WAIT_S)
        self._deliver()
        if self._in_flight:
            self._check_connection()
            self._check_timeout(may_be_slow=True)

    def poll_if_due(self) -> None:
        """Take the replies that have come, without waiting. Cheap enough for every `send`."""
        if self._last_ref % _SENDS_PER_POLL == 0 or monotonic() - self._checked_at >= WAIT_S:
            self._take_replies()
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
        if (refusal := self.refusal) and self._heard_at > monotonic() - timeout_s / 2:
            return Refused(f"{refusal}{unacknowledged}", refusal.code)
        return Unreachable(
            f"no answer from {connection.endpoint} within {timeout_s:g} s "
            f"({connection.diagnosis}){unacknowledged}"
        )

    def check_open(self) -> None:
        if self._connection.is_closed:
            raise BadInput("this client is closed; make a new one")
        if self.is_inherited:
            raise BadInput("this client was made before the process forked; make a new one here")

    def close(self) -> None:
        """Disconnect, and discard whatever is in flight."""
        self._refusals, self._holds = {}, {}
        self._in_flight, self._in_flight_bytes = OrderedDict(), 0
        if not self.is_inherited:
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
        seq = request.get("seq")
        series = ref if seq is None else (request.get("model"), request["producer"])
        entry = InFlight(ref, pack(request), producer, on_reply, series, seq, answers_early)
        if not self._in_flight:
            self._progress_at = monotonic()
        self._in_flight[ref] = entry
        self._in_flight_bytes += len(entry.frame)
        if producer is not None:
            producer.next_seq += 1
        if self._holds:
            self._retry_held()
        if self._resend_at is None and series not in self._holds:
            self._transmit(entry)
        return entry

    def _transmit(self, entry: InFlight) -> None:
        entry.attempts += 1
        entry.sent_at, entry.is_reply_due = monotonic(), True
        self._connection.send(entry.frame)

    def _unacknowledged(self, series: _Series) -> Iterator[InFlight]:
        return (e for e in self._in_flight.values() if e.series == series and e.reply is None)

    def _resend(self, series: _Series, first: int = 0, last: float = math.inf) -> None:
        """Resend the series' requests from ref `first` to `last`, but for those on their way."""
        for entry in self._unacknowledged(series):
            if entry.ref > last or self._resend_at is not None:
                return
            if entry.ref >= first and not entry.is_reply_due:
                self._transmit(entry)

    def _request_ack(self) -> None:
        """Repeat the newest request if it has only an early answer: a duplicate awaits the disk."""
        newest = next(reversed(self._in_flight.values()), None)
        if newest and newest.is_answered and newest.ref != self._ack_ref and not self._resend_at:
            self._ack_ref = newest.ref
            self._resend(newest.series, newest.ref)

    def _remove(self, entry: InFlight) -> None:
        del self._in_flight[entry.ref]
        self._in_flight_bytes -= len(entry.frame)

    def _abandon(self, entry: InFlight) -> None:
        """Stop waiting. A numbered request must still be delivered.

        Any other is not to run late, unless that would cost a connection for each missed deadline.
        """
        self._awaited = None
        if entry.seq is None:
            self._remove(entry)
            self._holds.pop(entry.series, None)
        if entry.seq is None and not self._policy.is_deadline:
            self._connection.reopen()
            self._resend_at = monotonic()

    def _ping(self) -> None:
        self._pinged_at = monotonic()
        self._connection.send(_PING)

    # Receiving

    def _take_replies(self) -> None:
        while self._receive(0):
            pass
        self._deliver()
        self._check_connection()

    def _receive(self, wait_s: float) -> bool:
        frame = self._connection.receive(wait_s)
        if frame is None:
            return False
        self._heard_at = monotonic()
        try:
            reply = _decode(frame)
            ok, entry = reply["ok"], self._in_flight.get(reply.get("ref"))
        except (msgspec.DecodeError, TypeError, KeyError):
            endpoint = self._connection.endpoint
            raise Unreachable(f"what answers at {endpoint} is not streamcl") from None
        if entry is None or entry.reply is not None:  # It is a ping's, or comes too late.
            return True
        entry.is_reply_due = False
        if ok:
            self._accept(entry, reply)
        elif self._holds_back(entry, reply):
            return True
        else:
            for each in self._refused_with(entry, reply):
                self._accept(each, reply)
        self._progress_at = self._heard_at
        return True

    def _refused_with(self, entry: InFlight, reply: Reply) -> list[InFlight]:
        """A passing refusal leaves its number unused, so the rest of its series cannot be taken."""
        if not refusal_in(reply).retry:
            return [entry]
        first = min(entry.ref, self._holds.pop(entry.series, entry).ref)
        return [each for each in self._unacknowledged(entry.series) if each.ref >= first]

    def _holds_back(self, entry: InFlight, reply: Reply) -> bool:
        """Hold the series for a retry, unless the refusal is to be this request's reply."""
        refusal = refusal_in(reply)
        if self._gives_up(entry, refusal) if refusal.retry else not self._mends_order(entry, reply):
            return False
        hold = self._holds.get(entry.series)
        if hold is None or entry.ref <= hold.ref:
            self._holds[entry.series] = _Hold(entry.ref, refusal, entry.sent_at)
        return True

    def _gives_up(self, entry: InFlight, refusal: Refused) -> bool:
        if entry.seq is None and refusal.code in BLOCKING_CODES:
            return True
        is_spooled = entry.producer is not None and entry.producer.is_spooled
        return not is_spooled and self._policy.gives_up(_decode(entry.frame), refusal)

    def _mends_order(self, entry: InFlight, reply: Reply) -> bool:
        """Whether the request came out of order, and a resend will be in order."""
        if error_code(reply) != "out_of_order" or entry.seq is None:
            return False
        if entry is not next(self._unacknowledged(entry.series)):  # An earlier one is expected.
            return True
        if not self._policy.skips_gaps or (entry.producer and entry.producer.rejection):
            return False
        request = _decode(entry.frame)
        if not request.get("allow_gap"):
            message = (
                f"the service has lost what it acknowledged of model {brief(request['model'])} "
                f"from seq {reply['expected']} on, as when a backup is restored; "
                "all that came later is being delivered"
            )
            self._report(Refused(message, "out_of_order"), entry.seq - reply["expected"])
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
            entry.is_answered = True
            if entry.ref == self._ack_ref:  # The service had lost it, so it was no duplicate.
                self._ack_ref = 0
        elif entry.on_reply is not None:
            entry.reply = reply
        else:
            self._remove(entry)
            if entry.seq is not None:
                self._remove_answered(before=entry)
        if self._holds and (hold := self._holds.get(entry.series)) and entry.ref >= hold.ref:
            del self._holds[entry.series]
            self._resend(entry.series, entry.ref + 1)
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

    def _remove_answered(self, before: InFlight) -> None:
        """A request that is on the service's disk has the earlier ones of its series there too."""
        if next(iter(self._in_flight), before.ref) < before.ref:
            earlier = takewhile(lambda e: e.ref < before.ref, self._unacknowledged(before.series))
            for entry in [each for each in earlier if each.is_answered]:
                self._remove(entry)

    def _deliver(self) -> None:
        while (oldest := self.oldest) and oldest.on_reply and oldest.reply is not None:
            self._remove(oldest)
            oldest.on_reply(oldest.reply)

    # Waiting, reconnecting and timing out

    def _wait_while(self, is_waiting: Callable[[], bool], may_be_slow: bool) -> None:
        if self.is_inherited:
            self.check_open()
        self._waiting_since = monotonic()
        waiting = is_waiting()
        while waiting:
            ping_s = self._policy.timeout_s / 4 if may_be_slow else WAIT_S
            self._receive(min(self._left_s(may_be_slow), ping_s, WAIT_S))
            self._deliver()
            if waiting := is_waiting():
                self._check_connection()
                self._check_timeout(may_be_slow)

    def _is_blocked(self, entry: InFlight) -> bool:
        """Whether a retry within the present wait has shown that only an operator can end it."""
        hold = self._holds.get(entry.series)
        if hold is None or hold.refusal.code not in BLOCKING_CODES:
            return False
        if hold.tried_at < self._waiting_since:
            self._resend(entry.series, last=hold.ref)
        return hold.tried_at >= self._waiting_since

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
                hold, entry.is_reply_due = self._holds.get(entry.series), False
                if entry.reply is None and (hold is None or entry.ref <= hold.ref):
                    self._transmit(entry)
        self._retry_held()

    def _retry_held(self) -> None:
        for series, hold in self._holds.items():
            if monotonic() >= hold.tried_at + _RESEND_PAUSE_S:
                self._resend(series, last=hold.ref)

    def _left_s(self, may_be_slow: bool) -> float:
        """Find how long the present wait may still take."""
        policy, since = self._policy, self._waiting_since
        if may_be_slow or not policy.is_deadline:
            since = max(since, self._progress_at)
        if may_be_slow and not self._is_held():
            slow_s = policy.timeout_s * (policy.slow_work_timeouts - 1)
            since = min(max(since, self._heard_at), since + slow_s)
        return since + policy.timeout_s - monotonic()

    def _is_held(self) -> bool:
        return self._awaited.series in self._holds if self._awaited else bool(self.refusal)

    def _check_timeout(self, may_be_slow: bool) -> None:
        """Pings tell a service that is at slow work from one that has gone."""
        policy, now = self._policy, monotonic()
        if self._left_s(may_be_slow) <= 0:
            self._connection.is_silent |= self._heard_at < self._waiting_since
            policy.on_timeout(self.stall_cause())
            self._waiting_since = now
            self._schedule_resend()
        elif may_be_slow and not self._is_held():
            last = max(self._waiting_since, self._progress_at, self._heard_at, self._pinged_at)
            if now - last >= policy.timeout_s / 4:
                self._ping()


def error_code(reply: Reply) -> str | None:
    return None if reply["ok"] else str(reply["error"]["code"])


def refusal_in(reply: Reply) -> Refused:
    """A `frozen` that is not to be retried is a stored reply of 0.1, which used up its number."""
    error = reply["error"]
    is_discarded = error["code"] == "frozen" and not error["retry"]
    return Refused(error["message"], "discarded" if is_discarded else error["code"])


def accepted(reply: Reply) -> Reply:
    """Return the reply, unless it is a refusal, which is raised."""
    if not reply["ok"]:
        raise refusal_in(reply)
    return reply
