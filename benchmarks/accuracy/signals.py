"""Scarce labels, failing sensors and normal running: python -m benchmarks.accuracy.signals DATA"""

from copy import deepcopy
from typing import Any

import numpy as np

from benchmarks.accuracy.data import CLASSIFIED, REGRESSED, Stream, parser_for, print_table, read
from benchmarks.accuracy.learners import CLASSIFIERS, ours
from benchmarks.accuracy.protocol import merit
from streamcl import Regressor

LABELLED_SHARE = 0.05
FAULTS_AT = (1000, 2500, 4000)  # Readings.
PATIENCE = 200


def scarce_accuracy(learner: Any, stream: Stream) -> float:
    labelled, answers = np.random.default_rng(0).random(len(stream.xs)) < LABELLED_SHARE, []
    for x, y, has_label in zip(stream.xs, stream.ys, labelled, strict=True):
        answers.append(learner.predict_one(x))
        if has_label:
            learner.learn_one(x, y)
    return merit(stream, answers, list(range(len(answers))))


def readings_until_named(model: Regressor, xs: list[dict], sensor: str, value: float) -> int:
    """One more than PATIENCE if the sensor is not named in time."""
    named = (sensor in model.observe_one(x | {sensor: value}).suspect for x in xs[:PATIENCE])
    return next((count for count, is_named in enumerate(named, 1) if is_named), PATIENCE + 1)


def health_row(stream: Stream) -> list[str]:
    model, waits, falsely, novelties, latest = Regressor(observed_max=0), [], [], [], {}
    for row, x in enumerate(stream.xs):
        for sensor in x if row in FAULTS_AT else ():
            for value in (latest[sensor], 0.0):
                waits.append(readings_until_named(deepcopy(model), stream.xs[row:], sensor, value))
        answer = model.observe_one(x)
        present = {name: value for name, value in x.items() if not np.isnan(value)}
        latest |= present
        falsely.append(any(name in present for name in answer.suspect))
        novelties.append(answer.novelty or 0)
    in_time = f"{np.sum(np.array(waits) <= PATIENCE)} of {len(waits)}"
    novel = f"{np.mean(np.array(novelties) > 0.99):.1%}"
    return [in_time, f"{np.median(waits):.0f}", str(max(waits)), f"{np.mean(falsely):.2%}", novel]


def main() -> None:
    folder = parser_for(__doc__).parse_args().data
    header = ["Stream", "Faults named", "Median wait", "Longest", "Falsely named", "Novelty > 0.99"]
    print_table(header, [[name, *health_row(read(folder, name, gaps=True))] for name in REGRESSED])
    streams, rows = [read(folder, name) for name in CLASSIFIED], []
    makers = {"streamcl": ours(), "`scarce=0`": ours(scarce=0)}
    for learner, make in (makers | {"adaptive-forest": CLASSIFIERS["adaptive-forest"]}).items():
        scores = [scarce_accuracy(make(stream, 0), stream) for stream in streams]
        rows.append([learner, *(f"{value:.1f}" for value in (*scores, np.mean(scores)))])
    print_table(["Learner", *CLASSIFIED, "Mean"], rows)


if __name__ == "__main__":
    main()
