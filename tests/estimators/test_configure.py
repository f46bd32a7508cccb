"""Options change on a model that has learned, or are refused with the reason."""

import pickle

import numpy as np
import pytest

from streamcl import Classifier, Detector, Regressor, load
from streamcl.errors import BadOption
from tests.support.estimators import accuracy, fitted


def readings(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 3))


def test_a_detectors_tolerance_takes_effect_however_it_is_set(tmp_path):
    detector, fault = Detector(normal=100), [9.0, 0.0, 0.0]
    detector.observe_many(readings(150))
    score = detector.score_one(fault)
    detector.tolerance = 10
    assert detector.score_one(fault) == pytest.approx(score / 10)
    detector.mutate({"tolerance": 4.0})
    assert detector.score_one(fault) == pytest.approx(score / 4)
    detector.configure(tolerance=2.0)
    detector.save(tmp_path / "pump.npz")
    assert load(tmp_path / "pump.npz").score_one(fault) == pytest.approx(score / 2)
    assert detector.tolerance == detector.clone().tolerance == 2


@pytest.mark.parametrize(
    ("make", "change", "reason"),
    [
        (lambda: Classifier(window=16), {"window": 32}, "'window' cannot change from 16, as"),
        (lambda: Regressor(forecast="0"), {"forecast": "1"}, "'forecast' cannot change"),
        (Classifier, {"rate": 0.2, "snapshots": "prn"}, "'snapshots' cannot change"),
        (Classifier, {"rate": -1}, "'rate' cannot be -1"),
        (Classifier, {"memroy": 1}, "did you mean 'memory'"),
        (Detector, {"memory": 10}, "a detector has no option 'memory'"),
    ],
)
def test_a_refusal_gives_the_reason_and_changes_nothing(make, change, reason):
    model = make()
    before = model._get_params()
    with pytest.raises(BadOption, match=reason):
        model.configure(**change)
    assert model._get_params() == before


def test_an_option_that_changes_in_place_gives_the_model_that_was_made_with_it():
    xs, options = readings(400), {"rate": 0.03, "rehearsals": 2, "label_budget": 0.1}
    made, changed = Regressor(**options), Regressor()
    changed.configure(**options)
    for model in (made, changed):
        model.learn_many(xs, xs.sum(axis=1))
    assert (made.predict_many(xs) == changed.predict_many(xs)).all()
    changed.configure(rate=0.1)
    assert (made.predict_many(xs) == changed.predict_many(xs)).all()


def test_a_rollback_brings_back_the_options_of_its_time():
    model, xs = Classifier(), readings(50)
    model.learn_many(xs, xs[:, 0] > 0)
    snapshot = model.boundary("night")
    model.rate = 0.5
    model.rollback(snapshot)
    assert model.rate == 0.1


def spiral(count, seed=0):
    xs = readings(count, seed)
    return xs, np.sin(2 * xs[:, 0]) > xs[:, 1]


@pytest.mark.parametrize(
    "change",
    [
        {"hidden": (128,), "memory": 20_000, "random_features": 256},
        {"memory": 500},
        {"random_features": 0},
        {"rule": "bayes", "seed": 3, "correction": False},
    ],
)
def test_another_shape_keeps_the_score_and_learns_on(change):
    model, test = fitted(*spiral(2000), memory=1500), spiral(2000, seed=1)
    before = accuracy(model, *test)
    model.configure(**change)
    assert accuracy(model, *test) > before - 0.02
    assert {name: getattr(model, name) for name in change} == change
    model.learn_many(*spiral(300, seed=2))
    assert accuracy(pickle.loads(pickle.dumps(model)), *test) > before - 0.02
    assert model.report().samples == 2300


@pytest.mark.parametrize("options", [{"memory": 0}, {"snapshots": "prn"}])
def test_a_network_that_could_not_be_taught_again_is_not_replaced(options):
    with pytest.raises(BadOption, match="holds too few samples"):
        fitted(*spiral(50), **options).configure(hidden=[8])


def test_a_forecaster_goes_on_with_another_shape():
    wave = np.sin(np.arange(900) / 3)
    model = Regressor(forecast="0", ahead=2)
    model.observe_many(wave[:800, None])
    model.configure(hidden=[16], memory=300)
    forecasts = [each.y["0"] for each in model.observe_many(wave[800:-2, None])]
    assert np.mean(abs(forecasts - wave[802:])) < 0.1
