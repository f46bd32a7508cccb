"""The queue through which `feed`, the bridge and the HTTP port send requests to one model.

A session resends what gets no reply. The queue resends what the service refuses, in order: after
a passing refusal, after a rollback, and in smaller parts when a batch has a bad row.
"""

import logging
from collections import deque
from collections.abc import Iterator
from functools import partial
from time import monotonic
from typing import Generic, Protocol, Self, TypeVar

from streamcl.client.session import (
    REJECTION_CODES,
    UNSENDABLE,
    Producer,
    Request,
    Session,
    refusal_in,
)
from streamcl.errors import BadInput
from streamcl.wire.refusals import PASSING_CODES, Refused, Reply, refusal

BATCH_ROWS_MIN = 64  # A batch waits for a sync of its own, so fewer rows are quicker one by one.
RETRY_S = 0.2

log = logging.getLogger(__name__)


class Rows(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Self: ...


Part = TypeVar("Part", bound=Rows, contravariant=True)
"""The rows of one request."""


class Handler(Protocol[Part]):
    def request(self, part: Part) -> Request:
        """Make the request for a part, naming the model's generation."""

    def conclude(self, part: Part, request: Request, reply: Reply) -> None:
        """Take a part's final reply."""

    def resync(self) -> None:
        """Look up the model's generation, or raise BadInput if it can be sent no more."""


class ModelQueue(Generic[Part]):
    """One model's parts, which a passing refusal holds back without making the caller wait.

    Its session must give up on each passing refusal. A batch is in flight alone, since one that is
    refused goes again before anything that follows it.
    """

    def __init__(self, session: Session, producer: Producer, handler: Handler[Part]) -> None:
        self.producer = producer
        self.parts = deque[Part]()
        """Those that are yet to be sent."""
        self.is_stale = False
        """Whether the handler must resync before the next is sent."""
        self.held: Refused | None = None
        """The passing refusal that has held the queue back since `held_since`."""
        self.held_since = 0.0
        self.failure: BadInput | None = None
        """Why the model can be sent no more."""
        self._session, self._handler = session, handler
        self._returned: list[Part] = []
        self._in_flight, self._is_alone, self._retry_at = 0, False, 0.0

    def send(self) -> None:
        """Send all that is not held back, and do not wait for the last replies."""
        while self.parts and not self.failure and monotonic() >= self._retry_at:
            is_alone = len(self.parts[0]) > 1 or self.held is not None
            if self._in_flight and (is_alone or self._is_alone or self._returned):
                self._session.flush()
            elif self._session.is_full():
                self._session.wait_for_room()
            elif self.is_stale:
                self._resync()
            else:
                self._is_alone = is_alone
                self._send(self.parts.popleft())

    def flush(self) -> None:
        """Deliver all that is not held back."""
        self.send()
        while self._in_flight:
            self._session.flush()
            self.send()

    def _resync(self) -> None:
        self._session.flush()  # What the replies of others raise is not this model's fault.
        self.is_stale = False
        try:
            self._handler.resync()
        except BadInput as error:
            self.failure = error

    def _send(self, part: Part) -> None:
        request = self._handler.request(part)
        on_reply = partial(self._on_reply, part, request)
        self._in_flight += 1
        try:
            self._session.send(request, self.producer, on_reply)
        except UNSENDABLE as error:
            self._session.flush()
            on_reply(refusal(error))

    def _on_reply(self, part: Part, request: Request, reply: Reply) -> None:
        self._in_flight -= 1
        code = None if reply["ok"] else refusal_in(reply).code
        if code in PASSING_CODES:
            self.held_since = self.held_since if self.held else monotonic()
            self.held, self._retry_at = refusal_in(reply), monotonic() + RETRY_S
        elif not self._returned:
            self.held = None
        self.is_stale |= code == "stale_generation"
        if self._returned or code in (*REJECTION_CODES, "stale_generation"):
            self._returned.append(part)
        elif code not in (None, "discarded") and len(part) > 1:
            self._returned += pieces(part, BATCH_ROWS_MIN if len(part) > BATCH_ROWS_MIN else 1)
        else:
            self._handler.conclude(part, request, reply)
        if self._returned and not self._in_flight:
            self.parts.extendleft(reversed(self._returned))
            self._returned = []
            self._rewind()

    def _rewind(self) -> None:
        """Go back to the first number that the service did not use.

        If it has lost count of a producer that no later run looks for, a new name will serve.
        """
        producer = self.producer
        if producer.rejection is None:
            return
        (producer.next_seq, cause), producer.rejection = producer.rejection, None
        if cause.retry:
            return
        if producer.instance is None and producer.next_seq > 1:
            log.warning("%s; going on under a new name", cause)
            self.producer = Producer()
        else:
            self.failure = cause


def pieces(part: Part, rows: int) -> Iterator[Part]:
    return (part[at : at + rows] for at in range(0, len(part), rows))
