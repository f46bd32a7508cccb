"""One call labels all of a machine's waiting readings with their time to its failure."""

import math

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from streamcl import BadInput, Classifier, Regressor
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
