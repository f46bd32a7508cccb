"""Learning rates with the log synced, start-up and memory: python -m benchmarks.service.throughput

The library and the service take turns on the same rows. Each figure is the median of the rounds,
and a share is the median of each round's own. CPU times include every thread of the process.
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness.service import Service
from benchmarks.service.peers import BATCH, XS, YS, cpu_s, resident_mb
from streamcl import Classifier


def batches(learner):
    for start in range(0, len(XS), BATCH):
        learner.learn_many(XS[start : start + BATCH], YS[start : start + BATCH])


def singles(client):
    for x, y in zip(XS, YS, strict=True):
        client.learn(x, y)


def us_per_sample(service, *steps):
    """By the wall clock, in this process, and in the service."""

    def clocks():
        return np.array([time.perf_counter(), time.process_time(), cpu_s(service)])

    began = clocks()
    for step in steps:
        step()
    return 1e6 * (clocks() - began) / len(XS)


def seconds_to_ready(service):
    service.stop()
    began = time.perf_counter()
    service.start()
    return time.perf_counter() - began


def main(rounds):
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        with service.client() as client:
            library = Classifier()
            cases = {
                f"`learn_many` in process, {BATCH} rows a call": [lambda: batches(library)],
                f"`Client.learn_many`, {BATCH} rows a call": [
                    lambda: batches(client),
                    client.flush,
                ],
                "`Client.learn`": [lambda: singles(client), client.flush],
                f"`learn_many` in process, {len(XS):,} rows": [lambda: library.learn_many(XS, YS)],
            }
            times = np.array(
                [
                    [us_per_sample(service, *steps) for steps in cases.values()]
                    for _ in range(rounds + 1)
                ][1:]
            )
        print("| Teaching | Samples/s | Share | Caller's CPU, us | Service's CPU, us |")
        print("|---|---|---|---|---|")
        shares = np.median(times[:, :1, 0] / times[:, :, 0], axis=0)
        for name, share, each in zip(cases, shares, np.median(times, axis=0), strict=True):
            wall, caller, served = each
            cells = f"{1e6 / wall:,.0f} | {share:.0%} | {caller:.0f} | {served:.0f}"
            print(f"| {name} | {cells} |", flush=True)
        print(f"\nResident memory with that one model: {resident_mb(service):.0f} MB")
        starts = (seconds_to_ready(service) for _ in range(min(rounds, 3)))
        print(f"Ready after {median(starts):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11, help="each takes about 3 s")
    main(parser.parse_args().rounds)
