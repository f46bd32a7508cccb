"""`predict` and `watch` beside the library's own calls: python -m benchmarks.answering [ROWS]

Times are CPU seconds. A command is timed from its start to its exit, with its imports.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness.service import STREAMCL
from streamcl import Classifier, Detector

FEATURES = 24


def library_s(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def command_s(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([*STREAMCL, *arguments], check=True, **quiet)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(rows=200_000):
    xs = np.random.default_rng(0).normal(size=(int(rows), FEATURES)).round(4)
    model = Classifier()
    model.learn_many(xs[:5000], xs[:5000, :4].argmax(axis=1))
    Detector().observe_many(xs[:1000])  # The kernels are loaded.
    print("| Rows | `predict_many` | `predict` | `predict --json` | `observe_many` | `watch` |")
    print("|---|---|---|---|---|---|")
    with TemporaryDirectory() as home:
        saved, file = Path(home, "model.npz"), Path(home, "rows.csv")
        model.save(saved)
        for part in (xs[:1000], xs):
            np.savetxt(file, part, "%.4f", ",")
            times = (
                library_s(model.predict_many, part),
                command_s("predict", file, "--load", saved),
                command_s("predict", file, "--load", saved, "--json"),
                library_s(Detector().observe_many, part),
                command_s("watch", file),
            )
            print(f"| {len(part):,} |", *(f"{each:.2f} |" for each in times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
