"""A cooperative scheduler: a queue of jobs for each model, served round-robin a step at a time."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from time import monotonic
from typing import Any

from msgspec import Struct

from streamcl.service.calls import Call
from streamcl.service.core.operations import Operation
from streamcl.service.core.steps import Awaited, Steps
from streamcl.wire.refusals import Refused

PEER_BYTES_MAX = 32 * 2**20
QUEUED_BYTES_MAX = 128 * 2**20
REQUEST_BYTES = 2048  # About what a queued request takes, apart from its message.
_HELPER_THREADS = 4

log = logging.getLogger(__name__)


class Admission:
    """Admission control: the bytes of the requests that have no reply yet, by peer and in all."""

    def __init__(self) -> None:
        self.bytes = 0
        self._peer_bytes: dict[bytes | None, int] = {}

    def check(self, peer: bytes) -> None:
        """Refuse a peer over the limit. One with nothing queued gets in, even during a flood."""
        queued = self._peer_bytes.get(peer, 0)
        if queued >= PEER_BYTES_MAX or self.bytes >= QUEUED_BYTES_MAX * (1 if queued else 2):
            raise Refused("too many requests are waiting; await replies, then resend", "busy")

    def count(self, peer: bytes | None, more_bytes: int) -> None:
        self.bytes += more_bytes
        if queued := self._peer_bytes.pop(peer, 0) + more_bytes:
            self._peer_bytes[peer] = queued


class _Job(Struct, gc=False):
    steps: Steps[None]
    peer: bytes | None = None
    size_bytes: int = REQUEST_BYTES
    call: Call | None = None
    operation: Operation | None = None


class Scheduler:
    """The queues of jobs, and the threads that they offload to.

    `wake` is called from another thread when a job that was waiting can go on.
    """

    def __init__(self, wake: Callable[[], None]) -> None:
        self.runnable: deque[tuple[str, Future[Any] | None]] = deque()
        self._wake = wake
        self._queues: dict[str, deque[_Job]] = {}  # The first job of each is under way.
        self._jobs: dict[tuple[str, bytes | None], int] = {}
        self._admission = Admission()
        self._helpers = ThreadPoolExecutor(_HELPER_THREADS, "offload")

    def is_idle(self) -> bool:
        return not self._queues

    def is_busy(self, name: str) -> bool:
        return name in self._queues

    def holds(self, name: str, peer: bytes) -> bool:
        """Whether this peer has a request under way or waiting for this model."""
        return (name, peer) in self._jobs

    def queue(self, call: Call, operation: Operation, steps: Steps[None]) -> None:
        """Add a peer's request behind its model's other jobs, or raise Refused."""
        peer, size_bytes = call.sender.peer, len(operation.frame) + REQUEST_BYTES
        self._admission.check(peer)
        self._add(call.request.model, _Job(steps, peer, size_bytes, call, operation))

    def queue_next(self, name: str, steps: Steps[None]) -> None:
        """Add a job of the service's own, to follow the one that is under way."""
        self._add(name, _Job(steps))

    def following(self, name: str) -> Iterator[Operation]:
        """The requests that wait right behind the job under way, up to one of the service's own."""
        for job in islice(self._queues[name], 1, None):
            if job.operation is None:
                return
            yield job.operation

    def take_calls(self, name: str, count: int) -> list[Call]:
        """The calls of the first `count` jobs, which the one under way has served together."""
        queue = self._queues[name]
        current, *taken = (queue.popleft() for _ in range(count))
        queue.appendleft(current)
        for peer, jobs in groupby(taken, attrgetter("peer")):
            sizes = [job.size_bytes for job in jobs]
            self._count(name, peer, -len(sizes), -sum(sizes))
        return [job.call for job in (current, *taken) if job.call is not None]

    def work(self, for_s: float) -> None:
        """Take at least one step, and more until the time is spent."""
        until = monotonic() + for_s
        while self.runnable:
            self._step(*self.runnable.popleft())
            if monotonic() >= until:
                return

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """Have `work` done on a helper thread."""
        return self._helpers.submit(work)

    def close(self) -> None:
        self._helpers.shutdown(wait=False, cancel_futures=True)

    def _add(self, name: str, job: _Job) -> None:
        self._count(name, job.peer, 1, job.size_bytes)
        queue = self._queues.get(name)
        if queue is None:
            self._queues[name] = deque([job])
            self.runnable.append((name, None))
        elif job.peer is None:
            queue.insert(1, job)
        else:
            queue.append(job)

    def _step(self, name: str, awaited: Future[Any] | None) -> None:
        steps = self._queues[name][0].steps
        try:
            if awaited is None:
                work = next(steps)
            elif (error := awaited.exception()) is not None:
                work = steps.throw(error)
            else:
                work = steps.send(awaited.result())
        except StopIteration:
            self._retire(name)
        except Exception:
            log.exception("model %r: a job failed", name)
            self._retire(name)
        else:
            if work is None:
                self.runnable.append((name, None))
            else:
                future = work.future if isinstance(work, Awaited) else self.submit(work)
                future.add_done_callback(partial(self._resume, name))

    def _resume(self, name: str, done: Future[Any]) -> None:
        self.runnable.append((name, done))
        self._wake()

    def _retire(self, name: str) -> None:
        queue = self._queues[name]
        job = queue.popleft()
        self._count(name, job.peer, -1, -job.size_bytes)
        if queue:
            self.runnable.append((name, None))
        else:
            del self._queues[name]

    def _count(self, name: str, peer: bytes | None, more_jobs: int, more_bytes: int) -> None:
        self._admission.count(peer, more_bytes)
        if jobs := self._jobs.pop(key := (name, peer), 0) + more_jobs:
            self._jobs[key] = jobs
