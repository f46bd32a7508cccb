"""A learner that is built again from the samples that it holds."""

import numpy as np
import pytest

from benchmarks.harness.streams import states, surface
from streamcl.learner import Learner, retrained
from streamcl.schema.features import Features
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.options import Options


def taught(xs, ys, sources=None, **given):
    options, regression = Options.parse(given), ys.dtype.kind == "f"
    learner = Learner(options, Features(options), RegressionTargets() if regression else Classes())
    labels = ["number", "y"] if regression else sorted(set(ys.tolist()))
    learner.grow([(str(column), None) for column in range(xs.shape[1])], labels)
    ys = ys if regression else np.searchsorted(labels, ys).astype(float)
    for row, source in enumerate([1] * len(xs) if sources is None else sources.tolist()):
        time = np.array([row / 10])
        learner.learn(0, xs[row : row + 1], ys[row : row + 1, None], True, None, source, time)
        learner.maintain(0)
    learner.close_task(0, None)  # As after retraining, no sample waits for the linear model.
    return learner


def accuracy(learner):
    xs, ys = states(1000, seed=9)
    return np.mean(np.array(learner.labels.names)[learner.values(0, xs, True).argmax(1)] == ys)


def spoiled(count):
    """A stream whose middle third, from source 2, has its classes shifted by one."""
    xs, ys = states(count)
    sources, names = 1 + (np.arange(count) * 3 // count == 1), np.unique(ys)
    return xs, np.where(sources == 2, np.roll(names, 1)[np.searchsorted(names, ys)], ys), sources


@pytest.mark.parametrize("memory", [0, 100, 5000])
def test_held_samples_have_their_sources_and_times(memory):
    xs, ys, sources = spoiled(600)
    held = taught(xs, ys, sources, memory=memory).held()
    assert len(held.x) >= min(600, max(memory, 256))
    assert (np.diff(held.born) > 0).all()
    np.testing.assert_array_equal(held.x, xs[held.born])
    np.testing.assert_array_equal(held.source, sources[held.born])
    np.testing.assert_array_equal(held.time, held.born / 10)


def test_dropping_from_a_whole_history_gives_the_model_that_never_had_them():
    xs, ys, sources = spoiled(1152)
    learner, never = taught(xs, ys, sources), taught(xs[sources == 1], ys[sources == 1])
    before = learner.values(0, xs, True)
    new = retrained(learner, learner.options, learner.held().source == 2)
    np.testing.assert_array_equal(learner.values(0, xs, True), before)
    assert new.learned == 768
    assert (new.held().source == 1).all()
    np.testing.assert_array_equal(new.values(0, xs, True), never.values(0, xs, True))


def test_wrong_labels_that_are_out_of_reach_do_not_stay():
    xs, ys, sources = spoiled(6000)
    learner = taught(xs, ys, sources, memory=1000)
    new = retrained(learner, learner.options, learner.held().source == 2)
    assert accuracy(new) > accuracy(taught(xs[sources == 1], ys[sources == 1], memory=1000)) - 0.02


@pytest.mark.parametrize("stream", [states, surface])
def test_with_no_buffer_the_latest_samples_leave_the_sums(stream):
    xs, ys = stream(1152)
    sources = 1 + (np.arange(1152) >= 1024)
    learner, never = taught(xs, ys, sources, memory=0), taught(xs[:1024], ys[:1024], memory=0)
    new = retrained(learner, learner.options, learner.held().source == 2)
    found, expected = (each.state()["arrays"]["linear.weights"] for each in (new, never))
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("memory", [300, 5000])
def test_other_labels_replace_the_held_ones(memory):
    xs, ys, sources = spoiled(1200)
    learner, right = taught(xs, ys, sources, memory=memory), taught(*states(1200))
    labels = right.held().y[learner.held().born]
    new = retrained(learner, learner.options, ys=labels)
    assert new.learned == 1200
    assert accuracy(new) > accuracy(right) - 0.03


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"hidden": (32,), "memory": 300, "random_features": 256}),
        ({}, {"memory": 0}),
        ({}, {"random_features": 0}),
        ({"random_features": 0, "correction": False}, {"memory": 20_000}),
    ],
)
def test_other_options_keep_the_score(before, after):
    learner = taught(*states(1500), **before)
    new = retrained(learner, Options.parse(after))
    assert (new.learned, new.samples) == (1500, 1500)
    assert new.remembered <= new.options.memory
    assert accuracy(new) > accuracy(learner) - 0.03
