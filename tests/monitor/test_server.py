import json
import socket
from contextlib import ExitStack, suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest

from benchmarks.harness.service import eventually
from streamcl.monitor.dashboard import LISTED_MAX
from streamcl.monitor.server import CONNECTIONS_MAX, Monitor
from streamcl.monitor.view import ServiceView
from tests.support.monitor import classifier_view, fetch, series


def status_of(url, method="GET"):
    """None if the connection was closed unanswered."""
    with suppress(OSError):
        try:
            with urlopen(Request(url, method=method), timeout=30) as reply:
                return reply.status
        except HTTPError as error:
            return error.code
    return None


def test_it_is_healthy_before_it_is_ready(published):
    published.view = ServiceView(ready=False)
    assert status_of(f"{published.url}/healthz") == 200
    assert status_of(f"{published.url}/readyz") == 503
    published.show()
    assert status_of(f"{published.url}/readyz", "HEAD") == 200


def test_each_scrape_is_fresh(published):
    for samples in (1, 2):
        published.show(classifier_view(samples=samples))
        assert series(fetch(f"{published.url}/metrics"), "streamcl_samples_total") == [samples]


def test_it_serves_only_its_own_paths_and_only_reads(published):
    assert status_of(f"{published.url}/") == 200
    assert status_of(f"{published.url}/../server.py") == 404
    assert status_of(f"{published.url}/metrics", "POST") == 501


def test_a_long_list_keeps_the_models_in_trouble_and_can_be_searched(published):
    fleet = [classifier_view(f"robot{n:03}") for n in range(200)]
    published.show(*fleet, classifier_view("zebra", forgetting=0.5))
    listed = json.loads(fetch(f"{published.url}/api/models"))["models"]
    assert (len(listed), listed[0]["name"]) == (LISTED_MAX, "zebra")
    found = json.loads(fetch(f"{published.url}/api/models?find=OT199"))["models"]
    assert [model["name"] for model in found] == ["robot199"]


def test_connections_are_bounded_and_their_slots_come_back(published):
    address = ("127.0.0.1", urlsplit(published.url).port)
    with ExitStack() as idle:
        for _ in range(CONNECTIONS_MAX):
            idle.enter_context(socket.create_connection(address))
        assert status_of(f"{published.url}/healthz") is None
    eventually(lambda: status_of(f"{published.url}/healthz") == 200)


def test_a_busy_port_raises(published):
    with pytest.raises(OSError, match="in use"):
        Monitor("127.0.0.1", urlsplit(published.url).port, ServiceView)
