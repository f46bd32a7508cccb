"""Files of format 1, which every later release must open.

tests/support/format_fixture.py made them.
"""

import shutil
from pathlib import Path

import streamcl
from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import samples, signals

FIXTURE = Path(__file__).with_name("format_1")
XS, YS = samples(300, seed=1, features=3)


def knows_the_classes(guesses):
    """Chance is a third."""
    return sum(guess == y for guess, y in zip(guesses, YS, strict=True)) > 0.6 * len(YS)


def test_the_saved_model_predicts_and_goes_on_learning():
    model = streamcl.load(FIXTURE / "model.npz")
    assert knows_the_classes(map(model.predict_one, XS))
    model.learn_many(XS, YS)
    assert model.report().samples == 500


def test_the_state_folder_is_served_as_it_was_left(tmp_path):
    state = shutil.copytree(FIXTURE / "state", tmp_path / "state")
    with Rig(state, limits={"pending_age_s": 1e12}) as rig:
        listed = [
            (m["name"], m["kind"], m["samples"], m["frozen"]) for m in rig.ok("models")["models"]
        ]
        assert listed == [
            ("arm", "regressor", 1, True),
            ("copy", "regressor", 1, False),
            ("default", "classifier", 151, False),
            ("imu", "classifier", 151, False),
            ("novice", "regressor", 1, False),
        ]
        assert knows_the_classes(rig.ok("predict", xs=XS)["ys"])
        assert list(rig.ok("predict", model="arm", x=XS[0])["y"]) == ["knee"]
        assert rig.ok("learn", x=XS[0], y=YS[0], producer="p", seq=2)["duplicate"]
        rig.refused("bad_request", "learn", x=XS[0], y=YS[0], producer="p", seq=3)
        assert rig.ok("label", id="waiting", y=YS[0])["samples"] == 152
        assert rig.ok("rollback", to="undo@199")["samples"] == 199


def test_windows_observed_readings_and_health_are_as_they_were_left(tmp_path):
    imu = {"model": "imu", "source": "wrist"}
    with Rig(shutil.copytree(FIXTURE / "state", tmp_path / "state")) as rig:
        status = rig.ok("status", model="imu")
        assert status["observed"] == 60
        assert [(each["source"], each["feature"]) for each in status["suspects"]] == [
            ("ankle", "ay")
        ]
        assert rig.ok("predict", x=signals(601)[0][-1], **imu)["y"] == "running"
        assert rig.ok("label", y="running", **{"from": 540, "to": 599}, **imu)["labelled"] == 15
