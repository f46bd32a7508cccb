"""What every configuration promises, as a classifier and as a regressor."""

import copy
import math
import pickle
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest

from streamcl import BadInput, Classifier, Regressor, load
from tests.support.estimators import digest, one_by_one, saved

SMALL = {"hidden": (16,), "memory": 64, "probe_share": 0.1}
COMPILED = {
    "default": {},
    "small": SMALL,
    "no memory": SMALL | {"memory": 0},
    "sgd": SMALL | {"rule": "sgd", "memory": 0},
    "bayes": SMALL | {"rule": "bayes"},
    "linear, unscaled": SMALL | {"hidden": (), "scale": False, "probe_share": 0},
    "vcl and film": SMALL | {"snapshots": ("vcl", "film")},
    "prn": SMALL | {"snapshots": ("prn",), "prune_drop": 0.05},
    "window": SMALL | {"window": 4, "hop": 1},
    "suspects as missing": SMALL | {"suspect_as_missing": True},
}
TORCH = {
    "mini-batches": SMALL | {"batch_size": 24},
    "bbb": SMALL | {"rule": "bbb", "batch_size": 24},
    "conv": SMALL | {"network": "conv", "input_shape": (8, 8), "width": 2, "batch_size": 24},
}


@dataclass
class Case:
    kind: type
    options: dict
    length: int

    def new(self, **changes):
        return self.kind(**self.options | changes)

    def stream(self, length=None, seed=0):
        """Gaps and changing key order all through; a feature, a category and a label come late."""
        random, xs, ys = np.random.default_rng(seed), [], []
        for step in range(length or self.length):
            late = step > self.length // 3
            state = step // 10 % (3 if late else 2)
            a, b, c = (random.normal(size=3) + 2 * state).tolist()
            x = {"a": a, "b": b if step % 7 else None, "gear": "lmh"[state], "on": a > 1}
            x |= {"c": c} if late else {}
            x = dict(reversed(x.items())) if step % 2 else x
            xs.append(random.normal(size=(8, 8)) + state if "input_shape" in self.options else x)
            targets = {"load": 3 * a} | ({"heat": c} if late and step % 3 else {})
            ys.append(f"state {state}" if self.kind is Classifier else targets)
        return xs, ys

    def lived(self, cuts=None, between=lambda model: model, **changes):
        """A model that has had the stream, with a boundary halfway, in batches that end at `cuts`.

        `between` may replace the model after each batch. With no cuts, it learns one by one.
        """
        model, (xs, ys), half = self.new(**changes), self.stream(), self.length // 2
        for start, stop in pairwise(sorted({0, half, self.length, *(cuts or ())})):
            if start == half:
                model.boundary("later")
            teach = one_by_one if cuts is None else self.kind.learn_many
            teach(model, xs[start:stop], ys[start:stop])
            model = between(model)
        return model

    def cuts(self, count, seed=0):
        return np.random.default_rng(seed).integers(self.length, size=count).tolist()


@pytest.fixture(
    scope="module",
    params=[(kind, name) for name in COMPILED | TORCH for kind in (Classifier, Regressor)],
    ids=lambda param: f"{param[0].__name__}, {param[1]}",
)
def case(request):
    kind, name = request.param
    length = 70 if name == "conv" else 150 if name in TORCH else 1200 if name == "small" else 300
    return Case(kind, (COMPILED | TORCH)[name], length)


@pytest.fixture(scope="module")
def reference(case):
    """Tests that use this must leave it unchanged."""
    return case.lived()


def test_cold_start(case):
    model, (xs, _) = case.new(), case.stream(2)
    before = digest(model)
    nothing = None if case.kind is Classifier else 0.0
    assert model.predict_one(xs[0]) == nothing
    assert model.predict_many(xs).tolist() == [nothing] * 2
    prediction, report = model.assess_one(xs[0]), model.report()
    assert (prediction.ready, prediction.y, prediction.probabilities) == (False, None, {})
    assert (report.samples, report.probes, report.forgetting) == (0, 0, None)
    assert digest(model) == before == digest(pickle.loads(pickle.dumps(model)))


def test_the_seed_matters(case, reference):
    x = case.stream(1, seed=1)[0][0]
    assert case.lived(cuts=(), seed=1).assess_one(x) != reference.assess_one(x)


def test_any_split_into_batches_gives_the_same_model(case, reference):
    assert digest(case.lived(cuts=())) == digest(reference)
    assert digest(case.lived(case.cuts(30))) == digest(reference)


def test_asking_and_saving_change_nothing(case, reference, tmp_path):
    strangers = case.stream(case.length // 2, seed=1)[0][-3:]

    def ask(model):
        model.predict_one(strangers[0])
        model.predict_many(strangers)
        model.assess_one(strangers[1], task="auto")
        model.report().periods.clear()
        model.save(tmp_path / "model.npz")
        return model

    assert digest(case.lived(case.cuts(4), ask)) == digest(reference)


def test_predicting_each_sample_first_changes_nothing(case):
    (xs, ys), model = case.stream(case.length // 2), case.new()
    for x, y in zip(xs, ys, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)
    assert digest(model) == digest(one_by_one(case.new(), xs, ys))


def test_restarts_leave_no_trace(case, reference, tmp_path):
    def restart(model):
        model.save(tmp_path / "model.npz")
        return pickle.loads(pickle.dumps(load(tmp_path / "model.npz")))

    model, x = case.lived([1, *case.cuts(3, seed=1)], restart), case.stream(1, seed=1)[0][0]
    assert type(model) is case.kind
    assert digest(model) == digest(reference)
    assert model.report() == reference.report()
    assert model.assess_one(x) == reference.assess_one(x)


def test_inputs_are_neither_changed_nor_retained(case):
    (xs, ys), model = case.stream(40), case.new()
    given = copy.deepcopy((xs, ys))
    one_by_one(model, xs[:20], ys[:20]).learn_many(xs[20:], ys[20:])
    np.testing.assert_equal((xs, ys), given)
    before = digest(model)
    for value in (*xs, *ys):
        if isinstance(value, dict):
            value.clear()
        elif isinstance(value, np.ndarray):
            value[:] = 0
    assert digest(model) == before


def test_one_answer_agrees_with_many(case, reference):
    x = case.stream(1, seed=1)[0][0]
    one, (many,) = reference.predict_one(x), reference.predict_many([x]).tolist()
    assert one == reference.assess_one(x).y
    assert many == (one if case.kind is Classifier else list(one.values()))
    if case.kind is Classifier:
        probabilities = reference.predict_proba_one(x)
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-12)
        assert max(probabilities, key=probabilities.get) == one


def test_bad_input_names_its_cause_and_changes_nothing(case, reference):
    (x,), (y,) = case.stream(1, seed=1)
    image = isinstance(x, np.ndarray)
    new_x, infinite = (x, x + math.inf) if image else (x | {"new": 1}, x | {"a": math.inf})
    new_y, bad_y = ("new", 0.5) if case.kind is Classifier else ({"new": 1}, {"load": "high"})
    before = digest(reference)
    for cause, call, *arguments in [
        ("infinite", reference.learn_one, infinite, new_y),
        ("infinite", reference.learn_one, infinite, y),
        ("infinite", reference.predict_one, infinite),
        ("x is None", reference.learn_one, None, y),
        ("0.5|'high'", reference.learn_one, new_x, bad_y),
        ("no task 'hall'", reference.learn_one, new_x, new_y, "hall"),
        ("row 1: .*infinite", reference.learn_many, [new_x, infinite], [new_y, y]),
        ("row 1: .*(0.5|'high')", reference.learn_many, [new_x, x], [new_y, bad_y]),
        ("2 rows but ys has 1", reference.learn_many, [new_x, x], [new_y]),
        ("'auto'", reference.boundary, "auto"),
    ]:
        with pytest.raises(BadInput, match=cause):
            call(*arguments)
    assert issubclass(BadInput, ValueError)
    assert digest(reference) == before


def test_memory_is_flat_apart_from_the_probes(case):
    """What is set aside has limits too, but takes long to reach them: see the measures' tests."""
    model = case.new(probe_share=0, prune_drop=None, memory=min(case.options.get("memory", 64), 64))
    xs, ys = case.stream(500 if "window" in case.options else 300)  # Not every window is taught.
    sizes = []
    for _ in range(2):
        model.learn_many(xs, ys)
        sizes.append(len(saved(model)))
    assert sizes[1] <= sizes[0] + 4000  # The detectors' records are still filling.
