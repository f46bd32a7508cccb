"""Takes one model's steps to the service, leaving out those that it has had before."""

from collections.abc import Callable
from functools import partial

from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl.results import Kind
from streamcl.wire.refusals import Reply
from streamcl_adapters.service.pipeline import Pipeline, Request, Unsendable, refusal_in
from streamcl_adapters.service.resuming import BATCH_STEPS, Lane, Numbering
from streamcl_adapters.steps import Run

_BATCH_BYTES_MAX = 8 << 20  # Half of what a message may hold. Wider rows go one at a time.
_CELL_BYTES = 16  # Besides its name.

Settled = Callable[[Run, BadInput | None], None]
"""Is told of each run that the service took, and of each single step that it refused."""


class Feeder:
    def __init__(
        self,
        pipeline: Pipeline,
        model: str,
        kind: Kind,
        numbering: Numbering,
        settled: Settled,
    ) -> None:
        self.to_pass = numbering.steps
        """Steps that were done before, and have not come by again yet."""
        self.passed = 0
        """Labelled samples among those that have."""
        self._pipeline = pipeline
        self._scope = {"model": model, "kind": kind}
        self._numbering = numbering
        self._settled = settled
        self._held = Run("learn", None, [], 0)
        self._unsettled: Run | None = None

    @property
    def held(self) -> int:
        return len(self._held.samples)

    def take(self, run: Run) -> None:
        if self.to_pass:
            done = run.samples[: self.to_pass]
            self.to_pass -= len(done)
            self.passed += len(done) * (run.op in ("learn", "label"))
            run = run.after(len(done))
        if run[:2] != self._held[:2] or not self._held.samples:
            self._send_singly(self._take_held(self.held))
            self._held = run._replace(samples=[])
        self._held.samples.extend(run.samples)
        if run.op in ("label", "boundary"):
            self._send_singly(self._take_held(self.held))
        while self.held >= BATCH_STEPS:
            self._send_batch(self._take_held(BATCH_STEPS))

    def flush(self) -> None:
        """Send whatever waits for a batch to fill."""
        self._await_batch()
        self._send_singly(self._take_held(self.held))

    def _take_held(self, count: int) -> Run:
        run, self._held = self._held, self._held.after(count)
        return run._replace(samples=run.samples[:count])

    def _send_batch(self, run: Run) -> None:
        request = self._request(run)
        x = run.samples[-1].x
        is_wide = BATCH_STEPS * (sum(map(len, x)) + _CELL_BYTES * len(x)) > _BATCH_BYTES_MAX
        self._await_batch()
        if is_wide or self._numbering.is_refused or not self._send(request, "batch", run):
            self._send_singly(run)

    def _await_batch(self) -> None:
        """A refused batch goes again a row at a time, before anything that follows it."""
        if self._unsettled is not None:
            self._pipeline.drain()
            run, self._unsettled = self._unsettled, None
            if self._numbering.is_refused:
                self._send_singly(run)

    def _send_singly(self, run: Run) -> None:
        if run.samples:
            self._await_batch()
        lane: Lane = "redone" if self._numbering.is_refused else "single"
        for at, sample in enumerate(run.samples):
            single = Run(run.op, run.source, [sample], run.reading + at)
            if not self._send(self._request(single), lane, single):
                self._settled(single, OverLimit("it is too large to send, or is not valid Unicode"))
                self._send({"op": "learn", "xs": [], "ys": []}, lane, single.after(1))

    def _send(self, request: Request, lane: Lane, run: Run) -> bool:
        """False if the request cannot be sent, and then it has used no number."""
        numbered = self._scope | request | self._numbering.next(lane)
        is_batch = lane == "batch"
        try:
            self._pipeline.send(numbered, partial(self._settle, run, is_batch), alone=is_batch)
        except Unsendable:
            self._numbering.used[lane] -= 1
            return False
        if is_batch:
            self._unsettled = run
        return True

    def _request(self, run: Run) -> Request:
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
        request["xs"] = [sample.x for sample in samples]
        if run.op == "learn":
            return request | {"ys": [sample.y for sample in samples]}
        return request | {"times": run.times, "durable": True}

    def _settle(self, run: Run, is_batch: bool, reply: Reply) -> None:
        error = None if reply["ok"] else refusal_in(reply)
        if error is not None and error.code not in (BadSample.code, OverLimit.code):
            raise error
        if error is not None and is_batch:
            self._numbering.is_refused = True
        elif run.samples:
            self._settled(run, error)
