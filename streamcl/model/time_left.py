"""The range of a time to an event, within which a model that has learned nothing else answers."""

import numpy as np

from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles, State
from streamcl.results import Prediction
from streamcl.schema.labels import RegressionTargets


class TimeLeft:
    """No time left is negative, or above the largest cap. Any other label lifts those bounds."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._samples, self._cap = learner, 0, 0.0

    @property
    def is_bounded(self) -> bool:
        return self._samples > 0 and self._samples == self._learner.samples

    def note_event(self, samples: int, cap: float) -> None:
        if samples:
            self._samples, self._cap = self._samples + samples, max(self._cap, cap)

    def bound_values(self, values: Doubles) -> None:
        values.clip(0, self._cap, out=values)

    def bound(self, prediction: Prediction) -> None:
        labels, value = self._learner.labels, np.empty(1)
        assert isinstance(labels, RegressionTargets)
        for field in ("y", "lower", "upper"):
            if (given := getattr(prediction, field)) is not None:
                labels.fill(given, value)
                self.bound_values(value)
                setattr(prediction, field, labels.shaped(value.tolist()))

    def state(self) -> State:
        return {"samples": self._samples, "cap": self._cap}

    def restore(self, state: State) -> None:
        self._samples, self._cap = int(state["samples"]), float(state["cap"])
        if self._samples and not (self._learner.regression and self._cap > 0):
            raise ValueError("its record of events is damaged")
