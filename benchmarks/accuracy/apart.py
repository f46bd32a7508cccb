"""Scores deep-river in a process of its own, because it needs an older river."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.accuracy.data import read
from benchmarks.accuracy.learners import CLASSIFIERS
from benchmarks.accuracy.protocol import Scores, scored

PEER = "deep-river"


def scored_apart(packages: Path, folder: Path, name: str) -> Scores:
    command = [sys.executable, "-m", __name__, folder, name]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(packages)})
    return Scores(*json.loads(output))


if __name__ == "__main__":
    stream = read(Path(sys.argv[1]), sys.argv[2])
    print(json.dumps(scored(CLASSIFIERS[PEER](stream, 0), stream)))
