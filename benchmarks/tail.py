"""The slowest steps of a long run, each a prediction and an update: python -m benchmarks.tail

A step's time is the least in a few identical runs, since the machine's own pauses do not repeat.
"""

import argparse
from time import thread_time

import numpy as np

from benchmarks.accuracy.data import print_table
from benchmarks.harness.streams import states
from streamcl import Classifier

NAMES = [f"f{column}" for column in range(24)]
YOUNG = 10_000  # Samples, within which a model is fitted again at each doubling.


def microseconds(count):
    (xs, ys), model, times = states(count), Classifier(), np.empty(count)
    mixing = np.random.default_rng(0).normal(size=(xs.shape[1], len(NAMES)))
    for step, (row, y) in enumerate(zip(xs @ mixing, ys.tolist(), strict=True)):
        x = dict(zip(NAMES, row.tolist(), strict=True))
        began = thread_time()
        model.predict_one(x)
        model.learn_one(x, y)
        times[step] = thread_time() - began
    return 1e6 * times


def main(count, runs):
    times, rows = np.min([microseconds(count) for _ in range(runs)], axis=0), []
    for first, last in ((0, YOUNG), (YOUNG, count)):
        part = times[first:last]
        figures = part.mean(), *np.percentile(part, [50, 99, 99.9, 100])
        cells = [f"{figure:.0f}" for figure in figures]
        rows.append([f"{first:,} to {last:,}", *cells, f"{first + part.argmax():,}"])
    print_table(["µs, for samples", "Mean", "Median", "99%", "99.9%", "Worst", "At"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    main(arguments.samples, arguments.runs)
