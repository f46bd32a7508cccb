"""Sends one model's steps to the service, leaving out those that it has had before."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from streamcl.client.session import UNSENDABLE, Producer, Request, Session, refusal_in
from streamcl.client.values import as_xs
from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl.results import Kind
from streamcl.samples import NUMERIC_KINDS, as_columns
from streamcl.wire.refusals import Reply
from streamcl_adapters.feed.progress import BATCH_STEPS, Cursor, OtherFile, Progress
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import COLUMNAR_ROWS_MIN, compacted

_BATCH_BYTES_MAX = 8 << 20  # Half of what a message may hold. Wider rows go one at a time.
_LINE_STEPS_MAX = 3  # A boundary, a reading and a late label.
_CELL_BYTES = 16  # Besides its name.

OnResult = Callable[[Run, BadInput | None], None]
"""Is told of each run that the service acknowledged, and of each single step that it refused."""


class Feeder:
    """Sequence numbers order only one producer's requests, so a batch is in flight alone."""

    def __init__(
        self, session: Session, model: str, kind: Kind, progress: Progress, on_result: OnResult
    ) -> None:
        self.steps_to_skip = progress.steps
        """Steps that were done before, and have not come by again yet."""
        self.labels_skipped = 0
        """Labelled samples among those that have."""
        self._session = session
        self._scope = {"model": model, "kind": kind}
        self._progress = progress
        self._on_result = on_result
        self._buffer = Run("learn", None, [], 0)
        self._cursors: list[Cursor] = []  # One for each step in the buffer.
        self._batch_in_flight: tuple[Run, list[Cursor]] | None = None
        self._has_sent = False

    @property
    def buffered(self) -> int:
        return len(self._buffer.samples)

    def add(self, run: Run) -> None:
        """Raises OtherFile, before it sends anything, if the steps done were not this file's."""
        cursors = self._progress.cursors(run)
        run = self._without_done(run)
        if not run.samples:
            return
        self._require_match()
        if run[:2] != self._buffer[:2] or not self._buffer.samples:
            self._send_singly(*self._take(self.buffered))
            self._buffer = run._replace(samples=[])
        self._buffer.samples.extend(run.samples)
        self._cursors += cursors[-len(run.samples) :]
        self._has_sent = True
        if run.op in ("label", "boundary"):
            self._send_singly(*self._take(self.buffered))
        while self.buffered >= BATCH_STEPS:
            self._send_batch(*self._take(BATCH_STEPS))
        waiting, new = self._buffer.samples, slice(-len(run.samples), None)
        if len(run.samples) < COLUMNAR_ROWS_MIN:
            waiting[new] = [each.detached() for each in waiting[new]]
        else:
            waiting[new] = compacted(waiting[new])

    def flush(self) -> None:
        """Send whatever waits for a batch to fill."""
        self._await_batch()
        self._send_singly(*self._take(self.buffered))

    def finish(self, withheld: Iterable[Run]) -> None:
        """Give the labels that a delay still withholds at the end of the file.

        They count as no steps, since a longer file has them later. To repeat one changes nothing.
        """
        runs = [run for run in map(self._without_done, withheld) if run.samples]
        self._require_match()
        self.flush()
        for run in runs:
            self.labels_skipped += not self._has_sent
            self._send(_request(run), None, run if self._has_sent else run.after(1))

    def pause(self) -> None:
        """A followed file has no more for now. A half line that was fed may be yet to come."""
        if self.steps_to_skip > _LINE_STEPS_MAX and self._progress.unverified:
            raise OtherFile(self._progress.name)
        self.flush()

    def _require_match(self) -> None:
        if self.steps_to_skip or self._progress.unverified:
            raise OtherFile(self._progress.name)

    def _without_done(self, run: Run) -> Run:
        done = min(self.steps_to_skip, len(run.samples))
        self.steps_to_skip -= done
        self.labels_skipped += done * (run.op in ("learn", "label"))
        return run.after(done) if done else run

    def _take(self, count: int) -> tuple[Run, list[Cursor]]:
        run, self._buffer = self._buffer, self._buffer.after(count)
        cursors, self._cursors = self._cursors[:count], self._cursors[count:]
        return run._replace(samples=run.samples[:count]), cursors

    def _send_batch(self, run: Run, cursors: list[Cursor]) -> None:
        request = _request(run) | {"cursor": str(cursors[-1])}
        xs = request["xs"]
        x = xs["columns"] if isinstance(xs, dict) else xs[-1]
        is_wide = isinstance(x, bytes) or (
            BATCH_STEPS * (sum(map(len, x)) + _CELL_BYTES * len(x)) > _BATCH_BYTES_MAX
        )
        self._await_batch()
        if not (is_wide or self._progress.is_batch_refused):
            self._session.flush()
            if self._send(request, self._progress.batches, run):
                self._batch_in_flight = run, cursors
                return
        self._send_singly(run, cursors)

    def _await_batch(self) -> None:
        """A refused batch goes again a row at a time, before anything that follows it."""
        if self._batch_in_flight is not None:
            self._session.flush()
            batch, self._batch_in_flight = self._batch_in_flight, None
            if self._progress.is_batch_refused:
                self._send_singly(*batch)

    def _send_singly(self, run: Run, cursors: list[Cursor]) -> None:
        if run.samples:
            self._await_batch()
        progress = self._progress
        producer = progress.singles_after_refusal if progress.is_batch_refused else progress.singles
        for at, sample in enumerate(run.samples):
            single = Run(run.op, run.source, [sample], run.reading + at)
            if not self._send(_request(single) | {"cursor": str(cursors[at])}, producer, single):
                cause = OverLimit("it is too large to send, or is not valid Unicode")
                self._on_result(single, cause)
                # The step must still use its sequence number, or it would not count as done.
                self._send({"op": "learn", "xs": [], "ys": []}, producer, single.after(1))

    def _send(self, request: Request, producer: Producer | None, run: Run) -> bool:
        """False if the request cannot be sent."""
        on_reply = partial(self._on_reply, run, producer is self._progress.batches)
        try:
            self._session.send(self._scope | request, producer, on_reply)
        except UNSENDABLE:
            return False
        return True

    def _on_reply(self, run: Run, is_batch: bool, reply: Reply) -> None:
        error = None if reply["ok"] else refusal_in(reply)
        if error is not None and error.code not in (BadSample.code, OverLimit.code):
            raise error
        if error is not None and is_batch:
            self._progress.is_batch_refused = True
        elif run.samples:
            self._on_result(run, error)


def _request(run: Run) -> Request:
    samples, time = run.samples, run.reading
    first = samples[0]
    if run.op == "boundary":
        return {"op": "boundary", "task": first.task}
    request: Request = {"op": run.op, "source": run.source}
    if run.op == "label":
        return request | {"from": time, "to": time, "y": first.y}
    if len(samples) == 1:
        more = {"y": first.y} if run.op == "learn" else {"time": run.times[0], "durable": True}
        return request | {"x": first.x} | more
    request["xs"] = (run.op == "learn" and _numbers(run.xs)) or [sample.x for sample in samples]
    if run.op == "learn":
        return request | {"ys": [sample.y for sample in samples]}
    return request | {"times": run.times, "durable": True}


def _numbers(xs: Any) -> Request | None:
    """A table of numbers as one binary array. None for all else."""
    columns = as_columns(xs, "xs")
    if not columns or "" in columns:
        return None
    if any(column.dtype.kind not in NUMERIC_KINDS for column in columns.values()):
        return None
    binary = as_xs(np.column_stack([*columns.values()]).astype(np.float64))
    return {**binary, "columns": [*columns]}
