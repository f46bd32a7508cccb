"""A 1 kHz loop that asks and teaches, with a deadline of 1 ms: python -m benchmarks.service.control

The service checkpoints each second, and is paused for the middle third of the run.
"""

import argparse
import os
import signal
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.harness.service import Service
from benchmarks.service.latency import CONFIG
from benchmarks.service.peers import XS, YS, paced

RATE, DEADLINE_S = 1000, 0.001


def step(asking, teaching, row):
    """The microseconds of a prediction and of a sample, and whether each succeeded."""
    began = perf_counter()
    try:
        is_answered = asking.predict(XS[row]).ready
    except TimeoutError:
        is_answered = False
    asked = perf_counter()
    is_taken = teaching.try_learn(XS[row], YS[row])
    return 1e6 * (asked - began), 1e6 * (perf_counter() - asked), is_answered, is_taken


def main(seconds):
    with TemporaryDirectory() as home, Service(Path(home), config=CONFIG) as service:
        with service.client() as teacher:
            teacher.learn_many(XS, YS)
        print(
            "| Service | `predict`, us | `try_learn`, us | Answered | Taken |\n" + "|---" * 5 + "|"
        )
        phases = {"running": signal.SIGCONT, "paused": signal.SIGSTOP, "resumed": signal.SIGCONT}
        expected = len(XS)
        with service.client(timeout_s=DEADLINE_S) as asking, service.client() as teaching:
            for name, sent in phases.items():
                os.kill(service.process.pid, sent)
                rows = paced(range(RATE * seconds), RATE)
                steps = np.array([step(asking, teaching, row % len(XS)) for row in rows])
                times = np.percentile(steps[:, :2], [50, 99.9, 100], axis=0).T
                cells = [" / ".join(f"{time:.0f}" for time in each) for each in times]
                cells += [f"{share:.1%}" for share in steps[:, 2:].mean(axis=0)]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)
                expected += int(steps[:, 3].sum())
        assert service.ask({"op": "status"})["samples"] == expected
    print("\nTimes are the median / the 99.9th percentile / the worst.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10, help="of each of the three phases")
    main(parser.parse_args().seconds)
