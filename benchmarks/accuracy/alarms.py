"""The detector with its defaults: on real machines, on staged faults, and on normal running.

python -m benchmarks.accuracy.alarms DATA
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import anomaly, preprocessing
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.harness.machines import CHANNELS, FAULTS, NORMAL_READINGS, RELATED, machine
from streamcl import Detector, InputWarning

RUNS = 100
ONSET = 600
BATCH, ACCEPTED_AFTER = 100, 300  # An operator accepts a false alarm that has lasted so long.

Data = dict[str, NDArray[Any]]


def raised(xs: NDArray[np.float64], normal: int = NORMAL_READINGS) -> NDArray[np.bool_]:
    """Whether each reading after the normal ones was in alarm."""
    return np.array([answer.alarm for answer in Detector(normal=normal).observe_many(xs)[normal:]])


def stretches(flags: NDArray[np.bool_]) -> list[slice]:
    return [slice(*ends) for ends in np.flatnonzero(np.diff(np.r_[0, flags, 0])).reshape(-1, 2)]


def runs(data: Data) -> Iterator[Data]:
    for run in np.unique(data["segment"]):
        rows = data["segment"] == run
        yield {key: data[key][rows] for key in ("x", "y", "time", "causes") if key in data}


def watched(run: Data) -> tuple[list[Any], int]:
    """A detector's answers, and how often an operator accepted an alarm."""
    detector, answers, accepted = Detector(), list[Any](), [0]
    for start in range(0, len(run["x"]), BATCH):
        part = slice(start, start + BATCH)
        answers += detector.observe_many(
            run["x"][part], run["time"][part] if "time" in run else None
        )
        latest = slice(len(answers) - ACCEPTED_AFTER, len(answers))
        is_false = latest.start >= accepted[-1] and not run["y"][latest].any()
        if is_false and all(answer.alarm for answer in answers[latest]):
            detector.accept()
            accepted.append(len(answers))
    return answers, len(accepted) - 1


def half_space_trees(xs: NDArray[Any], normal: int) -> list[float]:
    """river's, which learn each reading after they have scored it."""
    scaler, trees, scores = preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0), []
    for x in map(dict, map(enumerate, xs.tolist())):
        scaler.learn_one(x)
        scores.append(trees.score_one(scaled := scaler.transform_one(x)))
        trees.learn_one(scaled)
    return scores[normal:]


def nearest_neighbours(xs: NDArray[Any], normal: int) -> Any:
    """The distance to the five nearest standardised readings of the whole training part."""
    zs = (xs - xs[:normal].mean(axis=0)) / np.maximum(xs[:normal].std(axis=0), 1e-3)
    return NearestNeighbors(n_neighbors=5).fit(zs[:normal]).kneighbors(zs[normal:])[0].mean(axis=1)


def peer(score: Callable[[NDArray[Any], int], Any], data: Data) -> tuple[float, float]:
    """Its mean precision, and its microseconds for each reading."""
    began, precisions = time.process_time(), []
    for run, normal in zip(runs(data), data["normal"], strict=True):
        xs = np.where(np.isnan(run["x"]), np.nanmedian(run["x"][:normal], axis=0), run["x"])
        scores, faulty = score(xs, normal), run["y"][normal:] == 1
        if 0 < faulty.sum() < len(faulty):
            precisions.append(average_precision_score(faulty, scores))
    return float(np.mean(precisions)), 1e6 * (time.process_time() - began) / len(data["x"])


def machine_row(data: Data) -> list[float]:
    precisions, false, caught, blamed, episodes, accepts, seconds = [], [], [], [], 0, 0, 0.0
    for run, normal in zip(runs(data), data["normal"], strict=True):
        began = time.process_time()
        answers, count = watched(run)
        seconds, accepts = seconds + time.process_time() - began, accepts + count
        answers, faulty = answers[normal:], run["y"][normal:] == 1
        alarm = np.array([answer.alarm for answer in answers])
        if 0 < faulty.sum() < len(faulty):
            precisions.append(average_precision_score(faulty, [a.anomaly or 0 for a in answers]))
        false += alarm[~faulty].tolist()
        episodes += sum(not faulty[span].any() for span in stretches(alarm))
        for span in stretches(faulty):
            caught.append(alarm[span].any())
            if caught[-1] and "causes" in run and (truth := run["causes"][normal:][span]).any():
                first = answers[span][alarm[span].argmax()]
                blamed.append(truth[:, int(first.causes[0])].any())
    shares = [100 * np.mean(each) if each else np.nan for each in (false, caught, blamed)]
    ours = [np.mean(precisions), *shares, 1e4 * episodes / len(false), accepts]
    peers = [*peer(half_space_trees, data), *peer(nearest_neighbours, data)]
    return [*map(float, ours), 1e6 * seconds / len(data["x"]), *peers]


def machines(folder: Path) -> None:
    """Each run is watched from its first reading, and scored after its published training part."""
    heads = "Precision | False, % | Caught, % | First cause right, % | False episodes in 10,000"
    print(f"| Data | {heads} | Accepts | us | Trees | us | Neighbours | us |\n" + "|---" * 12 + "|")
    rows = {path.stem: machine_row(dict(np.load(path))) for path in sorted(folder.glob("*.npz"))}
    for name, row in (rows | {"Mean": np.nanmean([*rows.values()], axis=0)}).items():
        print("|", name, "|", " | ".join(f"{value:.3g}" for value in row), "|")


def skab(data: Data) -> None:
    alarm = np.concatenate([raised(run["x"]) for run in runs(data)])
    faulty = np.concatenate([run["y"][NORMAL_READINGS:] == 1 for run in runs(data)])
    f1 = 2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum())
    print(f"SKAB: F1 {f1:.3f}, with {alarm[~faulty].mean():.1%} false alarms")


def engines(data: Data) -> None:
    """An engine's early life ends 125 cycles before it fails. The first columns are no sensors."""
    alarms = [raised(run["x"][:, 4:], normal=60) for run in runs(data)]
    warned = np.mean([each[-16] for each in alarms])
    early = np.concatenate([each[:-125] for each in alarms]).mean()
    print(f"C-MAPSS: {warned:.0%} in alarm 15 cycles before failing, and {early:.1%} of early life")


def staged_faults() -> None:
    print("| Fault | Modes | Found | First cause right | Median wait |\n|---|---|---|---|---|")
    for fault, modes in ((fault, modes) for fault in FAULTS for modes in (1, 3)):
        waits, right = [], 0
        for seed in range(RUNS):
            channel = seed % (RELATED if fault == "relation" else CHANNELS)
            persistence = (0.5, 0.8, 0.9)[seed // 6 % 3]
            xs = machine(900, 1000 + seed, modes, persistence, fault, channel, slice(ONSET, None))
            answers = Detector().observe_many(xs)[ONSET:]
            if first := next(((at, a) for at, a in enumerate(answers) if a.alarm), None):
                waits.append(first[0])
                right += first[1].causes[0] == str(channel)
        print(f"| {fault} | {modes} | {len(waits)} of {RUNS} | {right} | {np.median(waits):.0f} |")


def normal_running() -> None:
    print("| Modes | Autocorrelation | In alarm, of a million |\n|---|---|---|")
    for modes, persistence in ((1, 0.9), (1, 0.97), (3, 0.9)):
        seeds = range(2000, 2020)
        streams = (machine(NORMAL_READINGS + 50_000, s, modes, persistence) for s in seeds)
        print(f"| {modes} | {persistence} | {sum(raised(xs).sum() for xs in streams):,} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds machines/ and signals/")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore", InputWarning)
    skab(dict(np.load(folder / "signals" / "skab.npz")))
    engines(dict(np.load(folder / "signals" / "cmapss.npz")))
    staged_faults()
    normal_running()
    machines(folder / "machines")
