"""Windows, forecasts and life left on real data: python -m benchmarks.accuracy.sensor_jobs DATA JOB

DATA is the folder that holds series/, signals/ and streams/.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from river.time_series import HoltWinters

from benchmarks.accuracy.data import print_table
from streamcl import Classifier, Regressor

FORECAST_ROWS, WARM_ROWS = 10_000, 500
LEADS, WARM_HOURS = np.arange(1, 25), 28 * 24
# Holt-Winters gets the best of these seasons and level rates for each series, with hindsight.
PEER_SETTINGS = [(season, alpha) for season in (24, 168) for alpha in (0.01, 0.05, 0.2)]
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


def holt_winters(ys: Any, season: int, alpha: float) -> Any:
    """These are the curves of river's Holt-Winters, for a series with no gaps."""
    model, forecasts = HoltWinters(alpha=alpha, beta=0.002, gamma=0.2, seasonality=season), []
    for hour, y in enumerate(ys.tolist()):
        model.learn_one(y)
        forecasts.append(model.forecast(len(LEADS)) if hour >= WARM_HOURS else [y] * len(LEADS))
    return np.array(forecasts)


def curve_row(data: Any, is_known: bool = False, absent: float = 0.0) -> list[str]:
    """The next 24 hours, after the fourth week. Errors are over the best naive forecast's."""
    hours = ((data["time"] - data["time"][0]) / 3600).round().astype(int)
    truths = np.full(hours[-1] + 25, np.nan)
    truths[hours] = data["y"]
    latest = np.searchsorted(hours, np.arange(len(truths)), "right") - 1
    inputs = [dict(enumerate(x)) for x in data["x"].tolist()] if is_known else [{}] * len(hours)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(hours)) >= absent)
    xs, at = [{"y": data["y"][row], **inputs[row]} for row in rows], hours[rows, None] + LEADS
    futures = [[inputs[row] for row in each] for each in latest[at]] if is_known else None
    model, start = Regressor(forecast="y", ahead=LEADS), time.thread_time()
    answers = model.observe_many(xs, data["time"][rows], futures=futures)
    ours_s, start, held = time.thread_time() - start, time.thread_time(), data["y"][latest]
    peers = [holt_winters(held, *each)[hours[rows]] for each in PEER_SETTINGS]
    peer_s = (time.thread_time() - start) / len(PEER_SETTINGS)
    first = np.searchsorted(hours[rows], WARM_HOURS)
    y, lower, upper = (
        np.array([getattr(a, part)["y"] for a in answers[first:]])
        for part in ("y", "lower", "upper")
    )
    at, truth = at[first:], truths[at[first:]]
    guesses = [y], [each[first:] for each in peers], [held[at - lag] for lag in (LEADS, 24, 168)]
    errors = [min(np.nanmean(abs(guess - truth)) for guess in kind) for kind in guesses]
    covered = ((lower <= truth) & (truth <= upper)).sum(axis=0) / np.isfinite(truth).sum(axis=0)
    return [
        *(f"{error / errors[2]:.2f}" for error in errors[:2]),
        f"{covered[0]:.1%}, {covered[-1]:.1%}",
        f"{1e6 * ours_s / len(rows):.0f}, {1e6 * peer_s / len(held):.0f}",
    ]


def curves(folder: Path) -> None:
    series = {path.stem: dict(np.load(path)) for path in sorted(folder.glob("series/*.npz"))}
    rows = [[name, *curve_row(data)] for name, data in series.items()]
    rows.append(["bike, with its weather known", *curve_row(series["bike"], is_known=True)])
    rows += [[f"{name}, a tenth absent", *curve_row(d, absent=0.1)] for name, d in series.items()]
    heads = "streamcl", "Holt-Winters", "Coverage, first and last lead", "µs a reading, each"
    print_table(["Series", *heads], rows)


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
    jobs = {job.__name__: job for job in (windows, forecasts, curves, life)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    arguments = parser.parse_args()
    for name in arguments.jobs:
        jobs[name](arguments.data)


if __name__ == "__main__":
    main()
