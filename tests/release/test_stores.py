"""Each release's state folder, fleet's store, spool and half-fed files, as `kill -9` left them.

The logs hold every kind of record. The recorded requests read each model, repeat numbered changes,
give late labels, teach, roll back and are refused. So they also pin the fields of requests and
replies, and most error codes.
"""

import pytest

import streamcl
from tests.release import jobs, streams
from tests.release.processes import TIMEOUT_S, feed, fleet, serving
from tests.release.recorded import (
    FORMATS,
    assert_covers,
    assert_same_replies,
    metrics,
    recorded,
    unpack,
)
from tests.support.programs import program

LEAST_SCORES = {
    "default": (streams.classes, 0.85),
    "pump": (streams.classes, 0.7),
    "arm": (streams.amounts, 0.6),
}


def exported(server, name, folder):
    with streamcl.Client(server.addresses["listen"], name, timeout_s=TIMEOUT_S) as client:
        client.export_model(folder / "exported.npz")
    return streamcl.load(folder / "exported.npz")


def assert_models_do_their_jobs(version, server, folder):
    for name, (stream, least) in LEAST_SCORES.items():
        assert jobs.score(exported(server, name, folder), *stream(200, 20)) >= least, name
    if version >= 2:
        for name, job in jobs.OBSERVING.items():
            job.check(exported(server, name, folder))


def assert_as_recorded(version, name, *servers):
    """The first server takes the requests. Some series come with those, and others go."""
    servers[0].ok("status", model="imu")  # The metrics are then at least as fresh.
    before = [metrics(server) for server in servers]
    listing, *exchanges = recorded(version, name)
    for model in listing[1]["models"]:
        if model["name"] in jobs.OBSERVING:  # What counts as a sample there is up to the method.
            del model["samples"]
    assert_same_replies(servers[0], [listing, *exchanges])
    seen = [first | metrics(server) for first, server in zip(before, servers, strict=True)]
    assert_covers(seen, recorded(version, f"{name}_metrics"))


@pytest.mark.parametrize("version", FORMATS)
def test_the_state_folder_is_served_as_it_was_left(version, tmp_path):
    unpack(version, "state", tmp_path)
    with serving(tmp_path) as service:
        assert_models_do_their_jobs(version, service, tmp_path)
        assert_as_recorded(version, "state", service)
        assert (service.get("/healthz"), service.get("/readyz")) == ("ok\n", "ready\n")
        assert "<html" in service.get("/")


@pytest.mark.parametrize("version", FORMATS)
def test_the_fleets_store_is_served_as_it_was_left(version, tmp_path):
    unpack(version, "jetstream", tmp_path)
    with fleet(tmp_path, nats_server=program("nats-server")) as (gateway, worker):
        assert_models_do_their_jobs(version, gateway, tmp_path)
        assert_as_recorded(version, "jetstream", gateway, worker)
        for server in (gateway, worker):
            assert server.get("/healthz") == "ok\n"


def test_a_spools_backlog_arrives_once_and_in_order(tmp_path):
    home = unpack(2, "spool", tmp_path)
    with serving(home) as service:
        assert service.ok("status")["samples"] == 50
        with streamcl.Client(service.addresses["listen"], spool=home / "outbox") as client:
            client.learn({"a": 1.0}, "last")
            client.flush()
            report = client.status()
            assert [snapshot.samples for snapshot in client.snapshots()] == [80]
    assert (report.samples, report.observed, report.task) == (141, 10, "yard")
    assert [(each.label, each.count) for each in report.classes[3:]] == [
        ("spanned", 10),
        ("last", 1),
    ]


@pytest.fixture(scope="module", params=FORMATS)
def half_fed(request, tmp_path_factory):
    folder = unpack(request.param, "feeds", tmp_path_factory.mktemp("release"))
    with serving(folder) as service:
        yield service, folder, {name: case for name, *case in recorded(request.param, "feeds")}


@pytest.mark.parametrize("name", [name for name, *_ in recorded(1, "feeds")])
def test_feed_teaches_only_the_rest_of_a_file_that_the_release_began(half_fed, name):
    service, folder, cases = half_fed
    options, before, after, features = cases[name]
    assert service.ok("status", model=name)["samples"] == before
    feed(service, folder, name, options)
    status = service.ok("status", model=name)
    assert status["features"] == features
    # The two are equal, except that with --delay 20c2b0c lost labels where the file had ended.
    assert after <= status["samples"] <= 2 * before
