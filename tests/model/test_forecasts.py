"""A stream that labels itself."""

import math
import pickle

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from streamcl import BadInput, Classifier, InputWarning, Regressor


def heater(rows, start=0):
    """The heat follows the load of five readings before."""
    load = np.sin(np.arange(start, start + rows + 5) / 4)
    return [{"heat": 60 + 10 * load[at], "load": load[at + 5]} for at in range(rows)]


def ratio_and_coverage(answers, values, ahead, skipped=500):
    y, lower, upper = np.array(
        [[each["heat"] for each in (a.y, a.lower, a.upper)] for a in answers[skipped:-ahead]]
    ).T
    now, truth = np.array(values[skipped:-ahead]), np.array(values[skipped + ahead :])
    return abs(y - truth).mean() / abs(now - truth).mean(), np.mean(
        (lower <= truth) & (truth <= upper)
    )


@pytest.fixture(scope="module")
def warm():
    model = Regressor(forecast=["heat"], ahead=5, memory=500)
    return model, model.observe_many(heater(1200))


def test_a_forecast_beats_persistence_and_the_report_says_so(warm):
    model, answers = warm
    heat = [x["heat"] for x in heater(1200)]
    assert ratio_and_coverage(answers, heat, 5)[0] < 0.05
    assert [answer.ready for answer in answers[:7]] == [False] * 6 + [True]
    report = model.report()
    assert (report.samples, report.readings, report.observed) == (1195, 1200, 5)
    persistence = np.mean(abs(np.subtract(heat[-1000:], heat[-1005:-5])))
    served = np.mean(
        [abs(a.y["heat"] - y) for a, y in zip(answers[-1005:-5], heat[-1000:], strict=True)]
    )
    assert (report.baseline_error, report.recent_error) == pytest.approx((persistence, served))
    assert report.retained_error < persistence / 10


def test_a_random_walk_is_forecast_no_worse_than_by_persistence():
    walk = np.random.default_rng(1).normal(size=2000).cumsum()
    answers = Regressor(forecast="heat", ahead=6).observe_many([{"heat": v} for v in walk])
    ratio, coverage = ratio_and_coverage(answers, walk, 6)
    assert ratio < 1.05
    assert 0.87 < coverage < 0.93


def test_predicting_answers_as_observing_will(warm):
    model, xs = pickle.loads(pickle.dumps(warm[0])), heater(3, start=1200)
    foreseen, table = model.assess_one(xs[0]), model.predict_many(xs)
    assert model.predict_one(xs[0]) == foreseen.y == pytest.approx({"heat": table[0, 0]})
    assert model.observe_one(xs[0]) == foreseen


def test_sources_gaps_and_restarts_keep_each_reading_with_its_own_future():
    whole, restarted = (Regressor(forecast=["up", "gappy"], ahead=3, memory=200) for _ in range(2))
    for step in range(150):
        for source, level in (("a", 0.0), ("b", 1e4)):
            x = {"up": level + step, "gappy": None if step % 7 == 3 else level - 2.0 * step}
            answer = whole.observe_one(x, time=-step, source=source)
            assert restarted.observe_one(x, source=source) == answer
        restarted = pickle.loads(pickle.dumps(restarted)) if step % 50 == 1 else restarted
    assert fingerprint(whole._model) == fingerprint(restarted._model)
    assert answer.y == pytest.approx({"up": 1e4 + 152, "gappy": 1e4 - 304}, abs=1)
    newcomer = whole.observe_one({"up": 5.0}, source="c")
    assert newcomer.y == {"up": pytest.approx(8, abs=0.5), "gappy": None}


def test_a_name_that_no_reading_has_gets_a_warning():
    with pytest.warns(InputWarning, match="'forecast' names 'haet'"):
        Regressor(forecast=["haet"], ahead=2).observe_many(heater(3))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.learn_one(heater(1)[0], {"heat": 60.0}),
        lambda model: model.learn_many(heater(1), [{"heat": 60.0}]),
        lambda model: model.label_span(0, 9, {"heat": 60.0}),
        lambda model: model.label_event(9),
    ],
)
def test_labels_are_refused(warm, call):
    with pytest.raises(BadInput, match="labels itself"):
        call(warm[0])


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (Regressor, {"ahead": 3}, "needs 'forecast'"),
        (Regressor, {"forecast": []}, "'forecast' cannot be"),
        (Regressor, {"forecast": ["a"], "ahead": 0}, "'ahead' cannot be"),
        (Regressor, {"forecast": ["a"], "ahead": math.pi}, "'ahead' cannot be"),
        (Regressor, {"forecast": ["a", "a"]}, "twice"),
        (Regressor, {"forecast": ["a"], "window": 8}, "cannot go with 'window'"),
        (Regressor, {"forecast": ["a"], "ahead": 9, "observed_max": 9}, "above 'ahead'"),
        (Classifier, {"forecast": ["a"]}, "is for a regressor"),
    ],
)
def test_options_that_make_no_forecast_are_refused(make, options, cause):
    with pytest.raises(BadInput, match=cause):
        make(**options)
