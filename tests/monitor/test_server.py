import json
import re
import socket
from contextlib import ExitStack, suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import numpy as np
import pytest

from benchmarks.harness.service import Service, eventually
from streamcl.monitor.dashboard import LISTED_MAX
from streamcl.monitor.exposure import Exposure
from streamcl.monitor.server import CONNECTIONS_MAX, Monitor
from streamcl.monitor.view import ServiceView
from tests.support.monitor import classifier_view, fetch, series


def status_of(url, method="GET", **headers):
    """None if the connection was closed unanswered."""
    with suppress(OSError):
        try:
            with urlopen(Request(url, method=method, headers=headers), timeout=30) as reply:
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
        Monitor(Exposure("127.0.0.1", urlsplit(published.url).port), ServiceView)


@pytest.mark.parametrize("path", ["/", "/metrics", "/healthz", "/api/models"])
def test_on_loopback_another_sites_host_is_refused(published, path):
    for host in ("other.example:9555", "localhost.other.example", "127.0.0.1.other.example"):
        assert status_of(published.url + path, Host=host) == 403
    for host in ("localhost:8000", "LOCALHOST", "[::1]:9555", "127.0.0.1"):
        assert status_of(published.url + path, Host=host) == 200


def test_beyond_loopback_any_host_is_answered_and_readings_need_the_setting():
    assert Exposure("0.0.0.0", 9555).allows("robot7.example:9555")
    assert not Exposure("0.0.0.0", 9555).shows_readings
    assert Exposure("0.0.0.0", 9555, show_readings=True).shows_readings
    assert not Exposure("127.0.0.1", 9555, show_readings=False).shows_readings


def test_a_listed_host_is_answered_and_sees_no_reading_even_in_stored_events(tmp_path, monkeypatch):
    def served(service, model):
        paths = ("/metrics", "/api/models", f"/api/model?name={model}")
        return "".join(map(service.get, paths))

    def kinds(service, model):
        detail = json.loads(service.get(f"/api/model?name={model}")) or {"marks": []}
        return {mark["kind"] for mark in detail["marks"]}

    flows = [*np.random.default_rng(0).normal(731, 0.1, 300), *[739.125] * 300]
    with Service(tmp_path) as service, service.client("pump") as pump, service.client("arm") as arm:
        pump.create("detector", options={"normal": 200})
        pump.observe_many([{"flow": flow} for flow in flows])
        arm.learn_many([{"serial": "86421.5"}], ["left"])
        eventually(lambda: {"alarm", "suspect"} <= kinds(service, "pump"))
        eventually(lambda: "input" in kinds(service, "arm"))
        assert "739.1" in served(service, "pump")
        assert "86421.5" in served(service, "arm")

        assert service.stop() == 0
        monkeypatch.setenv("STREAMCL_HTTP_HOSTS", "plant.example")
        service.start()
        assert status_of(service.http, Host="plant.example:443") == 200
        assert status_of(service.http, Host="other.example") == 403
        eventually(lambda: "suspect" in kinds(service, "pump") and "input" in kinds(service, "arm"))
        assert not re.search(r"\b739\.1", served(service, "pump"))
        assert "86421.5" not in served(service, "arm")
