"""The Bayesian linear model against scikit-learn, and what it is for."""

import copy

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from benchmarks.harness.streams import CLASSES, joined, states, surface
from streamcl.learner.deferred import finished
from streamcl.learner.kernel.arrays import PANEL
from streamcl.learner.least_squares import RIDGE, LeastSquares
from streamcl.learner.linear_model import ANCHORED_AT
from streamcl.learner.random_features import Projection
from streamcl.schema.features import Features
from streamcl.schema.options import Options
from tests.support.estimators import accuracy, fitted, saved

EXACT = {"random_features": 100, "memory": 0, "hidden": (), "probe_share": 0, "class_probes": 0}


def inside(model, xs):
    """The random features and the linear model's means, for each row."""
    work, features, means = model._model.learner._arrays.work, [], []
    for x in xs:
        model.predict_one(x)
        features.append(work.features.astype(float))
        means.append(work.means.copy())
    return np.array(features), np.array(means)


@pytest.mark.parametrize("stream", [states, surface])
def test_the_posterior_is_the_batch_solution_in_any_order(stream):
    (xs, ys), asked = stream(512), 2 * stream(30, seed=1)[0]
    xs[:400, 0] = 5  # This column is anchored late.
    lag = xs[:20], ys[:20]  # The last block shows after these, which begin the next.
    model = fitted(*joined((xs, ys), lag), **EXACT)
    features, (asked_features, means) = inside(model, xs)[0], inside(model, asked)
    if stream is states:
        goals = ys[:, None] == model._model.labels.names
    else:
        linear = model._model.learner._arrays.linear
        goals = (ys[:, None] - linear.level) / linear.unit
    expected = Ridge(RIDGE, fit_intercept=False).fit(features, goals).predict(asked_features)
    np.testing.assert_allclose(means, expected.reshape(means.shape), atol=1e-3)
    process = GaussianProcessRegressor(1 / RIDGE * DotProduct(0, "fixed"), alpha=1, optimizer=None)
    deviations = process.fit(features, np.zeros(512)).predict(asked_features, return_std=True)[1]
    assert [model.assess_one(x).uncertainty for x in asked] == pytest.approx(deviations, rel=1e-3)

    order = np.r_[:ANCHORED_AT, 511 : ANCHORED_AT - 1 : -1]
    reordered = fitted(*joined((xs[order], ys[order]), lag), **EXACT)
    np.testing.assert_allclose(inside(reordered, asked)[1], means, atol=1e-3)


@pytest.mark.parametrize("stream", [states, surface])
def test_a_save_or_a_new_feature_in_the_middle_of_a_block_leaves_no_trace(stream):
    xs, ys = stream(1200)
    rows = [dict(enumerate(x)) | ({"new": 1.0} if i > 1100 else {}) for i, x in enumerate(xs)]
    rows = [{str(name): value for name, value in row.items()} for row in rows]
    whole, model = fitted(rows, ys, **EXACT), fitted(rows[:1080], ys[:1080], **EXACT)
    for at in range(1080, 1200):
        model = copy.deepcopy(model) if at % 7 == 0 else model
        model.learn_one(rows[at], ys[at])
    assert saved(model) == saved(whole)


def test_the_random_weights_never_change():
    """They are not stored, and every stored posterior depends on them."""
    options = Options.parse({})
    features = Features(options)
    projection = Projection(options, features)
    features.add([("heat", None), ("load", None), ("gear", "low")])
    projection.rows()
    expected = [
        [1.0, 0.5539, -1.20162],
        [0.0, 0.92866, -0.99995],
        [0.0, -0.37093, 0.01005],
        [0.0, -1.0, -0.01017],
    ]
    np.testing.assert_allclose(projection.weights[:4, :3], expected, atol=1e-5)


def test_the_factor_stays_sound_over_repeated_and_collinear_rows():
    """Scaling a row by k counts it k^2 times, so these stand for ten billion."""
    random, posterior = np.random.default_rng(0), LeastSquares(PANEL)
    rows = (random.random((64, 3)) @ random.random((3, PANEL))).astype(np.float32)
    posterior.make_room(1)
    for _ in range(2500):
        panels = posterior.blank_rows(64)
        panels[0], panels[1, :, 0] = 256 * rows, 256 * rows[:, 0]
        posterior = finished(posterior.absorbing(panels))
    weights = np.zeros((1, PANEL), np.float32)
    finished(posterior.solving(weights))
    np.testing.assert_allclose(rows @ weights[0], rows[:, 0], atol=1e-4)
    whitened = np.linalg.solve(posterior.matrices(1)[0].T, np.c_[rows[0], np.eye(PANEL)[0]])
    seen, unseen = (whitened**2).sum(axis=0)
    assert seen < 1e-9 < 1 < unseen


def test_the_leading_corner_of_the_factor_is_inverted():
    random, posterior = np.random.default_rng(0), LeastSquares(3 * PANEL)
    posterior.make_room(1)
    posterior = finished(posterior.absorbing(random.random((4, 50, PANEL), np.float32)))
    inverse = LeastSquares(2 * PANEL)
    inverse.targets, inverse.factor = posterior.targets[:, : 2 * PANEL], inverse.factor.astype("f4")
    finished(posterior.inverting(inverse.factor))
    expected = np.linalg.inv(posterior.matrices(1)[0][: 2 * PANEL, : 2 * PANEL])
    np.testing.assert_allclose(inverse.matrices(1)[0], expected, atol=1e-5)


def test_classes_that_come_in_turn_are_kept_with_no_replay_buffer():
    stream = joined(*(states(3000, classes=(label,), gap=4) for label in range(4)))
    xs, ys = states(400, seed=1, gap=4)
    kept, lost = (fitted(*stream, memory=0, random_features=width) for width in (128, 0))
    assert accuracy(kept, xs, ys) > 0.95 > 0.6 > accuracy(lost, xs, ys)


def test_a_new_class_counts_before_the_linear_model_has_absorbed_it():
    xs, ys = states(50, seed=1, classes=(3,), gap=6)
    model = fitted(*joined(states(2048, classes=(0, 1)), (xs[:20], ys[:20])), **EXACT)
    assert accuracy(model, xs[20:], ys[20:]) > 0.8


def test_labels_that_change_are_followed_with_no_replay_buffer():
    xs, ys = states(4000)
    ys[2500:] = (ys[2500:] + 1) % 4
    assert fitted(xs, ys, memory=0, random_features=64).report().recent_accuracy > 0.9


def test_a_rare_class_keeps_its_recall_through_a_long_healthy_run():
    def stream(count, label, seed):
        return states(count, seed, classes=(label,), gap=3.3)

    xs, ys = joined(stream(500, 0, 0), stream(60, 1, 0))
    order = np.random.default_rng(0).permutation(len(xs))
    model, faults = fitted(xs[order], ys[order], random_features=256), stream(1000, 1, 1)
    before = accuracy(model, *faults)
    model.learn_many(*stream(40_000, 0, 2))
    assert accuracy(model, *faults) > before - 0.1 > 0.7
    assert accuracy(model, *stream(5000, 0, 3)) > 0.99


@pytest.mark.parametrize("regression", [False, True])
def test_a_long_run_does_not_outweigh_a_brief_condition(regression):
    def stream(count, seed, is_unusual=False):
        xs, ys = (surface if regression else states)(count, seed)
        xs[:, -1] += 8 * is_unusual
        return xs, ys if not is_unusual else -ys if regression else (ys + 1) % CLASSES

    usual, brief, width = (600_000, 2000, 256) if regression else (400_000, 5000, 64)
    model = fitted(*stream(usual, 0), random_features=width, probe_share=0)
    model.learn_many(*stream(brief, 1, is_unusual=True))
    model.learn_many(*stream(20_000, 2))
    xs, ys = stream(1000, 3, is_unusual=True)
    if regression:
        assert abs(model.predict_many(xs) - ys).mean() < 0.7  # 0.95 with no discount.
    else:
        assert accuracy(model, xs, ys) > 0.6  # 0.21 with no discount.


def test_answers_widen_where_the_posterior_is_uncertain():
    model, (xs, ys) = fitted(*states(1000, classes=(0, 1, 2), gap=5)), states(200, 1, gap=5)
    answers = [model.assess_one(x) for x in xs]
    assert roc_auc_score(ys == 3, [answer.uncertainty for answer in answers]) > 0.95
    near, far = (model.predict_proba_one(size * np.eye(8)[0])[0] for size in (5, 500))
    assert far < 0.7 < 0.9 < near
    regressor = fitted(*surface(1000), random_features=128)
    near, far = (regressor.assess_one(np.full(8, size)) for size in (0.0, 10.0))
    assert far.upper - far.lower > 2 * (near.upper - near.lower)


def test_a_default_model_of_24_features_takes_5_mb_at_most():
    xs, ys = states(5200)
    model = fitted(np.tile(xs, 3), ys, rehearsals=0)
    assert model.report().memory_bytes < len(saved(model)) < 5e6


def test_an_interval_far_from_the_taught_inputs_admits_the_doubt():
    xs = np.random.default_rng(0).uniform(0, 10, (2000, 1))
    near, far = (fitted(xs, 3 * xs[:, 0]).assess_one([x]) for x in (5.0, 100.0))
    assert near.upper - near.lower < 0.5
    assert far.lower < 300 < far.upper
