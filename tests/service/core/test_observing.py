"""Raw readings, labels for spans, and warm starts."""

import threading
import time

import pytest

import streamcl
from benchmarks.harness.samples import SMALL, WINDOWED, fingerprint, signals, taught
from benchmarks.harness.service import eventually
from streamcl.errors import BadFile
from streamcl.storage import disk
from tests.support.faulty_disk import FaultyDisk

XS, YS = signals(600)
TIMES = [row / 100 for row in range(600)]
SPANS = [(TIMES[row], TIMES[row + 99], YS[row]) for row in range(0, 600, 100)]


@pytest.fixture
def rig(start_rig):
    return start_rig(defaults={"options": WINDOWED}, storage={"sync": False})


def label(rig, start, end, y, **more):
    return rig.ask(op="label", y=y, **{"from": start, "to": end}, **more)


@pytest.mark.parametrize("size", [1, 7, 300])
def test_taught_readings_give_the_librarys_model_however_they_are_batched(rig, size):
    expected = taught(options=WINDOWED)
    for source in ("imu7", None):
        expected.learn_many(XS, YS, source=source)
        for at in range(0, 600, size):
            rows = {"xs": XS[at : at + size], "ys": YS[at : at + size]}
            rig.ok("learn", source=source, **({"x": XS[at], "y": YS[at]} if size == 1 else rows))
    assert 0 < rig.view().models[0].samples_total == expected.samples < 600
    assert rig.fingerprint() == fingerprint(expected)
    rig.crash_and_restart()
    assert rig.fingerprint() == fingerprint(expected)
    assert rig.view().models[0].samples_total == expected.samples


@pytest.mark.parametrize("options", [WINDOWED, SMALL], ids=["windows", "readings"])
@pytest.mark.parametrize("size", [1, 200])
def test_observed_readings_and_spans_give_the_librarys_answers_and_model(rig, size, options):
    expected, source = taught(options={"window": None} | options), {"source": "imu7"}
    rig.ok("create", options={"window": None, "hop": None} | options)
    for start in range(0, 600, 200):
        rows = slice(start, start + 200)
        answers = expected.observe_many(XS[rows], TIMES[rows], source="imu7", detail=True)
        if size == 1:
            pairs = zip(XS[rows], TIMES[rows], strict=True)
            each = [rig.ok("observe", x=x, time=t, detail=True, **source) for x, t in pairs]
            said = [(reply["y"], reply["novelty"]) for reply in each]
        else:
            reply = rig.ok("observe", xs=XS[rows], times=TIMES[rows], detail=True, **source)
            said = list(zip(reply["ys"], reply["novelty"], strict=True))
        assert said == [(answer.y, answer.novelty) for answer in answers]
        for span in SPANS[start // 100 :][:2]:
            assert label(rig, *span)["labelled"] == 0
            assert label(rig, *span, **source)["labelled"] == expected.label_span("imu7", *span) > 0
    assert rig.fingerprint() == fingerprint(expected)
    rig.crash_and_restart()
    assert rig.fingerprint() == fingerprint(expected)


@pytest.mark.parametrize("count", [40, 300])
def test_a_batch_to_predict_is_consecutive_readings_and_changes_nothing(rig, count):
    rig.ok("learn", xs=XS, ys=YS, source="imu7")
    before = rig.fingerprint()
    answers = rig.model().predict_many(XS[:count], source="imu7")
    for ids in (None, list(range(count))):
        reply = rig.ok("predict", xs=XS[:count], ids=ids, source="imu7")
        assert reply["probabilities"] == [[*each.probabilities.values()] for each in answers]
    assert rig.ok("predict", x=XS[0], source="silent")["y"] is None
    assert rig.fingerprint() == before


@pytest.mark.parametrize("deciding", [{"op": "create", "kind": "regressor"}, None])
def test_what_was_observed_outlasts_the_deciding_of_the_kind(rig, deciding):
    began = time.time()
    rig.ok("observe", xs=XS[:50])
    rig.ok("observe", x=XS[50])
    span = (began, time.time())
    assert (rig.ok("status")["kind"], rig.ok("status")["observed"]) == (None, 51)
    assert label(rig, *span, 3)["error"]["code"] == "kind_needed"
    rig.refused("model_exists", "create", options={"seed": 5})
    if deciding:
        assert rig.ask(deciding)["ok"]
    assert label(rig, *span, 0.5)["labelled"] == 5
    before = rig.fingerprint()
    rig.crash_and_restart()
    assert (rig.fingerprint(), rig.ok("status")["kind"]) == (before, "regressor")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"op": "observe"}, "'x'"),
        ({"op": "observe", "x": XS[0], "time": "noon"}, "'time'"),
        ({"op": "observe", "x": XS[0], "time": float("inf")}, "'time'"),
        ({"op": "observe", "xs": XS[:2], "time": 1}, "'times'"),
        ({"op": "observe", "xs": XS[:2], "times": [1]}, "'times' has 1"),
        ({"op": "observe", "xs": XS, "times": [*TIMES[1:], None]}, "row 599"),
        ({"op": "observe", "xs": [*XS, {"ax": []}]}, "row 600"),
        ({"op": "label", "y": "a", "source": "imu7"}, "'from'"),
        ({"op": "label", "y": "a", "from": 1}, "'to'"),
        ({"op": "label", "y": "a", "from": 2, "to": 1}, "swap"),
        ({"op": "label", "y": "a", "from": 0, "to": 1, "id": 1}, "'id'"),
        ({"op": "label", "y": [[]], "from": 0, "to": 1}, "[]"),
    ],
)
def test_a_bad_request_is_named_and_changes_nothing(rig, fields, named):
    rig.ok("observe", xs=XS[:30], times=TIMES[:30])
    before = rig.fingerprint()
    assert named in rig.ask(fields)["error"]["message"]
    assert (rig.fingerprint(), rig.ok("status")["kind"]) == (before, None)


def test_a_frozen_model_observes_and_takes_the_label_later(rig):
    rig.ok("create", kind="classifier")
    rig.ok("freeze")
    rig.ok("observe", xs=XS, times=TIMES)
    assert label(rig, *SPANS[0])["error"]["code"] == "frozen"
    rig.ok("freeze", frozen=False)
    first, repeat = (label(rig, *SPANS[0], producer="p", seq=1) for _ in range(2))
    assert repeat == first | {"duplicate": True}
    assert first["labelled"] == first["samples"] > 0


def test_only_a_repeat_or_a_durable_observe_waits_for_the_disk(rig, monkeypatch):
    rig.ok("observe", x=XS[0])
    release = threading.Event()
    monkeypatch.setattr(disk, "os", FaultyDisk(lambda _: release.wait(30)))
    numbered = {"op": "observe", "x": XS[1], "producer": "p", "seq": 1}
    first, repeat = rig.send(numbered), rig.send(numbered)
    durable = rig.send(numbered | {"seq": 2, "durable": True})
    last = rig.send({"op": "observe", "x": XS[2]})
    eventually(lambda: [rig.dispatcher.work(is_quiet=True)] and last)
    assert (first[0]["ok"], repeat, durable) == (True, [], [])
    release.set()
    assert rig.ok("status")["readings"] == 4
    assert (repeat[0]["duplicate"], durable[0]["y"]) == (True, None)


def test_a_warm_start_knows_the_classes_and_nothing_of_the_originals_sources(start_rig, tmp_path):
    library = streamcl.Classifier(**WINDOWED)
    library.learn_many(XS, YS)
    library.observe_one(XS[0], 0)
    library.save(tmp_path / "base.npz")
    rig = start_rig(defaults={"from_file": str(tmp_path / "base.npz")})
    assert rig.ok("predict", model="robot", x=XS[0])["y"] is None
    assert rig.ok("predict", model="robot", xs=XS[-40:])["ys"][-1] == YS[-1]
    rig.refused("wrong_kind", "create", model="robot", kind="regressor")
    assert rig.ok("observe", model="robot", xs=XS[-40:])["ys"][-1] == YS[-1]
    rig.ok("create", model="copy", **{"from": "robot"})
    rig.ok("create", model="cold", options={"seed": 1})
    (tmp_path / "base.npz").write_bytes(b"spoilt")
    with pytest.raises(BadFile, match=r"base\.npz is damaged"):
        rig.crash_and_restart()
    rig, windows = start_rig(), library.report().samples
    reports = [rig.ok("status", model=model) for model in ("robot", "copy", "cold")]
    assert [(r["samples"], r["observed"]) for r in reports] == [(windows, 40), (windows, 0), (0, 0)]


def test_a_copy_of_a_model_with_no_kind_is_decided_by_its_own_first_label(start_rig):
    rig = start_rig(defaults={"from": "base", "options": SMALL})
    rig.ok("observe", model="base", xs=XS)
    rig.ok("learn", model="values", x=XS[0], y=0.5)
    rig.ok("create", model="classes", kind="classifier")
    assert rig.ok("observe", x={"ax": 50.0, "ay": 50.0}, detail=True)["novelty"] > 0.95
    rig.crash_and_restart()
    kinds = [model["kind"] for model in rig.ok("models")["models"]]
    assert kinds == [None, "classifier", None, "regressor"]


def test_a_batch_of_readings_takes_no_id(rig):
    assert "single reading" in rig.refused("bad_request", "observe", xs=XS[:2], id="a")
