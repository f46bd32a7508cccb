"""Boundaries, snapshots, rollback and drop."""

from itertools import pairwise

import pytest

import streamcl
from benchmarks.harness.samples import SMALL, fingerprint, samples, taught
from streamcl.service.core.snapshots import SnapshotIndex
from streamcl.wire.replies import SnapshotInfo

XS, YS = samples(600)


@pytest.mark.parametrize("methods", [[], ["vcl", "film"], ["prn"]])
def test_boundaries_do_what_they_do_in_the_library(rig, methods):
    rig.ok("create", kind="classifier", options={"snapshots": methods})
    model = taught(options=SMALL | {"snapshots": methods})
    for task, start in (("hall", 0), ("hall", 100), ("yard", 200), ("hall", 300)):
        assert rig.ok("boundary", task=task)["snapshot"] == model.boundary(task)
        rig.ok("learn", xs=XS[start : start + 100], ys=YS[start : start + 100])
        model.learn_many(XS[start : start + 100], YS[start : start + 100])
    assert rig.fingerprint() == fingerprint(model)
    rig.crash_and_restart()
    assert rig.fingerprint() == fingerprint(model)
    for task in ("yard", "auto"):
        expected = list(model.predict(XS[0], task).probabilities.values())
        assert rig.ok("predict", x=XS[0], task=task)["probabilities"] == expected
    assert "yard" in rig.refused("unknown_task", "predict", x=XS[0], task="attic")
    assert not rig.ask(op="boundary", task="auto")["ok"]


def test_bad_labels_can_be_undone_and_so_can_that(start_rig):
    rig = start_rig(storage={"snapshot_interval_s": 0})
    rig.ok("learn", xs=XS[:400], ys=YS[:400])
    retained = rig.ok("status")["retained_accuracy"]
    name = rig.ok("boundary", task="night")["snapshot"]
    (listed,) = rig.ok("snapshots")["snapshots"]
    assert (listed["name"], listed["samples"], listed["retained"]) == (name, 400, retained)
    (file,) = rig.config.state.glob("models/*/snapshot-*")
    assert streamcl.load(file).report().retained_accuracy == retained
    good = fingerprint(taught(XS[:400], YS[:400], SMALL))
    rig.ok("learn", xs=XS[400:], ys=["wrong"] * 200)
    spoilt = rig.fingerprint()

    undo = rig.ok("rollback", to=name)["undo"]
    assert (rig.fingerprint(), rig.ok("status")["samples"]) == (good, 400)
    rig.crash_and_restart()
    assert (rig.fingerprint(), rig.view().models[0].samples_total) == (good, 600)
    rig.ok("rollback", to=undo)
    assert rig.fingerprint() == spoilt


def test_a_label_for_a_task_that_was_rolled_away_harms_nothing(rig):
    rig.ok("learn", xs=XS[:50], ys=YS[:50])
    name = rig.ok("boundary", task="a")["snapshot"]
    rig.ok("learn", x=XS[0] | {"new": 1}, y="novel")
    rig.ok("boundary", task="b")
    rig.ok("predict", x=XS[0] | {"new": 2}, id=1)
    rig.ok("rollback", to=name)
    assert "rolled back" in rig.refused("bad_sample", "label", id=1, y="novel")
    assert rig.ok("status")["samples"] == 50


def test_an_unknown_or_damaged_snapshot_is_named_and_changes_nothing(rig):
    rig.refused("unknown_model", "rollback", to="x")
    rig.ok("learn", xs=XS[:50], ys=YS[:50])
    name = rig.ok("boundary", task="b")["snapshot"]
    before = rig.fingerprint()
    assert name in rig.refused("unknown_snapshot", "rollback", to="../x")
    (file,) = rig.config.state.glob("models/*/snapshot-*")
    file.write_bytes(file.read_bytes()[:-30])
    assert file.name in rig.refused("bad_file", "rollback", to=name)
    file.unlink()
    assert file.name in rig.refused("bad_file", "rollback", to=name)
    assert (rig.fingerprint(), len(rig.ok("snapshots")["snapshots"])) == (before, 1)


def test_old_snapshots_and_their_files_make_room(start_rig):
    rig = start_rig(limits={"snapshots": 2})
    for number in range(5):
        rig.ok("learn", x=XS[number], y=YS[number])
        rig.ok("boundary", task=f"t{number % 2}")
    assert [each["samples"] for each in rig.ok("snapshots")["snapshots"]] == [4, 5]
    assert len(list(rig.config.state.glob("models/*/snapshot-*"))) == 2


def test_scheduled_snapshots_thin_out_with_age_and_no_two_share_a_name():
    index = SnapshotIndex()
    month = range(0, 30 * 86_400, 600)
    for time in month:
        index.add(
            SnapshotInfo(
                name="s", reason="schedule", time=time, samples=1, task="t", retained=None
            ),
            cursors={},
            keep=16,
        )
    assert len({snapshot.name for snapshot in index.by_number.values()}) == 16
    ages = [month[-1] - snapshot.time for snapshot in index.by_number.values()]
    assert (ages[0], ages[-1]) == (month[-1], 0)
    assert all(older <= 5 * max(newer, 600) for older, newer in pairwise(ages))


def test_drop_deletes_what_was_learned(rig):
    rig.ok("learn", x={"secret-feature": 1}, y="a")
    rig.ok("boundary", task="b")
    rig.ok("checkpoint")
    rig.ok("drop")
    rig.refused("unknown_model", "drop")
    assert rig.view().models == []
    rig.work_until(
        lambda: not any(b"secret" in f.read_bytes() for f in rig.config.state.glob("models/*/*"))
    )
    rig.ok("learn", x=XS[0], y=0.5)
    rig.crash_and_restart()
    assert (rig.ok("status")["kind"], rig.ok("snapshots")["snapshots"]) == ("regressor", [])


def test_cursors_roll_back_with_the_model_and_begin_a_generation(rig):
    def place():
        status = rig.ok("status", producer="p")
        return status["cursor"], status["generation"]

    rig.ok("learn", xs=XS[:20], ys=YS[:20], producer="p", seq=1, cursor="20")
    snapshot = rig.ok("boundary", task="b")["snapshot"]
    rig.ok("checkpoint")
    rig.ok("learn", xs=XS[20:30], ys=YS[20:30], producer="p", seq=2, cursor="30", generation=0)
    undo = rig.ok("rollback", to=snapshot)["undo"]
    rig.crash_and_restart()
    assert place() == ("20", 1)
    rig.refused("stale_generation", "learn", x=XS[0], y=YS[0], producer="p", seq=3, generation=0)
    rig.ok("rollback", to=undo)
    assert place() == ("30", 2)
    rig.ok("drop")
    assert place() == (None, 3)
