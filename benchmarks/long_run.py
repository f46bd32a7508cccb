"""A model over millions of samples: are memory and time flat, and is a late condition kept?

python -m benchmarks.long_run flat         # From 100,000 to 1,000,000 samples.
python -m benchmarks.long_run condition    # 5000 unusual samples after 5 million.
"""

import argparse
import copy
import resource
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.streams import CLASSES, states
from streamcl import Classifier

CHUNK = 5000
STEP = 100_000
TURNS = 20
OFFSET = 8.0  # How far the unusual condition moves one feature, in its noise's standard deviations.


def teach(model: Classifier, samples: int) -> None:
    first = model.report().samples
    for seed in range(first, first + samples, CHUNK):
        model.learn_many(*states(CHUNK, seed))


def unusual(seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Known classes in each other's clusters. Only one feature tells this condition apart."""
    xs, ys = states(CHUNK, seed)
    xs[:, -1] += OFFSET
    return xs, (ys + 1) % CLASSES


def flat() -> None:
    model, copies = Classifier(), []
    print("samples", "model bytes", "probes", "peak process MB", sep="\t")
    for step in range(1, 11):
        teach(model, STEP)
        report, peak = model.report(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(report.samples, report.memory_bytes, report.probes, f"{peak:.1f}", sep="\t")
        if step in (1, 10):
            copies.append(copy.deepcopy(model))
    seconds = np.zeros(2)
    for turn in range(TURNS):  # The two take turns, so that both meet the same machine.
        xs, ys = states(CHUNK, seed=1 + turn)
        for number, each in enumerate(copies):
            start = time.process_time()
            each.learn_many(xs, ys)
            seconds[number] += time.process_time() - start
    young, old = 1e6 * seconds / (TURNS * CHUNK)
    print(f"microseconds a sample: {young:.1f} after 100,000 and {old:.1f} after 1,000,000")


def condition() -> None:
    model, (xs, ys) = Classifier(), unusual(seed=2)
    teach(model, 50 * STEP)
    model.learn_many(*unusual(seed=1))
    print("samples later", "accuracy on it", sep="\t")
    for later in (0, STEP):
        teach(model, later)
        print(later, f"{np.mean(model.predict_many(xs) == ys):.1%}", sep="\t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", choices=["flat", "condition"])
    {"flat": flat, "condition": condition}[parser.parse_args().run]()
