"""Samples are taken back by source and time, and a span that is labelled again is corrected."""

import warnings

import numpy as np
import pytest

from streamcl import Classifier, Regressor, load
from streamcl.errors import BadInput
from streamcl.input_warnings import InputWarning
from tests.support.estimators import accuracy, digest, error


def recording(count, seed):
    xs = np.random.default_rng(seed).normal(size=(count, 3))
    return xs, np.array(["low", "high"])[(xs[:, 0] * xs[:, 1] > 0) * 1]


def state(level, count=60):
    return np.random.default_rng(level).normal(level, 0.2, (count, 2))


@pytest.mark.parametrize("spoiled", range(3))
def test_a_wrong_third_is_taken_back(spoiled, tmp_path):
    model, never, test = Classifier(), Classifier(), recording(2000, 9)
    for number in range(3):
        xs, ys = recording(700, number)
        model.learn_many(xs, np.roll(ys, number == spoiled), source=f"day{number}")
        if number != spoiled:
            never.learn_many(xs, ys)
    model.save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert model.retract(source=f"day{spoiled}") == 700
    assert accuracy(model, *test) > accuracy(never, *test) - 0.02
    report = model.report()
    assert (report.samples, report.retained_accuracy > 0.9) == (1400, True)
    before = digest(model)
    assert model.retract(source=f"day{spoiled}") == model.retract(source="nobody") == 0
    assert digest(model) == before


def test_intervals_narrow_again_once_labels_in_the_wrong_unit_are_taken_back():
    model = Regressor()
    for seed, unit in enumerate((1, 1000)):
        xs = recording(700, seed)[0]
        model.learn_many(xs, unit * (5 + xs.sum(axis=1)), source=f"times {unit}")
    model.retract(source="times 1000")
    answer = model.assess_one([0.0, 0.0, 0.0])  # Its source has had no label.
    assert 4 < answer.lower < answer.upper < 6


def test_learned_samples_are_numbered_however_they_are_batched():
    xs, single, batched = recording(600, 0)[0], Regressor(), Regressor()
    ys = xs.sum(axis=1) + 50 * (np.arange(600) // 200 == 1)
    for x, y in zip(xs, ys, strict=True):
        single.learn_one(x, y)
    batched.learn_many(xs[:250], ys[:250])
    batched.learn_many(xs[250:], ys[250:])
    assert single.retract(200, 399) == batched.retract(200, 399) == 200
    assert digest(single) == digest(batched)
    assert error(single, xs, xs.sum(axis=1)) < 0.1
    assert (single.retract(end=9), single.retract(590), single.retract()) == (10, 10, 380)
    assert single.predict_one(xs[0]) == 0.0


def test_samples_that_are_out_of_reach_are_counted():
    model = Classifier(memory=500, probe_share=0)
    for number in range(3):
        model.learn_many(*recording(2000, number), source=f"day{number}")
    with pytest.warns(InputWarning, match="more had left the replay buffer") as told:
        count = model.retract(source="day1")
    left = int(str(told[0].message).split("about ")[1].split()[0].replace(",", ""))
    assert 0 < count < 500
    assert count + left == pytest.approx(2000, rel=0.05)


def test_a_class_that_is_wholly_retracted_is_no_longer_answered():
    model = Classifier()
    for level, name in enumerate(["idle", "lifitng", "running"]):
        model.learn_many(state(level), [name] * 60)
    model.retract(60, 119)
    assert "lifitng" not in model.predict_many(state(1)).tolist()


@pytest.mark.parametrize("options", [{}, {"window": 4, "hop": 1}])
def test_a_span_that_is_labelled_again_is_corrected(options):
    model, made = Classifier(**options), []
    for level, name in enumerate(["idle", "idle", "running"]):
        model.observe_many(state(level), np.arange(60) + 100 * level)
        made.append(model.label_span(100 * level, 100 * level + 59, name))
    assert model.label_span(100, 159, "lifting") == made[1] > 50
    answers = [model.observe_many(state(level), source=str(level))[-1].y for level in range(3)]
    assert answers == ["idle", "lifting", "running"]
    assert model.label_span(100, 159, "lifting") == 0
    assert model.report().samples == sum(made)


def test_spans_that_touch_or_whose_clock_restarts_correct_nothing():
    model = Classifier()
    for level, name in enumerate(["idle", "lifting", "running"]):
        model.observe_many(state(level), range(60))
        assert model.label_span(30, 59, name) == 30
        assert model.label_span(0, 30, f"{name}, early") == 30
        assert model.label_span(30, 59, name) == 0
    assert [each.count for each in model.report().classes] == [30] * 6


@pytest.mark.parametrize(
    ("make", "span", "reason"),
    [
        (Classifier, (5, 1), "swap them"),
        (Classifier, ("noon", None), "send a finite number"),
        (lambda: Classifier(memory=0), (), "holds no samples"),
        (lambda: Regressor(forecast="a"), (), "takes no labels"),
    ],
)
def test_a_mistake_is_refused(make, span, reason):
    with pytest.raises(BadInput, match=reason):
        make().retract(*span)


@pytest.mark.parametrize("options", [{}, {"snapshots": "film"}, {"snapshots": "prn"}])
def test_a_whole_task_can_be_taken_back_and_taught_again(options):
    model, test = Classifier(**options), recording(500, 9)
    for number in range(3):
        model.boundary(f"task{number}")
        model.learn_many(*recording(600, number), source=f"day{number}")
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        assert model.retract(source="day1") > 0
    assert np.mean(model.predict_many(test[0], "task0") == test[1]) > 0.9
    model.boundary("task1")
    model.learn_many(*recording(600, 1))
    assert accuracy(model, *test) > 0.9
    assert model.report().forgetting < 0.05
