"""Who waits for whom, and what one failure or flood does to everyone else."""

import errno
import os
import threading

import pytest

from benchmarks.harness.life import deliver
from benchmarks.harness.samples import SMALL, fingerprint, samples, taught
from benchmarks.harness.service import eventually
from streamcl import Prediction
from streamcl.model.supervised import Supervised
from streamcl.service import group_commit, scheduler
from streamcl.service.core.records import Sync
from streamcl.storage import disk
from tests.support.faulty_disk import FaultyDisk

XS, YS = samples(3000)
LEARN = {"op": "learn", "x": XS[0], "y": YS[0]}
PREDICT = {"op": "predict", "x": XS[0]}


@pytest.fixture
def faulty(rig, monkeypatch):
    rig.ok("learn", xs=XS[:50], ys=YS[:50])
    faulty = FaultyDisk()
    monkeypatch.setattr(disk, "os", faulty)
    yield faulty
    rig.drain()


def work_until(rig, condition):
    """Unlike the rig's own, this does not wait for all work to end."""
    return eventually(lambda: [rig.dispatcher.work(is_quiet=True)] and condition())


def test_a_prediction_overtakes_a_big_batch_unless_its_own_sender_sent_that(rig):
    rig.ok("learn", x=XS[0], y=YS[0])
    taught = rig.send({"op": "learn", "xs": XS, "ys": YS}, peer=b"teacher")
    behind = rig.send(PREDICT, peer=b"teacher")
    work_until(rig, lambda: rig.send(PREDICT, peer=b"robot")[0]["samples"] > 1)
    assert rig.send(PREDICT, peer=b"robot")[0]["samples"] < 3001
    assert taught == behind == []
    rig.drain()
    assert taught[0]["samples"] == behind[0]["samples"] == 3001


@pytest.mark.parametrize(
    ("method", "slow"),
    [
        ("boundary", {"op": "boundary", "task": "b"}),
        ("state", {"op": "checkpoint"}),
        ("report", {"op": "status"}),
    ],
)
def test_slow_work_holds_up_neither_predictions_nor_other_models(rig, monkeypatch, method, slow):
    rig.ok("learn", xs=XS[:50], ys=YS[:50])
    entered, release, real = threading.Event(), threading.Event(), getattr(Supervised, method)

    def stall(model, *arguments):
        if model.samples == 50:
            entered.set()
            release.wait(30)
        return real(model, *arguments)

    monkeypatch.setattr(Supervised, method, stall)
    rig.dispatcher.registry.loaded["default"].is_report_stale = True
    waiting = rig.send(slow, peer=b"operator")
    work_until(rig, entered.is_set)
    other = rig.send(LEARN | {"model": "other"})
    assert work_until(rig, lambda: other)[0]["ok"]
    assert rig.send(PREDICT | {"id": 1})[0]["y"] is not None
    assert waiting == []
    release.set()
    assert rig.ok("label", id=1, y=YS[0])["samples"] == 51
    assert waiting[0]["ok"]


def test_learning_is_acknowledged_only_after_its_sync_and_syncs_are_shared(rig, faulty):
    release, syncs = threading.Event(), []
    faulty.before = lambda name: name == "fsync" and (syncs.append(name) or release.wait(30))
    numbered = LEARN | {"producer": "p", "seq": 1}
    replies = [rig.send(numbered), rig.send(numbered)]
    work_until(rig, lambda: syncs)
    replies += [rig.send(LEARN) for _ in range(100)]
    work_until(rig, lambda: rig.model().samples == 151)
    assert rig.send(PREDICT | {"id": 1})[0]["ok"]
    assert not any(replies)
    release.set()
    rig.drain()
    assert [reply["samples"] for (reply,) in replies] == [51, *range(51, 152)]
    assert len(syncs) == 2


def test_the_logs_of_several_models_are_synced_side_by_side(rig, faulty):
    rig.ok("learn", model="other", x=XS[0], y=YS[0])
    both = threading.Barrier(2, timeout=30)
    faulty.before = lambda name: name == "fsync" and both.wait()
    store = rig.dispatcher.registry._store
    receipts = store.write_group({"default": [Sync()], "other": [Sync()]})
    faulty.before = lambda name: None
    assert [(each.stored, each.error) for each in receipts] == [(1, None)] * 2


def test_sync_can_be_traded_for_speed(start_rig, monkeypatch):
    rig = start_rig(storage={"sync": False})
    rig.ask(LEARN)
    calls = []
    monkeypatch.setattr(disk, "os", FaultyDisk(calls.append))
    assert (rig.ask(LEARN)["ok"], calls) == (True, ["write"])


def test_a_full_disk_refuses_learning_keeps_predicting_and_recovers(rig, faulty):
    def full(name):
        if name == "write":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    faulty.before = full
    batch = {"op": "learn", "xs": XS[50:99], "ys": YS[50:99], "producer": "p", "seq": 1}
    for request in (batch, batch, LEARN | {"model": "new"}):
        error = rig.ask(request)["error"]
        assert (error["code"], error["retry"]) == ("disk_full", True)
    assert rig.ok("predict", x=XS[0], id="kept")["samples"] == 50
    assert rig.ok("status", producer="p")["expected"] == 1
    assert rig.view().storage_failing

    faulty.before = lambda name: None
    assert deliver(rig, batch) == {"ok": True, "samples": 99}
    assert rig.fingerprint() == fingerprint(taught(XS[:99], YS[:99], SMALL))
    rig.ok("label", id="kept", y=YS[0])
    rig.work_until(lambda: not rig.view().storage_failing)
    before = rig.fingerprint()
    rig.crash_and_restart()
    assert rig.fingerprint() == before


def test_a_failure_inside_a_model_is_undone_and_stops_nothing_else(rig, monkeypatch):
    rig.ok("learn", xs=XS[:50], ys=YS[:50])
    real = Supervised.learn_one

    def fail_half_way(model, x, y, *how):
        real(model, x, y, *how)
        if y == "poison":
            raise ZeroDivisionError

    monkeypatch.setattr(Supervised, "learn_one", fail_half_way)
    replies = [
        rig.send({"op": "learn", "x": XS[49 + seq], "y": y, "producer": "p", "seq": seq})
        for seq, y in ((1, YS[50]), (2, "poison"), (3, YS[52]))
    ]
    rig.drain()
    assert [reply.get("error", {}).get("code") for (reply,) in replies] == [
        *(None, "internal_error", None)
    ]
    expected = taught([*XS[:51], XS[52]], [*YS[:51], YS[52]], SMALL)
    assert rig.fingerprint() == fingerprint(expected)


def test_a_reply_that_cannot_be_encoded_is_an_error_and_no_crash(rig, monkeypatch):
    rig.ask(LEARN)
    monkeypatch.setattr(rig.model(), "predict", lambda *_: Prediction(y=object()))
    reply = rig.ask(PREDICT | {"ref": 7})
    assert (reply["error"]["code"], reply["ref"]) == ("internal_error", 7)


def test_a_flood_is_refused_as_busy_and_others_still_get_in(rig, monkeypatch):
    monkeypatch.setattr(scheduler, "PEER_BYTES_MAX", 20_000)
    flood = [rig.send(LEARN, peer=b"flood") for _ in range(100)]
    other = rig.send(LEARN, peer=b"other")
    rig.drain()
    refused = [reply["error"] for (reply,) in flood if not reply["ok"]]
    assert {(error["code"], error["retry"]) for error in refused} == {("busy", True)}
    assert other[0]["samples"] == 100 - len(refused) + 1 < 20
    assert rig.view().rejected_total["busy"] == len(refused)


def test_learning_waits_for_a_disk_that_has_fallen_behind(rig, faulty, monkeypatch):
    monkeypatch.setattr(group_commit, "BACKLOG_BYTES_MAX", 1)
    release = threading.Event()
    faulty.before = lambda name: release.wait(30)
    rig.send(LEARN)
    work_until(rig, lambda: rig.model().samples == 51)
    last = rig.send(LEARN)
    for _ in range(10):
        rig.dispatcher.work(is_quiet=True)
    assert rig.send(PREDICT, peer=b"robot")[0]["samples"] == 51
    release.set()
    rig.drain()
    assert last[0]["samples"] == 52
