"""Noticing that the stream has changed, with river's Page-Hinkley test."""

from dataclasses import dataclass, field

import numpy as np
from river.drift import PageHinkley

from streamcl.learner import memory
from streamcl.learner.familiarity import novelty
from streamcl.learner.kernel.arrays import Core
from streamcl.learner.storing import State
from streamcl.results import Event

WATCH_SAMPLES = 128  # How often the detectors are fed.
BLOCK = 32  # Samples to one reading of a detector.
RECORD_MAX = 512  # Readings. A detector is then rebuilt from the later half of them.
LOSS_CAP = 3.0  # One bad label counts for no more.
COMPARED = 48  # Remembered samples that the latest inputs are compared with.
OLDER_THAN = 512  # Samples; the comparison leaves the latest ones out.


@dataclass
class Detector:
    """Fires when readings rise. Its state is its inputs, since river's own is not storable."""

    tolerance: float
    threshold: float
    record: list[float] = field(default_factory=list)
    fired: int = 0

    def __post_init__(self) -> None:
        self._test = PageHinkley(
            min_instances=12, delta=self.tolerance, threshold=self.threshold, alpha=1, mode="up"
        )
        for reading in self.record:
            self._test.update(reading)

    def fires(self, readings: list[float]) -> bool:
        for reading in readings:
            self.record.append(reading)
            self._test.update(reading)
            if self._test.drift_detected:
                self.fired += 1
                self._keep(0)
                return True
        if len(self.record) >= RECORD_MAX:
            self._keep(RECORD_MAX // 2)
        return False

    def _keep(self, count: int) -> None:
        del self.record[: len(self.record) - count]
        self.__post_init__()


class Shifts:
    """Drift is a rise in the served loss. Novelty is a rise in the distance from older inputs."""

    def __init__(self, state: State | None = None) -> None:
        stored = state or {"drift": ([], 0), "novelty": ([], 0)}
        self.drift = Detector(0.15, 1.2, list(stored["drift"][0]), stored["drift"][1])
        self.novelty = Detector(0.06, 0.5, list(stored["novelty"][0]), stored["novelty"][1])

    def state(self) -> State:
        parts = {"drift": self.drift, "novelty": self.novelty}
        return {name: [list(part.record), part.fired] for name, part in parts.items()}

    def watch(self, core: Core, samples: int) -> list[Event]:
        """Call this every WATCH_SAMPLES labelled samples."""
        events = []
        losses = core.board.loss.take(np.arange(samples - WATCH_SAMPLES, samples), mode="wrap")
        blocks = np.fmin(losses, LOSS_CAP).reshape(-1, BLOCK).sum(axis=1) / BLOCK
        if self.drift.fires(blocks.tolist()):
            message = "the loss has risen: inputs or their labels have changed"
            events.append(Event(kind="drift", samples=samples, message=message))
        if core.learned[0] >= 2 * OLDER_THAN and self.novelty.fires(_novelties(core)):
            message = "inputs lie further from the remembered ones than they did"
            events.append(Event(kind="novelty", samples=samples, message=message))
        return events


def _novelties(core: Core) -> list[float]:
    older = memory.held(core.memory)[:-OLDER_THAN]
    rows = older[:: len(older) // COMPARED + 1].copy()
    newest = core.learned[0] - 1 - np.arange(0, WATCH_SAMPLES, BLOCK)[::-1]
    return novelty(core, core.latest.x.take(newest, 0, mode="wrap"), rows)
