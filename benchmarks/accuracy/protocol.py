"""How one learner is scored on one stream. docs/benchmarks.md explains the figures."""

from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from benchmarks.accuracy.data import Stream
from benchmarks.accuracy.learners import CLASSIFIERS, REGRESSORS

HIDDEN_SHARE = 0.1
LABEL_DELAY = 100
LATE_EVERY = 3
UNTIMED = 10  # The first samples, on which some learners set themselves up.


class Scores(NamedTuple):
    now: float
    late: float
    kept: float
    microseconds: float


def merit(stream: Stream, answers: list[Any], rows: list[int]) -> float:
    """Accuracy in percent, or the mean absolute error."""
    truths = np.array(stream.ys)[rows]
    if stream.classes:
        return 100 * float(np.mean(np.array(answers, object) == truths))
    return float(abs(np.nan_to_num(np.array(answers, float)) - truths).mean())


def scored(learner: Any, stream: Stream) -> Scores:
    hidden = np.random.default_rng(0).random(len(stream.xs)) < HIDDEN_SHARE
    taught, withheld = np.flatnonzero(~hidden).tolist(), np.flatnonzero(hidden).tolist()
    ahead = dict(zip(taught[::LATE_EVERY], taught[LABEL_DELAY::LATE_EVERY], strict=False))
    at_once, in_advance, durations = [], [], []
    for row in taught:
        if row in ahead:
            in_advance.append(learner.predict_one(stream.xs[ahead[row]]))
        x, y, began = stream.xs[row], stream.ys[row], perf_counter()
        at_once.append(learner.predict_one(x))
        learner.learn_one(x, y)
        durations.append(perf_counter() - began)
    afterwards = [learner.predict_one(stream.xs[row]) for row in withheld]
    return Scores(
        merit(stream, at_once, taught),
        merit(stream, in_advance, [*ahead.values()]),
        merit(stream, afterwards, withheld),
        1e6 * float(np.mean(durations[UNTIMED:])),
    )


def scored_by_name(learner: str, stream: Stream, seed: int = 0) -> Scores:
    make = (CLASSIFIERS if stream.classes else REGRESSORS)[learner]
    return scored(make(stream, seed), stream)
