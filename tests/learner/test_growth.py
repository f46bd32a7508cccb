"""Features that keep coming use spare room, which changes nothing that can be seen."""

import copy

import numpy as np
import pytest

from streamcl import Classifier, Regressor
from streamcl.learner import learner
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
