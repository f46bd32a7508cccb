"""Drift and novelty events: quiet on stationary streams, and prompt on real shifts."""

import numpy as np
import pytest
from river.drift import PageHinkley

from benchmarks.harness.streams import joined, new_classes, regions, states, surface
from streamcl.measures import drift
from streamcl.model import Options, new_model
from tests.support.estimators import SGD

AT, LENGTH = 2500, 3500


def events(xs, ys, **options):
    model = new_model("regressor" if ys.dtype.kind == "f" else "classifier", Options.parse(options))
    model.learn_many(xs, ys)
    found, report = model.take_events(), model.report()
    assert report.drift_events + report.novelty_events == len(found)
    return [(event.kind, event.samples) for event in found]


def changed(stream, inputs=0, labels=lambda ys: ys):
    xs, ys = stream
    return joined((xs[:AT], ys[:AT]), (xs[AT:] + inputs, labels(ys[AT:])))


@pytest.mark.parametrize(
    ("stream", "options"),
    [
        (states(8000, gap=1.5), {}),
        (states(8000, gap=1.5), SGD),
        (states(8000, rho=0.95, dwell=50), {}),
        (regions(8000, rho=0.99), {}),
        (regions(8000, rho=0.99), SGD),
        (surface(8000), {}),
        (surface(8000, rho=0.99), {}),
    ],
)
def test_a_stationary_stream_is_quiet(stream, options):
    assert events(*stream, **options) == []


@pytest.mark.parametrize(
    ("stream", "options"),
    [
        (changed(states(LENGTH), labels=lambda ys: (ys + 1) % 4), {}),
        (changed(states(LENGTH, gap=1.5), labels=lambda ys: (ys + 1) % 4), {}),
        (changed(surface(LENGTH), labels=np.negative), {}),
        (new_classes(AT, 1000), SGD),
    ],
)
def test_changed_labels_are_one_prompt_drift(stream, options):
    ((kind, sample),) = events(*stream, **options)
    assert kind == "drift"
    assert AT < sample < AT + 200


@pytest.mark.parametrize("options", [{}, SGD], ids=["default", "sgd"])
@pytest.mark.parametrize("stream", [states(LENGTH), regions(LENGTH, rho=0.9)])
def test_moved_inputs_are_one_prompt_novelty(stream, options):
    (sample,) = [at for kind, at in events(*changed(stream, 4), **options) if kind == "novelty"]
    assert AT < sample < AT + 400


def test_improving_or_a_lone_outlier_is_no_shift():
    xs, ys = joined(states(AT, gap=1), states(1000, seed=1, gap=1))
    xs[np.arange(AT, LENGTH), ys[AT:]] += 1
    xs[2047] = 1e30
    assert events(xs, ys) == []


def test_the_bar_follows_a_streams_usual_bursts_and_the_record_is_bounded():
    def fires(burst):
        detector = drift.RiseTest([], 0)
        for _ in range(100):
            assert not detector.fires([0.1, 0.1, 0.1, 0.1 + burst], drift.LOG_LOSS)
        assert len(detector.record) == drift.RECORD_MAX
        return detector.fires([0.8] * 4, drift.LOG_LOSS)

    assert fires(burst=0.05)
    assert not fires(burst=0.8)


def test_the_page_hinkley_test_agrees_with_rivers():
    random, verdicts = np.random.default_rng(0), []
    for rise in np.linspace(0, 1, 100):
        readings = (random.normal(0, 0.2, 40) + rise * (np.arange(40) >= 30)).tolist()
        theirs, fired = PageHinkley(26, delta=0.1, threshold=3.0, alpha=1, mode="up"), False
        for reading in readings:
            theirs.update(reading)
            fired |= theirs.drift_detected
        assert drift.page_hinkley(readings, 25, tolerance=0.1, threshold=3.0) == fired
        verdicts.append(fired)
    assert 20 < sum(verdicts) < 80
