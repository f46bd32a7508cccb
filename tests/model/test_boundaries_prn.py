"""Pruning. tests/learner/tensor/test_networks.py repeats the first promise for every network."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcl import Classifier, Regressor, load
from streamcl.learner.kernel.arrays import FREE
from tests.learner.tensor.rig import NETWORKS, samples
from tests.support.tasks import accuracy, blobs, taught_in_turn


def answers(model, xs, task):
    """The parts of each prediction that pruning freezes."""
    said = (model.assess_one(x, task) for x in xs)
    return [(each.y, each.probabilities, each.lower, each.upper) for each in said]


@pytest.mark.parametrize("snapshots", [["prn"], ["vcl", "film", "prn"]], ids="+".join)
@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_a_closed_task_outlasts_new_features_labels_and_a_restart(estimator, snapshots, tmp_path):
    def teach(count, gear, label, **more):
        for (a, b, *_), y in zip(*blobs(count, seed=count), strict=True):
            x = {"a": a, "b": b, "gear": gear} | {name: size * a for name, size in more.items()}
            model.learn_one(x, f"{label}{y}" if estimator is Classifier else {label: a * b})

    model = estimator(snapshots=snapshots, memory=300)
    teach(500, "low", "first")
    model.boundary("second")
    asked = [{"a": 1, "b": 3}, {"a": 4, "gear": "low"}, {"b": 1, "gear": "high", "c": 2}]
    closed = answers(model, asked, "default")
    if estimator is Regressor:  # Its answers list later targets too, as unknown.
        closed = [(y["first"], low["first"], high["first"]) for y, _, low, high in closed]

    teach(2500, "high", "second", c=1e6)  # The memory is thinned, and the slow forces act.
    model.save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    model.boundary("third")
    teach(300, "low", "first", d=1)
    now = answers(model, asked, "default")
    if estimator is Regressor:
        now = [(y["first"], low["first"], high["first"]) for y, _, low, high in now]
    assert now == closed


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.booleans(), st.integers(0, 60)), max_size=10))
def test_only_its_own_samples_ever_change_a_closed_task(turns):
    model = Classifier(snapshots=["vcl", "film", "prn"], hidden=(8, 8), memory=40)
    asked, closed = blobs(3, seed=99)[0], {}
    for seed, (task, by_boundary, count) in enumerate(turns):
        if by_boundary or task not in closed:
            left = model.report().task
            if model.boundary(task):
                closed.setdefault(left, answers(model, asked, left))
        model.learn_many(*blobs(count, seed, turn=seed, offset=seed), task)
        if count and task in closed:
            closed[task] = answers(model, asked, task)
        assert {name: answers(model, asked, name) for name in closed} == closed


def test_a_closed_task_outlasts_a_crash_of_the_service_on_every_network(service):
    def asked(name):
        with service.client(name) as client:
            said = client.predict_many(images[name][:3], task="default")
            return [each.probabilities for each in said]

    images, closed = {}, {}
    for name, network in NETWORKS.items():
        xs, ys = samples(network, 60)
        images[name] = (128 + 30 * xs).astype(np.uint8)
        with service.client(name) as client:
            client.create("classifier", network | {"snapshots": ["prn"], "prune_epochs": 1})
            client.learn_many(images[name][:24], ys[:24])
            client.boundary("second")
            closed[name] = asked(name)
            client.learn_many(images[name][24:], ys[24:] + 1)
    assert all(len({answer[0] for answer in said}) == 3 for said in closed.values())
    service.kill()
    service.start()
    assert {name: asked(name) for name in NETWORKS} == closed


def test_the_weights_with_the_best_signal_to_noise_are_the_ones_kept():
    model = taught_in_turn(Classifier(snapshots=["prn"], keep_share=0.25), {"a": {}}, 300)
    before = model._model.learner._posterior
    ratios = abs(before.view("mu", "dense1")) / before.view("sigma", "dense1")
    model.boundary("b")
    owner = model._model.learner._posterior.view("owner", "dense1")
    assert owner.itemsize == 1
    assert (owner != FREE).mean() == pytest.approx(0.25, abs=1e-3)
    assert ratios[owner != FREE].min() >= ratios[owner == FREE].max()


def test_a_resumed_task_takes_no_more_weights():
    model = taught_in_turn(Classifier(snapshots=["prn"]), {"a": {}, "b": {}}, 100)
    model.boundary("a")
    free = model.report().free_capacity
    model.learn_many(*blobs(100))
    model.boundary("b")
    assert model.report().free_capacity == free == pytest.approx(0.75**2, abs=0.01)


def test_prune_drop_keeps_more_when_less_may_be_lost():
    xs = np.random.default_rng(0).normal(size=(5000, 4))
    ys = (xs[:, 0] * xs[:, 1] > 0) ^ (xs[:, 2] > 0)
    free, kept = [], []
    for drop in (0.01, 0.5):
        model = Classifier(
            snapshots=["prn"], prune_drop=drop, prune_epochs=0, memory=0, random_features=0
        )
        model.learn_many(xs[:4000], ys[:4000])
        whole = np.mean(model.predict_many(xs[4000:]) == ys[4000:])
        model.boundary("next")
        free.append(model.report().free_capacity)
        kept.append(np.mean(model.predict_many(xs[4000:], "default") == ys[4000:]))
    assert 0 < free[0] < free[1] == pytest.approx(0.98, abs=0.01)
    assert kept[0] > whole - 0.05 > kept[1]


def test_prune_drop_falls_back_on_the_fixed_share_without_enough_held_out_samples():
    model = Classifier(snapshots=["prn"], prune_drop=0.5, keep_share=0.4)
    taught_in_turn(model, {"a": {}, "b": {}}, 100)
    assert model.report().free_capacity == pytest.approx(0.6, abs=0.01)


def test_when_capacity_runs_out_the_model_says_so_and_goes_on():
    tasks = {f"task {number}": {"turn": number} for number in range(8)}
    model = taught_in_turn(Classifier(snapshots=["prn"], keep_share=0.8), tasks, 300)
    warnings = [each for each in model._model.take_events() if each.kind == "capacity"]
    assert warnings[0].samples == 600
    assert "only 4.0%" in warnings[0].message
    assert model.report().free_capacity < 0.001
    assert min(accuracy(model, name, **task) for name, task in tasks.items()) > 0.95
