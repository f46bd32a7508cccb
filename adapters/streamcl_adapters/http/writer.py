"""The writer, which delivers the points of one HTTP write to their models, in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from streamcl.client.session import refusal_in
from streamcl.errors import BadInput
from streamcl.wire.refusals import Refused
from streamcl_adapters.line_protocol import Point
from streamcl_adapters.outbox import Batch, Message, Outbox
from streamcl_adapters.payloads import Payloads, content_origin, kind_needed, read_points

BATCH_ROWS = 512  # The service learns one batch while the next is made.
REMEMBERED_MAX = 100_000  # Points of unfinished writes. Past it all are forgotten.
_LONE_FIELDS = {"id", "origin", "future"}  # A request with one of these joins no batch.

_Refusals = dict[int, Exception]  # By the index of the point, which is its message's tag.


@dataclass
class Writer:
    """Several threads may `write` at once, each through its own outbox.

    A client resends all of an unfinished write, so the points that were stored are remembered.
    """

    payloads: Payloads
    model: str
    source: str | None
    _remembered: set[int] = field(default_factory=set)

    def write(self, outbox: Outbox, body: bytes, ticks: float | None) -> None:
        """Return once every point is stored. Else store those that can be, and raise."""
        points = read_points(body, ticks)
        try:
            refused = self._deliver(outbox, points)
        except Exception:
            if len(self._remembered) > REMEMBERED_MAX:
                self._remembered.clear()
            stored = (
                points[message.tag] for message, reply in outbox.take_replies() if reply["ok"]
            )
            self._remembered |= {_key(each) for each in stored if each.time is not None}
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
