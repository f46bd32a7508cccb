"""Snapshots by count and by merit, and the counters and events around a rollback."""

import msgspec
import numpy as np
import pytest

from benchmarks.forgetting import spoiling
from benchmarks.harness.streams import states, surface
from streamcl.client import SnapshotInfo, best_snapshot
from streamcl.service.core.snapshots import SnapshotIndex


def teach(rig, kind, xs, ys):
    """Every request is queued before the first is run, as a client's are."""
    for at in range(0, len(ys), 100):
        rows = slice(at, at + 100)
        rig.send({"op": "learn", "kind": kind, "xs": xs[rows].tolist(), "ys": ys[rows].tolist()})
    rig.drain()


def listed(rig):
    return msgspec.convert(rig.ok("snapshots")["snapshots"], list[SnapshotInfo])


@pytest.mark.parametrize(
    ("kind", "stream", "spoil", "sound"),
    [
        ("classifier", states, lambda ys: (ys + 1) % 4, 3000),
        ("classifier", states, lambda ys: (ys + 1) % 4, 400),
        ("regressor", surface, np.negative, 3000),
    ],
)
def test_the_best_snapshot_is_from_before_the_bad_labels(start_rig, kind, stream, spoil, sound):
    rig = start_rig(defaults={"options": {"random_features": 32}}, limits={"snapshots": 4})
    xs, ys = stream(sound + 3000)
    teach(rig, kind, xs, np.r_[ys[:sound], spoil(ys[sound:])])
    snapshots = listed(rig)
    best = best_snapshot(snapshots)
    assert 0.7 * sound < best.samples <= sound
    assert len(snapshots) == len(list(rig.config.state.glob("models/*/snapshot-*"))) == 4
    (event,) = [each for each in rig.events if each["kind"] == "forgetting"]
    assert best.name in event["message"]
    rig.crash_and_restart()
    assert listed(rig) == snapshots
    rig.ok("rollback", to=best.name)
    assert (rig.ok("status")["forgetting"] or 0) < 0.05
    assert rig.events[-1]["kind"] == "cleared"


@pytest.mark.parametrize(
    ("fault", "stream"), [("swapped", states), ("stuck class", states), ("stuck target", surface)]
)
def test_the_alert_and_the_best_snapshot_outlast_six_times_the_sound_past(fault, stream, tmp_path):
    forgetting, sound, spoiled, restored = spoiling.run(*stream(2500), fault, 0, tmp_path)
    assert forgetting > 0.2
    if fault == "stuck target":
        assert restored < 1.2 * sound < spoiled
    else:
        assert restored > sound - 0.05 > spoiled


def test_accepting_drift_ends_the_alert_and_can_be_undone(rig):
    (xs, ys), (new_xs, new_ys) = states(5000), states(4000, seed=1)
    teach(rig, "classifier", xs, np.r_[ys[:2000], (ys[2000:] + 1) % 4])
    sound = best_snapshot(listed(rig))
    assert sound.samples <= 2000
    undo = rig.ok("accept_drift")["undo"]
    assert best_snapshot(listed(rig)).samples == 5000
    teach(rig, "classifier", new_xs, (new_ys + 1) % 4)
    snapshots, report = listed(rig), rig.ok("status")
    assert max(report["forgetting"], report["collapse"]) < 0.05
    rig.crash_and_restart()
    assert (listed(rig), rig.ok("status")) == (snapshots, report)
    rig.ok("rollback", to=undo)
    assert rig.ok("status")["forgetting"] > 0.3
    assert best_snapshot(listed(rig)) == sound


@pytest.mark.parametrize(("reason", "keep"), [("schedule", 3), ("boundary", 3), ("schedule", 1)])
def test_the_best_outlasts_any_number_of_later_ones(reason, keep):
    index = SnapshotIndex()
    for number, merit in enumerate([0.5, 0.7, 0.9, 0.895, *np.linspace(0.88, 0.3, 200)]):
        taken = {"reason": reason, "samples": number, "task": "default", "retained": None}
        index.add(SnapshotInfo(name=str(number), time=number, merit=merit, **taken), {}, keep)
    assert best_snapshot(index.by_number.values()).name == "3"
    assert len(index.by_number) == 3


def test_no_counter_falls_across_a_rollback_its_undoing_or_a_crash(rig):
    def counters():
        rig.ok("status")
        report = rig.view().models[0].report
        return report.readings, report.observed_expired

    rig.ok("create", kind="classifier", options={"observed_max": 5, "random_features": 0})
    rig.ok("learn", x={"a": 1}, y="low")
    name = rig.ok("boundary", task="night")["snapshot"]
    rig.ok("observe", xs=[{"a": n} for n in range(20)], durable=True)
    assert counters() == (21, 15)
    undo = rig.ok("rollback", to=name)["undo"]
    assert (counters(), rig.ok("status")["readings"]) == ((21, 15), 1)
    rig.ok("learn", x={"a": 1}, y="low")
    rig.crash_and_restart()
    assert counters() == (22, 15)
    rig.ok("rollback", to=undo)
    rig.ok("checkpoint")
    rig.crash_and_restart()
    assert counters() == (22, 15)
