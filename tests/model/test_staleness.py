"""Answers are less sure of themselves for a source whose last label is stale."""

import pickle

import numpy as np
import pytest

from streamcl import Classifier, Regressor


def machines(count, seed, rows=60):
    """Each has an offset that its readings do not show, and that a few labels give away."""
    random = np.random.default_rng(seed)
    for number in range(count):
        xs = random.normal(size=(rows, 2))
        yield f"{seed}-{number}", xs, xs[:, 0] + random.normal() + random.normal(0, 0.05, rows)


def coverage_of_unseen(model):
    return np.mean(
        [
            answer.lower <= y <= answer.upper
            for source, xs, ys in machines(100, seed=1, rows=2)
            for answer, y in zip(model.observe_many(xs, source=source), ys, strict=True)
        ]
    )


def taught_promptly(**options):
    model = Regressor(**options)
    for source, xs, ys in machines(50, seed=0):
        model.learn_many(xs, ys, source=source)
    return model, source


def test_prompt_labels_do_not_flatter_the_intervals_of_an_unseen_source():
    assert coverage_of_unseen(taught_promptly(widen_stale=False)[0]) < 0.6
    assert 0.8 < coverage_of_unseen(taught_promptly()[0]) < 0.99


def test_an_interval_widens_while_no_label_comes_and_narrows_with_one():
    model, source = taught_promptly()
    answers = model.observe_many(np.zeros((300, 2)), source=source)
    widths = [answer.upper - answer.lower for answer in answers]
    assert widths == sorted(widths)
    assert widths[-1] > 2 * widths[0]
    assert pickle.loads(pickle.dumps(model)).assess_one([0, 0]) == model.assess_one([0, 0])
    model.learn_one([0.0, 0.0], answers[0].y, source=source)
    fresh = model.assess_one([0.0, 0.0], source=source)
    assert fresh.upper - fresh.lower == pytest.approx(widths[0], rel=0.2)


def test_with_no_probes_the_errors_that_were_served_set_the_width():
    model = Regressor(probe_share=0)
    for source, xs, ys in machines(60, seed=0, rows=10):
        model.observe_many(xs, source=source)
        for time, y in enumerate(ys):
            model.label_span(time, time, y, source=source)
    for _, xs, ys in machines(1, seed=2, rows=300):
        model.learn_many(xs, ys)
    assert 0.7 < coverage_of_unseen(model) < 0.99


def test_stale_probabilities_come_down_to_the_accuracy_in_the_same_order():
    model = Classifier()
    for source, xs, ys in machines(30, seed=0, rows=150):
        model.learn_many(xs, np.full(len(xs), ys.mean() > 0), source=source)
    fresh, stale = (model.predict_proba_one(xs[-1], source=name) for name in (source, "new"))
    best = max(fresh, key=fresh.get)
    assert 0.5 < stale[best] < 0.8 < fresh[best]
    assert sum(stale.values()) == pytest.approx(1)
    assert model.predict_proba_many(xs[-1:], source="new")[0] == pytest.approx([*stale.values()])
