"""What `evaluate` reports on C-MAPSS FD001, beside the error on its 100 test engines.

python -m benchmarks.accuracy.holdout DATA
"""

import argparse
import json
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness.service import STREAMCL

CAP = 125


def write(path: Path, xs: np.ndarray, engines: np.ndarray, life_left: np.ndarray) -> Path:
    """A row whose life left is NaN has no label."""
    names = [*(f"s{column}" for column in range(xs.shape[1])), "engine", "life"]
    table = np.column_stack([xs, engines, np.minimum(life_left, CAP)])
    np.savetxt(path, table, "%.8g", ",", header=",".join(names), comments="")
    return path


def evaluated(*arguments: object) -> dict:
    flags = shlex.split("--target life --source-column engine --window 30 --hop 1 --json")
    command = [*STREAMCL, "evaluate", *map(str, arguments), *flags]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def main(folder: Path) -> None:
    data = dict(np.load(folder / "signals" / "cmapss.npz"))
    engines, test_engines = data["segment"], data["segment_test"]
    life_left = np.searchsorted(engines, engines, "right") - np.arange(len(engines)) - 1
    at_last_cycle = np.full(len(test_engines), np.nan)
    at_last_cycle[np.append(np.diff(test_engines) != 0, True)] = data["life_left_test"]
    with TemporaryDirectory() as home:
        train = write(Path(home, "train.csv"), data["x"], engines, life_left)
        test = write(Path(home, "test.csv"), data["x_test"], test_engines, at_last_cycle)
        held, tested = evaluated(train, "--holdout-sources", 0.3), evaluated(train, "--test", test)
    scores = {
        "Prompt": tested["prequential"],
        "Late": tested["late"],
        "`--holdout-sources 0.3`": held,
        "The test engines' last cycles": tested,
    }
    print(f"| | {' | '.join(scores)} |\n|---|---|---|---|---|")
    for head, name in (("Error", "error"), ("RMSE", "rmse")):
        print(f"| {head} | {' | '.join(f'{score[name]:.1f}' for score in scores.values())} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds signals/cmapss.npz")
    main(parser.parse_args().data)
