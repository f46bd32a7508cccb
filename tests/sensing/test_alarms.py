import pickle

import numpy as np
import pytest
from river import base, checks

from benchmarks.harness.machines import FAULTS, machine
from streamcl import BadInput, Classifier, Detector, InputWarning, Regressor, load
from streamcl.storage.archive import pack_state


def alarms(answers):
    return np.array([answer.alarm for answer in answers])


def events(model):
    return [
        event.kind for event in model._model.take_events() if event.kind in ("alarm", "cleared")
    ]


def packed(model):
    return pack_state("model", 1, model.__getstate__())


@pytest.mark.parametrize("seed", range(3))
def test_normal_running_in_three_modes_raises_no_alarm(seed):
    answers = Detector().observe_many(machine(4000, seed, modes=3))
    assert [answer.ready for answer in answers] == [False] * 400 + [True] * 3600
    assert not alarms(answers).any()


@pytest.mark.parametrize("modes", [1, 3])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_raises_one_alarm_that_names_it_and_ends_with_it(fault, modes):
    xs, detector = (
        machine(3400, 0, modes, fault=fault, channel=1, span=slice(600, 3000)),
        Detector(),
    )
    answers = detector.observe_many(xs)
    raised = alarms(answers)
    assert not raised[:600].any()
    assert raised[700:3000].all()  # However long it lasts, it is never learned as normal.
    assert not raised[3200:].any()
    first = answers[raised.argmax()]
    assert first.causes[0] == "1"
    assert answers[raised.argmax() - 1].anomaly < 1 <= first.anomaly
    assert events(detector) == ["alarm", "cleared"]


@pytest.mark.parametrize(("adapt", "shift", "crossings"), [(False, 0.9, 100), (True, 0.6, 30)])
def test_a_fault_on_the_threshold_does_not_flap(adapt, shift, crossings):
    xs, detector = np.random.default_rng(0).standard_normal((6000, 2)), Detector(adapt=adapt)
    xs[400:, 0] += shift
    scores = np.array([answer.anomaly for answer in detector.observe_many(xs)[400:]])
    assert np.count_nonzero(np.diff(scores >= 1)) > crossings
    assert 1 <= events(detector).count("alarm") <= 5


def test_spikes_and_gaps_raise_no_alarm_and_hide_no_fault():
    xs = machine(1500, 1, fault="shift", channel=3, span=slice(1400, None))
    xs[::97, 3], xs[5::150, 0] = np.nan, 1e30
    xs[np.arange(1500) % 5 > 0, 4] = np.nan
    answers = Detector().observe_many(xs)
    assert not alarms(answers[:1400]).any()
    assert answers[-1].causes == ["3"]


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1e-3), (0, 1e-30), (-5, 1e30)])
def test_units_change_no_answer(offset, scale):
    xs = machine(700, 2, fault="shift", channel=2, span=slice(600, None))
    plain, scaled = (Detector().observe_many(each)[400:] for each in (xs, offset + scale * xs))
    assert [a.anomaly for a in scaled] == pytest.approx([a.anomaly for a in plain], abs=0.01)


def test_coarse_and_constant_channels_are_quiet_until_they_really_move():
    def reading(heat, valve):
        return {"heat": heat, "volts": 24.0, "valve": valve}

    detector = Detector(normal=100)
    for step in range(400):
        assert not detector.observe_one(reading(20 + step // 60 % 2, 0)).alarm
    assert detector.observe_many([reading(20, 1)] * 10)[-1].causes == ["valve"]


def test_each_source_has_its_own_normal():
    detector, xs = Detector(), machine(600, 3)
    for x in xs[:500]:
        detector.learn_one(x, source="cold")
        detector.learn_one(x + 50, source="hot")
    for source in ("cold", "hot", "new"):
        detector.observe_many(xs[500:] + 50, source=source)
    report = detector.report()
    assert [alarm.source for alarm in report.alarms] == ["cold"]
    assert (report.kind, report.sources, report.sources_learning) == ("detector", 3, 1)
    assert (report.readings, report.observed, report.sources_in_alarm) == (1300, 0, 1)


@pytest.mark.parametrize("forget", [False, True])
def test_an_accepted_state_is_normal_beside_the_old_one_or_in_its_place(forget):
    detector, xs = Detector(normal=200), machine(1200, 4)
    moved = np.c_[xs + 30, machine(1200, 5)[:, 0]]  # With a new channel, too.
    detector.observe_many(xs[:300])
    assert detector.observe_many(moved[300:400, :-1])[-1].alarm
    detector.accept(forget=forget)
    assert detector.report().alarms == []
    assert not alarms(detector.observe_many(moved[400:800])).any()
    assert detector.observe_many(xs[800:1000])[-1].alarm == forget
    assert detector.observe_many(xs[1000:] - 30)[-1].alarm
    with pytest.raises(BadInput, match="no source 'pmup'; the latest to send were 'default'"):
        detector.accept("pmup")


@pytest.mark.parametrize("cut", [150, 500, 640])
def test_a_restart_batching_and_scoring_leave_no_trace(tmp_path, cut):
    xs = machine(700, 5, modes=3, fault="noise", channel=4, span=slice(600, None))
    whole, restarted = Detector(), Detector()
    expected = whole.observe_many(xs)
    restarted.observe_many(xs[:cut])
    restarted.save(tmp_path / "pump.npz")
    restarted = pickle.loads(pickle.dumps(load(tmp_path / "pump.npz")))
    for x, answer in zip(xs[cut:], expected[cut:], strict=True):
        assert restarted.score_one(x) == (answer.anomaly or 0.0)
        assert restarted.observe_one(x) == answer
    assert packed(restarted) == packed(whole)


def test_windows_hear_a_change_of_pitch():
    steps = np.arange(6000)
    waves = np.sin(steps * np.where(steps < 5000, 0.4, 1.9))
    waves += np.random.default_rng(0).normal(0, 0.2, 6000)
    answers = Detector(normal=100, window=32, hop=32).observe_many(waves[:, None])
    assert not alarms(answers[:5000]).any()
    assert answers[-1].causes[0].startswith("0.")


def test_what_is_not_watched_is_named():
    detector = Detector(normal=50)
    detector.observe_many([{"flow": x} for x in machine(60, 6)[:, 0]])
    with pytest.warns(InputWarning):
        some, none = map(detector.observe_one, [{"flow": 0.1, "mode": "on"}, {"Flow": 900.0}])
    assert (some.ready, some.unknown, none.ready, none.unknown) == (True, ["mode"], False, ["Flow"])


def test_mistakes_are_named():
    with pytest.raises(BadInput, match="no option 'memory'; its options are normal"):
        Detector(memory=0)
    with pytest.raises(BadInput, match="'normal' cannot be 5"):
        Detector(normal=5)
    with pytest.raises(BadInput, match="infinite"):
        Detector().observe_one({"flow": np.inf})


@pytest.mark.filterwarnings("ignore::streamcl.InputWarning")
def test_it_passes_rivers_checks(monkeypatch):
    """On data of our own, since river's for a detector is a download."""
    xs = machine(300, 7, fault="shift", span=slice(250, None)).tolist()
    dataset = [(dict(zip("abcdef", x, strict=True)), at >= 250) for at, x in enumerate(xs)]
    monkeypatch.setattr(checks, "_yield_datasets", lambda model, scale=1: [dataset * scale])
    assert isinstance(Detector(), base.AnomalyDetector)
    checks.check_estimator(Detector(normal=100))


@pytest.mark.parametrize("model", [Classifier, Regressor])
def test_any_model_has_an_alarm_while_an_unlabelled_sensor_stays_far_out(model):
    model, xs = model(), machine(2000, 8)
    model.learn_many(xs[:500], (xs[:500, 0] > 0) * 1)
    xs[600:1600, 2] += 245
    answers = [model.observe_one(x) for x in xs[500:1600]]
    assert alarms(answers).tolist() == [False] * 131 + [True] * 969
    assert [(each.causes, each.readings) for each in model.report().alarms] == [(["2"], 969)]
    assert not [model.observe_one(x) for x in xs[1600:1650]][-1].alarm
    assert model.report().sources_in_alarm == 0


def test_a_label_ends_that_alarm_and_a_taught_state_raises_none():
    model, xs = Classifier(), machine(1000, 9)
    xs[500:] += 245
    assert [model.observe_one(x) for x in xs[:700]][-1].alarm
    model.label_span(0, 499, "idle")
    assert model.observe_one(xs[700]).alarm
    model.label_span(500, 700, "running")
    assert not model.observe_one(xs[701]).alarm
    assert not alarms([model.observe_one(x, source="another") for x in xs]).any()


def test_a_taught_state_of_a_coarse_sensor_raises_none_though_its_novelty_is_zero():
    model, steps = Classifier(), np.random.default_rng(0).integers(3, size=(600, 1))
    steps[300:] += 100
    model.learn_many(steps, steps[:, 0] > 50, source="taught")
    assert model.assess_one(steps[-1]).novelty == 0
    assert not alarms(model.observe_many(steps, source="another")).any()
