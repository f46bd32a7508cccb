"""Sends one file's steps to one model, leaving out those that it has had before."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamcl.client.sender import new_instance
from streamcl.client.session import Producer, Request, Session, refusal_in
from streamcl.client.values import as_xs
from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.results import TRAITS
from streamcl.samples import NUMERIC_KINDS, as_columns
from streamcl.wire.refusals import Reply
from streamcl_adapters.feed.progress import ROW_OPS, Cursor, Position, Round
from streamcl_adapters.model_queue import BATCH_ROWS_MIN, ModelQueue, pieces
from streamcl_adapters.provisioning import ModelSpec, check_model
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import compacted

_NO_STEPS = Run("learn", None, [], 0)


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


@dataclass(slots=True)
class _Steps:
    """The steps of one request, and the cursor after each."""

    run: Run
    cursors: list[Cursor]

    def __len__(self) -> int:
        return len(self.cursors)

    def __getitem__(self, steps: slice) -> "_Steps":
        op, source, samples, reading = self.run
        return _Steps(Run(op, source, samples[steps], reading + steps.start), self.cursors[steps])


class Feeder:
    """The handler of one model's queue, which stamps each request with the file's cursor.

    A whole block of the file goes as one batch, so the service learns it while the next is read.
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
        self._session, self.target = session, target
        self._earlier = deque[Feeder]()
        if earlier is not None:
            self._earlier, earlier._earlier = earlier._earlier, self._earlier
            self._earlier.append(earlier)
        self._resumed, self._done = resumed.cursor, Cursor()
        self._stored = str(resumed.cursor)  # As the service last accepted it.
        self._buffer = _Steps(_NO_STEPS, [])
        self._queue = ModelQueue(session, self.producer, self)

    @property
    def queue(self) -> ModelQueue[_Steps]:
        """The queue whose turn it is."""
        return self._earlier[0].queue if self._earlier else self._queue

    @property
    def buffered(self) -> int:
        """How many steps wait for a batch to fill."""
        return len(self._buffer)

    @property
    def backlog(self) -> int:
        """How many steps are queued, counting a request that has none as one."""
        own = max(self.position.cursor.steps - self._done.steps, 1) if self._queue.parts else 0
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
        # The steps may wait for long, and must not keep other models' rows in memory meanwhile.
        kept = compacted(run.samples)
        self._buffer.run.samples.extend(kept)
        self._buffer.cursors.extend(cursors[skipped:])
        if self.buffered >= BATCH_ROWS_MIN:
            self._queue_buffer(as_batch=run.op in ROW_OPS and not isinstance(kept[0].own_x, bytes))
        if self._flush_earlier():
            self._queue.send()

    def finish(self, withheld: Iterable[Run]) -> None:
        """Add the labels that a delay still withholds at the end of the file.

        They count as no steps, since a longer file has them later. To repeat one changes nothing.
        """
        for run in withheld:
            if self.position.steps_to_skip:  # They were steps of the file when it was longer.
                self.add(run)
            else:
                self._queue_buffer()
                self._queue.parts.append(_Steps(run, [self.position.cursor]))
        self.position.require_match()

    def flush(self) -> None:
        """Deliver all that is not held back, even what waits for a batch to fill."""
        self._queue_buffer()
        if not self._flush_earlier():
            return
        self._queue.flush()
        is_cursor_behind = self._stored != self._stamped(self._done)  # The last rows were refused.
        if is_cursor_behind and self.position.is_matched and not self._queue.parts:
            self._queue.parts.append(_Steps(_NO_STEPS, [self._done]))
            self._queue.flush()

    def request(self, part: _Steps) -> Request:
        target, spec = self.target, self.target.spec
        is_timed_alarm = TRAITS[spec.kind].has_alarms and part.run.own_times is not None
        request = _request(part.run, is_timed_alarm or "forecast" in spec.options)
        request |= {"model": target.model, "kind": spec.kind, "generation": target.generation}
        return request | {"cursor": self._stamped(part.cursors[-1])}

    def conclude(self, part: _Steps, request: Request, reply: Reply) -> None:
        run, error = part.run, None if reply["ok"] else refusal_in(reply)
        if error and error.code not in ("discarded", BadSample.code, OverLimit.code):
            self._queue.failure = self._queue.failure or error
            return
        self._done = part.cursors[-1]
        if error is None:
            self._stored = request["cursor"]
        elif run.op in ROW_OPS:
            self.rows_lacking += len(run.samples)
        if error and error.code == "discarded":
            self.target.on_loss("discarded", len(run.samples))
        elif run.samples and reply.get("labelled") != 0:
            self.target.on_result(run, error)

    def resync(self) -> None:
        """Go on in the model's present generation. What a rollback undid is not taught again."""
        target = self.target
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

    def _queue_buffer(self, like: Run = _NO_STEPS, as_batch: bool = False) -> None:
        self._queue.parts.extend([self._buffer] if as_batch else pieces(self._buffer, 1))
        self._buffer = _Steps(Run(like.op, like.source, [], like.reading), [])

    def _stamped(self, cursor: Cursor) -> str:
        settings, old_rows = self._resumed.settings, self._resumed.old_rows
        return str(replace(cursor, lacking=self.rows_lacking, settings=settings, old_rows=old_rows))

    def _flush_earlier(self) -> bool:
        """Returns whether the log's earlier files have been delivered."""
        while self._earlier:
            (oldest := self._earlier[0]).flush()
            if oldest.backlog or oldest.queue.failure:
                return False
            self._earlier.popleft()
        return True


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
    if not is_learned:
        request["durable"] = True
    if len(samples) == 1:
        request |= {"x": first.x, "time": times[0] if times else None}
        return request | ({"y": first.y} if is_learned else {"future": first.future or None})
    request["xs"] = (is_learned and _numbers(run.xs)) or [sample.x for sample in samples]
    request["times"] = times
    return request | ({"ys": [s.y for s in samples]} if is_learned else {"futures": run.futures})


def _numbers(xs: Any) -> Request | None:
    """A table of numbers as one binary array. None for all else."""
    columns = as_columns(xs, "xs")
    if not columns or "" in columns:
        return None
    if any(column.dtype.kind not in NUMERIC_KINDS for column in columns.values()):
        return None
    binary = as_xs(np.column_stack([*columns.values()]).astype(np.float64))
    return {**binary, "columns": [*columns]}
