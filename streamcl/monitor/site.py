"""What each path of the HTTP port answers."""

import threading
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from streamcl.monitor import dashboard
from streamcl.monitor.history import History
from streamcl.monitor.metrics import ServiceCollector
from streamcl.monitor.view import ServiceView

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_FILE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class Page(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


_NOT_FOUND = Page(b"not found; try /, /metrics, /healthz or /readyz\n", status=HTTPStatus.NOT_FOUND)


class Site:
    def __init__(
        self, view: Callable[[], ServiceView], history: History, collectors: Iterable[Collector]
    ) -> None:
        self._view = view
        self._history = history
        self._files = _static_files()
        self._registry = CollectorRegistry()
        for collector in (ServiceCollector(view), *collectors):
            self._registry.register(collector)
        ProcessCollector(registry=self._registry)
        self._scraping = threading.Lock()  # One at a time, so that many cannot pile up memory.

    def get(self, target: str) -> Page:
        path, _, query = target.partition("?")
        asked = dict(parse_qsl(query))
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
            case "/api/models":
                return _json(dashboard.overview(self._view(), self._history, asked.get("find", "")))
            case "/api/model":
                name = asked.get("name", "")
                return _json(dashboard.detail(self._view(), self._history, name, time.time()))
        return self._files.get(path, _NOT_FOUND)


def _json(content: object) -> Page:
    return Page(msgspec.json.encode(content), "application/json")


def _static_files() -> dict[str, Page]:
    """The dashboard's files by path, read once, so that no request ever names a file on disk."""
    pages = {}
    for file in (files(__package__) / "static").iterdir():
        if content_type := _FILE_TYPES.get(PurePath(file.name).suffix):
            path = "/" + file.name.removesuffix("index.html")
            pages[path] = Page(file.read_bytes(), f"{content_type}; charset=utf-8")
    return pages
