"""A regressor after a step in its target."""

import pickle

import numpy as np
import pytest

from streamcl import Regressor


def stepped(before, after, idle=1000, rows=700):
    """Inputs that say nothing of the step, and a target that leaves `before` at row `idle`."""
    random = np.random.default_rng(0)
    xs = random.uniform(-1, 1, (idle + rows, 2))
    levels = np.where(np.arange(len(xs)) < idle, before, after)
    return xs, levels * (1 + xs[:, 0] / 30) + random.normal(0, 0.1, len(xs))


def errors_after(model, xs, ys, idle=1000):
    model.learn_many(xs[:idle], ys[:idle])
    errors = []
    for x, y in zip(xs[idle:], ys[idle:], strict=True):
        errors.append(abs(model.predict_one(x) - y))
        model.learn_one(x, y)
    return np.array(errors)


@pytest.mark.parametrize(
    ("before", "after", "idle", "options"),
    [
        (2, 1500, 2000, {}),
        (2, 1500, 60, {}),
        (2, 1500, 1000, {"memory": 0}),
        (2, -1e9, 1000, {}),
        (2, 25, 1000, {}),
        (1500, 2, 1000, {}),
        (2, 1500, 1000, {"rule": "sgd"}),
    ],
)
def test_the_error_never_passes_the_step_and_soon_falls_to_a_twentieth(
    before, after, idle, options
):
    errors = errors_after(Regressor(**options), *stepped(before, after, idle), idle)
    shares = errors / abs(after - before)
    assert shares.max() < 1.05  # The target itself moves by a thirtieth.
    assert shares[100:].reshape(-1, 50).mean(axis=1).max() < 0.05


def test_a_step_that_an_input_explains_is_learned_and_the_old_level_is_kept():
    xs, ys = stepped(2, 1500, rows=1000)
    xs[:, 1] = np.arange(len(xs)) >= 1000
    model = Regressor()
    assert errors_after(model, xs, ys)[-100:].mean() < 10
    assert model.predict_one([0.0, 0.0]) == pytest.approx(2, abs=30)


@pytest.mark.parametrize("rows", [60, 400])
def test_levels_that_are_taught_in_turn_keep_their_own_answers(rows):
    loads = np.repeat([0.0, 5.0, 10.0], [400, 400, rows])
    model = Regressor()
    model.learn_many(
        loads[:, None] + np.random.default_rng(0).normal(0, 0.5, (len(loads), 3)), loads
    )
    assert model.predict_many(np.outer([0, 5, 10], np.ones(3))) == pytest.approx([0, 5, 10], abs=1)


def test_only_the_target_that_stepped_is_touched_and_a_restart_leaves_no_trace():
    xs, ys = stepped(2, 1500, rows=120)
    ys = np.column_stack([ys, 5 * xs[:, 1]])
    whole, first = Regressor(), Regressor()
    whole.learn_many(xs, ys)
    first.learn_many(xs[:1050], ys[:1050])
    restarted = pickle.loads(pickle.dumps(first))
    restarted.learn_many(xs[1050:], ys[1050:])
    answer = whole.assess_one([0.0, 0.5])
    assert answer == restarted.assess_one([0.0, 0.5])
    assert answer.y == pytest.approx([1500, 2.5], rel=0.2)
    assert answer.lower[0] < 1500 < answer.upper[0] < 1650


def test_a_burst_of_garbage_is_let_go_of_when_it_ends():
    xs, ys = stepped(100, 100, rows=100)
    ys[1000:1010] = -9999
    assert errors_after(Regressor(), xs, ys)[20:].max() < 5
