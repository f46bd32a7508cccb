"""The Model: one learner, its tasks and its measures."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import msgspec
import numpy as np

from streamcl.errors import BadFile, BadInput, BadOption, BadSample, OverLimit, brief
from streamcl.learner import boundaries, storing
from streamcl.learner.batches import Batch
from streamcl.learner.features import Features
from streamcl.learner.kernel.arrays import Doubles
from streamcl.learner.labels import Classes, Targets
from streamcl.learner.learner import Learner
from streamcl.learner.options import Options
from streamcl.learner.storing import State
from streamcl.learner.tasks import AUTO, Tasks
from streamcl.measures.probes import Probes
from streamcl.measures.report import report_on
from streamcl.measures.shifts import Shifts
from streamcl.model.answering import Answering
from streamcl.model.served import Served
from streamcl.model.snapshot import Snapshot
from streamcl.model.teaching import Teaching
from streamcl.results import Event, Kind, Prediction, Report

EVENTS_MAX = 100  # Waiting to be taken; the oldest is dropped.
SNAPSHOTS_MAX = 4  # Likewise.
EPOCHS_MAX = 10_000
AUTO_TASK_SAMPLES_MIN = 1000  # A detected shift makes no boundary sooner than this after the last.
CAPACITY_LOW = 0.05
_LABELS: dict[str, type[Classes | Targets]] = {"classifier": Classes, "regressor": Targets}


class Model:
    """A deterministic function of its options and the calls made to it, however they are batched.

    Bad input raises `BadInput` and changes nothing. One thread may predict while another runs
    `check`, `state` or `report`; nothing else may overlap.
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
        self._teaching = Teaching(learner, tasks, self._watch)
        self._answering = Answering(learner, tasks)
        self._events: deque[Event] = deque(maxlen=EVENTS_MAX)
        self.snapshots: deque[Snapshot] = deque(maxlen=SNAPSHOTS_MAX)
        self._report: Report | None = None
        self.value = self._answering.value
        self.table = self._answering.table

    @property
    def samples(self) -> int:
        return self._teaching.samples

    @property
    def task(self) -> str:
        return self._tasks.names[self._tasks.current]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(self._learner.features.names))

    @property
    def labels(self) -> Classes | Targets:
        return self._learner.labels

    def learn_one(self, x: Any, y: Any, task: str | None = None) -> None:
        if task is not None or not self._teaching.took(x, y):
            self._learn(self._checked([x], [y], task, numbered=False), task)

    def learn_many(self, xs: Any, ys: Any, task: str | None = None) -> list[Any]:
        """Returns what was predicted for each row before it was learned."""
        guesses = self._learn(self._checked(xs, ys, task), task)[0].tolist()
        if isinstance(self.labels, Targets):
            return list(map(self.labels.shaped, guesses))
        return [self.labels.names[int(best)] if best >= 0 else None for (best,) in guesses]

    def fit(self, xs: Any, ys: Any, task: str | None = None, epochs: int = 1) -> None:
        """`learn_many`, and then more passes over the rows that were not set aside."""
        if type(epochs) is not int or not 1 <= epochs <= EPOCHS_MAX:
            raise BadInput(f"epochs is {brief(epochs)}; use a whole number from 1 to {EPOCHS_MAX}")
        if epochs > 1 and (task == AUTO or self.options.auto_boundary):
            raise BadInput("epochs need one known task; they cannot go with automatic tasks")
        batch = self._checked(xs, ys, task)
        learned = self._learn(batch, task)[1]
        if epochs > 1:
            slot = self._learner.slot_of(self._tasks.find(task))
            self._learner.practise(slot, batch.xs[learned], batch.ys[learned], epochs - 1, True)

    def check(self, xs: Any, ys: Any, task: str | None = None) -> None:
        """Raises what `learn_many` would."""
        self._checked(xs, ys, task)

    def predict(self, x: Any, task: str | None = None, detail: bool = False) -> Prediction:
        return self._answering.prediction(x, task, detail)[0]

    def predict_many(
        self, xs: Any, task: str | None = None, detail: bool = False
    ) -> list[Prediction]:
        return self._answering.predictions(xs, task, detail)

    def serve(
        self, x: Any, task: str | None = None, detail: bool = False
    ) -> tuple[Prediction, Served]:
        """Predict, and keep what a late label needs to score this very answer."""
        prediction, number = self._answering.prediction(x, task, detail)
        core = self._learner.core if prediction.ready else None
        return prediction, Served.of(x, self._tasks.names[number], core)

    def check_served(self, served: Sequence[Served], ys: Any) -> None:
        """Raises what `learn_served` would."""
        self._checked_served(served, ys)

    def learn_served(self, served: Sequence[Served], ys: Any) -> None:
        for rows, xs, run_ys in self._teaching.runs(self._checked_served(served, ys)):
            for entry, x, y in zip(served[rows], xs[:, None], run_ys[:, None], strict=True):
                self._teaching.teach_late(x, y, self._tasks.names.index(entry.task), entry)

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
        return self._report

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
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise BadFile(f"the stored model cannot be used: {error!r}") from None
        return model

    def _checked(self, xs: Any, ys: Any, task: str | None, numbered: bool = True) -> Batch:
        if task != AUTO:
            self._tasks.find(task)
        learner = self._learner
        batch = Batch(learner.features, learner.labels, numbered=numbered)
        batch.read_inputs(xs)
        batch.read_labels(ys)
        if batch.new_features or batch.new_labels:
            learner.check_size(batch.features, batch.labels, learner.slots)
        return batch

    def _checked_served(self, served: Sequence[Served], ys: Any) -> Batch:
        for entry in served:
            if entry.task not in self._tasks.names:
                raise BadSample(f"the prediction's task {brief(entry.task)} was rolled back")
        return self._checked([entry.sample() for entry in served], ys, None, len(served) > 1)

    def _learn(self, batch: Batch, task: str | None) -> tuple[Doubles, Any]:
        """Returns what was predicted for each row, and whether the row was learned."""
        guesses, learned = np.full(batch.ys.shape, np.nan), np.zeros(len(batch.ys), np.bool_)
        for rows, xs, ys in self._teaching.runs(batch):
            said, step = np.empty(ys.shape), 1 if task == AUTO else len(xs)
            for at in range(0, len(xs), step):
                part = slice(at, at + step)
                number = None if task is None else self._answering.task_for(xs[at], task)
                learned[rows][part] = self._teaching.teach(xs[part], ys[part], number, said[part])
            guesses[rows, : ys.shape[1]] = said
        return guesses, learned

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
