"""A saved model and a state folder of format 1 that an earlier commit of the release made."""

import shutil

import pytest

import streamcl
from benchmarks.harness.samples import samples, signals
from tests.release.processes import serving
from tests.release.recorded import fixtures

FIXTURE = fixtures(1) / "small"
XS, YS = samples(300, seed=1, features=3)


def knows_the_classes(guesses):
    """Chance is a third."""
    return sum(guess == y for guess, y in zip(guesses, YS, strict=True)) > 0.6 * len(YS)


def test_the_saved_model_predicts_and_goes_on_learning():
    model = streamcl.load(FIXTURE / "model.npz")
    assert knows_the_classes(map(model.predict_one, XS))
    model.learn_many(XS, YS)
    assert model.report().samples == 500


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    home = tmp_path_factory.mktemp("release")
    shutil.copytree(FIXTURE / "state", home / "state")
    with serving(home) as server:
        yield server


def test_the_state_folder_is_served_as_it_was_left(service):
    listed = [
        (m["name"], m["kind"], m["samples"], m["frozen"]) for m in service.ok("models")["models"]
    ]
    assert listed == [
        ("arm", "regressor", 1, True),
        ("copy", "regressor", 1, False),
        ("default", "classifier", 151, False),
        ("imu", "classifier", 151, False),
        ("novice", "regressor", 1, False),
    ]
    assert knows_the_classes(service.ok("predict", xs=XS)["ys"])
    assert list(service.ok("predict", model="arm", x=XS[0])["y"]) == ["knee"]
    assert service.ok("learn", x=XS[0], y=YS[0], producer="p", seq=2)["duplicate"]
    refused = service.ask({"op": "learn", "x": XS[0], "y": YS[0], "producer": "p", "seq": 3})
    assert refused["error"]["code"] == "bad_request"
    assert service.ok("label", id="waiting", y=YS[0])["samples"] == 152
    assert service.ok("rollback", to="undo@199")["samples"] == 199


def test_windows_observed_readings_and_health_are_as_they_were_left(service):
    imu = {"model": "imu", "source": "wrist"}
    status = service.ok("status", model="imu")
    assert status["observed"] == 60
    assert [(each["source"], each["feature"]) for each in status["suspects"]] == [("ankle", "ay")]
    assert service.ok("predict", x=signals(601)[0][-1], **imu)["y"] == "running"
    assert service.ok("label", y="running", **{"from": 540, "to": 599}, **imu)["labelled"] == 15
