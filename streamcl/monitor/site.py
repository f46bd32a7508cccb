"""What each path of the HTTP port answers."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from streamcl.monitor.metrics import ServiceCollector
from streamcl.monitor.view import ServiceView

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class Page(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class Site:
    def __init__(self, view: Callable[[], ServiceView]) -> None:
        self._view = view
        self._registry = CollectorRegistry()
        self._registry.register(ServiceCollector(view))
        ProcessCollector(registry=self._registry)
        self._scraping = threading.Lock()  # One at a time, so that many cannot pile up memory.

    def get(self, target: str) -> Page:
        path, _, _ = target.partition("?")
        match path:
            case "/metrics":
                with self._scraping:
                    return Page(generate_latest(self._registry), _EXPOSITION)
            case "/healthz":
                return Page(b"ok\n")
            case "/readyz" if self._view().ready:
                return Page(b"ready\n")
            case "/readyz":
                return Page(b"recovering\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        return Page(b"not found: try /metrics, /healthz or /readyz\n", status=HTTPStatus.NOT_FOUND)
