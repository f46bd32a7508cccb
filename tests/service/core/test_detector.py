"""A detector in the service, and the alarms of any model."""

import pytest

from benchmarks.harness.machines import machine
from benchmarks.harness.samples import SMALL, fingerprint
from streamcl import Detector

XS = machine(500, 0, fault="shift", channel=4, span=slice(200, None)).tolist()


@pytest.fixture
def rig(start_rig):
    return start_rig(storage={"sync": False})


def test_it_has_no_tasks_whether_or_not_it_has_been_made(rig):
    for _ in range(2):
        rig.refused("bad_request", "boundary", task="night", kind="detector")
        rig.ok("observe", x=XS[0], kind="detector")


def test_it_answers_as_the_library_does_across_crashes_and_an_accept(rig):
    expected = Detector(normal=100)
    rig.ok("create", kind="detector", options={"normal": 100})
    for start in range(0, 500, 50):
        if start == 300:
            assert [alarm["causes"] for alarm in rig.ok("status")["alarms"]] == [["4"]]
            rig.ok("accept", source="p7")
            expected.accept("p7")
        rows, times = XS[start : start + 50], [*range(start, start + 50)]
        answers = expected.observe_many(rows, times, source="p7")
        reply = rig.ok("observe", xs=rows, times=times, source="p7", durable=True)
        for field in ("ready", "anomaly", "alarm", "causes", "measured", "expected", "since"):
            assert reply[field] == [getattr(answer, field) for answer in answers]
        if start == 150:
            rig.ok("checkpoint")
        if start in (0, 250, 300):
            rig.crash_and_restart()
    assert rig.fingerprint() == fingerprint(expected._model)
    assert rig.ok("status")["sources_in_alarm"] == 0


def test_it_takes_no_labels_and_no_learners_options(rig):
    refused = rig.ask(op="create", kind="detector", options={"memory": 0})
    assert "a detector has no option 'memory'" in refused["error"]["message"]
    rig.ok("observe", x=XS[0], kind="detector")
    for request in ({"op": "learn", "x": XS[0]}, {"op": "label", "from": 0, "to": 1e12}):
        assert "takes no labels" in rig.ask(y="worn", **request)["error"]["message"]
    assert "no source 'p9'" in rig.ask(op="accept", source="p9")["error"]["message"]
    assert (rig.ok("status")["readings"], rig.ok("status")["observed"]) == (1, 0)


def test_a_classifier_that_only_observes_tells_of_a_sensor_far_out(rig):
    xs = machine(800, 1)
    xs[500:, 2] += 245
    rig.ok("create", kind="classifier", options=SMALL)
    assert "alarm" not in rig.ok("observe", xs=xs[:500].tolist())
    assert rig.ok("observe", xs=xs[500:].tolist())["alarm"][-1]
    assert rig.ok("status")["sources_in_alarm"] == 1
    assert [event["kind"] for event in rig.events][1:3] == ["suspect", "alarm"]


def test_a_source_that_dies_in_alarm_is_silent_by_the_clock_and_after_a_crash(rig, monkeypatch):
    monkeypatch.setattr("streamcl.service.maintenance.SILENCE_MIN_S", 0.3)
    rig.ok("create", kind="detector", options={"normal": 100})
    rig.ok("observe", xs=XS, times=[row / 100 for row in range(500)], source="p7", durable=True)
    rig.work_until(lambda: rig.events[-1]["kind"] == "silent")
    assert rig.events[-1]["source"] == "p7"
    rig.ok("observe", x=XS[0], time=0, source="p8", durable=True)
    rig.crash_and_restart()
    status = rig.ok("status")
    assert (status["silent"], status["sources_in_alarm"]) == ([{"source": "p7", "since": 4.99}], 1)
    rig.ok("observe", x=XS[-1], time=9, source="p7")
    assert rig.ok("status")["sources_silent"] == 0
