"""MNIST in one pass, with one head and no boundaries: python -m benchmarks.accuracy.mnist DATA

DATA/images/mnist.npz holds x_train, y_train, x_test and y_test.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamcl import Classifier

Images = tuple[NDArray[np.float32], NDArray[np.int64]]
Task = Callable[[Images], Images]

VALIDATION_ROWS = 5000
BATCH_ROWS = 5000
NETWORK = {"random_features": 0}
PIXELS = NETWORK | {"hidden": (100, 100), "scale": False, "probe_share": 0, "correction": False}
NOTHING_STORED = {"memory": 0, "scale": False, "probe_share": 0}
LONG_TASKS = PIXELS | {"pull": 0, "horizon": 10**9}
UNREHEARSED = LONG_TASKS | {"memory": 0, "rule": "bayes", "rate": 0.04, "gain": 0.5}
# The benchmark, its permutations (0 splits the classes), samples for each, and the options.
CASES = {
    "step-reg": (5, 30_000, NETWORK | {"memory": 0}),
    "step-sgd": (5, 30_000, {"memory": 0, "rule": "sgd"}),
    "step-reg-memory": (5, 30_000, NETWORK),
    "step-sgd-memory": (5, 30_000, {"rule": "sgd"}),
    "permuted-memory": (10, 60_000, LONG_TASKS | {"rehearsals": 1}),
    "permuted": (10, 60_000, UNREHEARSED),
    "split": (0, 60_000, PIXELS | {"rehearsals": 8, "rate": 0.05, "smoothing": 0}),
    "split-linear": (0, 60_000, NOTHING_STORED | {"random_features": 2048, "correction": False}),
    "permuted-linear": (10, 60_000, UNREHEARSED | {"hidden": (400, 400), "random_features": 512}),
    "hundred": (100, 3000, PIXELS | {"rehearsals": 1, "pull": 2e-4}),
    "hundred-defaults": (100, 3000, PIXELS),
}


def read(folder: Path, validate: bool) -> tuple[Images, Images]:
    data = np.load(folder / "images" / "mnist.npz")
    train, test = (
        (data[f"x_{part}"].reshape(-1, 784) / np.float32(255), data[f"y_{part}"].astype(int))
        for part in ("train", "test")
    )
    if validate:
        (x, y), cut = train, -VALIDATION_ROWS
        return (x[:cut], y[:cut]), (x[cut:], y[cut:])
    return train, test


def tasks_of(permutations: int, random: np.random.Generator) -> Iterator[Task]:
    for _ in range(permutations):
        order = random.permutation(784)
        yield lambda images, order=order: (images[0][:, order], images[1])
    for pair in range(0 if permutations else 5):
        yield lambda images, pair=pair: tuple(part[images[1] // 2 == pair] for part in images)


def accuracy(model: Classifier, images: Images) -> float:
    return 100 * float(np.mean(model.predict_many(images[0]) == images[1]))


def run(case: str, seed: int, train: Images, test: Images, changes: dict) -> list[float]:
    """The mean accuracy at the end, and the first and the last task's just after it was learned."""
    permutations, samples, options = CASES[case]
    random, model = np.random.default_rng(seed), Classifier(seed=seed, **options | changes)
    tasks, fresh = list(tasks_of(permutations, random)), []
    for task in tasks:
        rows = random.permutation(len(train[1]))[:samples]
        for first in range(0, len(rows), BATCH_ROWS):
            model.learn_many(*task(tuple(part[rows[first : first + BATCH_ROWS]] for part in train)))
        if task in (tasks[0], tasks[-1]):
            fresh.append(accuracy(model, task(test)))
    return [float(np.mean([accuracy(model, task(test)) for task in tasks[-10:]])), *fresh]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validate", action="store_true", help="score on held-out training rows")
    parser.add_argument("--options", type=json.loads, nargs="+", default=[{}], help="as JSON")
    arguments = parser.parse_args()
    train, test = read(arguments.data, arguments.validate)
    print("| Case | Last ten tasks, at the end | First task, fresh | Last task, fresh |")
    print("|---|---|---|---|")
    for case in arguments.cases:
        for changes in arguments.options:
            runs = np.array([run(case, s, train, test, changes) for s in range(arguments.seeds)])
            cells = (f"{column.mean():.2f} ± {column.std():.2f}" for column in runs.T)
            print(f"| {case} {changes or ''}| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
