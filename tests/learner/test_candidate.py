"""The linear model is refitted by count, in steps."""

import copy

import numpy as np
import pytest

from streamcl import Classifier, Regressor
from tests.support.estimators import digest, error, fitted


def plant(count, seed=0, useless=0):
    """Four inputs matter, and two of them only together."""
    xs = np.random.default_rng(seed).normal(size=(count, 4 + useless))
    ys = 50 + 8 * np.tanh(2 * xs[:, 0]) + 6 * xs[:, 1] * xs[:, 2] + 4 * xs[:, 3]
    xs[:, :4] = xs[:, :4] * [200, 4, 2, 9] + [900, 30, 7, 0]
    return xs, ys


def test_useless_inputs_are_set_aside_and_the_report_names_the_others():
    model = fitted(*plant(3000, useless=40))
    assert error(model, *plant(500, 1, useless=40)) < 1.5  # 4 with the features as drawn.
    shares = model.report().relies_on
    assert sum(shares[name] for name in "0123") > 0.9
    assert [*shares.values()] == sorted(shares.values(), reverse=True)


def test_a_category_is_relied_on_only_if_it_moves_the_answers():
    random, model = np.random.default_rng(0), Classifier()
    for level, gear, shift in zip(*random.integers(2, size=(3, 1500)).tolist(), strict=True):
        x = {"load": 6 * level + random.normal(), "gear": "ab"[gear], "shift": "ab"[shift]}
        model.learn_one(x | {"site": "north"}, level ^ gear)
    shares = model.report().relies_on
    assert min(shares["load"], shares["gear"]) > 0.1
    assert shares.get("shift", 0) < 0.02
    assert "site" not in shares


@pytest.mark.parametrize("start", ["idle", "another unit"])
def test_a_start_that_was_not_typical_is_outgrown(start):
    xs, ys = plant(6000, 2)
    xs, ys = (xs * 1e-5, 0 * ys) if start == "idle" else (xs * [1000, 1, 1, 1], ys)
    model = fitted(xs, ys)
    model.learn_many(*plant(8000))
    assert error(model, *plant(500, 1)) < 1.5


def test_a_machine_that_comes_to_idle_keeps_what_it_learned_at_work():
    model, (xs, ys) = fitted(*plant(3000)), plant(6000, 2)
    model.learn_many(xs * 1e-5, 0 * ys)
    assert error(model, *plant(500, 1)) < 1.5


def test_batching_saves_and_growth_in_the_middle_of_a_refit_leave_no_trace():
    xs, ys = plant(1400, useless=8)
    rows = [{str(name): value for name, value in enumerate(x)} for x in xs.tolist()]
    rows = [row | {"gear": str(at // 50)} if at > 800 else row for at, row in enumerate(rows)]
    targets = [{"y": y} if at < 900 or at % 3 else {"z": -y} for at, y in enumerate(ys.tolist())]
    whole, model = Regressor(), Regressor()
    whole.learn_many(rows, targets)
    for at, sample in enumerate(zip(rows, targets, strict=True)):
        model = copy.deepcopy(model) if at > 700 and at % 23 == 0 else model
        model.learn_one(*sample)
    assert len(model._model.learner.state()["linear"]["relevance"])
    assert digest(model) == digest(whole)


def test_a_model_with_no_linear_model_gets_none():
    model = fitted(*plant(1400), random_features=0)
    assert model._model.learner.state()["linear"] is None
    assert model.report().relies_on == {}
