"""Noticing that the stream has changed, with river's Page-Hinkley test."""

import math
from typing import NamedTuple

import numpy as np
from river.drift import PageHinkley

from streamcl.learner import memory
from streamcl.learner.familiarity import novelty
from streamcl.learner.kernel.arrays import Core, Doubles
from streamcl.learner.storing import State
from streamcl.results import Event

WATCH_SAMPLES = 128  # How often the detectors are fed.
BLOCK = 32  # Samples to one reading of the loss.
RECORD_MAX = 256  # Readings that a detector looks back on.
LOSS_CAP = 7.0  # One bad label counts for no more.
COMPARED = 48  # Remembered samples that the latest inputs are compared with.
OLDER_THAN = 512  # Samples; the comparison leaves the latest ones out.


class Tuning(NamedTuple):
    """The tolerance and the threshold are each a floor plus a multiple of the usual rise."""

    settling: int  # Readings that only set the usual rise.
    tested: int  # The latest readings, which are left out of it.
    tolerance: tuple[float, float]
    threshold: tuple[float, float]


LOG_LOSS = Tuning(12, 12, tolerance=(0.1, 1.0), threshold=(0.3, 4.5))
TARGET_LOSS = Tuning(12, 12, tolerance=(0.04, 1.5), threshold=(0.15, 4.5))
DISTANCE = Tuning(6, 5, tolerance=(0.03, 0.75), threshold=(0.1, 1.0))


class Detector:
    """Fires when readings rise above their mean by more than this stream's usually do.

    Bursts are normal on an autocorrelated stream, so fixed thresholds would be too jumpy there or
    too deaf elsewhere. The state is the readings themselves, since river's own is not storable.
    """

    def __init__(self, record: list[float], fired: int) -> None:
        self.record, self.fired = np.array(record, np.float64).reshape(len(record)), int(fired)

    def fires(self, readings: Doubles, tuning: Tuning) -> bool:
        record = self.record = np.concatenate([self.record, readings])[-RECORD_MAX:]
        first = max(tuning.settling, len(record) - tuning.tested)
        rises = record - record.cumsum() / np.arange(1, len(record) + 1)
        np.maximum(rises, 0, out=rises)
        earlier = rises[:first]
        usual = math.sqrt((earlier * earlier).sum() / max(np.count_nonzero(earlier), 1))
        tolerance = tuning.tolerance[0] + tuning.tolerance[1] * usual
        threshold = tuning.threshold[0] + tuning.threshold[1] * usual
        # The test sums these excesses at best, so it seldom has to be run.
        excesses = (rise - tolerance for rise in rises[first:].tolist() if rise > tolerance)
        if sum(excesses) <= threshold:
            return False
        test = PageHinkley(first + 1, delta=tolerance, threshold=threshold, alpha=1, mode="up")
        for reading in [record[:first].mean()] * first + record[first:].tolist():
            test.update(reading)
            if test.drift_detected:
                self.record, self.fired = record[:0], self.fired + 1
                return True
        return False


class Shifts:
    """Drift is a rise in the served loss. Novelty is a rise in the distance from older inputs."""

    def __init__(self, state: State | None = None) -> None:
        stored = state or {"drift": ([], 0), "novelty": ([], 0)}
        self.drift, self.novelty = Detector(*stored["drift"]), Detector(*stored["novelty"])

    def state(self) -> State:
        parts = {"drift": self.drift, "novelty": self.novelty}
        return {name: [part.record.tolist(), part.fired] for name, part in parts.items()}

    def watch(self, core: Core, samples: int) -> list[Event]:
        """Call this every WATCH_SAMPLES labelled samples."""
        events = []
        losses = core.board.loss.take(np.arange(samples - WATCH_SAMPLES, samples), mode="wrap")
        blocks = np.fmin(losses, LOSS_CAP).reshape(-1, BLOCK).sum(axis=1) / BLOCK
        if self.drift.fires(blocks, TARGET_LOSS if core.rule.regression else LOG_LOSS):
            message = "the loss has risen: inputs or their labels have changed"
            events.append(Event(kind="drift", samples=samples, message=message))
        if core.learned[0] >= 2 * OLDER_THAN and self.novelty.fires(_distance(core), DISTANCE):
            message = "inputs lie further from the remembered ones than they did"
            events.append(Event(kind="novelty", samples=samples, message=message))
        return events


def _distance(core: Core) -> Doubles:
    """One reading: how far a few of the latest inputs lie from older ones."""
    older = memory.held(core.memory)[:-OLDER_THAN]
    rows = older[:: len(older) // COMPARED + 1].copy()
    newest = core.learned[0] - 1 - np.arange(0, WATCH_SAMPLES, BLOCK)[::-1]
    distances = novelty(core, core.latest.x.take(newest, 0, mode="wrap"), rows)
    return np.array([sum(distances) / len(distances)])
