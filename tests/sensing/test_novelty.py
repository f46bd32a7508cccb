import numpy as np
import pytest

from streamcl import Classifier
from streamcl.model import Options, new_model


def running(random, count, scales):
    """Readings that move slowly along a circle, as a machine's do."""
    angles = random.uniform(0, 7) + np.cumsum(random.normal(0.02, 0.02, count))
    circle = np.column_stack([np.sin(angles), np.cos(angles), np.zeros(count)])
    return (circle + 0.05 * random.standard_normal((count, 3)) + 5) * scales


def observer(xs):
    model = new_model("classifier", Options.parse({}))
    model.observe_many(xs)
    return model


def novelties(model, xs):
    return np.array([each.novelty for each in model.predict_many(xs, detail=True)])


@pytest.mark.parametrize("scales", [(1, 1, 1), (1e-9, 1e3, 1e12)])
def test_a_threshold_means_the_same_on_every_machine(scales):
    random = np.random.default_rng(0)
    model = observer(running(random, 6000, scales))
    normal = novelties(model, running(random, 2000, scales))
    assert np.quantile(normal, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)
    centre = np.multiply(
        [[5.0, 5.0, 5.0]], scales
    )  # Each value is usual, but not the three together.
    assert novelties(model, centre)[0] > 0.99


def test_a_lasting_fault_stays_novel_for_a_while_and_then_becomes_normal():
    random = np.random.default_rng(0)
    model = observer(running(random, 4000, 1))
    faulty = running(random, 6000, 1) + np.array([0, 0, 1])
    seen = np.array([each.novelty for each in model.observe_many(faulty, detail=True)])
    assert seen[:1000].min() > 0.99
    assert np.median(seen[-500:]) < 0.8


def test_novelty_needs_a_few_inputs_and_no_label():
    model = Classifier()
    answers = [model.observe_one({"v": float(step % 5), "gear": "low"}) for step in range(100)]
    assert answers[0].novelty is None
    assert (answers[-1].ready, answers[-1].novelty) == (False, 0)
    for strange in ({"v": 1.0, "gear": "reverse"}, {"v": 1e300, "gear": "low"}):
        assert 0.99 <= model.assess_one(strange).novelty <= 1


@pytest.mark.parametrize("memory", [5000, 0])
def test_taught_inputs_are_normal_too(memory):
    random, model = np.random.default_rng(0), Classifier(memory=memory)
    model.learn_many(random.standard_normal((1000, 4)), ["a"] * 1000)
    far = np.full(4, 8.0)
    assert model.assess_one(np.zeros(4)).novelty < 0.5 < 0.99 < model.assess_one(far).novelty
    model.learn_many(far + random.standard_normal((1000, 4)), ["b"] * 1000)
    assert model.assess_one(far).novelty < 0.5
