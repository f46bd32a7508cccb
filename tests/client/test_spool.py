"""Store and forward, and links that fail, through a relay to a real service."""

import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from benchmarks.harness.relay import Relay
from benchmarks.harness.samples import SMALL, fingerprint, samples, taught
from benchmarks.harness.service import eventually
from benchmarks.harness.week import live_a_week
from streamcl import BadInput, Client, Prediction
from streamcl.client import Refused, Unreachable
from streamcl.client.session import Session
from streamcl.errors import BadFile, OverLimit
from streamcl.service.recovery import read_model

XS, YS = samples(600)


@pytest.fixture
def model(request):
    return request.node.name


@pytest.fixture
def offline(tmp_path, model):
    def client(**options):
        options = {"spool": tmp_path / "spool", "timeout_s": 0.05, "model": model} | options
        return Client(f"ipc://{tmp_path}/nobody", **options)

    return client


@pytest.fixture
def online(shared, tmp_path, model):
    return lambda **options: shared.client(model, **{"spool": tmp_path / "spool"} | options)


def succeeds(call):
    try:
        call()
    except Unreachable:
        return False
    return True


def test_a_robots_week(tmp_path):
    week = live_a_week(tmp_path, seed=7, shifts_a_day=2, service_reboots=1, outage_readings=600)
    undone_samples, undone_calls = week.rolled_back
    assert week.is_identical
    assert week.learned == week.taught - undone_samples
    assert week.reported == {"out_of_order": undone_calls}


def test_with_no_spool_a_link_that_goes_silent_is_reopened(shared, model):
    with Relay(shared.endpoint) as relay, Client(relay.endpoint, model, timeout_s=0.4) as client:
        for row in range(2):
            eventually(lambda: succeeds(client.flush) and succeeds(client.ping))
            relay.silence()
            client.learn(XS[row], YS[row]) if row else succeeds(lambda: client.observe(XS[0]))
        eventually(lambda: succeeds(client.flush))
    status = shared.ask({"op": "status", "model": model})
    assert (status["samples"], status["observed"]) == (1, 1)


def test_all_that_teaches_goes_on_offline_and_nothing_else_does(shared, model, offline, online):
    with offline(producer="robot-7") as client:
        client.create(options=SMALL)
        for x, y in zip(XS, YS, strict=True):
            client.learn(x, y)
        began = time.time()
        assert client.observe(XS[0]) == Prediction()
        assert client.observe_many(np.ones((2, 4))) == [Prediction()] * 2
        assert client.label_span(began, time.time(), "late") is None
        assert client.boundary("night") is None
        for call in (lambda: client.predict(XS[0]), client.flush, client.drop):
            with pytest.raises(Unreachable):
                call()
        with pytest.raises(BadInput):
            client.learn({"a": object()}, "a")
        assert (client.unacknowledged, client.is_connected) == (605, False)
    with online() as client:
        assert client.predict(XS[0]).task == "night"
        assert shared.ask({"op": "status", "model": model})["options"]["hidden"] == SMALL["hidden"]
        with pytest.raises(Refused, match="exists"):
            client.create()
        assert client.observe(XS[0], time=2e9).ready
        assert client.label_span(2e9, 2e9, "now") == 1
        assert (client.status().samples, client.unacknowledged) == (604, 0)
    with pytest.raises(BadInput, match="closed"):
        client.learn(XS[0], YS[0])


def test_a_full_spool_refuses_the_newest_and_takes_more_once_it_drains(
    shared, model, offline, online
):
    with offline(spool_bytes=20_000) as client:
        with pytest.raises(OverLimit, match="was not kept"):
            list(map(client.learn, XS, YS))
        kept = client.unacknowledged
    with online(spool_bytes=20_000) as client:
        client.flush()
        client.learn(XS[kept], YS[kept])
    expected = taught(XS[: kept + 1], YS[: kept + 1])
    assert 50 < kept < 300
    assert fingerprint(read_model(shared.state, model)) == fingerprint(expected)


def test_refusals_of_spooled_samples_are_counted_by_cause(offline, online):
    with offline() as client:
        for x in ({"a": 1}, {"a": np.inf}, {"a": np.inf}, {"a": 2}):
            client.learn(x, "k")
        client.label("never", "k")
    with online() as client:
        with pytest.raises(Refused, match=r"infinite.*2 requests in all.*never") as raised:
            client.flush()
        assert (raised.value.lost, client.status().samples) == (
            {"bad_sample": 2, "unknown_id": 1},
            2,
        )


def test_a_call_never_raises_the_refusal_of_its_own_sample_as_kept(online, monkeypatch):
    def stall(session, request, producer, **_):
        session.send(request, producer)
        time.sleep(0.1)  # The refusal comes just after the wait has ended.
        raise Unreachable("stalled")

    with online() as client:
        client.learn(XS[0], YS[0])
        client.flush()
        monkeypatch.setattr(Session, "call", stall)
        assert client.label_span(0, 1, [[]]) is None
        with pytest.raises(Refused, match="label"):
            client.flush()


def test_robots_cloned_from_one_spool_lose_nothing(tmp_path, online):
    with online() as client:
        client.learn(XS[0], YS[0])
    shutil.copytree(tmp_path / "spool", tmp_path / "clone")
    with online() as first, online(spool=tmp_path / "clone") as second:
        for client in (first, second, first, second):
            for x, y in zip(XS[:20], YS[:20], strict=True):
                client.learn(x, y)
            client.flush()
        assert first.status().samples == 81


def test_a_spool_is_for_one_client_of_each_model_and_damage_is_named(tmp_path, offline):
    with offline(), offline(model="../other"), pytest.raises(BadInput, match="another client"):
        offline()
    (path,) = (tmp_path / "spool").glob("other-*")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(BadFile, match="later release"):
        offline(model="../other")
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(BadFile, match="move it away"):
        offline(model="../other")


def test_a_stored_spool_is_delivered(shared, tmp_path):
    shutil.copytree(Path(__file__).with_name("spool_1"), tmp_path / "spool")
    with shared.client("stored", spool=tmp_path / "spool") as client:
        assert [each.label for each in client.status().classes] == ["taught", "spanned"]


def test_two_live_clients_with_one_producer_name_lose_nothing_in_silence(shared, model):
    lost = Counter()
    first, second = (shared.client(model, producer="robot") for _ in "12")
    for client in (first, second, first, second):
        for call in (*[lambda c=client: c.learn(XS[0], YS[0])] * 20, client.flush):
            try:
                call()
            except Refused as error:
                lost.update(error.lost)
                lost["not kept"] += error.kept is False
    first.close(), second.close()
    assert lost["producer_in_use"] > 0
    assert shared.ask({"op": "status", "model": model})["samples"] == 80 - lost.total()
