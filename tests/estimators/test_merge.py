"""Merging copies of a base."""

from copy import deepcopy

import numpy as np
import pytest

from benchmarks.harness.streams import joined, states, surface
from streamcl import BadInput, Classifier, Detector, Regressor, merge
from tests.support.estimators import accuracy, digest, error, fitted, saved

SMALL = {"random_features": 96, "hidden": (16,), "memory": 300, "probe_share": 0}
BASE = states(300, classes=(0, 1))


def taught(model, xs, ys):
    model = deepcopy(model)
    model.learn_many(xs, ys)
    return model


@pytest.mark.parametrize("memory", [0, 300])
def test_the_merged_model_knows_each_copys_classes_and_has_their_exact_posterior(memory):
    base = fitted(*BASE, **SMALL | {"memory": memory})
    streams = [states(340, 1, classes=(3, 0)), states(500, 2, classes=(2,))]
    robots = [taught(base, *stream) for stream in streams]
    before = [digest(model) for model in (base, *robots)]
    merged, whole = merge(robots, base=base), taught(base, *joined(*streams))
    assert [digest(model) for model in (base, *robots)] == before
    assert merged.report().samples == 1140
    assert [each.count for each in merged.report().classes] == [
        each.count for each in whole.report().classes
    ]
    xs, ys = states(400, 9)
    assert accuracy(merged, xs, ys) > max(0.9, *(accuracy(each, xs, ys) + 0.1 for each in robots))
    whole = merge([whole], base=base)  # Its last samples waited for their block.
    ours, theirs = ([m.assess_one(x).uncertainty for x in xs[:20]] for m in (merged, whole))
    assert ours == pytest.approx(theirs, rel=1e-3)
    assert accuracy(taught(merged, *states(300, 3)), xs, ys) > 0.9


def test_new_features_categories_and_tasks_are_matched_by_name():
    def rows(gears, **more):
        xs = [{"a": n % 7, "gear": gears[n % len(gears)]} | more for n in range(300)]
        return xs, [f"in {x['gear']}" for x in xs]

    base = fitted(*rows(["first"]), **SMALL)
    other = deepcopy(base)
    other.boundary("outdoors")
    robots = taught(base, *rows(["third", "second"], b=1.0)), taught(other, *rows(["reverse"], c=2))
    merged = merge(robots, base=base)
    for gear in ("first", "second", "third", "reverse"):
        assert merged.predict_one({"a": 3, "gear": gear}) == f"in {gear}"
    assert merged.predict_one({"a": 3, "gear": "reverse"}, "outdoors") == "in reverse"


@pytest.mark.parametrize("memory", [0, 300])
def test_regressors_pool_their_ranges_and_a_feature_that_the_base_held_constant(memory):
    def stream(count, seed, load):
        xs, ys = surface(count, seed)
        xs[:, -1] = load
        return xs, 1e6 + ys + 3 * load

    base = fitted(*stream(300, 0, 0), **SMALL | {"memory": memory})
    merged = merge([taught(base, *stream(600, 5 + load, load)) for load in (-2, 1)], base=base)
    assert max(error(merged, *stream(200, 9, load)) for load in (-2, 0, 1)) < 0.7


def test_without_a_replay_buffer_no_raw_sample_of_a_copy_is_in_the_merged_model():
    base, (xs, ys) = fitted(*BASE, random_features=32, memory=0), states(300, 1)
    robot = taught(base, xs, ys)
    robot.observe_one(xs[0])
    own, shared = saved(robot), saved(merge([robot], base=base))
    assert any(x.tobytes() in own for x in xs)
    assert not any(value.tobytes() in shared for value in xs.ravel()[::3])
    assert not any(value.tobytes() in shared for value in xs[-1])


def test_what_cannot_be_merged_is_refused_with_the_reason():
    base, more = fitted(*BASE, **SMALL), states(100, 1, classes=(0, 1))
    robot, amounts = taught(base, *more), fitted(surface(300)[0], np.ones(300) / 2, **SMALL)
    young, plain = fitted(*more, **SMALL), Classifier(random_features=0)
    named = Regressor(**SMALL)
    named.learn_many(BASE[0], [{"heat": 1.0}] * 300)
    for models, given, reason in (
        ([], base, "no model to merge"),
        (robot, base, "give a list"),
        (["robot.npz"], base, "model 0 is 'robot.npz'; give a model"),
        ([robot, amounts], base, "model 1 is a regressor"),
        ({"arm": Classifier(**SMALL | {"seed": 4})}, base, "model 'arm' has seed=4"),
        ([fitted(*states(400, 5, classes=(0, 1)), **SMALL)], base, "did not begin as a copy"),
        ([base], robot, "the base has been taught since"),
        ([robot], taught(base, *states(40, 2, classes=(0, 1))), "the base has been taught since"),
        ([robot, deepcopy(robot)], base, "same samples"),
        ([young], young, "has learned 100 samples"),
        ([plain], plain, "no linear model"),
        ([robot], Classifier(task_heads=True), "a head for each task"),
        ([Detector()], Detector(), "detectors cannot"),
        ([taught(named, BASE[0][:1], [{"load": 1.0}])], named, "targets that the base lacks"),
    ):
        with pytest.raises(BadInput, match=reason):
            merge(models, base=given)


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_copies_of_a_base_that_idled_merge_no_worse_than_any_or_are_refused(noise):
    def base_and_copies(memory):
        base = fitted(noise * surface(400)[0], np.zeros(400), memory=memory)
        return base, [taught(base, *surface(1500, seed)) for seed in (1, 2, 3)]

    (base, robots), (xs, ys) = base_and_copies(5000), surface(300, 9)
    merged = merge(robots, base=base)
    assert error(merged, xs, ys) < min(error(robot, xs, ys) for robot in robots)
    answers = [merged.assess_one(x) for x in xs]
    assert np.mean([a.lower < y < a.upper for a, y in zip(answers, ys, strict=True)]) > 0.85
    base, robots = base_and_copies(0)
    with pytest.raises(BadInput, match="idle machine"):
        merge(robots, base=base)
