"""Probabilities and intervals mean what they say, also under drift."""

import numpy as np
import pytest

from benchmarks.harness.streams import regions, states, surface
from streamcl import Classifier, Regressor
from streamcl.measures.prequential import calibration_error
from streamcl.model import Options, new_model
from tests.support.estimators import SGD, fitted

LENGTH = 4000
PHASE = np.arange(LENGTH) // 1000


def relabelled():
    xs, ys = states(LENGTH, gap=2)
    return xs, (ys + PHASE) % 4


def test_the_calibration_error_is_the_textbooks():
    random = np.random.default_rng(0)
    confidences, hits = random.random(500), (random.random(500) < 0.6) * 1.0
    confidences[0] = 1
    bins = np.digitize(confidences, np.linspace(0, 1, 16)[1:-1])
    gaps = [abs(np.mean((hits - confidences)[bins == b])) * np.mean(bins == b) for b in range(15)]
    assert calibration_error(confidences, hits) == pytest.approx(sum(gaps))


@pytest.mark.parametrize(
    "stream",
    [states(LENGTH, gap=1), states(LENGTH, gap=4), regions(LENGTH, rho=0.95), relabelled()],
    ids=["hard", "easy", "wandering", "relabelled"],
)
def test_probabilities_are_calibrated(stream):
    model, confidences, hits = Classifier(), [], []
    for x, y in zip(*stream, strict=True):
        if answer := model.predict_proba_one(x):
            confidences.append(max(answer.values()))
            hits.append(max(answer, key=answer.get) == y)
        model.learn_one(x, y)
    confidences, hits = np.array(confidences), np.array(hits, float)
    assert calibration_error(confidences, hits) < 0.05
    recent = calibration_error(confidences[-1000:], hits[-1000:])
    assert model.report().calibration_error == pytest.approx(recent)


DRIFTS = {
    "none": lambda ys, noise: ys,
    "the level jumps": lambda ys, noise: ys + 20 * PHASE,
    "the sign flips": lambda ys, noise: ys * (-1) ** PHASE,
    "the noise grows": lambda ys, noise: ys + noise * PHASE,
    "the noise has heavy tails": lambda ys, noise: ys + noise**3,
}


@pytest.mark.parametrize(
    ("drift", "delay"), [*((name, 1) for name in DRIFTS), ("the sign flips", 100)]
)
def test_intervals_cover_90_percent_of_what_was_served(drift, delay):
    (xs, ys), model, inside = surface(LENGTH), new_model("regressor", Options.parse({})), []
    ys = DRIFTS[drift](ys, np.random.default_rng(1).normal(size=LENGTH))
    for start in range(0, LENGTH, delay):
        truth = ys[start : start + delay]
        if delay == 1 and start % 4:  # Looking at every answer would make the test slow.
            model.learn_one(xs[start], truth[0])
            continue
        answers, tickets = zip(
            *model.serve_many(xs[start : start + delay], detail=True), strict=True
        )
        pairs = zip(answers, truth, strict=True)
        inside += [answer.lower <= y <= answer.upper for answer, y in pairs if answer.ready]
        model.learn_served(tickets, truth)
    assert 0.87 <= np.mean(inside) <= 0.93
    assert 0.85 <= model.report().interval_coverage <= 0.95


@pytest.mark.parametrize(("kind", "stream"), [(Classifier, states), (Regressor, surface)])
def test_uncertainty_falls_with_evidence_and_sgd_has_none(kind, stream):
    model, xs, levels = kind(), stream(20, seed=1)[0], []
    for length in (50, 3000):
        model.learn_many(*stream(length))
        levels.append(np.mean([model.assess_one(x).uncertainty for x in xs]))
    assert levels[0] > levels[1] > 0
    assert fitted(*stream(50), **SGD).assess_one(xs[0]).uncertainty is None
