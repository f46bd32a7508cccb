"""One call labels all of a machine's waiting readings with their time to its failure."""

import math
from copy import deepcopy

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from streamcl import BadInput, Classifier, Client, InputWarning, Regressor, merge
from streamcl.model.life_left import EVENT_LINEAR_SHARE


def test_each_waiting_reading_learns_its_time_to_the_event_up_to_the_cap():
    by_event, by_hand = Regressor(), Regressor()
    for model in (by_event, by_hand):
        model.observe_many([{"wear": t / 9} for t in range(12)], range(100, 112), source="a")
        model.observe_one({"wear": 0.0}, time=100, source="b")
    assert by_event.label_event(109.5, source="a", cap=6) == 10
    for time in range(100, 110):
        by_hand.label_span(time, time, min(109.5 - time, 6), source="a")
    by_hand._model.learner.set_linear_share(0, EVENT_LINEAR_SHARE)
    assert by_event.report() == by_hand.report()
    xs = np.linspace(-9, 9, 7)
    free = by_hand.predict_many([{"wear": x} for x in xs])
    assert free.min() < 0 < 6 < free.max()
    assert by_event.predict_many([{"wear": x} for x in xs]).tolist() == free.clip(0, 6).tolist()
    assert [by_event.predict_one({"wear": x}) for x in xs] == free.clip(0, 6).tolist()
    assert (by_event.report().observed, by_event.label_event(109.5, source="a")) == (3, 0)


def test_an_event_may_be_taught_in_parts_and_keeps_the_form_of_earlier_labels():
    whole, parts = (Regressor(window=4, hop=2) for _ in range(2))
    for model in (whole, parts):
        model.learn_many(np.ones((4, 1)), [{"hours": 1.0}] * 4)
        model.observe_many(np.arange(20.0)[:, None], source="a")
    assert whole.label_event(19, source="a") == 9
    while parts._model.label_event("a", 19, None, limit=2):
        pass
    assert fingerprint(whole._model) == fingerprint(parts._model)
    assert [*whole.predict_one([19.0], source="a")] == ["hours"]


def test_a_machine_whose_count_began_again_is_labelled_for_its_latest_run():
    model = Regressor()
    for _ in range(2):
        model.observe_many(np.ones((30, 1)), range(30))
    assert (model.label_event(29), model.report().observed) == (30, 30)


@pytest.mark.parametrize(
    ("time", "cap", "cause"),
    [
        (math.nan, 5, "event's time"),
        ("noon", 5, "event's time"),
        (9, 0, "cap is 0"),
        (9, "5", "cap"),
    ],
)
def test_a_bad_event_changes_nothing(time, cap, cause):
    model = Regressor()
    model.observe_one({"wear": 1.0})
    before = fingerprint(model._model)
    with pytest.raises(BadInput, match=cause):
        model.label_event(time, cap=cap)
    assert fingerprint(model._model) == before


def test_a_model_that_cannot_learn_one_time_refuses_an_event():
    several = Regressor()
    several.learn_one([1.0], [1.0, 2.0])
    for model, cause in ((several, "has several"), (Classifier(), "use a regressor")):
        with pytest.raises(BadInput, match=cause):
            model._model.label_event(None, 1, None)


HOUR_S, START = 3600, 1.7e9


@pytest.mark.filterwarnings("error")
def test_a_life_of_many_days_waits_for_its_event_and_a_span_may_come_days_late():
    model, hours = Regressor(), np.arange(120.0)
    for source in "ab":
        model.observe_many(hours[:, None], START + HOUR_S * hours, source=source)
    assert model.label_event(START + HOUR_S * 119, source="a") == 120
    assert model.predict_one([0.0], source="new") / HOUR_S == pytest.approx(119, abs=15)
    assert model.label_span(START, START + HOUR_S * 9, 5.0, source="b") == 10


@pytest.mark.parametrize("options", [{}, {"window": 4, "hop": 2}])
def test_a_life_that_does_not_fit_is_taught_evenly_and_says_so(options):
    whole, single = (Regressor(observed_max=400, probe_share=0, **options) for _ in range(2))
    xs = np.arange(5000.0)[:, None]
    whole.observe_many(xs)
    for x in xs:
        single.observe_one(x)
    assert fingerprint(whole._model) == fingerprint(single._model)
    with pytest.warns(InputWarning, match="expired or been thinned"):
        taught = whole.label_event(5000)
    labels = whole._model.learner.scores.truth[:taught, 0]
    assert np.histogram(labels, 4, (0, 5000))[0].min() > taught / 8 > 2


def test_a_client_hears_that_a_label_was_for_expired_readings(service):
    with Client(service.endpoint) as client:
        client.create("regressor", {"observed_age_s": 10})
        client.observe_many([[1.0]] * 50, times=range(50))
        for end, count in ((9, 0), (42, 5)):
            with pytest.warns(InputWarning, match="expired"):
                assert client.label_span(0, end, 1.0) == count


def test_an_event_on_another_clock_is_refused():
    model = Regressor()
    model.observe_many(np.ones((50, 1)))
    with pytest.raises(BadInput, match="run from 0 to 49; give its time by the readings' clock"):
        model.label_event(START, cap=30)
    assert model.label_event(400, cap=30) == 50


@pytest.mark.parametrize("conditions", [1, 3])
def test_intervals_cover_unseen_machines_that_fail_in_two_ways_and_narrow_at_the_end(conditions):
    random, model = np.random.default_rng(0), Regressor(window=8, hop=1)

    def run(machine):
        left = np.arange(random.integers(70, 130))[::-1]
        xs = random.normal(0, 0.03, (len(left), 3))
        xs[:, machine % 2] += np.exp(-left / random.uniform(20, 30))
        xs += random.integers(0, conditions, (len(left), 1))
        return model.observe_many(xs, source=str(machine))[7:], left[7:].clip(max=60)

    for machine in range(50):
        model.label_event(len(run(machine)[1]) + 6, source=str(machine), cap=60)
    answers, truths = map(np.concatenate, zip(*map(run, range(50, 80)), strict=True))
    lower, upper = np.array([(each.lower, each.upper) for each in answers]).T
    assert 0.85 < np.mean((lower <= truths) & (truths <= upper)) < 0.95
    widths = upper - lower
    assert widths[truths < 5].mean() < widths[abs(truths - 35) < 5].mean() < 45


def test_a_merged_model_keeps_the_bounds_and_the_runs_of_its_copies():
    random = np.random.default_rng(0)

    def run_to_failure(model, machines, cap):
        for _ in range(machines):
            left = np.arange(random.integers(80, 120))[::-1]
            model.observe_many(np.c_[np.exp(-left / 40) + random.normal(0, 0.03, len(left))])
            model.label_event(model.report().readings - 1, cap=cap)
        return model

    base = run_to_failure(Regressor(), 4, cap=50)
    merged = merge([run_to_failure(deepcopy(base), 3, cap) for cap in (50, 60)], base=base)
    answers = [merged.assess_one([wear]) for wear in np.linspace(-1, 2, 13)]
    assert all(0 <= each.lower <= each.y <= each.upper <= 60 for each in answers)
    assert max(each.upper for each in answers) == 60
    assert len(merged._model.state()["time_left"]["runs"]) == 3 + 3 + 3  # The first had no answers.
