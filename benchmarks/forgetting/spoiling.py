"""Whether the alert outlasts wrong labels, and whether the best snapshot undoes them.

python -m benchmarks.forgetting.spoiling DATA      # DATA/streams/*.npz

Each run teaches a stream to the service's core, and then six times more with a fault in its labels.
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
from streamcl.results import FORGETTING_ALERT

BATCH = 250
PASSES = 6
ROWS_MAX = 5500  # A longer stream gives a seeded sample of so many, in their order.
STREAMS = {
    "swapped": ("wall", "gas", "rialto", "insects"),
    "stuck class": ("wall", "gas", "rialto"),
    "stuck target": ("sarcos", "schunk", "turbine"),
}
SHUFFLED = ("insects",)  # In its own order it drifts, so that no model of it is sound for long.


def spoiled(ys: NDArray[Any], fault: str, random: np.random.Generator) -> NDArray[Any]:
    """Swap two classes, or repeat the label of one sample."""
    if fault != "swapped":
        return ys[np.full(len(ys), random.integers(len(ys)))]
    one, other = random.choice(np.unique(ys), 2, replace=False)
    return np.where(ys == one, other, np.where(ys == other, one, ys))


def run(
    xs: NDArray[Any], ys: NDArray[Any], fault: str, seed: int, state: Path
) -> tuple[float, float, float, float]:
    """The forgetting at the end, and the test score when sound, when spoiled and when restored."""
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(len(ys))[:ROWS_MAX])
    is_test = random.random(len(rows)) < 0.1
    test, taught = rows[is_test], rows[~is_test]
    kind = "regressor" if fault == "stuck target" else "classifier"
    with Rig(state, defaults={"kind": kind, "options": {"seed": seed}}) as rig:

        def teach(labels: NDArray[Any]) -> None:
            for at in range(0, len(taught), BATCH):
                batch = slice(at, at + BATCH)
                rig.ok("learn", xs=xs[taught[batch]].tolist(), ys=labels[batch].tolist())

        def score() -> float:
            said = np.array(rig.ok("predict", xs=xs[test].tolist())["ys"])
            return np.mean(abs(said - ys[test]) if kind == "regressor" else said == ys[test])

        teach(ys[taught])
        sound, wrong = score(), spoiled(ys[taught], fault, random)
        for _ in range(PASSES):
            teach(wrong)
        forgetting, worst = rig.ok("status")["forgetting"], score()
        snapshots = msgspec.convert(rig.ok("snapshots")["snapshots"], list[SnapshotInfo])
        rig.ok("rollback", to=best_snapshot(snapshots).name)
        return forgetting, sound, worst, score()


def main() -> None:
    arguments = parsed_arguments(__doc__)
    print("fault", "stream", "alert", "restored", "least", "sound", "spoiled", "after", sep="\t")
    for fault, name in ((key, each) for key, names in STREAMS.items() for each in names):
        if arguments.only not in f"{fault} {name}":
            continue
        stream, results = dict(np.load(arguments.data / "streams" / f"{name}.npz")), []
        order = np.random.default_rng(0).permutation(len(stream["y"]))
        xs, ys = (stream[key][order if name in SHUFFLED else slice(None)] for key in "xy")
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as state:
                results.append(run(xs, ys, fault, seed, Path(state)))
        forgetting, sound, _, after = columns = np.array(results).T
        is_restored = after <= 1.2 * sound if fault == "stuck target" else after >= sound - 0.05
        counts = (forgetting > FORGETTING_ALERT).sum(), is_restored.sum()
        figures = (f"{each:.3f}" for each in (forgetting.min(), *columns[1:].mean(axis=1)))
        print(fault, name, *counts, *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()
