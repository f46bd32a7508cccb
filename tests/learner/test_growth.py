"""Features that keep coming use spare room, which changes nothing that can be seen."""

import copy

import numpy as np
import pytest

from benchmarks.harness.streams import states
from streamcl import Classifier, Regressor, load
from streamcl.learner import learner
from streamcl.learner.kernel.arrays import FREE
from tests.support.estimators import digest


def widening(rows):
    """Each row brings a number, or else a category."""
    values = np.random.default_rng(0).normal(size=rows).tolist()
    new = [{f"f{i}": v} if i % 3 else {"lot": f"lot {i}"} for i, v in enumerate(values)]
    return [{"rpm": v} | new[i] | new[i // 2] for i, v in enumerate(values)], np.array(values)


def test_arrays_are_made_again_only_a_logarithmic_number_of_times(monkeypatch):
    model, (xs, values), made = Classifier(hidden=[4], random_features=32), widening(600), []
    allocate = learner.allocate
    monkeypatch.setattr(learner, "allocate", lambda *given: made.append(0) or allocate(*given))
    model.learn_many(xs, values > 0)
    assert len(made) < 45


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (Classifier, {"hidden": [4]}),
        (Regressor, {"hidden": [], "snapshots": ["vcl", "prn"]}),
        (Classifier, {"hidden": [4], "rule": "bbb", "batch_size": 8}),
    ],
)
def test_a_model_with_spare_room_is_identical_to_one_restarted_without(form, options):
    xs, values = widening(72)
    ys, (unbroken, restarted) = (
        values if form is Regressor else values > 0,
        (form(memory=200, **options) for _ in range(2)),
    )
    for first in range(0, len(xs), 6):
        restarted = copy.deepcopy(restarted)
        for model in (unbroken, restarted):
            model.boundary("early" if first < 48 else "late")
            model.learn_many(xs[first : first + 6], ys[first : first + 6], epochs=2)
        assert unbroken.assess_one(xs[first], "auto") == restarted.assess_one(xs[first], "auto")
    assert digest(unbroken) == digest(restarted)


def test_snapshots_share_the_linear_models_of_earlier_tasks(tmp_path):
    model, (xs, ys) = Classifier(snapshots=["film"], hidden=[4]), states(20)
    for task in range(10):
        model.boundary(str(task))
        model.learn_many(xs, ys)
    model.save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 1.5 * model.report().memory_bytes

    model = load(tmp_path / "model.npz")
    before, snapshot = model.assess_one(xs[0], "9"), model.boundary("3")
    model.boundary("9")
    model.learn_many(xs, ys[::-1])
    assert model.assess_one(xs[0]).uncertainty < before.uncertainty
    model.rollback(snapshot)
    assert model.assess_one(xs[0]) == before


def test_pruned_tasks_stay_unchanged_when_there_are_more_than_owners():
    options = {"hidden": [32], "knots": 4, "random_features": 0, "probe_share": 0, "memory": 0}
    model, (xs, ys), answers = (
        Classifier(snapshots="prn", keep_share=0.004, **options),
        states(4),
        {},
    )
    for task in map(str, range(FREE + 3)):
        model.learn_many(xs, ys)
        closed = model.report().task
        model.boundary(task)
        answers[closed] = model.predict_proba_one(xs[0], closed)
    assert answers == {task: model.predict_proba_one(xs[0], task) for task in answers}
