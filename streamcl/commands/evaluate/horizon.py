"""Pairing each reading with the forecast that was made for it."""

from collections import defaultdict, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class Horizon(Generic[T]):
    """
    >>> horizon = Horizon(2)
    >>> [horizon.exchange("oven", forecast) for forecast in "abcd"]
    [None, None, 'a', 'b']
    """

    def __init__(self, ahead: int) -> None:
        self._ahead, self._waiting = ahead, defaultdict[str | None, deque[T]](deque)

    def exchange(self, source: str | None, forecast: T) -> T | None:
        """Keep the forecast from a source's next reading, and give the one that was for it."""
        waiting = self._waiting[source]
        waiting.append(forecast)
        return waiting.popleft() if len(waiting) > self._ahead else None
