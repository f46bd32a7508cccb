"""The detector with its defaults: on SKAB, on staged faults, and on normal running.

python -m benchmarks.accuracy.alarms DATA
"""

import argparse
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.machines import CHANNELS, FAULTS, NORMAL_READINGS, RELATED, machine
from streamcl import Detector

RUNS = 100
ONSET = 600


def raised(xs: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each reading after the normal ones was in alarm."""
    return np.array([answer.alarm for answer in Detector().observe_many(xs)[NORMAL_READINGS:]])


def skab(path: Path) -> None:
    data = dict(np.load(path))
    runs = [data["segment"] == run for run in np.unique(data["segment"])]
    pairs = [(raised(data["x"][run]), data["y"][run][NORMAL_READINGS:] == 1) for run in runs]
    print("| SKAB runs | F1 | False alarms | Missed |\n|---|---|---|---|")
    chosen_on = [pair for run, pair in enumerate(pairs) if run % 4 != 3]
    for name, part in (("all", pairs), ("tuned on", chosen_on), ("held out", pairs[3::4])):
        alarm, faulty = map(np.concatenate, zip(*part, strict=True))
        f1 = 2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum())
        print(
            f"| {name} | {f1:.3f} | {alarm[~faulty].mean():.1%} | {(~alarm)[faulty].mean():.1%} |"
        )


def staged_faults() -> None:
    print("| Fault | Found | First cause right | Median wait |\n|---|---|---|---|")
    for fault in FAULTS:
        waits, right = [], 0
        for seed in range(RUNS):
            channel = seed % (RELATED if fault == "relation" else CHANNELS)
            modes, persistence = (1, 3)[seed // 6 % 2], (0.5, 0.8, 0.9)[seed // 12 % 3]
            xs = machine(900, 1000 + seed, modes, persistence, fault, channel, slice(ONSET, None))
            answers = Detector().observe_many(xs)[ONSET:]
            if first := next(((at, a) for at, a in enumerate(answers) if a.alarm), None):
                waits.append(first[0])
                right += first[1].causes[0] == str(channel)
        print(f"| {fault} | {len(waits)} of {RUNS} | {right} | {np.median(waits):.0f} |")


def normal_running() -> None:
    print("| Autocorrelation | In alarm, of a million | us a reading |\n|---|---|---|")
    for persistence in (0.9, 0.97):
        streams = [machine(NORMAL_READINGS + 50_000, 2000 + s, 3, persistence) for s in range(20)]
        began = time.process_time()
        count = sum(raised(xs).sum() for xs in streams)
        print(f"| {persistence} | {count:,} | {time.process_time() - began:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds signals/skab.npz")
    skab(parser.parse_args().data / "signals" / "skab.npz")
    print()
    staged_faults()
    print()
    normal_running()
