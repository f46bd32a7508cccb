"""Time for each sample beside deep-river, on the same dense network and the same torch.

Our time includes rehearsal and the work of the boundaries. docs/papers.md says how to install the
peer.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import streamcl  # Its estimators load on first use, since deep-river's process cannot load them.
from benchmarks.accuracy.learners import deep_river
from benchmarks.harness.apart import call_apart
from benchmarks.papers.methods import Settings

FEATURES, CLASSES, TASKS = 24, 4, 4
WARM_UP_ROWS = 50
EVERY = ["vcl", "film", "prn"]
OURS: list[Settings] = [
    *({"snapshots": snapshots} for snapshots in (["vcl"], ["film"], ["prn"], EVERY)),
    *({"snapshots": EVERY, "rule": rule} for rule in ("bbb", "bbb-reg")),
]


def microseconds(make: Callable[[], Any], rows: int) -> float:
    """To predict and then learn one sample, with a boundary after each task's `rows`."""
    torch.set_num_threads(1)
    _seconds(make(), WARM_UP_ROWS)
    return 1e6 * _seconds(make(), rows) / (TASKS * rows)


def _seconds(model: Any, rows: int) -> float:
    tasks = [_task(rows, seed) for seed in range(TASKS)]
    start_s = time.perf_counter()
    for number, samples in enumerate(tasks, 1):
        for x, y in samples:
            model.predict_one(x)
            model.learn_one(x, y)
        if hasattr(model, "boundary"):
            model.boundary(f"task {number}")
    return time.perf_counter() - start_s


def _task(rows: int, seed: int) -> list[tuple[dict[str, float], int]]:
    random = np.random.default_rng(seed)
    ys = random.integers(CLASSES, size=rows)
    xs = random.normal(size=(CLASSES, FEATURES))[ys] + random.normal(size=(rows, FEATURES))
    names = [f"f{place}" for place in range(FEATURES)]
    samples = (dict(zip(names, x, strict=True)) for x in xs.tolist())
    return list(zip(samples, ys.tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.papers.speed", description=__doc__)
    parser.add_argument("peer", type=Path, help="the folder that deep-river is installed in")
    parser.add_argument("--rows", type=int, default=2000, help=f"in each of {TASKS} tasks")
    given = parser.parse_args()
    peer = partial(deep_river, FEATURES, CLASSES)
    theirs = call_apart(given.peer, microseconds, peer, given.rows)
    print(f"| Learner | Microseconds a sample |\n|---|---|\n| deep-river | {theirs:.0f} |")
    for settings in OURS:
        ours = microseconds(partial(streamcl.Classifier, hidden=(64, 64), **settings), given.rows)
        name = ", ".join(f"{option}={value!r}" for option, value in settings.items())
        print(f"| {name} | {ours:.0f} |", flush=True)


if __name__ == "__main__":
    main()
