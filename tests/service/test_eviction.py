"""Models are evicted and loaded again, and nobody can tell but by the time that it takes."""

import errno
import shutil
import threading
import weakref

import pytest

from benchmarks.harness.life import deliver, life
from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import SMALL, copied, fingerprint, samples, taught
from benchmarks.harness.service import eventually
from streamcl.service.folder_store import FolderStore
from streamcl.storage.model_folder import ModelFolder
from streamcl.storage.state_folder import model_path

XS, YS = samples(100)


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setattr("streamcl.service.dispatcher.TICK_S", 0.005)


@pytest.fixture
def rig(start_rig):
    """Has room for one model. "arm" is idle, and "leg" is loaded."""
    rig = start_rig(memory={"loaded_models": 1}, limits={"models": 8})
    for model in ("arm", "leg"):
        rig.ok("learn", model=model, xs=XS, ys=YS)
    rig.work_until(lambda: idle(rig) == ["arm"])
    return rig


def idle(rig):
    return [model["name"] for model in rig.ok("models")["models"] if model["idle"]]


def test_a_quiet_model_is_freed_and_still_listed_and_monitored(start_rig):
    rig = start_rig()
    rig.ok("learn", xs=XS, ys=YS)
    model = weakref.ref(rig.model())
    answer = rig.ok("predict", x=XS[0], id="late")
    assert not idle(rig)
    rig.dispatcher.registry.loaded["default"].used_at -= rig.config.memory.idle_after_s
    rig.work_until(lambda: idle(rig))
    rig.work_until(lambda: model() is None)
    (listed,), (view,) = rig.ok("models")["models"], rig.view().models
    assert (listed["samples"], listed["pending"], listed["kind"]) == (100, 1, "classifier")
    assert (view.idle, view.report) == (True, taught(XS, YS, SMALL).report())
    assert rig.ask(op="predict", x=XS[0], id="other", role="predict") == answer
    assert rig.ok("label", id="late", y=YS[0])["samples"] == 101
    assert rig.view().models[0].predictions_total == 2


def test_leaving_between_all_requests_changes_nothing(rig, tmp_path):
    for request in life("moving"):
        reply = deliver(rig, request)
        rig.ok("status", model="leg")
        rig.work_until(lambda: "moving" in idle(rig))
        assert deliver(rig, request)["ok"] == reply["ok"]
    with Rig(tmp_path / "other") as steady:
        for request in life("moving"):
            deliver(steady, request)
        assert rig.fingerprint("moving") == steady.fingerprint("moving")


def test_requests_that_race_with_leaving_are_all_applied_once(start_rig):
    rig = start_rig(memory={"loaded_models": 2, "idle_after_s": 0.001}, storage={"sync": False})
    for row in range(60):
        rig.send({"op": "learn", "model": f"m{row % 3}", "x": XS[row], "y": YS[row]})
        rig.send({"op": "predict", "model": f"m{row % 2}", "x": XS[0], "id": row}, peer=b"robot")
        for _ in range(row % 20):
            rig._wait(min(rig.dispatcher.work(is_quiet=True), 0.001))
    rig.work_until(lambda: len(idle(rig)) == 3)
    listed = [(m["samples"], m["pending"]) for m in rig.ok("models")["models"]]
    assert listed == [(20, 30), (20, 30), (20, 0)]
    rig.crash_and_restart()
    assert [(m["samples"], m["pending"]) for m in rig.ok("models")["models"]] == listed


def test_the_limits_count_idle_models_also_after_a_restart(rig):
    replies = [rig.send({"op": "create", "model": f"m{n}", "from": "arm"}) for n in range(9)]
    rig.work_until(lambda: len(idle(rig)) == 7)
    assert sum(reply["ok"] for (reply,) in replies) == 6
    rig.stop()
    rig.crash_and_restart()
    assert len(rig.dispatcher.registry.loaded) == 1
    rig.refused("model_limit", "learn", x=XS[0], y=YS[0])
    rig.refused("model_exists", "create", model=idle(rig)[0])
    assert {model["samples"] for model in rig.ok("models")["models"]} == {100}


def test_a_slow_return_holds_up_no_other_model(rig, monkeypatch):
    release, real = threading.Event(), FolderStore.load
    monkeypatch.setattr(FolderStore, "load", lambda *given: release.wait(30) and real(*given))
    waiting = [rig.send({"op": "create", "model": f"m{n}", "from": "arm"}) for n in range(6)]
    waiting.append(rig.send({"op": "predict", "model": "arm", "x": XS[0]}))
    other = rig.send({"op": "boundary", "model": "leg", "task": "b"})
    eventually(lambda: [rig.dispatcher.work(is_quiet=True)] and other)
    assert rig.send({"op": "predict", "model": "leg", "x": XS[0]})[0]["ok"]
    assert not any(waiting)
    release.set()
    rig.drain()
    assert [reply["samples"] for (reply,) in waiting] == [100] * 7


def test_a_model_that_cannot_be_saved_stays(rig, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(ModelFolder, "save_checkpoint", fail)
    rig.ok("learn", model="leg", x=XS[0], y=YS[0])
    rig.ok("learn", model="arm", x=XS[0], y=YS[0])
    rig.work_until(lambda: rig.view().checkpoint_errors_total >= 2)
    assert idle(rig) == []


def test_a_failure_to_read_is_transient_and_uses_no_number(rig, monkeypatch):
    request = {"op": "create", "from": "arm", "producer": "p", "seq": 1}
    with monkeypatch.context() as patch:
        patch.setattr(ModelFolder, "read", lambda folder: folder.path.read_bytes())
        assert rig.ask(request)["error"]["retry"]
        rig.refused("storage_failed", "status", model="arm")
    assert rig.ask(request) == {"ok": True, "samples": 100}
    rig.ok("status")
    assert rig.fingerprint() == fingerprint(copied(taught(XS, YS, SMALL)))


def test_files_that_vanish_are_named_and_give_no_empty_model(rig):
    shutil.rmtree(model_path(rig.config.state, "arm"))
    assert "is missing" in rig.refused("model_failed", "learn", model="arm", x=XS[0], y=YS[0])
    assert list(rig.view().failed_models) == ["arm"]
