"""Time for each sample beside deep-river, on the same dense network and the same torch.

Our time includes rehearsal and the work of the boundaries. docs/papers.md says how to install the
peer.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.papers.methods import Settings
from benchmarks.papers.timing import TASKS, WIDTH, microseconds
from streamcl import Classifier

EVERY = ["vcl", "film", "prn"]
OURS: list[Settings] = [
    *({"snapshots": snapshots} for snapshots in (["vcl"], ["film"], ["prn"], EVERY)),
    *({"snapshots": EVERY, "rule": rule} for rule in ("bbb", "bbb-reg")),
]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.papers.speed", description=__doc__)
    parser.add_argument("peer", type=Path, help="the folder that deep-river is installed in")
    parser.add_argument("--rows", type=int, default=2000, help=f"in each of {TASKS} tasks")
    given = parser.parse_args()
    command = [sys.executable, "-m", "benchmarks.papers.peer", str(given.rows)]
    theirs = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(given.peer)})
    print(f"| Learner | Microseconds a sample |\n|---|---|\n| deep-river | {float(theirs):.0f} |")
    for settings in OURS:
        ours = microseconds(partial(Classifier, hidden=(WIDTH, WIDTH), **settings), given.rows)
        name = ", ".join(f"{option}={value!r}" for option, value in settings.items())
        print(f"| {name} | {ours:.0f} |", flush=True)


if __name__ == "__main__":
    main()
