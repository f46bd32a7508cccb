"""The writer, which delivers the points of one HTTP write to their models, in batches."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from streamcl.client.session import UNSENDABLE, Request, error_code, refusal_in
from streamcl.errors import BadInput
from streamcl.wire.refusals import Refused, Reply
from streamcl_adapters.forwarder import MODELS_MAX, suited
from streamcl_adapters.http.channel import Channel
from streamcl_adapters.line_protocol import Point
from streamcl_adapters.payloads import Payloads, content_origin, kind_needed, read_points
from streamcl_adapters.provisioning import ModelSpec, ensure_model

BATCH_ROWS = 256  # The service learns one batch while the next is made.
REMEMBERED_MAX = 100_000  # Points of unfinished writes. Past it all are forgotten.
_COLUMNS = {"x": "xs", "y": "ys", "time": "times"}
_LONE_FIELDS = {"id", "origin", "future"}  # A request with one of these joins no batch.

Batch = list[tuple[int, Request]]
"""Requests that differ only in their `_COLUMNS`, each with the index of its point."""


@dataclass
class _Write:
    points: list[Point]
    stored: list[int] = field(default_factory=list)
    refused: dict[int, Exception] = field(default_factory=dict)
    held: dict[str, Refused] = field(default_factory=dict)
    """The models that take nothing for now, each with the cause."""
    resends: deque[Batch] = field(default_factory=deque)


@dataclass
class Writer:
    """Several threads may `write` at once, each on its own channel."""

    payloads: Payloads
    spec: ModelSpec
    model: str
    source: str | None
    _statuses: dict[str, Reply] = field(default_factory=dict)
    _remembered: set[int] = field(default_factory=set)

    def write(self, channel: Channel, body: bytes, ticks: float | None) -> None:
        """Return once every point is stored. Else store those that can be, and raise."""
        write = _Write(read_points(body, ticks))
        with self._remembering(write):
            for batch in self._batches(write):
                self._resend(channel, write)
                self._send(channel, write, batch)
            channel.session.flush()
            self._resend(channel, write)
            if write.held:
                raise next(iter(write.held.values()))
        if write.refused:
            first, count = min(write.refused), len(write.points)
            cause = f"point {first + 1}: {write.refused[first]}"
            if len(write.refused) == count:
                raise Refused(cause, getattr(write.refused[first], "code", BadInput.code))
            share = f"{len(write.refused):,} of {count:,} points were refused, and the rest stored"
            raise BadInput(f"partial write: {share}; {cause}")

    @contextmanager
    def _remembering(self, write: _Write) -> Iterator[None]:
        """A client resends all of an unfinished write, so what was stored of it is remembered."""
        try:
            yield
        except Exception:
            if len(self._remembered) > REMEMBERED_MAX:
                self._remembered.clear()
            stored = (write.points[index] for index in write.stored)
            self._remembered |= {_key(each) for each in stored if each.time is not None}
            raise
        if self._remembered:
            self._remembered -= {*map(_key, write.points)}

    def _batches(self, write: _Write) -> Iterator[Batch]:
        """Each model gets its points in their order."""
        growing: dict[str, tuple[object, Batch]] = {}
        for index, point in enumerate(write.points):
            if self._remembered and _key(point) in self._remembered:
                continue
            try:
                request = self.payloads.request(point, self.model, self.source)
            except Exception as error:  # Whatever a point sets off, it costs only itself.
                write.refused[index] = error
                continue
            if "seq" in request:
                request["origin"] = content_origin(request)
            is_alone = request["op"] == "label" or not _LONE_FIELDS.isdisjoint(request)
            form = index if is_alone else (*request, request.get("source"), request.get("task"))
            last_form, batch = growing.get(request["model"], (None, []))
            if form != last_form or len(batch) >= BATCH_ROWS:
                if batch:
                    yield batch
                growing[request["model"]] = form, (batch := [])
            batch.append((index, request))
        yield from (batch for _, batch in growing.values())

    def _send(self, channel: Channel, write: _Write, batch: Batch) -> None:
        request: Request = batch[0][1] | {"kind": self.spec.kind}
        if (model := request["model"]) in write.held:
            return
        request.pop("detail", None)
        try:
            status = self._statuses.get(model) or self._provision(channel, model)
            request = suited(request, status)
            if len(batch) > 1:
                rows = [suited(each, status) for _, each in batch]
                for one in _COLUMNS.keys() & request:
                    request[_COLUMNS[one]] = [row[one] for row in rows]
                    del request[one]
            channel.send(request, partial(self._replied, write, batch))
        except (Refused, *UNSENDABLE) as error:
            self._refuse(write, batch, error)

    def _provision(self, channel: Channel, model: str) -> Reply:
        try:
            status = ensure_model(channel.session, model, self.spec)
        except Refused:
            raise
        except BadInput as error:  # The flags do not suit the model, which is no point's fault.
            raise Refused(str(error), "model_failed") from None
        if len(self._statuses) >= MODELS_MAX:
            self._statuses.clear()
        # With a key that may only teach, there is no model yet, and so there are no options.
        kept = {"generation": status["generation"], "options": status.get("options", {})}
        self._statuses[model] = kept
        return kept

    def _resend(self, channel: Channel, write: _Write) -> None:
        while write.resends:
            channel.session.flush()
            for _ in range(len(write.resends)):
                self._send(channel, write, write.resends.popleft())
            channel.session.flush()

    def _replied(self, write: _Write, batch: Batch, reply: Reply) -> None:
        if reply["ok"]:
            write.stored += [index for index, _ in batch]
        elif error_code(reply) == "stale_generation":
            self._statuses.pop(batch[0][1]["model"], None)
            write.resends.append(batch)
        else:
            self._refuse(write, batch, refusal_in(reply))

    def _refuse(self, write: _Write, batch: Batch, cause: BadInput) -> None:
        index, request = batch[0]
        if isinstance(cause, Refused) and cause.retry:
            write.held.setdefault(request["model"], cause)
        elif len(batch) > 1:  # A batch is all or nothing, so its points go again one by one.
            write.resends += ([each] for each in batch)
        else:
            write.refused[index] = kind_needed(request) if cause.code == "kind_needed" else cause


def _key(point: Point) -> int:
    return hash(repr(point))
