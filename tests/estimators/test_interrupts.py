"""Ctrl-C, at any moment, leaves a model that can be saved and goes on as its file would."""

import signal
from contextlib import suppress

import numpy as np
import pytest

from benchmarks.harness.streams import states
from streamcl import BadInput, Classifier, interrupts, load
from streamcl.learner import Learner
from tests.support.estimators import digest, fitted, one_by_one

XS = [{"lot": f"lot {i}", f"f{i // 9}": 1.0, "rpm": float(i % 7)} for i in range(900)]
YS = [f"class {i // 60}" for i in range(len(XS))]


@pytest.fixture
def interrupt_after():
    """The test runner's own timeout is put back afterwards."""
    handler = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    timer = signal.getitimer(signal.ITIMER_REAL)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, *timer)


@pytest.mark.parametrize("teach", [Classifier.learn_many, one_by_one])
def test_an_interrupted_model_is_sound(teach, interrupt_after, tmp_path):
    def teach_until_interrupted(model, seconds):
        interrupt_after(seconds)
        while True:
            teach(model, XS, YS)

    for seconds in np.random.default_rng(0).uniform(0.01, 0.1, 10):
        model = Classifier(hidden=[4], memory=64, random_features=32)
        with pytest.raises(KeyboardInterrupt):
            teach_until_interrupted(model, seconds)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        model.save(tmp_path / "model.npz")
        loaded = load(tmp_path / "model.npz")
        for each in (model, loaded):
            each.learn_many(XS[:20], YS[:20])
        assert digest(model) == digest(loaded)


def test_an_interrupt_right_after_any_step_leaves_no_trace(monkeypatch):
    xs, ys = states(700)
    options = {"hidden": [4], "memory": 64, "random_features": 32}
    model, learn = fitted(xs[:9], ys[:9], **options), Learner.learn

    def interrupted(*arguments):
        learn(*arguments)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        for at in range(9, len(xs)):
            patch.setattr(Learner, "learn", interrupted if at % 3 else learn)
            with suppress(KeyboardInterrupt):
                model.learn_one(xs[at], ys[at])
    assert digest(model) == digest(fitted(xs, ys, **options))


def test_a_signal_waits_for_a_safe_point_unless_it_comes_twice(interrupt_after):
    reached = []

    @interrupts.deferred()
    def work(then):
        with interrupts.deferred():
            signal.raise_signal(signal.SIGINT)
        reached.append("first")
        then()
        reached.append("second")

    for then in (interrupts.deliver, lambda: signal.raise_signal(signal.SIGINT), list):
        with pytest.raises(KeyboardInterrupt):
            work(then)
    assert reached == ["first", "first", "first", "second"]


def test_a_good_file_is_not_replaced_by_one_that_would_not_load(tmp_path):
    model = Classifier(hidden=[4])
    model.learn_many(XS[:9], YS[:9])
    model.save(tmp_path / "model.npz")
    model._model.learner.features.add([("half added", None)])
    with pytest.raises(BadInput):
        model.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").report().samples == 9
