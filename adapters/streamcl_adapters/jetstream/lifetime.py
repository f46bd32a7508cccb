"""What ends a worker or a gateway."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

from streamcl_adapters.jetstream.broker import Broker

T = TypeVar("T")

_LOOK_S = 0.1

log = logging.getLogger(__name__)


class Stopped(Exception):
    """A signal came."""


async def until_stopped(broker: Broker, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, unless SIGTERM or SIGINT comes first, or NATS shuts this client out."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
    signals: list[signal.Signals] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.append, number)
    try:
        while not task.done():
            await asyncio.wait([task], timeout=_LOOK_S)
            if signals:
                log.info("stopping on %s", signals[0].name)
                raise Stopped
            if broker.client.is_closed:
                raise OSError(f"NATS closed the connection ({broker.client.last_error})")
        return task.result()
    finally:
        task.cancel()
