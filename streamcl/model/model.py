"""The Model: one learner, its tasks and its measures."""

import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from streamcl.errors import BadFile, BadInput, BadOption, OverLimit, brief
from streamcl.learner import boundaries, storing
from streamcl.learner.batches import Batch
from streamcl.learner.features import Features
from streamcl.learner.labels import Classes, Targets
from streamcl.learner.learner import Learner
from streamcl.learner.options import Options
from streamcl.learner.storing import State
from streamcl.learner.tasks import AUTO, Tasks
from streamcl.measures.probes import Probes
from streamcl.measures.report import report_on
from streamcl.measures.shifts import Shifts
from streamcl.model.answering import Answering
from streamcl.model.intake import Intake, Lessons
from streamcl.model.observing import Observing
from streamcl.model.served import Served
from streamcl.model.snapshot import Snapshot
from streamcl.model.teaching import Teaching
from streamcl.results import Event, Kind, Prediction, Report
from streamcl.sensing.senses import Senses
from streamcl.sensing.sources import DEFAULT_SOURCE, Sources, source_name

EVENTS_MAX = 100  # Waiting to be taken; the oldest is dropped.
SNAPSHOTS_MAX = 4  # Likewise.
EPOCHS_MAX = 10_000
AUTO_TASK_SAMPLES_MIN = 1000  # A detected shift makes no boundary sooner than this after the last.
CAPACITY_LOW = 0.05
_LABELS: dict[str, type[Classes | Targets]] = {"classifier": Classes, "regressor": Targets}


class Model:
    """A deterministic function of its options and the calls made to it, however they are batched.

    Bad input raises `BadInput` and changes nothing. One thread may predict while another runs
    `check`, `state` or `report`; nothing else may overlap. `Answering` has the ways to predict.
    """

    def __init__(self, kind: Kind, options: Options) -> None:
        if kind not in _LABELS:
            raise BadOption(f"kind is {brief(kind)}; use 'classifier' or 'regressor'")
        self._assemble(
            kind, Learner(options, Features(options), _LABELS[kind]()), Tasks(), Shifts()
        )

    def _assemble(self, kind: Kind, learner: Learner, tasks: Tasks, shifts: Shifts) -> None:
        self.kind, self.options = kind, learner.options
        self._learner, self._tasks, self._shifts = learner, tasks, shifts
        # With no cycle, a model's arrays are freed as soon as it is dropped.
        self._teaching = Teaching(learner, tasks, partial(Model._watch, weakref.proxy(self)))
        self._senses = senses = Senses(learner)
        answering = Answering(learner, tasks, senses)
        self._intake = Intake(learner, tasks, senses, self._teaching, answering)
        self._observing = Observing(self._intake)
        self._events: deque[Event] = deque(maxlen=EVENTS_MAX)
        self.snapshots: deque[Snapshot] = deque(maxlen=SNAPSHOTS_MAX)
        self._report: Report | None = None
        self.value, self.table = answering.value, answering.table
        self.serve, self.serve_many = answering.serve, answering.serve_many
        self.predict, self.predict_many = answering.predict, answering.predict_many

    @property
    def samples(self) -> int:
        return self._teaching.samples

    @property
    def task(self) -> str:
        return self._tasks.names[self._tasks.current]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(self._senses.channels.names))

    @property
    def labels(self) -> Classes | Targets:
        return self._learner.labels

    def learn_one(self, x: Any, y: Any, task: str | None = None, source: str | None = None) -> None:
        intake, name = self._intake, DEFAULT_SOURCE if source is None else source_name(source)
        if task is not None or not intake.took(x, y, name):
            intake.learn(intake.checked([x], [y], task, numbered=False), task, name)

    def learn_many(
        self, xs: Any, ys: Any, task: str | None = None, source: str | None = None
    ) -> list[Any]:
        """Returns what was predicted for each row before it was learned, or None."""
        name = source_name(source)
        guesses = self._intake.learn(self._intake.checked(xs, ys, task), task, name).tolist()
        if isinstance(self.labels, Targets):
            return list(map(self.labels.shaped, guesses))
        return [self.labels.names[int(best)] if best >= 0 else None for (best,) in guesses]

    def fit(
        self, xs: Any, ys: Any, task: str | None = None, epochs: int = 1, source: str | None = None
    ) -> None:
        """`learn_many`, and then more passes over the samples that were not set aside."""
        if type(epochs) is not int or not 1 <= epochs <= EPOCHS_MAX:
            raise BadInput(f"epochs is {brief(epochs)}; use a whole number from 1 to {EPOCHS_MAX}")
        if epochs > 1 and (task == AUTO or self.options.auto_boundary):
            raise BadInput("epochs need one known task; they cannot go with automatic tasks")
        name, intake = source_name(source), self._intake
        lessons: Lessons | None = [] if epochs > 1 else None
        intake.learn(intake.checked(xs, ys, task), task, name, lessons)
        if lessons:
            intake.practise(lessons, task, epochs - 1)

    def check(self, xs: Any, ys: Any, task: str | None = None, source: str | None = None) -> Batch:
        """Raises what `learn_many` would."""
        source_name(source)
        return self._intake.checked(xs, ys, task)

    def learn_checked(self, batch: Batch, task: str | None, source: str | None) -> None:
        """Learn what `check` gave, whole or as consecutive parts, before anything else."""
        self._intake.learn(batch, task, source_name(source))

    def check_served(self, served: Sequence[Served], ys: Any) -> None:
        """Raises what `learn_served` would."""
        self._intake.checked_served(served, ys)

    def learn_served(self, served: Sequence[Served], ys: Any) -> None:
        self._intake.learn_served(served, self._intake.checked_served(served, ys))

    def observe(
        self,
        x: Any,
        time: float | None = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
    ) -> Prediction:
        """Answer a reading, and keep it for `label_span`. With no time, its number stands in."""
        return self._observing.observe(x, time, task, source_name(source), detail)

    def observe_many(
        self,
        xs: Any,
        times: Any = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
    ) -> list[Prediction]:
        name, (batch, moments) = source_name(source), self._observing.checked(xs, times, task)
        return self._observing.observe_many(batch, moments, task, name, detail)

    def check_observed(
        self, xs: Any, times: Any = None, task: str | None = None, source: str | None = None
    ) -> None:
        """Raises what `observe_many` would."""
        source_name(source)
        self._observing.checked(xs, times, task)

    def label_span(
        self, source: str | None, start: float, end: float, y: Any, limit: int | None = None
    ) -> int:
        """Label what was observed from `start` to `end`. Returns how many samples that made.

        With a `limit` on them, call again until it returns 0.
        """
        name = source_name(source)
        span, label = self._observing.checked_span(name, start, end, y)
        return self._observing.label_span(name, span, label, limit)

    def check_span(self, source: str | None, start: float, end: float, y: Any) -> int:
        """Raises what `label_span` would. Returns how many readings wait in the span."""
        return len(self._observing.checked_span(source_name(source), start, end, y)[0])

    def forget_sources(self) -> None:
        """For a copy that is to serve other machines: drop all that is kept for each source."""
        self._senses.sources, self._report = Sources(self.options), None

    def with_kind(self, kind: Kind) -> "Model":
        """A model that has had no label yet, as one of that kind, with all that it observed."""
        assert not self.labels.names
        twin = Model(kind, self.options)
        for added in self._senses.channels.additions:
            twin._senses.grow(added, None)
        for task in (*self._tasks.names, self.task):
            twin.boundary(task)
        twin.take_events()
        twin._senses.restore(self._senses.state() | {"channels": []}, len(self._tasks.names))
        return twin

    def boundary(self, task: str) -> str | None:
        """Close the current task, and begin or resume `task`. Returns the snapshot's name."""
        learner, tasks = self._learner, self._tasks
        task = tasks.check_new(task)
        needs_slot = self.options.slot_per_task and task not in tasks.names
        learner.check_size(learner.features, learner.labels, learner.slots + needs_slot)
        if task == self.task:
            return None
        name = self._close_task() if tasks.started else None
        self._note("boundary", f"task {brief(self.task)} gives way to {brief(task)}")
        if needs_slot:
            boundaries.add_slot(learner, like=tasks.current)
        tasks.switch(task)
        self._teaching.begin_task()
        self._report = None
        return name

    def report(self) -> Report:
        """Up to date. The same object is returned until the model changes."""
        if self._report is None or self._report.samples != self.samples:
            self._report = report_on(
                self._learner, self._tasks, self._teaching.probes, self._shifts
            )
        sources, report = self._senses.sources, self._report
        if (report.readings, report.observed) != (sources.readings, sources.observed):
            self._report = report = replace(
                report,
                readings=sources.readings,
                observed=sources.observed,
                observed_expired=sources.expired,
                suspects=sources.suspects(self._senses.channels.names),
            )
        return report

    def snapshot(self, name: str) -> Snapshot:
        report = self.report()
        retained = report.retained_accuracy if self.kind == "classifier" else report.retained_error
        return Snapshot(name, self.samples, self.task, retained, self.state())

    def take_snapshots(self) -> list[Snapshot]:
        return [self.snapshots.popleft() for _ in range(len(self.snapshots))]

    def take_events(self) -> list[Event]:
        return [self._events.popleft() for _ in range(len(self._events))]

    def state(self) -> State:
        """A copy of all that later behaviour depends on."""
        return {
            "kind": self.kind,
            "options": self.options.as_dict(),
            "learner": storing.state_of(self._learner),
            "tasks": asdict(self._tasks),
            "task_start": self._teaching.task_start,
            "probes": self._teaching.probes.state(),
            "held_out": self._teaching.held_out.state(),
            "shifts": self._shifts.state(),
            "senses": self._senses.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> "Model":
        model = cls.__new__(cls)
        try:
            options, tasks = Options.parse(state["options"]), msgspec.convert(state["tasks"], Tasks)
            learner = storing.restored(options, _LABELS[state["kind"]](), state["learner"])
            if learner.slot_of(len(tasks.names) - 1) >= learner.slots:
                raise ValueError("it has more tasks than heads")
            tasks.find(tasks.names[tasks.current])
            model._assemble(state["kind"], learner, tasks, Shifts(state["shifts"]))
            model._teaching.task_start = int(state["task_start"])
            model._teaching.probes = Probes.from_state(state["probes"], learner, len(tasks.names))
            model._teaching.held_out.restore(state["held_out"], learner)
            model._senses.restore(state["senses"], len(tasks.names))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BadFile(f"the stored model cannot be used: {error!r}") from None
        return model

    def _close_task(self) -> str:
        learner, teaching, task = self._learner, self._teaching, self._tasks.current
        name = f"{self.task[:64]}@{self.samples}"
        self.snapshots.append(self.snapshot(name))
        before = boundaries.free_capacity(learner.posterior)
        score = partial(teaching.held_out.score, learner, task) if teaching.held_out else None
        boundaries.close(learner, task, score)
        teaching.probes.close_task(learner, task, self.samples)
        free = boundaries.free_capacity(learner.posterior)
        if free is not None and free < CAPACITY_LOW and free != before:
            self._note("capacity", f"only {free:.1%} of the weights are free for new tasks")
        return name

    def _watch(self) -> None:
        self._senses.normal.renew(self._learner.core)
        events = self._shifts.watch(self._learner.core, self.samples)
        self._events.extend(events)
        settled = self.samples - self._teaching.task_start >= AUTO_TASK_SAMPLES_MIN
        if events and settled and self.options.auto_boundary:
            try:
                self.boundary(f"shift-{self.samples}")
            except OverLimit as error:
                self._note("capacity", f"the shift makes no new task: {error}")

    def _note(self, kind: Any, message: str) -> None:
        self._events.append(Event(kind=kind, samples=self.samples, message=message))
