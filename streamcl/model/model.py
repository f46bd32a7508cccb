"""The Model: what the library and the service call."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from streamcl import interrupts
from streamcl.errors import BadInput, brief
from streamcl.input_warnings import InputWarnings
from streamcl.learner.learner import RELAX_SAMPLES
from streamcl.model.inference import Inference
from streamcl.model.observing import Observing
from streamcl.model.served import Served
from streamcl.model.state import Components, Snapshot
from streamcl.model.training import Trained, Training
from streamcl.numerics.arrays import Doubles, State
from streamcl.results import Event, Kind, Prediction, Report
from streamcl.schema.batches import Batch
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.options import Options
from streamcl.schema.tasks import AUTO
from streamcl.sensing.sources import DEFAULT_SOURCE, source_name

EPOCHS_MAX = 10_000


class Model:
    """A deterministic function of its options and the calls made to it, however they are batched.

    Bad input raises `BadInput` and changes nothing. One thread may predict while another runs
    `check`, `state` or `report`; nothing else may overlap.
    """

    def __init__(self, kind: Kind, options: Options) -> None:
        self._assemble(Components.new(kind, options))

    def _assemble(self, parts: Components) -> None:
        self.kind, self.options, self._parts = parts.kind, parts.learner.options, parts
        self._inference = Inference(parts)
        self._training = Training(parts, self._inference)
        self._observing = Observing(parts, self._inference, self._training)

    @property
    def samples(self) -> int:
        return self._parts.learner.samples

    @property
    def task(self) -> str:
        return self._parts.tasks.name

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(self._parts.preprocessor.channels.names))

    @property
    def labels(self) -> Classes | RegressionTargets:
        return self._parts.learner.labels

    @property
    def snapshots(self) -> deque[Snapshot]:
        """The latest that boundaries made, unless they were taken."""
        return self._parts.snapshots

    def warn_through(self, warnings: InputWarnings) -> None:
        """Have doubtful input counted and reported there. By default it goes unreported."""
        self._parts.warnings = warnings

    # Inference

    def value(self, x: Any, task: str | None = None, source: str | None = None) -> Any:
        """The likeliest class or the targets' values; None if nothing is known."""
        return self._inference.value(x, task, source)

    def predict(
        self, x: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> Prediction:
        return self._inference.predict(x, task, detail, source_name(source))[0]

    def predict_many(
        self, xs: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> list[Prediction]:
        return self._inference.predict_many(xs, task, detail, source_name(source))

    def table(self, xs: Any, task: str | None, source: str | None = None) -> Doubles:
        """[rows, outputs]: probabilities, or values with NaN for a target that is unknown."""
        return self._inference.table(xs, task, source_name(source))

    def serve(
        self, x: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> tuple[Prediction, Served]:
        """Predict, and keep what a late label needs to score this very answer."""
        return self._inference.serve(x, task, detail, source_name(source))

    def serve_many(
        self, xs: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> list[tuple[Prediction, Served]]:
        """For a list or an array of samples."""
        return self._inference.serve_many(xs, task, detail, source_name(source))

    # Training

    def learn_one(self, x: Any, y: Any, task: str | None = None, source: str | None = None) -> None:
        training, name = self._training, DEFAULT_SOURCE if source is None else source_name(source)
        if task is not None or not training.learn_one(x, y, name):
            with interrupts.deferred():
                training.learn(training.checked([x], [y], task, numbered=False), task, name)

    @interrupts.deferred()
    def learn_many(
        self, xs: Any, ys: Any, task: str | None = None, source: str | None = None
    ) -> list[Any]:
        """Returns what was predicted for each row before it was learned, or None."""
        name, labels = source_name(source), self.labels
        answers = self._training.learn(self._training.checked(xs, ys, task), task, name).tolist()
        if isinstance(labels, RegressionTargets):
            return list(map(labels.shaped, answers))
        return [labels.names[int(best)] if best >= 0 else None for (best,) in answers]

    @interrupts.deferred()
    def fit(
        self, xs: Any, ys: Any, task: str | None = None, epochs: int = 1, source: str | None = None
    ) -> None:
        """`learn_many`, and then more passes over the samples that were not held out."""
        if type(epochs) is not int or not 1 <= epochs <= EPOCHS_MAX:
            raise BadInput(f"epochs is {brief(epochs)}; use a whole number from 1 to {EPOCHS_MAX}")
        if epochs > 1 and (task == AUTO or self.options.auto_boundary):
            raise BadInput("epochs need one known task; they cannot go with automatic tasks")
        name, training = source_name(source), self._training
        trained: Trained | None = [] if epochs > 1 else None
        training.learn(training.checked(xs, ys, task), task, name, trained)
        if trained:
            training.repeat(trained, task, epochs - 1)

    def check(self, xs: Any, ys: Any, task: str | None = None, source: str | None = None) -> Batch:
        """Raises what `learn_many` would."""
        source_name(source)
        return self._training.checked(xs, ys, task)

    def learn_checked(self, batch: Batch, task: str | None, source: str | None) -> None:
        """Learn what `check` gave, whole or as consecutive parts, before anything else."""
        self._training.learn(batch, task, source_name(source))

    def check_served(self, served: Sequence[Served], ys: Any) -> None:
        """Raises what `learn_served` would."""
        self._training.checked_served(served, ys)

    def learn_served(self, served: Sequence[Served], ys: Any) -> None:
        self._training.learn_served(served, self._training.checked_served(served, ys))

    @interrupts.deferred()
    def boundary(self, task: str) -> str | None:
        """Close the current task, and begin or resume `task`. Returns the snapshot's name."""
        return self._training.boundary(task)

    @interrupts.deferred()
    def rename_class(self, old: Any, new: Any) -> None:
        """If `new` is a class already, `old` is merged into it."""
        self._parts.rename_class(old, new)
        self._assemble(self._parts)

    # Readings with no label, and the labels that come later for a span of time

    def observe(
        self,
        x: Any,
        time: float | None = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
        learns: bool = True,
    ) -> Prediction:
        """Answer a reading, and keep it for a late label. With no time, its number stands in.

        If it `learns`, a model with `forecast` also takes it as the label of an earlier one.
        """
        return self._observing.observe(x, time, task, source_name(source), detail, learns)

    @interrupts.deferred()
    def observe_many(
        self,
        xs: Any,
        times: Any = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
        learns: bool = True,
    ) -> list[Prediction]:
        return self._observing.observe_many(xs, times, task, source_name(source), detail, learns)

    @contextmanager
    def keeping_wanted(self) -> Iterator[list[Served]]:
        """Gives a list that gains each observed sample that wants a label, for `learn_served`."""
        wanted = self._parts.wanted = list[Served]()
        try:
            yield wanted
        finally:
            self._parts.wanted = None

    def check_observed(
        self, xs: Any, times: Any = None, task: str | None = None, source: str | None = None
    ) -> None:
        """Raises what `observe_many` would."""
        source_name(source)
        self._observing.checked(xs, times, task)

    def accept(self, source: str | None, forget: bool = False) -> None:
        """Take a source's present state as normal. With `forget`, what was normal no longer is."""
        self._parts.accept(source_name(source), forget)

    def check_source(self, source: str | None) -> None:
        """Raises what `accept` would."""
        self._parts.alarms.check_source(source_name(source))

    def detect_clock_steps(self, detects: bool) -> None:
        """Format 1 took no step back for a new run, and its logs are replayed as they were made."""
        self._parts.preprocessor.sources.detects_steps = detects

    def skip_time(self, before: float, after: float) -> None:
        """The clock that readings may be timed by was set forward, and no time has passed."""
        for source in self._parts.preprocessor.sources.by_name.values():
            source.backlog.skip(before, after, self.options.observed_age_s)

    @interrupts.deferred()
    def label_span(
        self, source: str | None, start: float, end: float, y: Any, limit: int | None = None
    ) -> int:
        """Label what was observed from `start` to `end`. Returns how many samples that made.

        With a `limit` on them, call again until it returns 0.
        """
        name = source_name(source)
        span, label = self._observing.checked_span(name, start, end, y)
        return self._training.learn_span(name, span, label, limit)

    def check_span(self, source: str | None, start: float, end: float, y: Any) -> int:
        """Raises what `label_span` would. Returns how many readings wait in the span."""
        return len(self._observing.checked_span(source_name(source), start, end, y)[0])

    @interrupts.deferred()
    def label_event(
        self, source: str | None, time: float, cap: float | None, limit: int | None = None
    ) -> int:
        """As `label_span`, for all up to `time`. Each learns how long before it was, or `cap`."""
        return self._observing.label_event(source_name(source), time, cap, limit)

    def check_event(self, source: str | None, time: float, cap: float | None) -> int:
        """Raises what `label_event` would. Returns how many readings wait before the event."""
        return len(self._observing.checked_event(source_name(source), time, cap)[0])

    # Reports and copies

    def report(self) -> Report:
        """Up to date. The same object is returned until the model changes."""
        return self._parts.report()

    def snapshot(self, name: str) -> Snapshot:
        return self._parts.snapshot(name)

    def take_snapshots(self) -> list[Snapshot]:
        snapshots = self._parts.snapshots
        return [snapshots.popleft() for _ in range(len(snapshots))]

    def take_events(self) -> list[Event]:
        events = self._parts.events
        return [events.popleft() for _ in range(len(events))]

    def state(self) -> State:
        """A copy of all that later behaviour depends on."""
        return self._parts.state()

    @classmethod
    def from_state(cls, state: State) -> "Model":
        model = cls.__new__(cls)
        model._assemble(Components.from_state(state))
        return model

    def forget_sources(self) -> None:
        """For a copy that is to serve other machines: drop all that is kept for each source."""
        self._parts.forget_sources()

    def with_kind(self, kind: Kind) -> "Model":
        """A model that has had no label yet, as one of that kind, with all that it observed."""
        assert not self.labels.names
        twin, old = Model(kind, self.options), self._parts
        if kind == "detector":  # It learns from each source's next readings.
            return twin
        for added in old.preprocessor.channels.additions:
            twin._parts.preprocessor.grow(added, None)
        for task in (*old.tasks.names, self.task):
            twin.boundary(task)
        twin.take_events()
        twin._parts.preprocessor.sources.restore(old.preprocessor.sources.state())
        twin._parts.novelty.restore(old.novelty.state())
        twin._parts.budget = copy.deepcopy(old.budget)
        return twin


@cache
def warm_up() -> None:
    """Call every kernel once. That compiles it, or loads it from numba's cache."""
    small = {"hidden": [1], "memory": 64, "knots": 0, "probe_share": 0}
    xs = np.arange(2.0 * RELAX_SAMPLES).reshape(-1, 2)
    for random_features, rows in ((1, 2), (0, len(xs))):
        model = Model("classifier", Options.parse(small | {"random_features": random_features}))
        model.fit(xs[:rows], np.arange(rows) % 2, epochs=2)
        model.predict(xs[0], task="auto", detail=True)
    model._parts.learner.encode(0, xs[:1])
    for settings in ({"window": 32}, {"forecast": "0"}):
        Model("regressor", Options.parse({"hidden": [1], **settings})).observe_many(xs[:32])
    Model("detector", Options.parse({"normal": 32})).observe_many(xs[:33])
