"""The stream and the stopwatch that speed.py and peer.py share."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

FEATURES, WIDTH, CLASSES, TASKS = 24, 64, 4, 4
WARM_UP_ROWS = 50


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
