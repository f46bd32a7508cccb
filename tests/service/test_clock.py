"""The service's own clock is set, as on a board with no battery that finds the network."""

import sys
import time

import pytest

from benchmarks.harness.samples import samples

XS, YS = samples(20)
DAY_S = 86_400


@pytest.fixture
def move(monkeypatch):
    """`move("time", seconds)` steps a clock in all of the service's modules."""
    monkeypatch.setattr("streamcl.service.dispatcher.TICK_S", 0)
    offsets = {"time": 0, "monotonic": 0}
    for name, module in list(sys.modules.items()):
        for clock in offsets:
            real = getattr(time, clock)
            if name.startswith("streamcl.service") and vars(module).get(clock) is real:
                monkeypatch.setattr(module, clock, lambda c=clock, real=real: real() + offsets[c])
    return lambda clock, seconds: offsets.update({clock: offsets[clock] + seconds})


@pytest.mark.parametrize("step_s", [30 * DAY_S, -30 * DAY_S])
def test_a_step_ages_no_id_and_no_upload_even_across_a_restart(move, rig, step_s):
    rig.ok("learn", xs=XS, ys=YS)
    rig.ok("predict", xs=XS[:2], ids=[1, 2])
    rig.ok("upload", transfer="t", data="AA==")
    move("time", step_s)
    rig.drain()
    rig.ok("upload", transfer="t", offset=1, data="AA==")
    assert not rig.ok("models")["models"][0]["idle"]
    rig.ok("label", id=1, y=YS[0])
    rig.crash_and_restart()
    rig.drain()
    rig.ok("label", id=2, y=YS[1])


@pytest.mark.parametrize(("clocks", "waiting"), [(["time"], 6), (["time", "monotonic"], 3)])
def test_readings_that_the_service_timed_outlive_a_step_and_not_a_month(
    move, start_rig, clocks, waiting
):
    rig = start_rig(memory={"idle_after_s": 0})
    rig.ok("create", kind="classifier", options={"observed_age_s": DAY_S})
    rig.ok("observe", xs=XS[:3])
    for clock in clocks:
        move(clock, 30 * DAY_S)
    rig.ok("observe", xs=XS[:3])
    rig.crash_and_restart()
    assert rig.ok("label", y="a", **{"from": 0, "to": 1e12})["labelled"] == waiting


def test_ids_age_with_the_time_that_really_passes_also_while_idle(move, rig):
    rig.ok("predict", x=XS[0], id=1)
    move("monotonic", 4 * DAY_S)
    rig.work_until(lambda: rig.ok("models")["models"][0]["idle"])
    move("time", -30 * DAY_S)
    move("monotonic", 4 * DAY_S)
    rig.work_until(lambda: rig.ok("status")["expired"] == 1)
