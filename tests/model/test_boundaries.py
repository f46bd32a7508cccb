"""Tasks under every kind of snapshot, through the estimators."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from streamcl import Classifier, Regressor, load
from streamcl.errors import BadInput, OverLimit, UnknownTask
from streamcl.schema.limits import TASKS_MAX
from tests.support.tasks import accuracy, blobs, taught_in_turn

METHODS = ("vcl", "film", "prn")
COMBINATIONS = [chosen for count in range(4) for chosen in combinations(METHODS, count)]
SEPARATING = [chosen for chosen in COMBINATIONS if {"film", "prn"} & {*chosen}]
CONFLICTING = {"a": {}, "b": {"turn": 1}, "c": {"turn": 2}}
APART = {"a": {}, "b": {"turn": 1, "offset": 8}, "c": {"turn": 2, "offset": -8}}


def scores(model, tasks):
    return [accuracy(model, name, **task) for name, task in tasks.items()]


@pytest.mark.parametrize("snapshots", SEPARATING, ids="+".join)
def test_tasks_that_label_the_same_inputs_differently_are_all_learned_in_one_pass(snapshots):
    model = taught_in_turn(Classifier(snapshots=snapshots), CONFLICTING)
    assert min(scores(model, CONFLICTING)) > 0.97


def test_one_shared_head_cannot_learn_them():
    model = taught_in_turn(Classifier(), CONFLICTING)
    assert sum(scores(model, CONFLICTING)) <= 1


@pytest.mark.parametrize("snapshots", ["film", "prn"])
def test_tasks_with_opposite_targets_are_both_learned(snapshots):
    model, xs, asked = Regressor(snapshots=snapshots), blobs(800)[0], blobs(200, seed=9)[0]
    slopes = {"pushing": 100, "pulling": -3}
    for task, slope in slopes.items():
        model.boundary(task)
        model.learn_many(xs, slope * xs[:, 0])
    for task, slope in slopes.items():
        assert abs(model.predict_many(asked, task) / slope - asked[:, 0]).mean() < 0.15


@pytest.mark.parametrize("film", ["scale", "shift"])
def test_half_of_film_still_keeps_tasks_apart(film):
    model = taught_in_turn(Classifier(snapshots=["film"], film=film), CONFLICTING)
    assert min(scores(model, CONFLICTING)) > 0.97
    for task in (1, 2, 3):
        scales, shifts = model._model.learner._posterior.view("mu", f"dense0.film/{task}")
        assert ((scales != 1).any(), shifts.any()) == (film == "scale", film == "shift")


@pytest.mark.parametrize("rule", ["reg", "bayes", "sgd", "bbb", "bbb-reg"])
def test_every_rule_learns_under_all_the_snapshots_at_once(rule):
    model = Classifier(rule=rule, snapshots=METHODS, hidden=(32,), memory=200, keep_share=0.5)
    tasks = {name: CONFLICTING[name] for name in "ab"}
    assert min(scores(taught_in_turn(model, tasks), tasks)) > 0.9


@pytest.mark.parametrize("snapshots", COMBINATIONS[1:], ids="+".join)
def test_a_model_that_gets_no_boundary_just_keeps_learning(snapshots):
    model = Classifier(snapshots=snapshots)
    for task in APART.values():
        model.learn_many(*blobs(600, **task))
    assert min(accuracy(model, None, **task) for task in APART.values()) > 0.9
    assert model.report().tasks == ["default"]


@pytest.mark.parametrize("snapshots", COMBINATIONS, ids="+".join)
def test_a_restart_between_boundaries_leaves_no_trace(snapshots, tmp_path):
    unbroken = Classifier(snapshots=snapshots, hidden=(16,), memory=100)
    taught_in_turn(unbroken, {"a": {}, "b": APART["b"]}, 150).save(tmp_path / "model.npz")
    first, second = (
        fingerprint(taught_in_turn(model, {"c": APART["c"], "a": {}}, 600)._model)
        for model in (unbroken, load(tmp_path / "model.npz"))
    )
    assert first == second


def test_vcl_holds_the_weights_nearer_to_where_the_boundary_found_them():
    def travel(**options):
        model = Classifier(memory=0, kl_samples=10, **options)
        model.learn_many(*blobs(1000))
        model.boundary("b")
        mu = model._model.learner._posterior.arrays["mu"]
        before = mu.copy()
        model.learn_many(*blobs(4200, offset=8))
        return np.linalg.norm(mu - before)

    assert travel(snapshots=["vcl"]) < 0.75 * travel()


@pytest.mark.parametrize("snapshots", ["film", "prn"])
def test_a_resumed_task_goes_on_from_where_it_was(snapshots):
    model = taught_in_turn(Classifier(snapshots=snapshots), CONFLICTING)
    model.boundary("a")
    assert accuracy(model, None) > 0.97
    model.learn_many(*blobs(1000, turn=2))
    assert min(scores(model, CONFLICTING | {"a": {"turn": 2}})) > 0.95
    assert model.report().tasks == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("snapshots", "memory"), [((), 5000), ("film", 5000), ("film", 0), ("prn", 5000), ("prn", 0)]
)
def test_the_task_is_inferred_from_the_input(snapshots, memory):
    model = taught_in_turn(Classifier(snapshots=snapshots, memory=memory), APART)
    for name, task in APART.items():
        assert accuracy(model, "auto", **task) > 0.95
        assert {model.assess_one(x, "auto").task for x in blobs(10, 9, **task)[0]} == {name}


def test_a_sample_taught_under_auto_goes_to_its_inferred_task():
    named, inferred = (taught_in_turn(Classifier(snapshots=["film"]), APART, 200) for _ in "12")
    named.learn_many(*blobs(20, seed=5), "a")
    inferred.learn_many(*blobs(20, seed=5), "auto")
    assert fingerprint(inferred._model) == fingerprint(named._model)


@pytest.mark.parametrize("snapshots", [(), METHODS], ids="+".join)
def test_an_unknown_task_is_refused_with_a_list_of_the_known_ones(snapshots):
    model = taught_in_turn(Classifier(snapshots=snapshots), CONFLICTING, 30)
    before, (xs, ys) = fingerprint(model._model), blobs(2)
    for call, arguments in [
        (model.predict_one, [xs[0]]),
        (model.predict_proba_one, [xs[0]]),
        (model.assess_one, [xs[0]]),
        (model.predict_many, [xs]),
        (model.learn_one, [xs[0], ys[0]]),
        (model.learn_many, [xs, ys]),
    ]:
        with pytest.raises(UnknownTask, match="no task 'z'; the known tasks are 'a', 'b', 'c'"):
            call(*arguments, task="z")
    assert fingerprint(model._model) == before


@pytest.mark.parametrize(
    "name", ["auto", "", None, 3, "x" * 257, "\ud800"], ids=lambda n: f"{n!a:.9}"
)
def test_a_bad_name_closes_nothing(name):
    model = taught_in_turn(Classifier(snapshots=["prn"]), {"a": {}}, 30)
    before = fingerprint(model._model)
    with pytest.raises(BadInput, match="task"):
        model.boundary(name)
    assert fingerprint(model._model) == before


def test_only_a_task_with_samples_is_closed():
    model = Classifier(snapshots=["prn"])
    assert [model.boundary("idle"), model.boundary("a")] == [None, None]
    model.learn_many(*blobs(30))
    assert model.boundary("a") is None
    assert model.report().free_capacity == 1
    assert model.boundary("b") == "a@30"


def test_the_snapshot_of_a_boundary_undoes_it():
    model = taught_in_turn(Classifier(snapshots=METHODS), {"a": {}}, 100)
    before = model._model.state()["learner"]
    snapshot = model.boundary("b")
    model.learn_many(*blobs(50, turn=1))
    model.rollback(snapshot)
    np.testing.assert_equal(model._model.state()["learner"], before)
    assert model.report().task == "a"


def test_past_the_limit_on_tasks_a_known_one_can_still_be_resumed():
    model = Classifier()
    for number in range(1, TASKS_MAX):
        model.boundary(f"task {number}")
    with pytest.raises(OverLimit, match="resume a known one"):
        model.boundary("one more")
    model.boundary("task 7")
    assert model.report().task == "task 7"


@pytest.mark.parametrize("snapshots", ["film", "prn"])
def test_a_shift_becomes_a_boundary_only_where_that_was_asked_for(snapshots):
    watching, plain = (Classifier(snapshots=snapshots, auto_boundary=on) for on in (True, False))
    for model in (watching, plain):
        model.learn_many(*blobs(3000))
        assert model.report().tasks == ["default"]
        model.learn_many(*blobs(1500, **APART["b"]))
    assert plain.report().tasks == ["default"]
    first, second = watching.report().tasks
    assert 3000 < int(second.removeprefix("shift-")) < 3500
    assert min(accuracy(watching, first), accuracy(watching, second, **APART["b"])) > 0.95


def test_the_examples_in_the_manual_run():
    manual = (Path(__file__).parents[2] / "docs/tasks.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
