"""What real sensors send. None of it may bring a NaN or lasting damage."""

import copy
import math

import numpy as np
import pytest

from benchmarks.harness.streams import joined, states, surface
from streamcl import Regressor
from tests.support.estimators import accuracy, digest, error, fitted

LENGTH = 3000
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def spoil(xs, rows, value, columns=0):
    xs[rows, columns] = value
    return xs


def noise(*shape):
    return np.random.default_rng(7).random(shape)


FAULTS = {
    "a spike in the first row": lambda xs: spoil(xs, 0, 1e30),
    "a spike in the second row": lambda xs: spoil(xs, 1, -1e30),
    "the largest floats": lambda xs: spoil(spoil(xs, 1, 1.7e308), [2, 900], -1.7e308),
    "a spike in every feature": lambda xs: spoil(xs, [3, 500], 1e30, slice(None)),
    "a spike in every fiftieth row": lambda xs: spoil(xs, slice(None, None, 50), 1e30),
    "a burst of spikes": lambda xs: spoil(xs, slice(500, 600), 1e30),
    "a sentinel at first": lambda xs: spoil(xs, slice(100), -9999),
    "a sentinel for long": lambda xs: spoil(xs, slice(450), -9999),
    "a sentinel later": lambda xs: spoil(xs, slice(500, 900), -9999),
    "a sentinel now and then": lambda xs: spoil(xs, noise(len(xs)) < 0.05, -200),
    "a constant that starts to move": lambda xs: spoil(xs, slice(1000), 0.1),
    "a tiny jitter that starts to move": lambda xs: spoil(xs, slice(600), 1e-9 * noise(600)),
    "a sensor that comes late": lambda xs: spoil(xs, slice(1000), math.nan),
    "a sensor that drops out": lambda xs: spoil(xs, slice(500, 1500), math.nan),
    "a blackout": lambda xs: spoil(xs, slice(500, 600), math.nan, slice(None)),
    "gaps everywhere": lambda xs: np.where(noise(*xs.shape) < 0.1, math.nan, xs),
}


def loss(xs, ys, test):
    """The share of wrong classes, or the mean error, on fresh samples."""
    model = fitted(xs, ys)
    report = model.report()
    assert math.isfinite(report.recent_loss + report.forgetting + report.backward_transfer)
    return 1 - accuracy(model, *test) if ys.dtype.kind == "i" else error(model, *test)


@pytest.fixture(scope="module", params=[states, surface])
def problem(request):
    """A stream, its test samples, and the highest loss that counts as no damage.

    A model that has lost feature 0 is worse by 0.06 on the classes and by 0.65 on the target.
    """
    (xs, ys), test = request.param(LENGTH), request.param(1000, seed=1)
    return xs, ys, test, loss(xs, ys, test) + (0.03 if request.param is states else 0.16)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_does_no_lasting_damage(problem, fault):
    xs, ys, test, bar = problem
    assert loss(FAULTS[fault](xs.copy()), ys, test) < bar


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (1e-3, 1e9)])
def test_the_units_of_features_do_not_matter(problem, scale, offset):
    xs, ys, (test_xs, test_ys), bar = problem
    assert loss(xs * scale + offset, ys, (test_xs * scale + offset, test_ys)) < bar


def test_a_unix_time_does_no_harm(problem):
    xs, ys, (test_xs, test_ys), bar = problem
    timed = np.column_stack([[*xs, *test_xs], 1.8e9 + np.arange(len(xs) + len(test_xs))])
    assert loss(timed[: len(xs)], ys, (timed[len(xs) :], test_ys)) < bar


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e15, 0), (1, 1e9)])
def test_the_units_of_a_target_do_not_matter(scale, offset):
    (xs, ys), (test_xs, test_ys) = surface(LENGTH), surface(500, seed=1)
    model = fitted(xs, ys * scale + offset)
    assert error(model, test_xs, test_ys * scale + offset) / scale < 0.3


@pytest.mark.parametrize("rows", [[0], [1], [5, 1000], list(range(7, 2000, 100))])
def test_spikes_in_a_target_do_no_lasting_damage(rows):
    (xs, ys), test = surface(LENGTH), surface(500, seed=1)
    ys[rows] = 1e30
    model = fitted(xs, ys)
    answer = model.assess_one(xs[0])
    assert error(model, *test) < 0.35
    assert answer.upper - answer.lower < 2


def test_wild_inputs_get_finite_answers():
    wild = [[1e30] * 8, [-1.7e308] * 8, [5e-324] * 8, [1], {"0": "text", "1": 1, "2": 1, "new": 1}]
    for options in ({}, {"scale": False}, {"memory": 0}):
        classifier, regressor = fitted(*states(300), **options), fitted(*surface(300), **options)
        for x in wild * 2:
            answer, value = classifier.assess_one(x), regressor.assess_one(x)
            assert sum(answer.probabilities.values()) == pytest.approx(1)
            assert -math.inf < value.lower <= value.y <= value.upper < math.inf
            classifier.learn_one(x, 0)
            regressor.learn_one(x, 0.0)


def test_categories_and_booleans_are_learned_together():
    random = np.random.default_rng(0)
    gears, brakes = random.integers(12, size=2000).tolist(), (random.random(2000) < 0.5).tolist()
    xs = [{"gear": f"g{gear}", "brake": brake} for gear, brake in zip(gears, brakes, strict=True)]
    ys = [(gear % 3 == 0) != brake for gear, brake in zip(gears, brakes, strict=True)]
    assert accuracy(fitted(xs, ys), xs, ys) == 1


def test_a_class_of_one_in_300_is_found():
    xs, ys = states(9000, classes=(0, 1, 2))
    xs[::300], ys[::300] = states(30, gap=6, classes=(3,))
    model = fitted(xs, ys)
    assert accuracy(model, *states(200, seed=1, gap=6, classes=(3,))) > 0.8
    assert np.mean(model.predict_many(states(1000, seed=1, classes=(0, 1, 2))[0]) == 3) < 0.01


def test_late_classes_are_learned_and_the_first_ones_kept():
    model = fitted(*joined(states(2000, classes=(0, 1)), states(2000, classes=(2, 3))))
    for classes in ((0, 1), (2, 3)):
        assert accuracy(model, *states(500, seed=1, classes=classes)) > 0.85


def test_a_new_class_feature_or_category_costs_nothing_that_was_learned():
    (xs, ys), test = states(2000), states(500, seed=1)
    model = fitted(xs, ys)
    before = accuracy(model, *test)
    model.learn_one(dict(enumerate(xs[0])) | {"new": 3.0, "gear": "low"}, 9)
    assert accuracy(model, *test) > before - 0.01


def test_predicting_passes_over_what_it_was_never_taught():
    model, x = fitted(*states(200)), dict(enumerate(states(1, seed=1)[0][0]))
    before = digest(model)
    assert model.predict_proba_one(x | {"new": 3.0, "gear": "low"}) == model.predict_proba_one(x)
    assert digest(model) == before


def test_targets_with_gaps_are_each_learned_and_scored():
    xs, ys = surface(LENGTH)
    targets = np.column_stack([ys, 1000 * xs[:, 2]])
    targets[::2, 0] = targets[1:1500:2, 1] = math.nan
    model = Regressor()
    model.learn_many(xs, targets)
    test_xs, test_ys = surface(500, seed=1)
    errors = abs(model.predict_many(test_xs) - np.column_stack([test_ys, 1000 * test_xs[:, 2]]))
    assert (errors.mean(axis=0) < [0.35, 150]).all()
    assert [target.count for target in model.report().targets] == [1500, 2250]


def test_a_gap_in_the_first_sample_costs_no_more_than_one_in_the_second():
    xs = np.random.default_rng(0).normal(size=(1500, 3))
    xs[1], errors = xs[0], []
    ys = xs @ [3.0, 2.0, 1.0]
    for gap in (0, 1):
        rows, model = [dict(enumerate(x)) for x in xs[:500].tolist()], Regressor()
        rows[gap][0] = None
        model.learn_many(rows, ys[:500])
        errors.append(error(copy.deepcopy(model), xs[500:], ys[500:]))
    assert errors[0] < 1.2 * errors[1]
