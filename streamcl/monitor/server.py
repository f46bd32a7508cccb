"""The HTTP server. It only ever reads: nothing that it serves can change a model."""

import logging
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import Path, PurePath
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from streamcl.monitor import dashboard
from streamcl.monitor.exposure import Exposure
from streamcl.monitor.history import STEP_S, History
from streamcl.monitor.metrics import ServiceCollector
from streamcl.monitor.remedies import UNKNOWN_ACCESS, Access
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
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_FILE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

log = logging.getLogger(__name__)


class _Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class Monitor:
    """Serves /metrics, /healthz, /readyz and the dashboard while it is entered.

    It binds at once, and raises OSError if it cannot; port 0 picks a free one. `view` is called
    from the monitor's own threads, and `collectors` add metrics to its own. The dashboard keeps
    its history in `folder`, and its commands follow `access`.
    """

    def __init__(
        self,
        exposure: Exposure,
        view: Callable[[], ServiceView],
        *collectors: Collector,
        folder: Path | None = None,
        access: Access = UNKNOWN_ACCESS,
    ) -> None:
        self._exposure, self._view, self._access = exposure, view, access
        self._history = History(folder)
        self._files = _static_files()
        self._registry = CollectorRegistry()
        for collector in (ServiceCollector(view, exposure.shows_readings), *collectors):
            self._registry.register(collector)
        ProcessCollector(registry=self._registry)
        self._scraping = threading.Lock()  # One at a time, so that many cannot pile up memory.
        self._server = _Server(exposure.host, exposure.port, self._respond)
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
        self._history.load()
        is_last = False
        while not is_last:
            is_last = self._stopping.wait(STEP_S)
            try:
                self._history.record(self._view(), time.time())
            except Exception:  # One lost point must not end the charts for good.
                log.exception("the dashboard's history missed a point")

    def _respond(self, target: str, host_header: str | None) -> _Response:
        if host_header is not None and not self._exposure.allows(host_header):  # Browsers send one.
            advice = b"this host name is not the service's; add it to the setting http_hosts\n"
            return _Response(advice, status=HTTPStatus.FORBIDDEN)
        path, _, query = target.partition("?")
        asked = dict(parse_qsl(query))
        access, now = self._access.from_host(asked.get("host", "")), time.time()
        match path:
            case "/metrics":
                with self._scraping:
                    return _Response(generate_latest(self._registry), _EXPOSITION)
            case "/healthz":
                return _Response(b"ok\n")
            case "/readyz" if self._view().ready:
                return _Response(b"ready\n")
            case "/readyz":
                return _Response(b"recovering\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
            case "/api/models":
                find = asked.get("find", "")
                return _json(dashboard.overview(self._view(), self._history, find, now, access))
            case "/api/model":
                name = asked.get("name", "")
                view, readings = self._view(), self._exposure.shows_readings
                return _json(dashboard.detail(view, self._history, name, now, access, readings))
        missing = b"not found; try /, /metrics, /healthz or /readyz\n"
        return self._files.get(path, _Response(missing, status=HTTPStatus.NOT_FOUND))


def _json(content: object) -> _Response:
    return _Response(msgspec.json.encode(content), "application/json")


def _static_files() -> dict[str, _Response]:
    """The dashboard's files by path, read once, so that no request ever names a file on disk."""
    responses = {}
    for file in (files(__package__) / "static").iterdir():
        if content_type := _FILE_TYPES.get(PurePath(file.name).suffix):
            path = "/" + file.name.removesuffix("index.html")
            responses[path] = _Response(file.read_bytes(), f"{content_type}; charset=utf-8")
    return responses


class _Server(ThreadingTCPServer):
    """Not http.server's own, which looks its host name up and can stall with no network."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = CONNECTIONS_MAX

    def __init__(
        self, host: str, port: int, respond: Callable[[str, str | None], _Response]
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.respond = respond
        self._connections = threading.BoundedSemaphore(CONNECTIONS_MAX)
        super().__init__((host.strip("[]"), port), _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError):  # The peer left early, which is its own affair.
                super().finish_request(request, client_address)
        finally:
            self._connections.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.error("an HTTP request failed", exc_info=sys.exception())


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = SILENCE_MAX_S
    server_version = "streamcl"
    sys_version = ""

    def do_GET(self) -> None:
        response = self.server.respond(self.path, self.headers["Host"])
        self.send_response(response.status)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(response.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: a line for each scrape would bury the service's own log."""
