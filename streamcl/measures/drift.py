"""Drift detection: Page-Hinkley tests on the prequential loss and on the inputs' distance."""

import math
from typing import NamedTuple

import numpy as np

from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles, State, from_ring
from streamcl.numerics.jit import entry
from streamcl.results import Event

CHECK_SAMPLES = 128  # How often the tests are fed.
BLOCK = 32  # Samples to one reading of the loss.
RECORD_MAX = 256  # Readings that a test looks back on.
LOSS_CAP = 7.0  # One bad label, or a sample that got no answer, counts for no more.


class Tuning(NamedTuple):
    """A test's settings. Its tolerance and threshold are each a floor plus so many usual rises."""

    settling: int  # Readings that only set the usual rise.
    tested: int  # The latest readings, which are left out of it.
    tolerance: tuple[float, float]
    threshold: tuple[float, float]


LOG_LOSS = Tuning(12, 12, tolerance=(0.1, 1.0), threshold=(0.3, 4.5))
TARGET_LOSS = Tuning(12, 12, tolerance=(0.04, 1.5), threshold=(0.15, 4.5))
DISTANCE = Tuning(6, 5, tolerance=(0.03, 0.75), threshold=(0.1, 1.0))


class RiseTest:
    """A test that fires when readings rise above their mean by more than they usually do.

    Bursts are normal on an autocorrelated stream, so fixed thresholds would be too jumpy there or
    too deaf elsewhere. The state is the readings themselves, as each call sets its own thresholds.
    """

    def __init__(self, record: list[float], fired: int) -> None:
        self.record, self.fired = np.array(record, np.float64).reshape(len(record)), int(fired)

    def fires(self, readings: Doubles | list[float], tuning: Tuning) -> bool:
        record = self.record = np.concatenate([self.record, readings])[-RECORD_MAX:]
        first = max(tuning.settling, len(record) - tuning.tested)
        tolerance, threshold, excess = _thresholds(
            record, first, *tuning.tolerance, *tuning.threshold
        )
        if excess <= threshold:  # The test could not fire, and is slow.
            return False
        settled = [float(record[:first].mean())] * first
        if not page_hinkley(settled + record[first:].tolist(), first, tolerance, threshold):
            return False
        self.record, self.fired = record[:0], self.fired + 1
        return True


class DriftMonitor:
    """The tests for drift, a rise in the served loss, and novelty, a rise in inputs' distance."""

    def __init__(self, state: State | None = None) -> None:
        stored = state or {"drift": ([], 0), "novelty": ([], 0)}
        self.loss, self.distance = RiseTest(*stored["drift"]), RiseTest(*stored["novelty"])

    def state(self) -> State:
        tests = {"drift": self.loss, "novelty": self.distance}
        return {key: [test.record.tolist(), test.fired] for key, test in tests.items()}

    def check_loss(self, learner: Learner) -> Event | None:
        """Feed the test for drift. Call this, and the next, every CHECK_SAMPLES samples."""
        samples = learner.samples
        losses = from_ring(learner.scores.loss, np.arange(samples - CHECK_SAMPLES, samples))
        blocks = (np.fmin(losses, LOSS_CAP) / BLOCK).reshape(-1, BLOCK).sum(axis=1)
        if not self.loss.fires(blocks, TARGET_LOSS if learner.regression else LOG_LOSS):
            return None
        message = "the loss has risen: inputs or their labels have changed"
        return Event(kind="drift", samples=samples, message=message)

    def check_inputs(self, learner: Learner) -> Event | None:
        distance = learner.recent_distance(CHECK_SAMPLES, BLOCK)
        if distance is None or not self.distance.fires([distance], DISTANCE):
            return None
        message = "inputs lie further from the remembered ones than they did"
        return Event(kind="novelty", samples=learner.samples, message=message)


def page_hinkley(readings: list[float], first: int, tolerance: float, threshold: float) -> bool:
    """Whether m - min(m) passes `threshold` from reading `first` on, where

        m <- m + x - (the mean of all x so far) - tolerance

    The tests hold this to river's, whose package would load scipy.stats at every start.

    >>> [page_hinkley([0.0] * 9 + [x], 9, tolerance=0.1, threshold=0.5) for x in (0.5, 1.0)]
    [False, True]
    """
    mean, total, least = 0.0, 0.0, math.inf
    for place, x in enumerate(readings):
        mean += 1 / (place + 1) * (x - mean)
        total = total + (x - mean) - tolerance
        least = min(least, total)
        if place >= first and total - least > threshold:
            return True
    return False


@entry
def _thresholds(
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
