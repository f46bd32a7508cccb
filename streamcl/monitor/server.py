"""The HTTP server. It only ever reads: nothing that it serves can change a model."""

import logging
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self

from prometheus_client.registry import Collector

from streamcl.monitor.history import STEP_S, History
from streamcl.monitor.site import Site
from streamcl.monitor.view import ServiceView

CONNECTIONS_MAX = 64  # One more is closed unanswered.
SILENCE_MAX_S = 10  # A peer that neither sends nor reads for this long is dropped.
_POLL_S = 0.1

_HEADERS = {
    "Cache-Control": "no-store",
    # With no inline script allowed, a user's text could not run even if it reached the markup.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


class Monitor:
    """Serves /metrics, /healthz, /readyz and the dashboard while it is entered.

    It binds at once, and raises OSError if it cannot; port 0 picks a free one. `view` is called
    from the monitor's own threads, and `collectors` add metrics to its own.
    """

    def __init__(
        self, host: str, port: int, view: Callable[[], ServiceView], *collectors: Collector
    ) -> None:
        self._view = view
        self._history = History()
        self._server = _Server(host, port, Site(view, self._history, collectors))
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._server.serve_forever, args=(_POLL_S,), daemon=True),
            threading.Thread(target=self._keep_history, daemon=True),
        ]

    @property
    def url(self) -> str:
        host, port = self._server.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._server.shutdown()
        for thread in self._threads:
            thread.join()
        self._server.server_close()

    def _keep_history(self) -> None:
        while not self._stopping.wait(STEP_S):
            try:
                self._history.record(self._view().models, time.time())
            except Exception:  # One lost point must not end the charts for good.
                log.exception("the dashboard's history missed a point")


class _Server(ThreadingTCPServer):
    """Not http.server's own, which looks its host name up and can stall with no network."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = CONNECTIONS_MAX

    def __init__(self, host: str, port: int, site: Site) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.site = site
        self._slots = threading.BoundedSemaphore(CONNECTIONS_MAX)
        super().__init__((host.strip("[]"), port), _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError):  # The peer left early, which is its own affair.
                super().finish_request(request, client_address)
        finally:
            self._slots.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.error("an HTTP request failed", exc_info=sys.exception())


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = SILENCE_MAX_S
    server_version = "streamcl"
    sys_version = ""

    def do_GET(self) -> None:
        page = self.server.site.get(self.path)
        self.send_response(page.status)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.send_header("Content-Type", page.content_type)
        self.send_header("Content-Length", str(len(page.body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(page.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: a line for each scrape would bury the service's own log."""
