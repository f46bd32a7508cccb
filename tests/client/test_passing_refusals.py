"""A client keeps what a passing refusal holds back, and is not held up by it."""

import resource
import subprocess
import sys

import pytest

from benchmarks.harness.samples import fingerprint, samples, taught
from benchmarks.harness.service import eventually
from streamcl.client import Refused
from streamcl.service.recovery import read_model

XS, YS = samples(60)


@pytest.fixture(params=["in memory", "spooled"])
def client(request, shared, tmp_path):
    spool = tmp_path if request.param == "spooled" else None
    with shared.client(request.node.name, spool=spool, window=16) as client:
        client.learn_many(XS[:30], YS[:30])
        yield client


def test_what_a_freeze_refused_is_learned_after_it_in_order(client, shared, request):
    client.freeze()
    for x, y in zip(XS[30:40], YS[30:40], strict=True):
        client.learn(x, y)
    with pytest.raises(Refused, match="frozen") as raised:
        client.flush()
    assert (raised.value.retry, raised.value.lost, client.unacknowledged) == (True, {}, 10)
    assert (client.is_connected, client.status().samples) == (True, 30)
    assert client.predict(XS[0]).ready
    client.freeze(False)
    client.flush()
    expected = taught(XS[:30], YS[:30])
    for x, y in zip(XS[30:40], YS[30:40], strict=True):
        expected.learn_one(x, y)
    client.checkpoint()
    assert fingerprint(read_model(shared.state, request.node.name)) == fingerprint(expected)


def test_readings_are_answered_while_the_label_of_a_span_waits(client):
    client.observe_many(XS[:5], times=range(5))
    client.freeze()
    try:
        assert client.label_span(0, 4, "late") is None
    except Refused as error:  # With no spool.
        kept = error.kept
        assert kept
    assert all(client.observe(x, time=5 + at).ready for at, x in enumerate(XS[:40]))
    client.freeze(False)
    assert client.status().samples == 35


def test_predictions_alone_deliver_what_another_client_has_unfrozen(client, shared, request):
    model = request.node.name
    client.freeze()
    client.learn(XS[30], YS[30])
    assert client.status().samples == 30
    shared.ask({"op": "freeze", "model": model, "frozen": False})

    def samples_after_predicting():
        client.predict(XS[0])
        return shared.ask({"op": "status", "model": model})["samples"]

    eventually(lambda: samples_after_predicting() == 31)


def test_a_freeze_that_discards_empties_the_queue_and_says_how_many(client):
    client.freeze()
    for x, y in zip(XS[30:40], YS[30:40], strict=True):
        client.learn(x, y)
    client.freeze(discard=True)
    with pytest.raises(Refused, match=r"discards the samples.*--off --model '") as raised:
        client.flush()
    client.freeze(False)
    assert (raised.value.lost, client.status().samples) == ({"discarded": 10}, 30)


def test_with_no_spool_a_full_window_and_closing_say_what_is_not_kept(shared):
    client = shared.client("unspooled", window=4)
    client.create("classifier")
    client.freeze()
    with pytest.raises(Refused, match="was not kept") as full:
        list(map(client.learn, XS, YS))
    with pytest.raises(Refused) as closing:
        client.close()
    assert (full.value.kept, closing.value.lost) == (False, {"frozen": 4})


def test_a_spool_gives_one_count_of_what_is_held_beyond_the_window(shared, tmp_path, caplog):
    with shared.client("counted", spool=tmp_path, window=16) as client:
        client.create("classifier")
        client.freeze()
        list(map(client.learn, XS, YS))
        with pytest.raises(Refused, match=r"not acknowledged: 60$"):
            client.flush()
        assert client.unacknowledged == 60
    caplog.clear()
    shared.client("counted", spool=tmp_path, window=16).close()
    assert "not acknowledged: 60; keeping requests in the spool" in caplog.text


def test_a_spool_waits_for_room_for_its_model_and_for_its_base(start_service, tmp_path):
    service = start_service(config='[defaults]\nfrom = "base"\n[limits]\nmodels = 2\n')
    with service.client("robot", spool=tmp_path) as robot:
        robot.learn(XS[0], YS[0])
        with pytest.raises(Refused, match="no model 'base'"):
            robot.flush()
        for model in ("base", "other"):
            with service.client(model) as other:
                other.create("classifier", {"seed": 1})
        with pytest.raises(Refused, match="limit of 2"):
            robot.flush()
        service.ask({"op": "drop", "model": "other"})
        assert robot.status().samples == 1


@pytest.mark.skipif(sys.platform != "linux", reason="It sets another process's limits.")
def test_an_import_onto_a_full_disk_says_that_it_was_not_done(service, tmp_path):
    with service.client("first") as first, service.client("copy", timeout_s=2) as copy:
        first.learn_many(XS, YS)
        first.export_model(path := tmp_path / "model.npz")
        _, hard = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1000, hard))
        with pytest.raises(Refused, match=r"disk is full.*was not kept") as raised:
            copy.import_model(path)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
        assert (raised.value.kept, copy.status().samples) == (False, 0)
    with service.client("copy") as copy:
        copy.import_model(path)
        assert copy.status().samples == 60


FORKING = """
import os, sys
from streamcl import BadInput, Client

with Client("ipc://nobody", "forked", spool=".") as client:
    for at in range(40):
        if at == 10 and not (child := os.fork()):
            for use in (client.ping, client.flush, lambda: client.learn([0], "child")):
                try:
                    use()
                except BadInput as error:
                    print(error)
            sys.exit()
        elif at == 10:
            os.waitpid(child, 0)
        client.learn([at], "a")
    os.kill(os.getpid(), 9)
"""


def test_a_forked_child_is_refused_and_leaves_the_spool_whole(shared, tmp_path):
    command = [sys.executable, "-c", FORKING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.stdout.count("before the process forked") == 3, done.stderr
    with shared.client("forked", spool=tmp_path) as client:
        assert client.status().samples == 40
