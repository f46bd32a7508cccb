"""Single calls, batches and `Client` give the same answers, for every kind of model."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcl import Classifier, Client, Detector, Regressor
from tests.support.estimators import digest

SMALL = {"hidden": [4], "memory": 64, "random_features": 32}
KINDS = {
    "classes": (Classifier, SMALL | {"label_budget": 0.2}),
    "amounts": (Regressor, SMALL | {"suspect_as_missing": True}),
    "windows": (Classifier, SMALL | {"window": 8, "hop": 3}),
    "life left": (Regressor, SMALL | {"window": 4, "hop": 1}),
    "forecaster": (Regressor, SMALL | {"forecast": ["a"], "ahead": 2}),
    "curve": (Regressor, SMALL | {"forecast": ["a"], "ahead": [1, 5], "seasons": [12]}),
    "detector": (Detector, {"normal": 40}),
    "windowed detector": (Detector, {"normal": 32, "window": 4, "hop": 2}),
}
NAMES = (f"pipeline {number}" for number in itertools.count())
COUNT, PARTS = 240, 4


def stream(seed):
    """Readings with gaps, unknown keys and a sensor's fault, at times that are partly late."""
    random, xs = np.random.default_rng(seed), []
    for step in range(COUNT):
        x = {"a": random.normal(), "b": random.normal(99 * (step > 170)), "c": random.normal()}
        x |= {"gear": str(random.choice(["low", "high"]))}
        odd = [x | {"a": None}, {}, x | {"extra": 1.0}, {"A": 1.0, "B": 2.0}, x | {"c": "text"}]
        xs.append(odd[choice] if (choice := random.integers(30)) < len(odd) and step else x)
    times = np.arange(COUNT) + 2.5 * (random.random(COUNT) < 0.1)
    first = random.integers(10, 100)
    return xs, np.r_[times[:first], times[first + 12 : 130], times[first : first + 12], times[130:]]


def label(model, kind, part):
    start, end = part * COUNT // PARTS, (part + 1) * COUNT // PARTS - 10
    if kind == "life left":
        return model.label_event(end, cap=50)
    if kind == "amounts":
        return model.label_span(start, end, float(part))
    return kind in ("classes", "windows") and model.label_span(start, end, part % 2)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), size=st.integers(2, 60))
def test_every_entry_gives_the_same_answers(shared, kind, seed, size):
    (form, options), (xs, times) = KINDS[kind], stream(seed)
    single, batched = form(**options), form(**options)
    with Client(shared.endpoint, model=next(NAMES)) as client:
        client.create(form.__name__.lower(), options)
        for part, rows in enumerate(np.split(np.arange(COUNT), PARTS)):
            for at in (rows[start : start + size] for start in range(0, len(rows), size)):
                some, when = [xs[row] for row in at], times[at].tolist()
                expected = [*map(single.observe_one, some, when)]
                assert batched.observe_many(some, when) == expected
                assert client.observe_many(some, times=when, detail=True) == expected
            assert (
                label(single, kind, part) == label(batched, kind, part) == label(client, kind, part)
            )
            assert digest(single) == digest(batched)
            for x in some:
                answer = single.assess_one(x)
                assert client.predict(x, detail=True) == answer
                assert client.predict_many([x], detail=True) == [answer]
                if form is not Detector and single.report().samples:
                    check_the_short_forms(single, x, answer)


def check_the_short_forms(model, x, answer):
    (many,) = model.predict_many([x])
    assert model.predict_one(x) == answer.y
    if isinstance(model, Classifier):
        assert (many, model.predict_proba_one(x)) == (answer.y, answer.probabilities)
    else:
        y = answer.y["a"] if isinstance(answer.y, dict) else answer.y
        np.testing.assert_equal(
            np.squeeze(many), np.full_like(np.squeeze(many), np.nan) if y is None else y
        )
