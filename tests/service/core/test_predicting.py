import pytest

from benchmarks.harness.samples import SMALL, samples, taught
from streamcl.wire.replies import DETAILS

XS, YS = samples(200)


def test_a_model_that_is_not_there_answers_null_and_is_not_made(rig):
    assert rig.ok("predict", x=XS[0]) == {
        "ok": True,
        "y": None,
        "task": "default",
        "samples": 0,
        "classes": [],
        "probabilities": [],
    }
    assert rig.ok("predict", xs=XS[:2])["ys"] == [None, None]
    assert "no model" in rig.ok("status")["reasons"]["samples"]
    rig.refused("bad_sample", "predict", x={"a": float("inf")}, id=1)
    assert rig.ok("models")["models"] == []
    assert list((rig.config.state / "models").iterdir()) == []


@pytest.mark.parametrize("count", [0, 3, 200])
def test_replies_are_the_librarys_predictions_and_change_nothing(rig, count):
    rig.ok("learn", xs=XS, ys=YS)
    before = rig.fingerprint()
    model = taught(XS, YS, SMALL)
    batch = rig.ok("predict", xs=XS[:count], detail=True)
    assert len(batch["ys"]) == count
    for row, x in enumerate(XS[:count]):
        expected, single = model.predict(x, detail=True), rig.ok("predict", x=x, detail=True)
        assert single["y"] == batch["ys"][row] == expected.y
        assert single["classes"] == batch["classes"] == list(expected.probabilities)
        assert single["probabilities"] == list(expected.probabilities.values())
        assert batch["probabilities"][row] == pytest.approx(single["probabilities"])
        for name in DETAILS:
            assert single[name] == getattr(expected, name) == pytest.approx(batch[name][row])
    assert rig.fingerprint() == before
    assert rig.view().models[0].predictions_total == 2 * count


def test_unknown_keys_are_named_counted_and_logged_once(rig):
    rig.ok("learn", xs=XS, ys=YS)
    reply = rig.ok("predict", x={"f0": "1.5", "rpm": 900})
    assert (reply["y"], reply["unknown"]) == (None, ["f0", "rpm"])
    assert rig.ok("observe", xs=[XS[0], {"load": 1}, {}])["unknown"] == [[], ["load"], []]
    assert rig.view().models[0].unknown_inputs_total == 3
    (told,) = [event["message"] for event in rig.events if event["kind"] == "input"]
    assert "'f0', 'rpm'" in told


def test_labels_come_back_as_they_were_given(rig):
    rig.ok("learn", xs=XS[:3], ys=[1, "1", 2**63 - 1], kind="classifier")
    assert sorted(map(repr, rig.ok("predict", x=XS[0])["classes"])) == ["'1'", "1", str(2**63 - 1)]


def test_a_bad_row_is_named_and_holds_no_id(rig):
    rig.ok("learn", xs=XS, ys=YS)
    xs = [*XS[:150], {"f0": [1]}]
    assert rig.refused("bad_sample", "predict", xs=xs).startswith("row 150: ")
    assert rig.refused("bad_sample", "predict", xs=xs, ids=list(range(151))).startswith("row 150: ")
    assert rig.ok("status")["pending"] == 0
