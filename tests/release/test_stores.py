"""A state folder and a fleet's store of format 1, left by `kill -9` with every kind of record.

The recorded requests read each model, repeat numbered changes, give late labels, teach, roll back
and are refused. So they also pin the fields of requests and replies, and most error codes.
"""

import pytest

from tests.release.processes import feed, fleet, serving
from tests.release.recorded import assert_covers, assert_same_replies, metrics, recorded, unpack
from tests.support.programs import program


def assert_as_recorded(name, *servers):
    """The first server takes the requests. Some series come with those, and others go."""
    servers[0].ok("status", model="imu")  # The metrics are then at least as fresh.
    before = [metrics(server) for server in servers]
    assert_same_replies(servers[0], recorded(name))
    seen = [first | metrics(server) for first, server in zip(before, servers, strict=True)]
    assert_covers(seen, recorded(f"{name}_metrics"))


def test_the_state_folder_is_served_as_it_was_left(tmp_path):
    unpack("state", tmp_path)
    with serving(tmp_path) as service:
        assert_as_recorded("state", service)
        assert (service.get("/healthz"), service.get("/readyz")) == ("ok\n", "ready\n")
        assert "<html" in service.get("/")


def test_the_fleets_store_is_served_as_it_was_left(tmp_path):
    unpack("jetstream", tmp_path)
    with fleet(tmp_path, nats_server=program("nats-server")) as (gateway, worker):
        assert_as_recorded("jetstream", gateway, worker)
        for server in (gateway, worker):
            assert server.get("/healthz") == "ok\n"


@pytest.fixture(scope="module")
def half_fed(tmp_path_factory):
    home = tmp_path_factory.mktemp("release")
    unpack("feeds", home)
    with serving(home / "feeds") as service:
        yield service, home / "feeds"


@pytest.mark.parametrize("case", recorded("feeds"), ids=lambda case: case[0])
def test_feed_teaches_only_the_rest_of_a_file_that_the_release_began(half_fed, case):
    (service, folder), (name, options, before, after, features) = half_fed, case
    assert service.ok("status", model=name)["samples"] == before
    feed(service, folder, name, options)
    status = service.ok("status", model=name)
    assert status["features"] == features
    # The two are equal, except that with --delay the release lost labels where the file had ended.
    assert after <= status["samples"] <= 2 * before
