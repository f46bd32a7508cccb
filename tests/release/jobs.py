"""What each stored model was taught, and the checks that it still does that job.

They use only public names, and hold for any algorithm that is about as good as the release's.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from tests.release import streams
from tests.release.recorded import UNPINNED, assert_covers

STREAMS = {
    "windows": streams.readings,
    "regression": streams.amount,
    "regression_of_several": streams.amounts,
    "conv": streams.images,
    "encoder": streams.photographs,
}
"""The stream of each model that takes labels, unless it is `streams.classes`."""
STORED_SCORES = {"recent_accuracy", "recent_error", "probes", "remembered"}
"""Estimates that the file holds, so that they are the same until the model learns."""
SCORE_MARGIN = 0.1


def teach_two_tasks(model, name):
    stream = STREAMS.get(name, streams.classes)
    xs, ys = stream(403, 0)
    model.learn_many(xs[:250], ys[:250])
    model.boundary("yard")
    model.learn_many(xs[250:], ys[250:])
    for time, x in enumerate(stream(24, 1)[0][:22]):
        model.observe_one(x, float(time), source="wrist")
    return model


def examine(model, name):
    """Puts a model that takes labels through its work. Returns its reports and its scores."""
    stream = STREAMS.get(name, streams.classes)
    (xs, ys), (new_xs, new_ys) = stream(200, 20), stream(600, 21)
    found = {"opened": _report(model), "reports": [], "scores": {}}
    for task in model.report().tasks:
        found["scores"][task] = score(model, xs, ys, task=task)

    snapshot = model.boundary("changed")
    model.learn_many(new_xs, [*map(_changed, new_ys)])
    found["scores"]["changed"] = score(model, xs, [*map(_changed, ys)])
    found["reports"].append(_report(model))
    model.rollback(snapshot)
    found["scores"]["rolled back"] = score(model, xs, ys)
    found["reports"].append(_report(model))
    found["spanned"] = model.label_span(0, 19, ys[0], source="wrist")
    found["reports"].append(_report(model))
    return found


def assert_as_good(found, released):
    """Both are results of `examine`."""
    assert_covers(found["opened"], released["opened"], unpinned=UNPINNED - STORED_SCORES)
    assert_covers(found["reports"], released["reports"])
    assert found["spanned"] == released["spanned"]
    for stage, before in released["scores"].items():
        assert found["scores"][stage] >= before - SCORE_MARGIN, stage


def score(model, xs, ys, **scope):
    """The accuracy, or the share of the mean's absolute error that the model avoids."""
    guesses = list(model.predict_many(xs, **scope))
    if model.report().kind == "classifier":
        return float(np.mean([guess == y for guess, y in zip(guesses, ys, strict=True)]))
    if isinstance(ys[0], dict):
        ys = [[y[name] for name in sorted(y)] for y in ys]
    errors, spread = np.subtract(guesses, ys), np.subtract(ys, np.mean(ys, axis=0))
    return float(1 - np.abs(errors).mean() / np.abs(spread).mean())


def _changed(y):
    """A label that the stored model never gives."""
    if isinstance(y, dict):
        return {name: _changed(value) for name, value in y.items()}
    return f"very {y}" if isinstance(y, str) else y + 20


def _report(model):
    return json.loads(msgspec.json.encode(model.report()))


def _observe(model, source, stream, times, *arguments):
    """`model` is an estimator or a `Client`."""
    times = list(times)
    return model.observe_many(stream(times, *arguments), times=times, source=source)


def _share_in_alarm(answers):
    return np.mean([bool(answer.alarm) for answer in answers])


def _teach_pumps(pump, detector):
    _observe(detector, "sound", pump, range(600), 1)
    for source in ("faulty", "accepted"):
        _observe(detector, source, pump, range(540), 2)
        assert _observe(detector, source, pump, range(540, 600), 3, 12)[-1].alarm
    detector.accept("accepted")
    _observe(detector, "accepted", pump, range(600, 1200), 4, 12)
    _observe(detector, "new", pump, range(150), 5)


def _check_pumps(pump, detector):
    report = detector.report()
    assert (report.kind, report.readings) == ("detector", 2550)
    assert (report.sources, report.sources_learning) == (4, 1)
    assert [alarm.source for alarm in report.alarms] == ["faulty"]

    assert _share_in_alarm(_observe(detector, "faulty", pump, range(600, 640), 6, 12)) == 1
    detector.accept("faulty")
    assert detector.report().alarms == []

    assert _observe(detector, "new", pump, range(150, 600), 7)[-1].ready
    for source, start, hotter in (("sound", 600, 0), ("accepted", 1200, 12), ("new", 600, 0)):
        times = range(start, start + 360)
        sound = _observe(detector, source, pump, times[:300], 8, hotter)
        assert all(answer.ready for answer in sound), source
        assert _share_in_alarm(sound) <= 0.1, source
        last = _observe(detector, source, pump, times[300:], 9, hotter + 15)[-1]
        assert last.alarm, source
        assert last.causes[0].startswith("heat"), source  # A window's feature has a suffix.


def _teach_oven(forecaster):
    _observe(forecaster, "oven", streams.oven, range(600))


def _check_oven(forecaster):
    """Repeating the present value is out by 4.7 on average."""
    before = forecaster.report()
    assert (before.kind, before.readings) == ("regressor", 600)
    answers = _observe(forecaster, "oven", streams.oven, range(600, 900))
    truths = streams.oven(range(606, 906))
    errors = [abs(a.y["heat"] - x["heat"]) for a, x in zip(answers, truths, strict=True)]
    assert np.mean(errors[:50]) < 1.5
    assert np.mean(errors[-50:]) < 1.0
    assert forecaster.report().samples >= before.samples + 250


def _teach_engines(model):
    for life in range(80, 140, 6):
        _observe(model, f"engine {life}", streams.engine, range(life + 1), life)
        model.label_event(life, source=f"engine {life}", cap=60)
    _observe(model, "running", streams.engine, range(70), 100)


def _check_engines(model):
    before = model.report()
    assert (before.samples, before.observed) == (990, 70)
    answers = _observe(model, "running", streams.engine, range(70, 101), 100)
    assert np.mean([abs(answer.y - (30 - at)) for at, answer in enumerate(answers)]) < 5
    assert model.label_event(100, source="running", cap=60) == 92
    assert model.report().samples == before.samples + 92


class Job(NamedTuple):
    """How a model that takes no labels was taught, and the check of an estimator that holds it."""

    teach: Callable
    check: Callable


def _watching(pump):
    return Job(partial(_teach_pumps, pump), partial(_check_pumps, pump))


OBSERVING = {
    "detector": _watching(streams.pump),
    "windowed_detector": _watching(partial(streams.pump, modes=1)),
    "forecaster": Job(_teach_oven, _check_oven),
    "life_left": Job(_teach_engines, _check_engines),
}
