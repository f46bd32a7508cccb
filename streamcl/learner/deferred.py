"""Deferred work is done a step at a time, so that no one sample pays for all of it.

The work is a generator, and a pure function of inputs that stay as they are until its result is
taken. So how far it has come never shows: its owner takes the result at a fixed count, stores only
the inputs, and begins it again after a load.

>>> def squares():
...     found = []
...     yield Loop(lambda first, last: found.extend(n * n for n in range(first, last)), 6, steps=3)
...     return found
>>> deferred = Deferred(squares)
>>> deferred.advance(2)
>>> deferred.result()
[0, 1, 4, 9, 16, 25]
"""

import sys
from collections.abc import Callable, Generator
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Loop(NamedTuple):
    """A loop to spread over `steps`. `run(first, last)` does that range of its `units`."""

    run: Callable[[int, int], object]
    units: int
    steps: int


Work = Generator[Loop | None, None, T]
"""All up to each `yield` is one step. A loop that is yielded has run when the work resumes."""

_NO_LOOP = Loop(range, 0, 0)


class Deferred(Generic[T]):
    """This is work in progress. If an interrupt cuts a step short, the work begins again."""

    def __init__(self, begin: Callable[[], Work[T]]) -> None:
        self._begin = begin
        self._progress: tuple[Work[T], Loop, int] | None = None
        self._results: list[T] = []

    @classmethod
    def done(cls, result: T) -> "Deferred[T]":
        """Make work that has this result already."""
        deferred = cls(NotImplemented)
        deferred._results.append(result)
        return deferred

    def advance(self, steps: int = 1) -> None:
        if self._results:
            return
        (work, loop, done), self._progress = self._progress or (self._begin(), _NO_LOOP, 0), None
        while steps:
            run, units, total = loop
            if count := min(steps, total - done):
                run(units * done // total, units * (done + count) // total)
                done, steps = done + count, steps - count
                continue
            try:
                loop, done, steps = next(work) or _NO_LOOP, 0, steps - 1
            except StopIteration as end:
                self._results.append(end.value)
                return
        self._progress = work, loop, done

    def result(self) -> T:
        """Finish the work, and give what it returned."""
        self.advance(sys.maxsize)
        return self._results[0]


def finished(work: Work[T]) -> T:
    """Do work all at once."""
    return Deferred(lambda: work).result()
