"""What a detector learns as time goes on, and what it never does."""

import math
import pickle

import numpy as np
import pytest

from benchmarks.harness.machines import machine
from streamcl import Detector, InputWarning
from streamcl.sensing import channel_group
from streamcl.sensing.kernel.autoregression import lagged, solve
from tests.sensing.test_alarms import alarms, packed

MONDAY, HOUR = 1_704_067_200, 3600


def noise(readings, channels=3, seed=0):
    return np.random.default_rng(seed).standard_normal((readings, channels))


def test_the_solution_is_the_process_that_made_the_readings():
    xs = noise(50_000, 2) @ [[1, 0.6], [0, 0.8]]
    for step in range(1, len(xs)):
        xs[step] += xs[step - 1] @ [[0.5, 0.3], [0, -0.2]]
    js = lagged(xs)
    found = solve(js.T @ js, np.zeros(2))
    assert found.weights[:2] * found.scale == pytest.approx(
        np.array([[0.5, 0.3], [0, -0.2]]), abs=0.02
    )
    precision = found.whitening[0] @ found.whitening[0].T / np.outer(found.scale, found.scale)
    assert np.linalg.inv(precision) == pytest.approx(np.array([[1, 0.6], [0.6, 1]]), abs=0.02)


@pytest.mark.parametrize("persistence", [0, 0.8, 0.9])
def test_a_lasting_step_stays_in_alarm_and_says_what_was_expected(persistence):
    xs = machine(27_000, 1, 1, persistence, "shift", 4, slice(2000, None)) + 60
    detector = Detector()
    answers = detector.observe_many(xs, 10.0 * np.arange(len(xs)))
    assert alarms(answers[2020:]).all()
    (alarm,), last = detector.report().alarms, answers[-1]
    assert (alarm.causes[0], alarm.measured, alarm.since) == ("4", last.measured, last.since)
    assert (last.measured["4"], 20_000 <= last.since < 20_200) == (xs[-1, 4], True)
    assert last.expected["4"] == pytest.approx(60, abs=1.5)
    assert alarm.trace.measured["4"] == xs[-64:, 4].tolist()
    assert alarm.trace.times[-1] == 269_990


def test_a_short_fault_is_caught_each_time():
    xs, starts = noise(14_000), range(1000, 13_000, 600)
    for start in starts:
        xs[start : start + 30, 1] += 5
    raised = alarms(Detector().observe_many(xs))
    assert [raised[start : start + 30].any() for start in starts] == [True] * 20


@pytest.mark.parametrize("adapt", [True, False])
def test_a_daily_cycle_is_learned_unless_the_detector_is_frozen(adapt):
    xs = noise(20_000) + 6 * np.sin(np.arange(20_000) * 2 * np.pi / 1440)[:, None]
    share = alarms(Detector(adapt=adapt).observe_many(xs)[-5000:]).mean()
    assert share < 0.01 if adapt else share > 0.2


def test_a_plant_that_runs_on_a_sunday_is_in_alarm():
    hours = np.arange(168 * 8)
    runs = (hours % 168 < 120) & (hours % 24 >= 6) & (hours % 24 < 20)
    xs = 10 + 40 * runs[:, None] + noise(len(hours), 2)
    xs[-18:-4] += 40
    answers = Detector().observe_many(xs, MONDAY + HOUR * hours)
    assert alarms(answers[:-18]).mean() < 0.005
    assert answers[-8].alarm
    assert answers[-8].expected["0"] == pytest.approx(10, abs=2)


@pytest.mark.parametrize("start", [0, -9999, np.linspace(0, 500, 10)])
def test_a_bad_start_hides_no_step(start):
    xs = 500 + noise(900)
    xs[:10, 0], xs[800:, 0] = start, xs[800:, 0] + 20
    raised = alarms(Detector().observe_many(xs))
    assert (raised[:800].any(), raised[810:].all()) == (False, True)


@pytest.mark.parametrize("every", [4, 8])
def test_a_slow_sensor_is_watched(every):
    xs = noise(1600)
    xs[1400:, 2] += 10
    xs[np.arange(1600) % every > 0, 2] = np.nan
    answers = Detector().observe_many(xs)
    assert (alarms(answers[:1400]).any(), answers[-1].causes) == (False, ["2"])


def test_a_sensor_that_dies_casts_no_blame_on_its_twins():
    xs = machine(3000, 2)
    xs[600:, 0] = np.nan
    assert not alarms(Detector().observe_many(xs)).any()


def test_a_constant_channel_is_judged_alike_wherever_its_zero_is():
    def scores(level):
        xs = np.c_[noise(500, 2), level - 2.5 * (np.arange(500) >= 450)]
        return [answer.anomaly for answer in Detector().observe_many(xs)[400:]]

    assert scores(0.0) == scores(50.0) == scores(293.0)
    assert scores(50.0)[49] < 1 < scores(50.0)[-1]


def test_lost_noise_is_an_alarm_and_spikes_are_counted():
    xs, detector = 50 + noise(500, 1), Detector(normal=100)
    xs[150:400:40], xs[420:] = 90, 50 + (xs[420:] - 50) / 20
    raised = alarms(detector.observe_many(xs))
    assert (raised[:420].any(), raised[-1], detector.report().spikes) == (False, True, 7)


@pytest.mark.parametrize("forget", [False, True])
def test_after_accept_it_watches_at_once(forget):
    xs, detector = noise(1200), Detector()
    xs[1000:, 0] += 12
    xs[1150:, 1] += 8
    assert detector.observe_many(xs[:1100])[-1].alarm
    detector.accept(forget=forget)
    answers = detector.observe_many(xs[1100:])
    assert all(answer.ready for answer in answers)
    assert (alarms(answers[:50]).any(), answers[-1].causes) == (False, ["1"])


def test_ignore_and_tolerance_can_change():
    xs, detector = noise(1400), Detector()
    xs[500:, 0] += 9
    xs[700:, 1] += 9
    assert detector.observe_many(xs[:600])[-1].causes == ["0"]
    with pytest.raises(ValueError, match="'O', which is no feature"):
        detector.configure(ignore=["O"])
    detector.configure(ignore=["0"])
    assert detector.report().alarms == []
    answers = detector.observe_many(xs[600:800])
    assert (alarms(answers[:100]).any(), answers[-1].causes, answers[-1].unknown) == (
        False,
        ["1"],
        [],
    )
    detector.tolerance = 50
    assert not detector.observe_many(xs[800:])[-1].alarm


def test_a_source_that_stops_is_silent_and_keeps_its_alarm():
    xs, detector = noise(3000), Detector(normal=100)
    for step, x in enumerate(xs):
        detector.observe_one(x, step, source="sound")
        if step < 200:
            detector.observe_one(x + 9 * (step > 150), step, source="dying")
        if step % 50 == 0:
            detector.observe_one(x, step, source="slow")
    report, events = detector.report(), detector._model.take_events()
    assert [(each.source, each.since) for each in report.silent] == [("dying", 199)]
    assert [alarm.source for alarm in report.alarms] == ["dying"]
    assert [(e.kind, e.source) for e in events] == [("alarm", "dying"), ("silent", "dying")]
    assert math.isnan(detector.score_one(xs[0], source="suond"))
    detector.accept("dying")
    assert detector.report().silent == []


def test_no_reading_of_a_wide_source_waits_for_more_than_one_group(monkeypatch):
    sizes, xs, detector = [], noise(560, 200), Detector(normal=100)
    xs[530:, 170] += 8
    monkeypatch.setattr(
        channel_group, "solve", lambda *given: sizes[-1].append(len(given[1])) or solve(*given)
    )
    for x in xs:
        sizes.append([])
        answer = detector.observe_one(x)
    assert [sum(each) for each in sizes if each] == [300] * 4 + [50] * 4
    assert answer.causes == ["170"]


def test_batches_change_nothing_while_it_learns():
    xs, times = (
        machine(2500, 3, 3, fault="shift", span=slice(1500, 1600)),
        MONDAY + HOUR * np.arange(2500),
    )
    xs[::7, 1], xs[np.arange(2500) % 3 > 0, 5] = np.nan, np.nan
    for columns in (xs, xs[:, :5]):
        whole, single = Detector(), Detector()
        assert whole.observe_many(columns, times) == [*map(single.observe_one, columns, times)]
        assert packed(whole) == packed(single)


@pytest.mark.parametrize("seed", [17, 25, 48, 51])
def test_a_step_in_one_channel_is_not_taken_for_a_change_of_mode(seed):
    persistence = (0.5, 0.8, 0.9)[seed // 6 % 3]
    xs = machine(900, 1000 + seed, 3, persistence, "shift", seed % 6, slice(600, None))
    answers = Detector().observe_many(xs)
    onset = alarms(answers).argmax()
    assert (onset >= 600, answers[onset].causes[:1]) == (True, [str(seed % 6)])


@pytest.mark.parametrize("seed", range(4))
def test_modes_that_differ_in_one_channel_raise_no_lasting_alarm(seed):
    random = np.random.default_rng(seed)
    levels = random.normal(0, 10, (3, 6))
    levels[2] = levels[1] + [0, 0, 0, 25, 0, 0]
    modes = np.r_[np.arange(400) * 6 // 400 % 3, random.integers(3, size=28).repeat(200)]
    xs = machine(6000, seed, 1, 0.9) + levels[modes]
    assert alarms(Detector().observe_many(xs)).mean() < 0.01


def test_a_step_is_found_beside_a_far_state_that_was_accepted():
    raised = []
    for seed in range(24):
        xs, detector = machine(1500, seed, 1, 0.8, "shift", seed % 6, slice(1400, None)), Detector()
        xs[500:1000] += np.random.default_rng(seed).normal(0, 14, 6)
        detector.observe_many(xs[:700])
        detector.accept()
        raised.append(alarms(detector.observe_many(xs[700:])[700:]))
    assert np.mean(raised) > 0.7  # It is 0.56 if the two states count as one spread.


def test_a_misspelt_name_to_ignore_gets_a_warning_when_the_watch_begins():
    detector = Detector(normal=50, ignore=["0", "heat"])
    detector.observe_many(noise(49))
    with pytest.warns(InputWarning, match="'ignore' names 'heat'") as caught:
        detector.observe_many(noise(20))
    assert len(caught) == 1


def test_each_source_falls_silent_by_its_own_pauses_also_after_a_restart():
    detector, silent_at = Detector(normal=100), {}
    for step, x in enumerate(noise(700)):
        for source, every in (("steady", 1), ("quick", 2), ("slow", 10)):
            if step % every == 0 and (step <= 500 or source == "steady"):
                detector.observe_one(x, step, source=source)
        silent_at = {each.source: step for each in detector.report().silent} | silent_at
        detector = pickle.loads(pickle.dumps(detector)) if step == 520 else detector
    assert silent_at == {"quick": 511, "slow": 551}


def test_a_fleet_of_1400_machines_of_24_features_fits():
    detector, x = Detector(), noise(1, 24)[0]
    for source in range(1400):
        detector.observe_one(x, source=str(source))
    assert detector.report().sources == 1400
