"""The writer, which delivers the points of one HTTP write to their models, in batches."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from threading import Lock

from streamcl.client.session import refusal_in
from streamcl.errors import BadInput
from streamcl.wire.refusals import Refused
from streamcl_adapters.http.channel import Channel
from streamcl_adapters.line_protocol import Point
from streamcl_adapters.outbox import Batch, Message, Outbox
from streamcl_adapters.payloads import Payloads, content_origin, kind_needed, read_points

BATCH_ROWS = 512  # The service learns one batch while the next is made.
REMEMBERED_MAX = 100_000  # Points of unfinished writes. Past it all are forgotten.
SETTLE_WAIT_S = 1.0  # For another thread that is waiting for an unanswered write.
_LONE_FIELDS = {"id", "origin", "future"}  # A request with one of these joins no batch.

_Refusals = dict[int, Exception]  # By the index of the point, which is its message's tag.


@dataclass
class Writer:
    """Several threads may `write` at once, each through its own channel.

    A client resends all of an unfinished write, so the points that were stored are remembered. The
    service may yet store those that it has not answered, so later writes first wait for that.
    """

    payloads: Payloads
    model: str
    source: str | None
    _remembered: set[int] = field(default_factory=set)
    _unanswered: deque[tuple[Channel, list[Point]]] = field(default_factory=deque)
    _settling: Lock = field(default_factory=Lock)

    def write(self, channel: Channel, body: bytes, ticks: float | None) -> None:
        """Return once every point is stored. Else store those that can be, and raise."""
        points = read_points(body, ticks)
        self._settle()
        try:
            refused = self._deliver(channel.outbox, points)
        except Exception:
            self._remember(channel.outbox, points)
            if channel.session.oldest and all(each.time is not None for each in points):
                channel.is_handed_over = True
                self._unanswered.append((channel, points))
            raise
        if self._remembered:
            self._remembered -= {*map(_key, points)}
        if refused:
            first = min(refused)
            cause = f"point {first + 1}: {refused[first]}"
            if len(refused) == len(points):
                raise Refused(cause, getattr(refused[first], "code", BadInput.code))
            share = f"{len(refused):,} of {len(points):,} points were refused, and the rest stored"
            raise BadInput(f"partial write: {share}; {cause}")

    def _settle(self) -> None:
        """Find what became of the unanswered writes, or raise if the service is still away."""
        if not self._settling.acquire(timeout=SETTLE_WAIT_S):
            raise Refused("the service has yet to answer an earlier write; resend later", "busy")
        try:
            while self._unanswered:
                channel, points = self._unanswered[0]
                channel.session.flush()
                self._remember(channel.outbox, points)
                self._unanswered.popleft()
                channel.session.close()
        finally:
            self._settling.release()

    def _remember(self, outbox: Outbox, points: list[Point]) -> None:
        if len(self._remembered) > REMEMBERED_MAX:
            self._remembered.clear()
        stored = (points[message.tag] for message, reply in outbox.take_replies() if reply["ok"])
        self._remembered |= {_key(each) for each in stored if each.time is not None}

    def _deliver(self, outbox: Outbox, points: list[Point]) -> _Refusals:
        refused: _Refusals = {}
        for batch in self._batches(points, refused):
            outbox.send(batch)
        for model, cause in outbox.flush().items():
            if not isinstance(cause, Refused):  # The flags do not suit the model.
                raise Refused(str(cause), "model_failed")
            if cause.retry:
                raise cause
            refused |= {message.tag: cause for message in model.unsent}
        for (request, index), reply in outbox.take_replies():
            if not reply["ok"]:
                cause = refusal_in(reply)
                refused[index] = kind_needed(request) if cause.code == "kind_needed" else cause
        return refused

    def _batches(self, points: list[Point], refused: _Refusals) -> Iterator[Batch]:
        """Each model gets its points in their order."""
        growing: dict[str, tuple[object, Batch]] = {}
        for index, point in enumerate(points):
            if self._remembered and _key(point) in self._remembered:
                continue
            try:
                request = self.payloads.request(point, self.model, self.source)
            except Exception as error:  # Whatever a point sets off, it costs only itself.
                refused[index] = error
                continue
            if "seq" in request:
                request["origin"] = content_origin(request)
            request.pop("detail", None)
            is_alone = request["op"] == "label" or not _LONE_FIELDS.isdisjoint(request)
            form = index if is_alone else (*request, request.get("source"), request.get("task"))
            last_form, batch = growing.get(request["model"], (None, []))
            if form != last_form or len(batch) >= BATCH_ROWS:
                if batch:
                    yield batch
                growing[request["model"]] = form, (batch := [])
            batch.append(Message(request, index))
        yield from (batch for _, batch in growing.values())


def _key(point: Point) -> int:
    return hash(repr(point))
