"""The live figures against the truth, and the alert against chance."""

import pickle

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.harness.streams import joined, new_classes, regions, states, surface, wander
from streamcl import Classifier
from streamcl.measures.forgetting import likeness, standard_error, worst_drop
from streamcl.monitor.alerts import alerts
from streamcl.results import COLLAPSE_ALERT
from tests.support.estimators import SGD, accuracy, error, fitted

ALERT = 0.1


@pytest.mark.parametrize("rho", [0, 0.6])
def test_the_standard_error_matches_the_scatter_of_the_mean(rho):
    runs = wander(np.random.default_rng(0), 200, rho, features=400).T
    assert np.mean([*map(standard_error, runs)]) == pytest.approx(runs.mean(axis=1).std(), rel=0.1)


def test_chance_alone_seldom_counts_as_any_forgetting():
    drops = np.random.default_rng(0).choice([-1.0, 0, 1], (200, 20, 10), p=[0.15, 0.7, 0.15])
    worst = np.array([worst_drop(list(periods), alike=0)[0] for periods in drops])
    assert (worst > 0).mean() < 0.05
    assert (worst > ALERT).mean() <= 0.01


def test_short_periods_show_together_what_none_shows_alone():
    half = np.array([0.0, 1.0] * 5)
    assert worst_drop([half, 0 * half] * 2, alike=0)[0] < ALERT
    assert worst_drop([0 * half, *[half] * 4], alike=0) == (
        pytest.approx(0.29, abs=0.05),
        slice(1, 5),
    )


def test_only_alike_neighbours_excuse_a_drop():
    steady = [np.full(250, 0.2)]
    assert worst_drop(steady, alike=0)[0] == pytest.approx(0.2, abs=0.01)
    assert worst_drop(steady, alike=0.8)[0] == 0


@pytest.mark.parametrize(("stream", "regression"), [(regions, False), (surface, True)])
def test_likeness_tells_a_shuffled_stream_from_a_wandering_one(stream, regression):
    shuffled, wandering = (stream(256, rho=rho)[1][:, None] * 1.0 for rho in (0, 0.95))
    assert likeness(shuffled, regression) < 0.15 < 0.3 < likeness(wandering, regression)


@pytest.mark.parametrize("options", [{"correction": False}, SGD])
def test_the_live_figures_match_test_sets(options):
    """Probes are scored without the correction, which leans toward the latest classes."""
    model, at_end = Classifier(probe_share=0.15, **options), []
    conditions = [(0, 1), (2, 3), (4, 5)]
    tests = [states(1000, seed=1, classes=classes) for classes in conditions]
    for classes, test in zip(conditions, tests, strict=True):
        model.learn_many(*states(2500, classes=classes))
        at_end.append(accuracy(model, *test))
    report, final = model.report(), np.array([accuracy(model, *test) for test in tests])
    assert report.retained_accuracy == pytest.approx(final.mean(), abs=0.04)
    assert report.backward_transfer == pytest.approx((final - at_end).mean(), abs=0.06)
    assert report.forgetting <= (at_end - final).max() + 0.02


def test_the_correction_plays_no_part_in_the_figures():
    stream = states(2000, rho=0.99, dwell=100, gap=1)
    corrected, plain = (fitted(*stream, correction=on).report() for on in (True, False))
    assert corrected.periods == plain.periods
    assert corrected.recent_accuracy > plain.recent_accuracy


@pytest.mark.parametrize("seed", range(3))
def test_the_alert_fires_when_sgd_meets_new_classes(seed):
    assert fitted(*new_classes(1000, 1000, seed), seed=seed, **SGD).report().forgetting > 0.3


@pytest.mark.parametrize(
    "stream",
    [
        states(6000),
        regions(6000, rho=0.99),
        surface(6000, rho=0.99),
        states(30_000, rho=0.99, dwell=200, gap=1),
    ],
    ids=["shuffled", "wandering", "regression", "lasting states that overlap"],
)
def test_the_alert_is_silent_on_a_stationary_stream(stream):
    xs, ys = (np.array_split(part, 12) for part in stream)
    model = fitted(xs[0], ys[0])
    for part in zip(xs[1:], ys[1:], strict=True):
        model.learn_many(*part)
        assert model.report().forgetting < ALERT


@pytest.mark.parametrize("dwell", [1, 30], ids=["shuffled", "in runs"])
def test_a_spell_of_wrong_labels_raises_the_alert_once_it_costs_20_points(dwell):
    model, best, falls = fitted(*states(5000, dwell=dwell)), 0, []
    xs, ys = states(2500, seed=1, dwell=dwell)
    for rows in np.split(np.arange(2500), 10):
        best = max(best, model.report().retained_accuracy)
        model.learn_many(xs[rows], (ys[rows] + 1) % 4)
        report = model.report()
        if best - report.retained_accuracy >= 0.2:
            falls.append(report.forgetting)
    assert len(falls) > 2
    assert min(falls) > ALERT
    assert pickle.loads(pickle.dumps(model)).report() == report


def test_the_loss_of_a_rare_class_raises_the_alert_behind_a_perfect_accuracy():
    model = fitted(*states(120, classes=(0, 1), gap=2), **SGD)
    before = {each.label: each for each in model.report().classes}[1]
    model.learn_many(*states(20_000, classes=(0,), gap=2))
    report = model.report()
    lost = {each.label: each for each in report.classes}[1]
    assert report.retained_accuracy > 0.98
    assert lost.recall is None
    assert before.retained_recall > 0.8 > 0.4 > lost.retained_recall
    assert report.forgetting == lost.forgetting > ALERT


def test_random_labels_are_a_collapse_for_as_long_as_they_last():
    model, (xs, ys) = fitted(*states(3000)), states(12_000, seed=1)
    assert model.report().collapse < 0.05
    for rows in np.split(np.arange(12_000), 12):
        model.learn_many(xs[rows], np.random.default_rng(0).permutation(ys)[rows])
        assert model.report().collapse > COLLAPSE_ALERT
    fall = model.report().collapse_fall
    assert fall.before > 0.85 > 0.35 > fall.now


def test_the_collapse_of_one_class_is_named():
    model, (xs, ys) = fitted(*states(8000, classes=range(8))), states(1200, 1, classes=range(8))
    model.learn_many(xs, np.where(ys < 2, 0, ys))
    report = model.report()
    assert report.recent_accuracy > 0.75
    assert report.collapse_fall.figure == "recall of 1"
    assert report.collapse > COLLAPSE_ALERT


@pytest.mark.filterwarnings("ignore:.*taken back")
@pytest.mark.parametrize("spoil", [np.flip, lambda ys: (ys + 1) % 4], ids=["random", "shifted"])
@pytest.mark.parametrize("remedy", ["retract", "accept_drift"])
def test_a_remedy_ends_the_alerts_at_once(remedy, spoil):
    model, (xs, ys) = fitted(*states(2000)), states(2500, seed=1)
    model.learn_many(xs, spoil(ys), source="faulty")
    assert model.report().forgetting > ALERT
    model.retract(source="faulty") if remedy == "retract" else model.accept_drift()
    assert alerts(replace(model.report(), baseline_accuracy=None)) == []


def test_the_alert_ends_when_the_model_recovers():
    model, (xs, ys) = fitted(*states(2000), **SGD), states(2000, seed=1)
    model.learn_many(xs, (ys + 1) % 4)
    assert model.report().forgetting > 0.5
    model.learn_many(*states(30_000, seed=2))
    assert max(each.forgetting for each in model.report().classes) < ALERT


def test_a_regressor_shows_what_it_forgot():
    (xs, ys), (later_xs, later_ys) = surface(3000), surface(3000, seed=1)
    model = fitted(*joined((xs, ys), (later_xs + 1, -3 * later_ys)), probe_share=0.1, **SGD)
    report = model.report()
    real = error(model, *joined((xs, ys), (later_xs + 1, -3 * later_ys)))
    assert report.retained_error == pytest.approx(real, rel=0.2)
    assert report.backward_transfer < -0.1
    assert report.forgetting > 0.2
    assert report.retained_accuracy is None
