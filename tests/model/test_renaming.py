import copy

import numpy as np
import pytest

from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import samples, signals, taught
from streamcl import BadInput, Classifier, Regressor, load
from tests.support.commands import call
from tests.support.estimators import accuracy, digest, fitted

XS, YS = samples(600)
TEST = samples(300, seed=1)
SMALL = {"hidden": [8], "random_features": 64}


def mistyped(every):
    return ["lifitng" if y == "lifting" and i % every == 0 else y for i, y in enumerate(YS)]


def test_a_renamed_class_is_as_if_it_had_always_had_that_name():
    model = fitted(XS, mistyped(1), **SMALL)
    model.rename_class("lifitng", "lifting")
    assert digest(model) == digest(fitted(XS, YS, **SMALL))


@pytest.mark.parametrize("options", [{}, {"memory": 0}, {"snapshots": "prn"}, {"batch_size": 32}])
@pytest.mark.parametrize(("old", "new"), [("lifitng", "lifting"), ("lifting", "lifitng")])
def test_merged_classes_answer_as_one_and_go_on_learning(options, old, new):
    model, right = (fitted(XS, ys, **SMALL, **options) for ys in (mistyped(2), YS))
    model.rename_class(old, new)
    model.rename_class(new, "lifting")
    assert accuracy(model, *TEST) > accuracy(right, *TEST) - 0.04
    assert {each.label: each.count for each in model.report().classes} == {
        y: YS.count(y) for y in YS
    }
    restarted = copy.deepcopy(model)
    for each in (model, restarted):
        each.learn_many(XS[:100], mistyped(9)[:100])
    assert digest(model) == digest(restarted)


@pytest.mark.parametrize("classes", [4, 33, 40])
def test_the_linear_model_is_what_the_right_labels_would_have_made(classes):
    random = np.random.default_rng(classes)
    xs, ys = random.normal(size=(512, 3)), np.arange(512) % classes
    merged, right = (
        taught(xs, labels.tolist(), SMALL | {"probe_share": 0})
        for labels in (ys, np.where(ys == 2, 1, ys))
    )
    merged.rename_class(2, 1)
    right.learner.close_task(0, None)  # As after a merge, no sample waits for the linear model.
    ours, theirs = (m.state()["learner"]["arrays"]["linear.weights"] for m in (merged, right))
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_label_for_an_answer_from_before_a_merge_is_learned_and_not_scored():
    model = taught(XS, mistyped(2), SMALL)
    served = [model.serve(x)[1] for x in XS[:200]]
    model.rename_class("lifitng", "lifting")
    before = model.report().recent_accuracy
    model.learn_served(served, YS[:200])
    assert (model.samples, model.report().recent_accuracy) == (800, before)
    model.learn_served([model.serve(x)[1] for x in XS[:200]], YS[:200])
    assert model.report().recent_accuracy != before


def test_a_window_that_is_under_way_keeps_its_class():
    xs, _ = signals(12)
    model = taught(xs[:11], ["a"] * 4 + ["b"] * 4 + ["c"] * 3, {"window": 4, "hop": 4})
    model.rename_class("a", "b")
    model.learn_one(xs[11], "c")
    assert model.samples == 3


def test_what_cannot_be_renamed_is_refused_and_changes_nothing():
    model = fitted(XS[:3], [1, 2, "a"], **SMALL)
    before = digest(model)
    for old, new, cause in [("1", 2, "no class '1'"), (1, True, "mix"), (1, 0.5, "not a string")]:
        with pytest.raises(BadInput, match=cause):
            model.rename_class(old, new)
    assert digest(model) == before
    with pytest.raises(BadInput, match="regressor, so it has no classes"):
        Regressor()._model.rename_class(1, 2)


def test_the_command_renames_in_a_saved_model(tmp_path):
    model, path = Classifier(**SMALL), tmp_path / "model.npz"
    model.learn_many(XS[:3], [1, 2, 22])
    model.save(path)
    assert "22 is merged into 2" in call("rename", 22, 2, "--load", path).stdout
    call("rename", 1, 7, "--load", path)
    assert [each.label for each in load(path).report().classes] == [7, 2]
    assert "no class '9'" in call("rename", 9, 7, "--load", path, status=1).stderr


@pytest.mark.parametrize("name", ["", " "])
def test_a_class_cannot_be_renamed_to_a_blank(name, tmp_path):
    model = Classifier(hidden=[4])
    model.learn_one([1.0], "idle")
    with pytest.raises(BadInput, match="cannot be named"):
        model.rename_class("idle", name)
    with Rig(tmp_path) as rig:
        rig.ok("learn", x=[1.0], y="idle")
        rig.refused("bad_sample", "rename", **{"from": "idle", "to": name})
