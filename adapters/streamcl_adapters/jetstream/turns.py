"""Shares one event loop between the dispatchers of a worker's shards."""

import asyncio
from collections.abc import Callable

Turn = Callable[[], None]


class Turns:
    """One turn in each round of the loop, so that a request waits for one step and not for all."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._due: dict[Turn, None] = {}
        self._is_scheduled = False

    def ask(self, turn: Turn) -> None:
        self._due[turn] = None
        self._schedule()

    def _schedule(self) -> None:
        if self._due and not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_soon(self._take)

    def _take(self) -> None:
        turn = next(iter(self._due))
        del self._due[turn]
        try:
            turn()
        finally:
            self._is_scheduled = False
            self._schedule()
