"""A model can be dropped when nothing else can be done with it."""

import errno

import pytest

from benchmarks.harness.life import deliver
from benchmarks.harness.samples import samples
from streamcl.model.supervised import Supervised
from streamcl.storage import disk
from streamcl.storage.state_folder import model_path
from tests.support.faulty_disk import FaultyDisk

XS, YS = samples(20)


@pytest.mark.parametrize("numbers", [{}, {"producer": "p", "seq": 7, "instance": 1}])
def test_a_model_that_was_set_aside_is_dropped_and_its_name_is_free(rig, monkeypatch, numbers):
    rig.ok("learn", x=XS[0], y=YS[0])
    with monkeypatch.context() as patch:
        patch.setattr(Supervised, "learn_one", lambda *_, **__: 1 / 0)
        rig.crash_and_restart()
    rig.refused("model_failed", "status")
    rig.ok("drop", **numbers)
    assert not rig.view().failed_models
    rig.crash_and_restart()
    assert rig.ok("models")["models"] == []
    assert rig.ok("learn", xs=XS, ys=YS)["samples"] == 20


def test_dropping_frees_a_full_disk_and_a_repeated_drop_does_not(rig, monkeypatch):
    monkeypatch.setattr("streamcl.service.registry.RETRY_S", 0)
    stale = {"op": "drop", "producer": "admin", "seq": 1}
    taught = {"op": "learn", "xs": XS, "ys": YS, "producer": "robot", "seq": 1}
    rig.ask(stale)
    rig.ask(taught)
    rig.ok("boundary", task="b")
    rig.ok("learn", model="other", xs=XS, ys=YS)
    folder = model_path(rig.config.state, "default")

    def fail(call):
        if call == "write" and any(folder.glob("snapshot-*")):
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(disk, "os", FaultyDisk(fail))
    rig.refused("disk_full", "learn", model="other", xs=XS, ys=YS)
    rig.refused("disk_full", "drop")
    rig.refused("disk_full", **stale)
    assert rig.model().samples == 20
    rig.ok("drop")
    assert deliver(rig, {"op": "learn", "model": "other", "xs": XS, "ys": YS})["samples"] == 40
    rig.crash_and_restart()
    assert rig.ask(taught)["duplicate"]
    assert [model["name"] for model in rig.ok("models")["models"]] == ["other"]
