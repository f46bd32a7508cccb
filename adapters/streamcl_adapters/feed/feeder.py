"""Sends one file's steps to one model, leaving out those that it has had before."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from streamcl.client.sender import new_instance
from streamcl.client.session import UNSENDABLE, Producer, Request, Session, error_code, refusal_in
from streamcl.client.values import as_xs
from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.results import TRAITS
from streamcl.samples import NUMERIC_KINDS, as_columns
from streamcl.wire.refusals import Refused, Reply, refusal
from streamcl_adapters.feed.progress import ROW_OPS, Cursor, Position, Round
from streamcl_adapters.provisioning import ModelSpec, check_model
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import COLUMNAR_ROWS_MIN, compacted

BATCH_STEPS = 500
RETRY_S = 0.2
_NO_STEPS = Run("learn", None, [], 0)
_UNSENDABLE = refusal(OverLimit("it is too large to send, or is not valid Unicode"))


@dataclass
class Target:
    """The model that is fed, and who is told what became of its steps."""

    model: str
    spec: ModelSpec
    generation: int
    spans_crc: int
    on_result: Callable[[Run, BadInput | None], None]
    """Gets each run that the model took, and each single step that it could not use."""
    on_loss: Callable[[str, int], None]
    """Gets how many rows an operator has had "discarded" by a freeze or "undone" by a rollback."""


class _Part(NamedTuple):
    """The steps of one request, and the cursor after each."""

    run: Run
    cursors: list[Cursor]

    def split(self, count: int) -> tuple["_Part", "_Part"]:
        first = _Part(self.run._replace(samples=self.run.samples[:count]), self.cursors[:count])
        return first, _Part(self.run.after(count), self.cursors[count:])

    def singles(self) -> Iterable["_Part"]:
        op, source, samples, reading = self.run
        for at, sample in enumerate(samples):
            yield _Part(Run(op, source, [sample], reading + at), [self.cursors[at]])


class Feeder:
    """A queue of requests, which a passing refusal holds back without making the caller wait.

    Its session must give up on each passing refusal. A batch is in flight alone, since one that is
    refused goes again a row at a time, before anything that follows it.
    """

    def __init__(
        self, session: Session, target: Target, resumed: Round, earlier: "Feeder | None"
    ) -> None:
        """`earlier` is the feeder of a log's previous file, whose queue goes first."""
        self.position = Position(target.model, resumed, target.spans_crc)
        self.producer = Producer(resumed.name, resumed.seq, new_instance(), resumed.seq)
        self.rows_had = 0
        """How many of the rows that were skipped the model has."""
        self.rows_lacking = resumed.cursor.lacking
        """How many of the rows that are done it has refused, discarded or had rolled back."""
        self.held: tuple[Refused, float] | None = None
        """The passing refusal that holds the queue back, and since when."""
        self.failure: BadInput | None = None
        """Why the model can be sent no more."""
        self._session, self.target = session, target
        self._earlier = deque[Feeder]()
        if earlier is not None:
            self._earlier, earlier._earlier = earlier._earlier, self._earlier
            self._earlier.append(earlier)
        self._stored, self._done = resumed.cursor, Cursor()  # As last accepted, and last answered.
        self._buffer = _Part(_NO_STEPS, [])
        self._queue, self._returned = deque[_Part](), list[_Part]()
        self._in_flight, self._is_alone, self._is_stale, self._retry_at = 0, False, False, 0.0

    @property
    def buffered(self) -> int:
        """How many steps wait for a batch to fill."""
        return len(self._buffer.cursors)

    @property
    def backlog(self) -> int:
        """How many steps are queued, counting a request that has none as one."""
        own = max(self.position.cursor.steps - self._done.steps, 1) if self._queue else 0
        return own + sum(each.backlog for each in self._earlier)

    def add(self, run: Run) -> None:
        """Raises OtherFile, before it sends anything, if the steps done were not this file's."""
        if not (run := self.position.countable(run)).samples:
            return
        skipped = min(self.position.steps_to_skip, len(run.samples))
        cursors = self.position.advance(run)
        if skipped:
            self._done, run = cursors[skipped - 1], run.after(skipped)
            self.rows_had = self._done.rows - self.rows_lacking
        if not run.samples:
            return
        self.position.require_match()
        if run[:2] != self._buffer.run[:2] or not self.buffered:
            self._queue_buffer(run)
        self._buffer.run.samples.extend(run.samples)
        self._buffer.cursors.extend(cursors[skipped:])
        while self.buffered >= BATCH_STEPS and run.op in ROW_OPS:
            batch, self._buffer = self._buffer.split(BATCH_STEPS)
            is_image = isinstance(batch.run.samples[-1].own_x, bytes)
            self._queue.extend(batch.singles() if is_image else [batch])
        waiting, new = self._buffer.run.samples, slice(-len(run.samples), None)
        if len(run.samples) < COLUMNAR_ROWS_MIN:
            waiting[new] = [each.detached() for each in waiting[new]]
        else:
            waiting[new] = compacted(waiting[new])
        self._send_queued()

    def finish(self, withheld: Iterable[Run]) -> None:
        """Add the labels that a delay still withholds at the end of the file.

        They count as no steps, since a longer file has them later. To repeat one changes nothing.
        """
        for run in withheld:
            if self.position.steps_to_skip:  # They were steps of the file when it was longer.
                self.add(run)
            else:
                self._queue_buffer()
                self._queue.append(_Part(run, [self.position.cursor]))
        self.position.require_match()

    def flush(self) -> None:
        """Deliver all that is not held back, even what waits for a batch to fill."""
        self._queue_buffer()
        while self._send_queued() or self._in_flight:
            self._session.flush()
        is_cursor_behind = self._stored != self._stamped(self._done)  # The last rows were refused.
        if is_cursor_behind and self.position.is_matched and not self._queue:
            self._queue.append(_Part(_NO_STEPS, [self._done]))
            self.flush()

    def resync(self) -> None:
        """Go on in the model's present generation. What a rollback undid is not taught again."""
        target, self._is_stale = self.target, False
        request = {"op": "status", "model": target.model, "producer": self.producer.name}
        status = self._session.ask(request)
        if status["generation"] == target.generation:
            return
        if "options" not in status:
            raise BadInput(f"{brief(target.model)} was dropped; run this again to teach a new one")
        check_model(target.model, status, target.spec)
        target.generation, stored = status["generation"], Cursor.parse(status["cursor"])
        undone = (self._done.rows - self.rows_lacking) - (stored.rows - stored.lacking)
        self.rows_lacking += undone
        self._stored = self._stamped(self._done)
        target.on_loss("undone", undone)

    def _queue_buffer(self, like: Run = _NO_STEPS) -> None:
        self._queue.extend(self._buffer.singles())
        self._buffer = _Part(like._replace(samples=[]), [])

    def _stamped(self, cursor: Cursor) -> Cursor:
        return Cursor(*cursor[:4], self.rows_lacking, *self._stored[5:7], *cursor[7:])

    def _send_queued(self) -> bool:
        """Returns whether it sent anything."""
        while self._earlier:
            (oldest := self._earlier[0]).flush()
            self.held, self.failure = oldest.held, oldest.failure
            if oldest.backlog or oldest.failure:
                return False
            self._earlier.popleft()
        has_sent = False
        while self._queue and not self.failure and monotonic() >= self._retry_at:
            is_alone = len(self._queue[0].cursors) > 1 or self.held is not None
            if self._in_flight and (is_alone or self._is_alone or self._returned):
                self._session.flush()
            elif self._session.is_full():
                self._session.wait_for_room()
            elif self._is_stale:
                self._session.flush()  # What the replies of others raise is not this model's fault.
                try:
                    self.resync()
                except BadInput as error:
                    self.failure = error
            else:
                self._is_alone, has_sent = is_alone, True
                self._send(self._queue.popleft())
        return has_sent

    def _send(self, part: _Part) -> None:
        cursor, target = self._stamped(part.cursors[-1]), self.target
        spec, run = target.spec, part.run
        is_timed_alarm = TRAITS[spec.kind].has_alarms and run.own_times is not None
        request = _request(run, is_timed_alarm or "forecast" in spec.options)
        request |= {"model": target.model, "kind": spec.kind}
        request |= {"cursor": str(cursor), "generation": target.generation}
        on_reply = partial(self._on_reply, part, cursor)
        self._in_flight += 1
        try:
            self._session.send(request, self.producer, on_reply)
        except UNSENDABLE:
            self._session.flush()
            on_reply(_UNSENDABLE)

    def _on_reply(self, part: _Part, cursor: Cursor, reply: Reply) -> None:
        self._in_flight -= 1
        code, error = error_code(reply), None if reply["ok"] else refusal_in(reply)
        if error is not None and error.retry:
            self.held = error, self.held[1] if self.held else monotonic()
            self._retry_at = monotonic() + RETRY_S
        else:
            self.held = None
        if self.held or self._returned or code == "stale_generation":
            self._is_stale |= code == "stale_generation"
            self._returned.append(part)
        elif code not in (None, "discarded", BadSample.code, OverLimit.code):
            self.failure = self.failure or error
        elif code not in (None, "discarded") and len(part.cursors) > 1:
            self._returned += part.singles()
        else:
            self._conclude(part.run, cursor, reply)
        if not self._in_flight and self._returned:
            self._queue.extendleft(reversed(self._returned))
            self._returned = []
            if self.producer.rejection:
                self.producer.next_seq, self.producer.rejection = self.producer.rejection[0], None

    def _conclude(self, run: Run, cursor: Cursor, reply: Reply) -> None:
        self._done = cursor
        if reply["ok"]:
            self._stored = cursor
        elif run.op in ROW_OPS:
            self.rows_lacking += len(run.samples)
        if error_code(reply) == "discarded":
            self.target.on_loss("discarded", len(run.samples))
        elif run.samples and reply.get("labelled") != 0:
            self.target.on_result(run, None if reply["ok"] else refusal_in(reply))


def _request(run: Run, has_own_times: bool) -> Request:
    """A reading that may get a late label is timed by its number, which the label names."""
    samples, time = run.samples, run.reading
    if not samples:
        return {"op": "learn", "xs": [], "ys": []}
    first = samples[0]
    if run.op == "boundary":
        return {"op": "boundary", "task": first.task}
    request: Request = {"op": run.op, "source": run.source}
    if run.op == "label":
        return request | {"from": time, "to": time, "y": first.y}
    is_learned = run.op == "learn"
    times = run.own_times if is_learned or has_own_times else run.times
    if len(samples) == 1:
        request |= {"x": first.x, "time": times[0] if times else None}
        return request | ({"y": first.y} if is_learned else {"durable": True})
    request["xs"] = (is_learned and _numbers(run.xs)) or [sample.x for sample in samples]
    request["times"] = times
    return request | ({"ys": [sample.y for sample in samples]} if is_learned else {"durable": True})


def _numbers(xs: Any) -> Request | None:
    """A table of numbers as one binary array. None for all else."""
    columns = as_columns(xs, "xs")
    if not columns or "" in columns:
        return None
    if any(column.dtype.kind not in NUMERIC_KINDS for column in columns.values()):
        return None
    binary = as_xs(np.column_stack([*columns.values()]).astype(np.float64))
    return {**binary, "columns": [*columns]}
