"""`configure`, `retract` and a corrected span are logged, and can be undone."""

import time

import pytest

from benchmarks.harness.samples import samples

XS, YS = samples(200)
SPAN = {"source": "arm", "from": 0, "to": 49}


@pytest.mark.parametrize(
    ("op", "fields", "counts"),
    [
        ("configure", {"options": {"hidden": [5], "memory": 80, "tolerance": 2}}, {}),
        ("retract", SPAN, {"retracted": 50, "out_of_reach": 0, "samples": 150}),
        ("label", SPAN | {"y": "new"}, {"labelled": 50, "samples": 200}),
    ],
)
def test_a_correction_survives_a_crash_is_applied_once_and_can_be_undone(rig, op, fields, counts):
    rig.ok("learn", xs=XS[50:], ys=YS[50:])
    rig.ok("observe", xs=XS[:50], times=[*range(50)], source="arm")
    rig.ok("label", y="idle", **SPAN)
    before = rig.fingerprint()
    reply = rig.ok(op, producer="p", seq=1, **fields)
    after = rig.fingerprint()
    assert (reply | counts, after != before) == (reply, True)
    rig.crash_and_restart()
    assert rig.ok(op, producer="p", seq=1, **fields) == reply | {"duplicate": True}
    assert rig.ok(op, **fields).get("undo") is None
    assert rig.fingerprint() == after
    rig.ok("rollback", to=reply["undo"])
    assert rig.fingerprint() == before


def test_a_learned_sample_has_the_time_given_or_that_of_its_arrival(rig):
    rig.ok("learn", xs=XS[:20], ys=YS[:20], times=[*range(20)])
    rig.ok("learn", x=XS[0], y=YS[0], time=5.5)
    rig.ok("learn", xs=XS[20:50], ys=YS[20:50])
    between = time.time()
    rig.ok("learn", xs=XS[50:90], ys=YS[50:90])
    rig.ok("learn", x=XS[0], y=YS[0])
    assert "match them up" in rig.refused("bad_sample", "learn", xs=XS[:2], ys=YS[:2], times=[1])
    rig.crash_and_restart()
    assert rig.ok("retract", **{"from": between})["retracted"] == 41
    assert rig.ok("retract", **{"from": 5, "to": 9})["retracted"] == 6


def test_a_teacher_may_take_back_only_what_it_fed(rig):
    for name, rows in (("first", 30), ("second", 40)):
        rig.ok("learn", xs=XS[:rows], ys=YS[:rows], producer=name, seq=1, cursor="1")
    rig.refused("forbidden", "retract", role="teach")
    rig.refused("forbidden", "configure", role="teach", options={"rate": 1})
    assert rig.ok("retract", role="teach", fed=True, producer="first", seq=2)["retracted"] == 30


def test_a_copy_with_other_options_keeps_what_its_sources_have_shown(rig):
    rig.ok("create", kind="detector", options={"normal": 100})
    rig.ok("observe", xs=XS)
    rig.ok("create", model="calmer", options={"tolerance": 4}, **{"from": "default"})
    rig.crash_and_restart()
    scores = [rig.ok("predict", model=name, x=XS[0])["anomaly"] for name in ("default", "calmer")]
    assert scores[0] == pytest.approx(4 * scores[1])
    assert "cannot change" in rig.refused("bad_option", "configure", options={"window": 8})
