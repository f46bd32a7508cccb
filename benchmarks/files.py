"""Feeding CSV beside learning in process, and a long file's memory: python -m benchmarks.files

The command's time runs from its start to its exit, and the service syncs its journal. Each rate is
the median of rounds in which the two take turns.
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.harness.service import STREAMCL, Service
from benchmarks.harness.streams import csv_text
from benchmarks.service.peers import XS, YS
from streamcl import Classifier

REPEATS, ROUNDS = (4, 40), 3
# A child's peak counts its parent's memory at the fork, so a small parent starts the command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def seconds_and_mb(*arguments):
    began = time.perf_counter()
    peak_mb = subprocess.check_output([sys.executable, "-c", METER, *STREAMCL, *arguments])
    return time.perf_counter() - began, float(peak_mb)


def learning_s(repeats):
    model, began = Classifier(), time.perf_counter()
    for _ in range(repeats):
        model.learn_many(XS, YS)
    return time.perf_counter() - began


def main():
    header, _, body = csv_text(XS, YS).partition("\n")
    print("| Rows | `feed`, rows/s | `learn_many`, rows/s | Share | `feed`, MB | `evaluate`, MB |")
    print("|---|---|---|---|---|---|")
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        for repeats in REPEATS:
            file, rows = Path(home, "log.csv"), repeats * len(XS)
            file.write_text(f"{header}\n{body * repeats}")
            feed = "feed", file, "--target", "y", "--connect", service.endpoint, "--model"
            rounds = [
                (*seconds_and_mb(*feed, f"{rows}-{turn}"), learning_s(repeats))
                for turn in range(ROUNDS)
            ]
            fed_s, fed_mb, learned_s = map(median, zip(*rounds, strict=True))
            _, evaluated_mb = seconds_and_mb("evaluate", file, "--target", "y")
            rates = f"{rows / fed_s:,.0f} | {rows / learned_s:,.0f} | {learned_s / fed_s:.0%}"
            print(f"| {rows:,} | {rates} | {fed_mb:.0f} | {evaluated_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
