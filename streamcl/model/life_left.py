"""A life-left model is a regressor that events teach: each reading learns the time it had left."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from streamcl import interrupts
from streamcl.errors import BadSample, brief
from streamcl.learner import VALUE, Learner
from streamcl.model.life_intervals import RUN_ANSWERS, LifeIntervals
from streamcl.model.measured_learner import Estimates
from streamcl.model.supervised import Supervised
from streamcl.numerics.arrays import Doubles, State
from streamcl.numerics.bounds import LARGEST
from streamcl.numerics.sampling import evenly
from streamcl.samples import seconds
from streamcl.schema.batches import Batch
from streamcl.schema.labels import RegressionTargets
from streamcl.schema.tasks import Tasks
from streamcl.sensing.backlog import BacklogSpan, Reading
from streamcl.sensing.preprocessing import Inputs
from streamcl.sensing.sources import source_name

# A run's readings are taught back to back, so their test-then-train errors flatter the network. The
# next machine is answered with this share of the linear model, which did best on held-out engines.
EVENT_LINEAR_SHARE = 0.4
SILENCE_MAX = 1000  # Lives, or caps, before an event. A longer wait is a time on another clock.


class LifeLeft(Supervised):
    """While events are its only labels, no answer is negative or above the largest cap."""

    labels: RegressionTargets

    def __init__(self, learner: Learner, tasks: Tasks) -> None:
        super().__init__(learner, tasks)
        self._event_samples, self._cap = 0, 0.0
        self._intervals = LifeIntervals()
        self._last_event: list[Any] = []  # Which it was, and its stride: it may be taught in parts.

    def value(self, x: Any, task: str | None = None, source: str | None = None) -> Any:
        if self._event_samples:
            return self.predict(x, task, False, source).y
        return super().value(x, task, source)

    def check_event(self, source: str | None, time: float, cap: float | None) -> int:
        time = self._check_event(time, cap)[0]
        times = [each.time for each in self._waiting(source_name(source), time)]
        scale = max(times[-1] - times[0], cap or 0) if times else 0
        if scale and time - times[-1] > SILENCE_MAX * scale:
            raise BadSample(
                f"the event is at {time:g}, and the readings run from {times[0]:g} to "
                f"{times[-1]:g}; give its time by the readings' clock"
            )
        return len(times)

    @interrupts.deferred()
    def label_event(
        self, source: str | None, time: float, cap: float | None, limit: int | None = None
    ) -> int:
        name, (time, most, label) = source_name(source), self._check_event(time, cap)
        if self.has_expired(name, -math.inf, time):
            self.warnings.readings_expired(name)
        if not self._waiting(name, time):
            return 0
        backlog = self._sources.find(name).backlog

        def time_left(reading: Reading, row: Doubles) -> Doubles | None:
            """A life that was thinned is taught as thinly throughout, or its end would prevail."""
            left = np.array([min(time - reading.time, most)])
            return left if backlog.is_sampled(reading, self._last_event[-1]) else None

        self._grow_for_label(label)
        self._begin_event(name, time, most)
        if made := self._learn_late(name, -math.inf, time, time_left, limit):
            self._event_samples, self._cap = self._event_samples + made, max(self._cap, most)
        if not self._waiting(name, time):
            self.learner.set_linear_share(self._tasks.current, EVENT_LINEAR_SHARE)
        return made

    def merge(self, copies: dict[str, Self]) -> None:
        super().merge(copies)
        others = [*copies.values()]
        self._event_samples += sum(each._event_samples - self._event_samples for each in others)
        self._cap = max(each._cap for each in others)
        self._intervals.pool([each._intervals for each in others])

    def state(self) -> State:
        own = {"samples": self._event_samples, "cap": self._cap, "last": self._last_event}
        return super().state() | {"time_left": own | self._intervals.state()}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        stored = state["time_left"]
        self._event_samples, self._cap = int(stored["samples"]), float(stored["cap"])
        self._last_event = list(stored["last"])
        self._intervals.restore(stored)
        if self._event_samples and not self._cap > 0:
            raise ValueError("its record of events is damaged")

    def _bounds(self) -> tuple[float, float] | None:
        return (0.0, self._cap) if 0 < self._event_samples == self.learner.samples else None

    def _estimate(self, inputs: Inputs, task: str | None, detail: bool) -> Iterator[Estimates]:
        for each in super()._estimate(inputs, task, detail):
            if limits := self._bounds():
                each.values = each.values.clip(*limits)
            if limits and each.bounds:
                own = each.bounds[0].clip(*limits), each.bounds[1].clip(*limits)
                each.bounds = self._intervals.bounds(each.values, self._cap) or own
            yield each

    def _waiting(self, name: str, time: float) -> BacklogSpan:
        return self._sources.find(name).backlog.span(-math.inf, time)

    def _begin_event(self, name: str, time: float, cap: float) -> None:
        """Show the intervals what was served to a run, once for each event."""
        source = self._sources.find(name)
        if self._last_event[:-1] == [name, time, source.readings]:
            return
        backlog, stride = source.backlog, source.backlog.stride()
        self._last_event = [name, time, source.readings, stride]
        answered = [
            r for r in self._waiting(name, time) if r.answer and backlog.is_sampled(r, stride)
        ]
        if chosen := [answered[at] for at in evenly(np.arange(len(answered)), RUN_ANSWERS)]:
            served = np.array([np.frombuffer(each.answer, "<f8")[VALUE] for each in chosen])
            left = time - np.array([each.time for each in chosen])
            step = float(np.ptp(left)) / len(answered)
            self._intervals.add(served.clip(0, cap), left.clip(max=cap), step)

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
