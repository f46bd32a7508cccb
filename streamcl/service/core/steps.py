"""Long work as a generator, so that whoever runs it can answer predictions in between.

Yielding None gives way. Yielding a function asks for it to be called, on any thread, and for its
result to be sent back. Meanwhile the model may be asked to predict, and nothing else.
"""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, TypeVar

from msgspec import Struct

_CHECKED_IN_PLACE_MAX = 128  # Rows. To check more would hold up predictions.

T = TypeVar("T")
Steps = Generator[Callable[[], Any] | None, Any, T]


class Awaited(Struct):
    """Work that is under way elsewhere. A job that yields it waits without taking up a thread."""

    future: Future[Any]

    def __call__(self) -> Any:
        return self.future.result()


def offload(work: Callable[[], T]) -> Steps[T]:
    """Have `work` done where it holds up no prediction."""
    result: T = yield work
    return result


def done(result: T) -> Steps[T]:
    """Give a result as steps, for work that needs none."""
    yield from ()
    return result


def finish(steps: Steps[T]) -> T:
    """Run all the steps here and now.

    >>> finish(offload(lambda: 6 * 7))
    42
    """
    try:
        work = next(steps)
        while True:
            try:
                result = None if work is None else work()
            except Exception as error:
                work = steps.throw(error)
            else:
                work = steps.send(result)
    except StopIteration as end:
        outcome: T = end.value
        return outcome


class Pace:
    """A pacer, which cuts a batch into slices that each take as long as the caller can spare.

    Any slicing gives the same model, so the clock decides only who waits, never what is learned.
    """

    def __init__(self, clock: Callable[[], float], spare_s: Callable[[], float]) -> None:
        self._clock = clock
        self._spare_s = spare_s
        self._row_s = 1e-4

    def rows(self) -> int:
        return max(1, round(self._spare_s() / self._row_s))

    def check(self, count: int, check: Callable[[], T]) -> Steps[T]:
        """Check a whole batch of `count` rows, on another thread if that would take long."""
        if count > max(self.rows(), _CHECKED_IN_PLACE_MAX):
            return (yield from offload(check))
        checked = check()
        if count > self.rows():
            yield None
        return checked

    def run_all_or_none(
        self, count: int, check: Callable[[], None], work: Callable[[slice], object]
    ) -> Steps[None]:
        """Run `work` that checks its own slice. A batch of several is first checked whole."""
        if count <= self.rows():
            self._timed(work, slice(0, count))
        else:
            yield from self.check(count, check)
            yield from self.run(count, work)

    def run(self, count: int, work: Callable[[slice], object]) -> Steps[None]:
        """Call `work` on consecutive slices of `count` rows."""
        stop = 0
        while True:
            start, stop = stop, min(stop + self.rows(), count)
            self._timed(work, slice(start, stop))
            if stop == count:
                return
            yield None

    def step(self, work: Callable[[int], int]) -> int:
        """Call `work` once with the most rows that it may do. It returns how many it did."""
        began = self._clock()
        if rows := work(self.rows()):
            self._measure(began, rows)
        return rows

    def _timed(self, work: Callable[[slice], object], part: slice) -> None:
        began = self._clock()
        work(part)
        self._measure(began, part.stop - part.start)

    def _measure(self, began: float, rows: int) -> None:
        measured_s = (self._clock() - began) / max(1, rows)
        self._row_s = max(1e-7, (3 * self._row_s + measured_s) / 4)


UNPACED = Pace(lambda: 0.0, lambda: 1e9)
"""Takes any batch as one slice, for when nobody waits."""
