"""In how many seeded runs the forgetting and collapse alerts, and drift and novelty events, come.

python -m benchmarks.forgetting.alerts DATA      # DATA/streams/insects.npz
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.forgetting.runs import parsed_arguments
from benchmarks.harness.streams import joined, new_classes, regions, states, surface
from streamcl import Classifier, Regressor
from streamcl.results import COLLAPSE_ALERT, FORGETTING_ALERT

LOOK_SAMPLES = 500  # Between reports.
SAMPLES = 20_000
SGD = {"rule": "sgd", "memory": 0}

Rows = tuple[NDArray[Any], NDArray[Any]]
"""Inputs, and their labels."""


def scenarios(data: Path) -> dict[str, tuple[Callable[[int], Rows], dict[str, Any]]]:
    """Name -> (the stream for a seed, the learner's options)."""
    insects = dict(np.load(data / "streams" / "insects.npz"))

    def shuffled(seed: int) -> Rows:
        order = np.random.default_rng(seed).permutation(len(insects["y"]))[:SAMPLES]
        return insects["x"][order], insects["y"][order]

    def split(seed: int) -> Rows:
        xs, ys = shuffled(seed)
        return joined(*((xs[rows][:3000], ys[rows][:3000]) for rows in (ys < 3, ys >= 3)))

    def relabelled(seed: int) -> Rows:
        xs, ys = states(4000, seed)
        return xs, (ys + (np.arange(4000) >= 3000)) % 4

    def moved(seed: int) -> Rows:
        xs, ys = states(4000, seed)
        xs[3000:, :2] += 8
        return xs, ys

    def rare(seed: int) -> Rows:
        return joined(states(120, seed, classes=(0, 1)), states(SAMPLES, seed, classes=(0,)))

    def stays_rare(seed: int) -> Rows:
        xs, ys = states(SAMPLES, seed, classes=(0,))
        xs[::200, 1], ys[::200] = xs[::200, 1] + 3, 1
        return xs, ys

    return {
        "stationary: a class of 1 in 200": (stays_rare, {}),
        "stationary: insects, shuffled": (shuffled, {}),
        "stationary: clusters, shuffled": (lambda s: states(SAMPLES, s), {}),
        "stationary: clusters, shuffled, sgd": (lambda s: states(SAMPLES, s), SGD),
        "stationary: wandering inputs": (lambda s: regions(SAMPLES, s, rho=0.99), {}),
        "stationary: wandering inputs, regression": (lambda s: surface(SAMPLES, s, rho=0.99), {}),
        "stationary: lasting states": (lambda s: states(SAMPLES, s, 0.99, 200), {}),
        "stationary: lasting states, overlapping": (
            lambda s: states(3 * SAMPLES, s, 0.99, 200, gap=1),
            {},
        ),
        "new classes: insects, sgd": (split, SGD),
        "new classes: clusters, sgd": (lambda s: new_classes(2000, 2000, s), SGD),
        "new classes: after 1000 samples, sgd": (lambda s: new_classes(1000, 1000, s), SGD),
        "new classes: lasting states, sgd": (
            lambda s: new_classes(4000, 4000, s, rho=0.95, dwell=50),
            SGD,
        ),
        "new classes: insects": (split, {}),
        "a rare class stops: sgd": (rare, SGD),
        "a rare class stops": (rare, {}),
        "labels change: clusters": (relabelled, {}),
        "two inputs jump: clusters": (moved, {}),
    }


def run(
    xs: NDArray[Any], ys: NDArray[Any], options: dict[str, Any], seed: int
) -> tuple[float, bool, bool, bool]:
    """The highest forgetting that a report showed, and whether each other warning came."""
    model, highest = (Regressor if ys.dtype.kind == "f" else Classifier)(seed=seed, **options), 0
    has_collapsed = False
    for at in range(0, len(ys), LOOK_SAMPLES):
        model.learn_many(xs[at : at + LOOK_SAMPLES], ys[at : at + LOOK_SAMPLES])
        report = model.report()
        highest = max(highest, report.forgetting or 0)
        has_collapsed |= (report.collapse or 0) > COLLAPSE_ALERT
    return highest, has_collapsed, report.drift_events > 0, report.novelty_events > 0


def main() -> None:
    arguments = parsed_arguments(__doc__)
    print(
        "stream", "alert", "lowest peak", "highest peak", "collapse", "drift", "novelty", sep="\t"
    )
    for name, (stream, options) in scenarios(arguments.data).items():
        if arguments.only in name:
            runs = [run(*stream(seed), options, seed) for seed in arguments.seeds]
            peaks, *others = np.array(runs).T
            cells = (peaks > FORGETTING_ALERT).sum(), f"{peaks.min():.2f}", f"{peaks.max():.2f}"
            print(name, *cells, *(int(each.sum()) for each in others), sep="\t", flush=True)


if __name__ == "__main__":
    main()
