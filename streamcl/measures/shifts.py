"""Noticing that the stream has changed, with river's Page-Hinkley test."""

import math
from typing import NamedTuple

import numpy as np

from streamcl.learner import memory
from streamcl.learner.familiarity import pooled
from streamcl.learner.kernel.arrays import Core, Doubles, Integers
from streamcl.learner.kernel.distance import find_nearest
from streamcl.learner.kernel.jit import entry
from streamcl.learner.storing import State
from streamcl.measures.page_hinkley import PageHinkley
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

    def fires(self, readings: Doubles | list[float], tuning: Tuning) -> bool:
        record = self.record = np.concatenate([self.record, readings])[-RECORD_MAX:]
        first = max(tuning.settling, len(record) - tuning.tested)
        tolerance, threshold, excess = _bars(record, first, *tuning.tolerance, *tuning.threshold)
        if excess <= threshold:  # The test could not fire, and is slow.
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
        events, blocks = [], np.zeros(WATCH_SAMPLES // BLOCK)
        _average_blocks(core.board.loss, samples, blocks)
        if self.drift.fires(blocks, TARGET_LOSS if core.rule.regression else LOG_LOSS):
            message = "the loss has risen: inputs or their labels have changed"
            events.append(Event(kind="drift", samples=samples, message=message))
        if core.learned[0] >= 2 * OLDER_THAN and self.novelty.fires([_distance(core)], DISTANCE):
            message = "inputs lie further from the remembered ones than they did"
            events.append(Event(kind="novelty", samples=samples, message=message))
        return events


def _distance(core: Core) -> float:
    """How far a few of the latest inputs lie from older ones or, with none, from the mean."""
    mean, inverse = pooled(core)
    others, older = core.memory.samples.x, memory.held(core.memory)[:-OLDER_THAN]
    if not len(older):
        others, older = np.where(core.layout.first_row < 0, np.nan, mean)[None], np.zeros(1, int)
    rows, learned = older[:: len(older) // COMPARED + 1].copy(), int(core.learned[0])
    return _mean_distance(core.latest.x, learned, others, rows, mean, inverse, mean.copy())


@entry
def _mean_distance(
    latest: Doubles,
    learned: int,
    others: Doubles,
    rows: Integers,
    mean: Doubles,
    inverse: Doubles,
    scratch: Doubles,
) -> float:
    """The mean of d / (1 + d) over one input from each block, for its nearest distance d."""
    total = 0.0
    for age in range(0, WATCH_SAMPLES, BLOCK):
        x = latest[(learned - 1 - age) % len(latest)]
        distance = find_nearest(x, others, rows, mean, inverse, scratch)[1]
        total += distance / (1 + distance)
    return total * BLOCK / WATCH_SAMPLES


@entry
def _average_blocks(losses: Doubles, samples: int, blocks: Doubles) -> None:
    """Add up the ring's latest losses. A sample that got no answer costs the most."""
    for place in range(WATCH_SAMPLES):
        loss = losses[(samples - WATCH_SAMPLES + place) % len(losses)]
        blocks[place // BLOCK] += (loss if loss < LOSS_CAP else LOSS_CAP) / BLOCK


@entry
def _bars(
    record: Doubles,
    first: int,
    tolerance: float,
    tolerance_rises: float,
    threshold: float,
    threshold_rises: float,
) -> tuple[float, float, float]:
    """The tolerance, the threshold, and the excess over the tolerance from `first` on.

    The usual rise is the root mean square of the earlier rises above the running mean.
    """
    total, squares, rises, excess = 0.0, 0.0, 0, 0.0
    for place in range(len(record)):
        total += record[place]
        rise = record[place] - total / (place + 1)
        if place == first:
            usual = math.sqrt(squares / max(rises, 1))
            tolerance += tolerance_rises * usual
            threshold += threshold_rises * usual
        if place >= first:
            excess += max(rise - tolerance, 0.0)
        elif rise > 0:
            squares, rises = squares + rise * rise, rises + 1
    return tolerance, threshold, excess
