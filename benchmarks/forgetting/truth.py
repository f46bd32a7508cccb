"""The live figures beside the real ACC and BWT, on Permuted MNIST with no boundaries.

python -m benchmarks.forgetting.truth DATA      # DATA/images/mnist.npz
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl import Classifier

LEARNERS = {"default": {}, "sgd, no memory": {"rule": "sgd", "memory": 0}}
TASKS = 10
PARTS = 10  # Each task is tested after each of this many parts.
PART_TEST_ROWS = 1000
COLUMNS = ("retained", "ACC", "live BWT", "BWT", "BWT, by part", "forgetting", "worst drop")


def run(
    images: dict[str, NDArray[Any]], options: dict[str, Any], seed: int, task_samples: int
) -> tuple[float, ...]:
    """The column "BWT, by part" is the real figure under the live one's definition.

    The papers compare the final accuracy with that at the end of each task but the last. With no
    boundaries, the references are taken all through every task, while it is still being learned.
    """
    random, model = np.random.default_rng(seed), Classifier(seed=seed, **options)
    train, test = (images[name].reshape(-1, 784) for name in ("x_train", "x_test"))

    def accuracy(order: NDArray[Any], rows: NDArray[Any] | slice = slice(None)) -> float:
        return np.mean(model.predict_many(test[rows][:, order] / 255) == images["y_test"][rows])

    orders, at_end, midway = [random.permutation(784) for _ in range(TASKS)], [], []
    for order in orders:
        halves = np.array_split(random.permutation(len(train))[:task_samples], 2 * PARTS)
        for number, rows in enumerate(halves):
            model.learn_many(train[rows][:, order] / 255, images["y_train"][rows])
            if number % 2 == 0:
                midway.append(accuracy(order, random.permutation(len(test))[:PART_TEST_ROWS]))
        at_end.append(accuracy(order))
    final, report = np.array([accuracy(order) for order in orders]), model.report()
    changes = (final - at_end)[:-1]
    transfers = report.backward_transfer, changes.mean(), final.mean() - np.mean(midway)
    return report.retained_accuracy, final.mean(), *transfers, report.forgetting, -changes.min()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--task-samples", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    images = dict(np.load(arguments.data / "images" / "mnist.npz"))
    print("learner", "seed", *COLUMNS, sep="\t")
    for name, options in LEARNERS.items():
        for seed in range(arguments.seeds):
            figures = run(images, options, seed, arguments.task_samples)
            print(name, seed, *(f"{100 * each:.1f}" for each in figures), sep="\t", flush=True)


if __name__ == "__main__":
    main()
