import math

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from streamcl import BadInput, Classifier, Regressor
from streamcl.model import Options, new_model, restored_model, with_kind
from streamcl.sensing import sources


def model_with(kind="classifier", **options):
    return new_model(kind, Options.parse({"memory": 200} | options))


def test_a_span_teaches_each_of_its_readings_once():
    model = Classifier()
    for step in range(100):
        assert not model.observe_one({"v": float(step)}, step / 10, source="arm").ready
    assert model.label_span(0, 9, "low", source="leg") == 0
    assert model.label_span(0, 4.9, "low", source="arm") == 50
    assert model.label_span(4, 20, "high", source="arm") == 50 + 10  # Ten are corrected.
    assert [model.predict_one({"v": v}) for v in (5.0, 95.0)] == ["low", "high"]
    report = model.report()
    assert (report.samples, report.readings, report.observed) == (100, 100, 0)


@pytest.mark.parametrize("span", [1, 40, 200])
def test_adjoining_spans_teach_the_windows_that_learning_would(tones, span):
    xs, ys = tones(0, stretches=3)
    learned, labelled = (model_with(window=32, hop=8, probe_share=0) for _ in range(2))
    learned.learn_many(xs, ys)
    labelled.observe_many(xs)
    for start in range(0, len(xs), span):
        labelled.label_span(None, start, start + span - 1, ys[start])
    for name in ("posterior.mu", "replay.x"):
        ours, theirs = (model.state()["learner"]["arrays"][name] for model in (labelled, learned))
        assert np.array_equal(ours, theirs)


def test_a_window_that_reaches_outside_the_spans_is_not_taught():
    model = model_with(window=10, hop=5)
    model.observe_many(np.ones((60, 1)))
    assert model.label_span(None, 3, 26, "a") == 3  # Those that end at 15, 20 and 25.
    assert model.label_span(None, 28, 45, "a") == 2  # Reading 27 has no label.


def test_a_span_scores_what_was_served():
    model = Classifier()
    for _ in range(50):
        model.learn_one({"v": 1.0}, "old")
    for _ in range(950):
        model.observe_one({"v": 1.0})
    model.label_span(50, 999, "new")
    assert model.predict_one({"v": 1.0}) == "new"
    assert model.report().recent_accuracy == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("options", [{}, {"window": 16, "hop": 3}])
def test_batches_slices_and_restarts_give_the_same_model(tones, options):
    xs, _ = tones(0, stretches=2)
    xs[150:] = [x | {"gear": "low"} for x in xs[150:]]
    single, batched = model_with(**options), model_with(**options)
    for time, x in enumerate(xs):
        single.observe(x, time, detail=time % 50 == 0)
    single.label_span(None, 10, 300, "slow")
    for part in (slice(77), slice(77, 400)):
        batched.observe_many(xs[part], np.arange(400)[part])
        batched = restored_model(batched.state())
    while batched.label_span(None, 10, 300, "slow", limit=20):
        batched = restored_model(batched.state())
    assert fingerprint(batched) == fingerprint(single)


def test_old_readings_expire_but_not_for_one_wild_timestamp():
    model = model_with(observed_age_s=10)
    model.observe_many(np.ones((6, 1)), [0, 1, 2, 1e12, 3, 4])
    assert model.report().observed == 6
    model.observe_many(np.ones((2, 1)), [12.5, 13])
    assert (model.report().observed, model.report().observed_expired) == (5, 3)


def test_a_flooding_source_pushes_out_only_its_own_readings():
    model = model_with(observed_max=100)
    model.observe_many(np.ones((10, 1)), source="quiet")
    model.observe_many(np.ones((1000, 1)), source="loud")
    report = model.report()
    assert report.observed == 1010 - report.observed_expired <= 100
    assert 0 < model.check_span("loud", 0, 900, "a") < 25  # An even sample of its past.
    assert model.label_span("loud", 940, 999, "a") == 60
    assert model.label_span("quiet", 0, 9, "a") == 10


def test_the_longest_silent_source_is_forgotten(monkeypatch):
    monkeypatch.setattr(sources, "SOURCES_MAX", 2)
    model = model_with()
    for source in "abac":
        model.observe([1.0], source=source)
    assert [model.check_span(source, 0, 9, "x") for source in "abc"] == [2, 0, 1]
    assert model.report().observed_expired == 1


@pytest.mark.parametrize(
    "order",
    [
        [*range(20), *range(30, 100), *range(20, 30)],
        [*range(20), *range(30, 60), *range(20, 30), *range(60, 100)],
        [time ^ 1 for time in range(100)],
    ],
    ids=["a late batch", "a late batch and then more", "jitter"],
)
@pytest.mark.parametrize("options", [{}, {"window": 8, "hop": 2}])
def test_late_readings_teach_what_punctual_ones_would(order, options):
    xs = np.random.default_rng(0).normal(size=(100, 2))
    punctual, late = (model_with(probe_share=0, **options) for _ in range(2))
    punctual.observe_many(xs, range(100))
    late.observe_many(xs[order], order)
    for start, y in ((0, "a"), (25, "a"), (50, "b")):
        end = start + (49 if y == "b" else 24)
        assert late.label_span(None, start, end, y) == punctual.label_span(None, start, end, y) > 0
    ours, theirs = (model.state()["learner"]["arrays"]["replay.x"] for model in (late, punctual))
    assert np.array_equal(ours, theirs)


def test_a_window_is_answered_in_order_of_time(tones):
    xs, ys = tones(0, stretches=3)
    model, order = model_with(window=32, hop=32), [0, 2, 1, *range(3, 30), 31, 30]
    model.learn_many(xs, ys)
    punctual = model.observe_many(xs[:32], range(32), source="punctual")
    assert model.observe_many([xs[t] for t in order], order, source="late")[-1] == punctual[-1]


@pytest.mark.parametrize("rows", [1, 8])
def test_when_more_sources_report_than_fit_those_that_fit_are_served(monkeypatch, rows):
    monkeypatch.setattr(sources, "SOURCES_MAX", 5)
    model, xs = model_with("detector", normal=32), np.random.default_rng(0).normal(size=(64, 2))
    for start in range(0, 64, rows):
        model = restored_model(model.state())
        ready = [
            model.observe_many(xs[start : start + rows], source=s)[-1].ready for s in "abcdefg"
        ]
    assert ready == [False] * 2 + [True] * 5
    assert model.report().readings_refused == 2 * (64 - rows)
    # Once the others have long been silent, a refused source takes a place.
    assert model.observe_many(xs.repeat(20, axis=0), source="a")[-1].ready


def test_a_forecaster_serves_the_sources_that_fit(monkeypatch):
    monkeypatch.setattr(sources, "SOURCE_VALUES_MAX", 4 * 1200)
    model = model_with("regressor", forecast="v", ahead=9)
    for step in range(30):
        ready = [model.observe({"v": float(step)}, source=source).ready for source in "abcdef"]
    assert ready == [False] * 2 + [True] * 4
    assert (model.samples, model.report().readings_refused) == (4 * 21, 2 * 29)


@pytest.mark.parametrize("window", [None, 8])
def test_a_model_that_has_only_observed_can_become_either_kind(tones, window):
    xs, _ = tones(0, stretches=1)
    undecided, regressor = (model_with(kind, window=window) for kind in ("classifier", "regressor"))
    for model in (undecided, regressor):
        model.boundary("hall")
        model.observe_many(xs)
    decided = with_kind(undecided, "regressor")
    for model in (decided, regressor):
        model.learn_one(xs[0], 0.5)
        model.label_span(None, 0, 99, 1.5)
    assert fingerprint(decided) == fingerprint(regressor)


def test_a_copy_can_forget_its_sources_and_keep_what_it_learned(tones):
    xs, ys = tones(0, stretches=3)
    model = model_with(window=32)
    model.learn_many(xs, ys)
    model.observe_many(xs[:50])
    model.forget_sources()
    assert (model.report().observed, model.value(xs[0])) == (0, None)
    assert model.observe_many(xs[:32])[-1].y == "slow"


def test_a_span_can_carry_named_targets():
    model = Regressor()
    for step in range(40):
        model.observe_one([float(step % 2)])
    model.label_span(0, 39, {"ppm": 412.5})
    assert model.predict_one([1.0]) == {"ppm": 412.5}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.observe([1.0, 1.0], "noon"), "time is 'noon'"),
        (lambda model: model.observe([1.0, 1.0], math.nan), "time is nan"),
        (lambda model: model.observe([1.0, 1.0], 10**400), "time is an integer"),
        (lambda model: model.observe([math.inf, 1.0]), "'0' is infinite"),
        (lambda model: model.observe([1.0, 1.0], task="attic"), "no task 'attic'"),
        (lambda model: model.observe([1.0, 1.0], source=""), "source is ''"),
        (lambda model: model.observe_many([[1.0], [1.0, 2.0, 3.0]], [1, None]), "row 1: time"),
        (lambda model: model.observe_many([[1.0], [1.0]], [1]), "2 rows but times has 1"),
        (lambda model: model.label_span(None, 5, 2, "a"), "after its end"),
        (lambda model: model.label_span(None, 0, None, "a"), "the span's end is None"),
        (lambda model: model.label_span(None, 0, 5, 0.5), "label 0.5"),
    ],
)
def test_bad_input_changes_nothing(call, cause):
    model = model_with()
    model.observe_many(np.ones((5, 2)))
    before = fingerprint(model)
    with pytest.raises(BadInput, match=cause):
        call(model)
    assert fingerprint(model) == before
