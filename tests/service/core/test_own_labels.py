"""Forecasts and events in the service."""

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from streamcl import Regressor

SMALL = {"hidden": [8], "memory": 50, "random_features": 16, "probe_share": 0.02}
XS = [{"heat": float(np.sin(step / 5)), "step": step} for step in range(120)]


@pytest.fixture
def rig(start_rig):
    return start_rig(storage={"sync": False})


def test_forecasts_are_the_librarys_across_crashes_and_a_frozen_model_learns_nothing(rig):
    options = SMALL | {"forecast": ["heat"], "ahead": 3}
    expected = Regressor(**options)
    rig.ok("create", options=options)
    for start in range(0, 120, 30):
        rows, is_frozen = XS[start : start + 30], start == 60
        rig.ok("freeze", frozen=is_frozen)
        reply = rig.ok("observe", xs=rows, source="oven", durable=True, detail=True)
        answers = expected._model.observe_many(rows, None, None, "oven", True, not is_frozen)
        assert reply["ys"] == [answer.y for answer in answers]
        assert reply["upper"] == [answer.upper for answer in answers]
        if start == 30:
            rig.ok("checkpoint")
        rig.crash_and_restart()
    assert rig.ok("predict", x=XS[0], source="oven")["y"] == expected.predict_one(
        XS[0], source="oven"
    )
    status = rig.ok("status")
    assert (status["kind"], status["samples"], status["observed"]) == ("regressor", 87, 0)
    rig.refused("bad_sample", "learn", x=XS[0], y={"heat": 1.0})


def test_an_event_makes_a_regressor_and_survives_a_crash(rig):
    options = SMALL | {"window": 8, "hop": 1}
    expected = Regressor(**options)
    rig.ok("create", options=options)
    for source in ("a", "b"):
        rig.ok("observe", xs=XS[:40], times=[*range(40)], source=source)
        expected.observe_many(XS[:40], range(40), source=source)
        assert rig.ok("label", event_time=39, cap=20, source=source)["labelled"] == 33
        expected.label_event(39, source=source, cap=20)
        rig.crash_and_restart()
    assert rig.fingerprint() == fingerprint(expected._model)
    assert rig.ok("label", event_time=39, source="a")["labelled"] == 0


def test_a_bad_event_is_refused(rig):
    rig.refused("unknown_model", "label", event_time=1)
    rig.ok("learn", x=[1.0], y="worn")
    for fields, cause in (
        ({"event_time": 1}, "use a regressor"),
        ({"cap": 1}, "needs 'event_time'"),
        ({"event_time": 1, "y": 2.0}, "leave out 'y'"),
    ):
        assert cause in rig.ask(op="label", **fields)["error"]["message"]
