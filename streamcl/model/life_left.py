"""A life-left model is a regressor that events teach: each reading learns the time it had left."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamcl import interrupts
from streamcl.errors import BadSample, brief
from streamcl.learner import Learner
from streamcl.model.measured_learner import Estimates
from streamcl.model.supervised import Supervised
from streamcl.numerics.arrays import Doubles, State
from streamcl.numerics.bounds import LARGEST
from streamcl.samples import seconds
from streamcl.schema.batches import Batch
from streamcl.schema.labels import RegressionTargets
from streamcl.schema.tasks import Tasks
from streamcl.sensing.backlog import Reading
from streamcl.sensing.preprocessing import Inputs
from streamcl.sensing.sources import source_name

# A run's readings are taught back to back, so their test-then-train errors flatter the network. The
# next machine is answered with this share of the linear model, which did best on held-out engines.
EVENT_LINEAR_SHARE = 0.4


class LifeLeft(Supervised):
    """While events are its only labels, no answer is negative or above the largest cap."""

    labels: RegressionTargets

    def __init__(self, learner: Learner, tasks: Tasks) -> None:
        super().__init__(learner, tasks)
        self._event_samples, self._cap = 0, 0.0

    def value(self, x: Any, task: str | None = None, source: str | None = None) -> Any:
        if self._event_samples:
            return self.predict(x, task, False, source).y
        return super().value(x, task, source)

    def check_event(self, source: str | None, time: float, cap: float | None) -> int:
        time = self._check_event(time, cap)[0]
        return len(self._sources.find(source_name(source)).backlog.span(-math.inf, time))

    @interrupts.deferred()
    def label_event(
        self, source: str | None, time: float, cap: float | None, limit: int | None = None
    ) -> int:
        if not self.check_event(source, time, cap):
            return 0
        time, most, label = self._check_event(time, cap)

        def time_left(reading: Reading, row: Doubles) -> Doubles:
            return np.array([min(time - reading.time, most)])

        self._grow_for_label(label)
        made = self._learn_late(source_name(source), -math.inf, time, time_left, limit)
        if made:
            self._event_samples, self._cap = self._event_samples + made, max(self._cap, most)
        if not self.check_event(source, time, cap):
            self.learner.set_linear_share(self._tasks.current, EVENT_LINEAR_SHARE)
        return made

    def state(self) -> State:
        return super().state() | {"time_left": {"samples": self._event_samples, "cap": self._cap}}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        stored = state["time_left"]
        self._event_samples, self._cap = int(stored["samples"]), float(stored["cap"])
        if self._event_samples and not self._cap > 0:
            raise ValueError("its record of events is damaged")

    def _estimate(self, inputs: Inputs, task: str | None, detail: bool) -> Iterator[Estimates]:
        for each in super()._estimate(inputs, task, detail):
            if 0 < self._event_samples == self.samples:
                each.values = each.values.clip(0, self._cap)
                for bound in each.bounds or ():
                    bound.clip(0, self._cap, out=bound)
            yield each

    def _check_event(self, time: Any, cap: Any) -> tuple[float, float, Batch]:
        """The event's time, the most time left, and a label in the form of the target."""
        time = seconds(time, "the event's time")
        most = LARGEST if cap is None else min(seconds(cap, "cap"), LARGEST)
        if most <= 0:
            raise BadSample(f"cap is {brief(cap)}; use a time above 0, or leave it out")
        if self.labels.width > 1:
            raise BadSample("an event teaches one target, and this model has several")
        y = self.labels.shaped([most]) if self.labels.width else most
        return time, most, self._check_label(y)
