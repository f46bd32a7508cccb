"""Whether a spell of wrong labels raises the alert, and whether the best snapshot undoes it.

python -m benchmarks.forgetting.spoiling DATA      # DATA/streams/{wall,gas,insects}.npz

Each run teaches a stream to the service's core, and then some of its rows again with wrong labels.
A seeded tenth of the stream is never taught, and is the test set.
"""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from benchmarks.forgetting.runs import parsed_arguments
from benchmarks.harness.rig import Rig
from streamcl.client import SnapshotInfo, best_snapshot
from streamcl.monitor.alerts import FORGETTING_ALERT

BATCH = 250
SPOILED = 2500
FALL, PROBES_MIN = 0.2, 100
STREAMS = {"wall": False, "gas": False, "insects": True}  # Whether it is shuffled.
SHUFFLED_ROWS = 7000


def run(xs: NDArray[Any], ys: NDArray[Any], seed: int, state: Path) -> tuple[float, ...]:
    """The least forgetting at a fall of 20 points, and the test accuracy at each stage."""
    random = np.random.default_rng(seed)
    is_test = random.random(len(ys)) < 0.1
    test_xs, test_ys, xs, ys = xs[is_test], ys[is_test], xs[~is_test], ys[~is_test]
    spell = random.integers(len(ys) - SPOILED) + np.arange(SPOILED)
    wrong = (ys[spell] + random.integers(1, ys.max() + 1)) % (ys.max() + 1)
    best, least = 0.0, np.inf
    with Rig(state, defaults={"kind": "classifier", "options": {"seed": seed}}) as rig:

        def teach(xs: NDArray[Any], ys: NDArray[Any]) -> float:
            nonlocal best, least
            for at in range(0, len(ys), BATCH):
                rig.ok("learn", xs=xs[at : at + BATCH].tolist(), ys=ys[at : at + BATCH].tolist())
                report = rig.ok("status")
                if report["probes"] >= PROBES_MIN:
                    best = max(best, report["retained_accuracy"])
                    if best - report["retained_accuracy"] >= FALL:
                        least = min(least, report["forgetting"])
            return accuracy()

        def accuracy() -> float:
            return np.mean(rig.ok("predict", xs=test_xs.tolist())["ys"] == test_ys)

        sound, spoiled = teach(xs, ys), teach(xs[spell], wrong)
        snapshots = msgspec.convert(rig.ok("snapshots")["snapshots"], list[SnapshotInfo])
        rig.ok("rollback", to=best_snapshot(snapshots).name)
        return least, sound, spoiled, accuracy()


def main() -> None:
    arguments = parsed_arguments(__doc__)
    heads = "fell 20", "always alerted", "least", "sound", "spoiled", "restored", "within 5"
    print("stream", *heads, sep="\t")
    for name in (name for name in STREAMS if arguments.only in name):
        stream = np.load(arguments.data / "streams" / f"{name}.npz")
        xs, ys, results = stream["x"], np.unique(stream["y"], return_inverse=True)[1], []
        for seed in arguments.seeds:
            shuffled = np.random.default_rng([seed, 1]).permutation(len(ys))[:SHUFFLED_ROWS]
            rows = shuffled if STREAMS[name] else slice(None)
            with tempfile.TemporaryDirectory() as state:
                results.append(run(xs[rows], ys[rows], seed, Path(state)))
        least, *accuracies = np.array(results).T
        fell, is_restored = least < np.inf, accuracies[2] >= accuracies[0] - 0.05
        cells = fell.sum(), (least[fell] > FORGETTING_ALERT).sum(), f"{least.min():.2f}"
        means = (f"{each.mean():.1%}" for each in accuracies)
        print(name, *cells, *means, is_restored.sum(), sep="\t", flush=True)


if __name__ == "__main__":
    main()
