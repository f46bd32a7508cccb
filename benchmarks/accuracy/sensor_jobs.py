"""Windows, forecasts and life left on real data: python -m benchmarks.accuracy.sensor_jobs DATA JOB

DATA is the folder that holds signals/ and streams/.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.accuracy.data import print_table
from streamcl import Classifier, Regressor

FORECAST_ROWS, WARM_ROWS = 10_000, 500
CAP = 125


class Recording(NamedTuple):
    xs: Any
    label: int
    segment: int
    round: int


def recordings(path: Path) -> Iterator[Recording]:
    data = dict(np.load(path))
    keys = np.column_stack([data["y"], data["segment"], data.get("round", data["y"] * 0)])
    starts = np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1)) + 1
    for xs, key in zip(np.split(data["x"], starts), keys[[0, *starts]].tolist(), strict=True):
        yield Recording(xs.astype(float), *key)


def accuracy(marked: list[tuple[Recording, bool]], **options: Any) -> float:
    """Over each window of the recordings that are marked as unseen, after learning the others."""
    model, hits = Classifier(**options), []
    for each, is_unseen in sorted(marked, key=lambda pair: pair[1]):
        if is_unseen:
            answers = model.predict_many(each.xs, source="unseen")
            hits += [y == each.label for y in answers[model.window - 1 :: model.hop]]
        else:
            model.learn_many(each.xs, [each.label] * len(each.xs))
    return 100 * float(np.mean(hits))


def windows(folder: Path) -> None:
    bearings, arms, terrains = (
        list(recordings(folder / "signals" / f"{name}.npz")) for name in ("cwru", "myo", "borealtc")
    )
    by_load = [(each, each.segment > 0) for each in bearings]
    by_round = [
        [(each, each.round > 0) for each in own] for _, own in groupby(arms, lambda r: r.segment)
    ]
    by_run, runs = [], Counter[int]()
    for each in terrains:
        runs[each.label] += 1
        by_run.append((each, runs[each.label] % 4 == 0))
    rows = []
    for features in ("full", "basic"):
        scores = (
            accuracy(by_load, window=1024, hop=512, window_features=features),
            np.mean([accuracy(m, window=52, hop=10, window_features=features) for m in by_round]),
            accuracy(by_run, window=170, hop=85, window_features=features),
        )
        rows.append([features, *(f"{score:.1f}" for score in scores)])
    print_table(["Features", "cwru", "myo", "borealtc"], rows)


def forecast_row(target: Any, others: Any, ahead: int) -> list[str]:
    xs = np.column_stack([target, others])[:FORECAST_ROWS].astype(float)
    xs = xs[~np.isnan(xs).any(axis=1)]
    answers = Regressor(forecast="0", ahead=ahead).observe_many(xs)[WARM_ROWS:-ahead]
    y, lower, upper = np.array([[a.y["0"], a.lower["0"], a.upper["0"]] for a in answers]).T
    now, then = xs[WARM_ROWS:-ahead, 0], xs[WARM_ROWS + ahead :, 0]
    ratio, coverage = abs(y - then).sum() / abs(now - then).sum(), (lower <= then) & (then <= upper)
    return [str(ahead), f"{ratio:.2f}", f"{coverage.mean():.1%}"]


def forecasts(folder: Path) -> None:
    air, turbine, arm = (
        np.load(folder / "streams" / f"{name}.npz") for name in ("airquality", "turbine", "schunk")
    )
    walks = np.random.default_rng(0).normal(size=(5000, 4)).cumsum(axis=0)
    cases = {
        "airquality": (air["y"], air["x"], 6),
        "turbine": (turbine["y"][:, 0], turbine["x"], 6),
        "schunk": (arm["y"][:, 1], arm["x"][:, :12], 25),
        "A random walk": (walks[:, 0], walks[:, 1:], 6),
    }
    rows = [[name, *forecast_row(*case)] for name, case in cases.items()]
    print_table(["Stream", "Ahead", "Error over persistence's", "Coverage"], rows)


def life(folder: Path) -> None:
    data, model = dict(np.load(folder / "signals" / "cmapss.npz")), Regressor(window=30, hop=1)
    for engine in np.unique(data["segment"]):
        xs = data["x"][data["segment"] == engine]
        model.observe_many(xs, xs[:, 0], source=f"failed {engine}")
        model.label_event(xs[-1, 0], source=f"failed {engine}", cap=CAP)
    answers = []
    for engine in np.unique(data["segment_test"]):
        xs = data["x_test"][data["segment_test"] == engine]
        answers.append(model.observe_many(xs, xs[:, 0], source=f"running {engine}")[-1])
    y, lower, upper = np.array([[a.y, a.lower, a.upper] for a in answers]).T
    left = data["life_left_test"].clip(max=CAP)
    rmse, coverage = np.sqrt(np.mean((y - left) ** 2)), np.mean((lower <= left) & (left <= upper))
    row = [f"{rmse:.1f}", f"{coverage:.0%}", f"{np.mean(upper - lower):.0f}"]
    print_table(["RMSE", "Coverage", "Mean width"], [row])


def main() -> None:
    jobs = {job.__name__: job for job in (windows, forecasts, life)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    arguments = parser.parse_args()
    for name in arguments.jobs:
        jobs[name](arguments.data)


if __name__ == "__main__":
    main()
