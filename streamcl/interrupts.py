"""Holding Ctrl-C back while a model changes, so that an interrupted call leaves it sound."""

# `signal` wraps these functions to make enums of their results, which takes ten times as long.
import _signal  # type: ignore[import-not-found]
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

# Those whose handlers commonly raise: Ctrl-C, a shutdown, and a timeout.
_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, n)]

_handlers: dict[int, Any] = {}  # The program's own, while ours stands in for them.
_held: dict[int, FrameType | None] = {}


@contextmanager
def deferred() -> Iterator[None]:
    """Run a signal's handler at the next `deliver`, or at the end. A second signal does not wait.

    Python runs handlers on the main thread alone, so no other is ever interrupted.
    """
    if _handlers or not _is_main_thread():
        yield
        return
    try:
        for number in _SIGNALS:
            if callable(handler := _signal.getsignal(number)):
                _handlers[number] = handler
                _signal.signal(number, _hold)
        yield
    finally:
        try:
            deliver()
        finally:
            _restore()


def deliver() -> None:
    """Call this in long work, wherever the model is sound."""
    while _held and _is_main_thread():
        number, frame = _held.popitem()
        _handlers[number](number, frame)


def _hold(number: int, frame: FrameType | None) -> None:
    is_repeat, _held[number] = number in _held, frame
    if is_repeat:
        deliver()


def _restore() -> None:
    """A signal that comes meanwhile is raised again, for the program's own handler."""
    try:
        for number, handler in _handlers.items():
            if _signal.getsignal(number) is _hold:  # Unless its handler has set another.
                _signal.signal(number, handler)
    finally:
        _handlers.clear()
    while _held:
        signal.raise_signal(_held.popitem()[0])


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
