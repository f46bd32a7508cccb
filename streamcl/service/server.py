"""Starting, the loop that waits for sockets, and stopping."""

import gc
import logging
import math
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic
from typing import Any

import zmq
from prometheus_client.registry import Collector

from streamcl.model import warm_up
from streamcl.monitor.exposure import Exposure, is_loopback
from streamcl.monitor.remedies import UNKNOWN_ACCESS, Access
from streamcl.monitor.server import Monitor
from streamcl.monitor.view import ServiceView
from streamcl.service.config import Config
from streamcl.service.dispatcher import Dispatcher
from streamcl.service.endpoints import check_exposure, split_address
from streamcl.service.folder_store import FolderStore
from streamcl.service.transport import Transport
from streamcl.storage.state_folder import owning

SWITCH_INTERVAL_S = 50e-6  # Python's own 5 ms is how long a scrape could hold up a prediction.
_OUTBOX_RETRY_S = 0.002
_LOAD_S_MAX = 3.0  # Kernels that take longer than this are not coming from the cache.

log = logging.getLogger(__name__)


class Wakeup:
    """A pipe through which another thread, or a signal, ends the loop's wait."""

    def __init__(self) -> None:
        self.descriptor, self._write_end = os.pipe()
        os.set_blocking(self.descriptor, False)
        os.set_blocking(self._write_end, False)

    def set(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._write_end, b"\0")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 4096)

    def wait(self, timeout_s: float) -> None:
        select.select([self.descriptor], [], [], timeout_s)
        self.clear()


def serve(config: Config, announce: Callable[[dict[str, str]], None]) -> None:
    """Run until SIGTERM or SIGINT. `announce` gets the bound addresses once all is ready."""
    check_exposure(config)
    wakeup = Wakeup()
    with ExitStack() as stack:
        stack.enter_context(owning(config.state))
        transport = Transport(config, stack)
        store = FolderStore(config.state, config.storage.sync)
        dispatcher = Dispatcher(config, store, wakeup.set, transport.publish)
        access = Access(transport.bound["listen"], needs_keys=config.security is not None)
        monitor = stack.enter_context(
            open_monitor(config, dispatcher.view, folder=config.state / "history", access=access)
        )
        load_kernels()
        gc.freeze()  # What is loaded by now stays, so no collection need pause to walk it.
        dispatcher.recover()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        signals = catch_signals(wakeup)  # Until now there was nothing that a signal could lose.
        dispatcher.is_ready = True
        log.info("ready on %s; the dashboard is at %s", transport.bound["listen"], monitor.url)
        announce({"listen": transport.bound["listen"], "http": monitor.url} | transport.bound)
        _loop(transport, dispatcher, wakeup, signals)
        log.info("stopping on %s", signal.Signals(signals[0]).name)
        dispatcher.stop(wakeup.wait)
        transport.outbox.retry()
    log.info("stopped")


def load_kernels() -> None:
    notice = threading.Timer(_LOAD_S_MAX, log.info, ["compiling the kernels; this happens once"])
    notice.start()
    try:
        warm_up()
    finally:
        notice.cancel()


def catch_signals(wakeup: Wakeup) -> list[int]:
    """Catch SIGTERM and SIGINT, and return the list that they will be added to."""
    signals: list[int] = []

    def catch(number: int, _: object) -> None:
        signals.append(number)
        wakeup.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, catch)
    return signals


def open_monitor(
    config: Config,
    view: Callable[[], ServiceView],
    *collectors: Collector,
    folder: Path | None = None,
    access: Access = UNKNOWN_ACCESS,
) -> Monitor:
    address = config.http
    exposure = Exposure(*split_address(address), config.http_hosts, config.show_readings)
    if not is_loopback(exposure.host):
        log.warning("anyone who reaches %s can read models' names, labels and scores", address)
    try:
        return Monitor(exposure, view, *collectors, folder=folder, access=access)
    except OSError as error:
        raise OSError(
            f"cannot serve HTTP on {address} ({error.strerror}); choose another with --http"
        ) from None


def _loop(transport: Transport, dispatcher: Dispatcher, wakeup: Wakeup, signals: list[int]) -> None:
    """Read a few messages from each socket, work briefly, and repeat. ZeroMQ rotates the peers."""
    readers: dict[Any, Callable[[], None]] = {**transport.readers(dispatcher)}
    readers[wakeup.descriptor] = wakeup.clear
    polled = [(source, int(zmq.POLLIN)) for source in readers]
    outbox = transport.outbox
    wait_s = outbox_at = 0.0
    while not signals:
        readable = zmq.zmq_poll(polled, math.ceil(wait_s * 1000))
        for source, _ in readable:
            readers[source]()
        wait_s = dispatcher.work(is_quiet=not readable)
        transport.enforce_revocations()
        if outbox.held:
            wait_s = min(wait_s, _OUTBOX_RETRY_S)
            if (now := monotonic()) >= outbox_at:
                outbox_at = now + _OUTBOX_RETRY_S
                outbox.retry()
