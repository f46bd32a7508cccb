"""A supervised model learns classes or targets from labels, which come at once or late."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import count, groupby, islice, repeat
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamcl import interrupts
from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.learner import Learner, Packed, retrained
from streamcl.model.label_budget import LabelBudget
from streamcl.model.measured_learner import Estimates, MeasuredLearner
from streamcl.model.model import ROWS_AT_ONCE, Model, PassedOver, Snapshot
from streamcl.model.origins import Selection, checked_span, origin_of, origin_table, out_of_reach
from streamcl.model.reshaping import FIXED, reshaped
from streamcl.model.served import Served, kept_sample
from streamcl.numerics.arrays import Doubles, State, from_ring, renumbered, widened
from streamcl.results import Kind, Prediction, Report, Retraction
from streamcl.schema.batches import Batch
from streamcl.schema.features import Entry, Features
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.limits import TASKS_MAX, require_within
from streamcl.schema.options import Options
from streamcl.schema.tasks import AUTO, Tasks
from streamcl.sensing.backlog import BacklogSpan, Reading, row_bytes, rows_of
from streamcl.sensing.preprocessing import Inputs
from streamcl.sensing.sources import DEFAULT_SOURCE, Source, source_name

EPOCHS_MAX = 10_000

LateLabel = Callable[[Reading, Doubles], Doubles | None]
"""Gives the label of an observed reading, from it and its row. None teaches nothing."""


class Supervised(Model):
    """A supervised model answers with its learner, and keeps observed readings for their labels."""

    fixed: ClassVar[Mapping[str, str]] = {**Model.fixed, **FIXED}

    def __init__(self, learner: Learner, tasks: Tasks) -> None:
        super().__init__(learner.options, learner.features, tasks, lambda: learner.samples)
        self.kind = "regressor" if learner.regression else "classifier"
        self.learner, self.labels = learner, learner.labels
        self._measured = MeasuredLearner(learner, tasks, self._note)
        share = learner.options.label_budget
        self._budget = LabelBudget(share) if share else None
        self._label = np.zeros((1, self.labels.width))  # Of the sample that `learn_one` has.
        self._time = np.zeros(1)  # Likewise.
        self._retracted = 0
        self._merit: float | None = None  # As of the latest report.

    @classmethod
    def new(cls, kind: Kind, options: Options) -> Self:
        return cls(Learner(options, Features(options), cls._labels_for(kind, options)), Tasks())

    @property
    def samples(self) -> int:
        return self.learner.samples - self._retracted

    # Answering

    def value(self, x: Any, task: str | None = None, source: str | None = None) -> Any:
        """This is the pipeline's one shortcut, for a reading that is its own row and is usable."""
        preprocessor, learner, current = self._preprocessor, self.learner, self._tasks.current
        encoder = preprocessor.encoder
        if task is None and source is None and not preprocessor.alters and not encoder.read(x):
            is_usable = len(encoder.row) and not math.isnan(encoder.row.item(0))
            is_usable = is_usable and not learner.untaught(current)
            if is_usable and (y := learner.value(current, encoder.rows)) is not None:
                return y
        return super().value(x, task, source)

    def table(self, xs: Any, task: str | None, source: str | None = None) -> Doubles:
        inputs, passed_over = self._preview(xs, task, False, source, False)
        blank = math.nan if self.learner.regression else 0.0
        values = np.full((1 + len(inputs.rows), len(self.labels.names)), blank)
        for estimates in self._estimate(inputs, task, False):
            values[1:][estimates.rows] = estimates.values
        values = values[1 + inputs.row_of_each()]
        for reading, doubt in self._doubts(inputs, passed_over, task).items():
            if self.samples:
                self.warnings.unknown_keys(*doubt)
            if not doubt.usable:
                values[reading] = blank
        return values

    def _estimate(self, inputs: Inputs, task: str | None, detail: bool) -> Iterator[Estimates]:
        return self._measured.estimate(inputs.rows, task, inputs.staleness, detail)

    def _answer(
        self, inputs: Inputs, task: str | None, detail: bool
    ) -> tuple[list[Estimates], list[Prediction]]:
        """The estimates for the rows, and a prediction for each. A budget needs the detail too."""
        parts, by_row = [*self._estimate(inputs, task, detail or bool(self._budget))], []
        for estimates in parts:
            by_row += self._measured.predictions(estimates, inputs.rows, detail)
        return parts, by_row

    def _unused(self, inputs: Inputs, task: str | None) -> list[int]:
        return self._measured.untaught(task)

    def _packed(self, estimates: Estimates) -> list[Packed]:
        """What a late label needs to score each of the answers."""
        return [*zip(row_bytes(estimates.answers.packed), repeat(self.learner.baseline()))]

    def _predict(
        self, inputs: Inputs, passed_over: PassedOver, task: str | None, detail: bool
    ) -> list[Prediction]:
        _, by_row = self._answer(inputs, task, detail)
        self._alarms.preview(inputs, by_row)
        return self._finish(inputs, by_row, passed_over, task, detail)

    def _serve(
        self, xs: Any, inputs: Inputs, passed_over: PassedOver, task: str | None, detail: bool
    ) -> list[tuple[Prediction, Served]]:
        """A late label will teach the reading itself or, under windows, its row."""
        parts, by_row = self._answer(inputs, task, detail)
        self._alarms.preview(inputs, by_row)
        predictions, served = self._finish(inputs, by_row, passed_over, task, detail), []
        packed = [each for estimates in parts for each in self._packed(estimates)]
        for prediction, x, row in zip(predictions, xs, inputs.row_of_each().tolist(), strict=True):
            if self._preprocessor.windowed:
                x = self._features.named(inputs.rows[row]) if row >= 0 else {}
            answer, baseline = packed[row] if prediction.ready else (b"", b"")
            assert prediction.task is not None
            served.append(Served(kept_sample(x), prediction.task, answer, baseline, inputs.name))
        return [*zip(predictions, served, strict=True)]

    # Observing

    def _room(self, source: Source, readings: int) -> int:
        until_renewal = source.live.until(self._measured.novelty.room())
        return min(super()._room(source, readings), until_renewal)

    def _observe(
        self,
        inputs: Inputs,
        times: Sequence[float] | None,
        task: str | None,
        detail: bool,
        learns: bool,
    ) -> list[Prediction]:
        parts, by_row = self._answer(inputs, task, detail)
        self._alarms.observe(inputs, times, by_row, self._measured.novelty)
        predictions = self._finish(inputs, by_row, {}, task, detail)
        if inputs.name not in self._sources.by_name:  # There was no room for it.
            return predictions
        readings = _waiting(inputs, times, self._measured.task_for(task))
        for estimates in parts if len(by_row) > inputs.carried else ():
            self._note_answers(inputs, estimates, readings, by_row, predictions)
        self._sources.keep(inputs.source, readings, ages=times is not None)
        self._measured.novelty.observe(inputs.rows[inputs.carried :])
        return predictions

    def _note_answers(
        self,
        inputs: Inputs,
        estimates: Estimates,
        readings: list[Reading],
        by_row: list[Prediction],
        predictions: list[Prediction],
    ) -> None:
        """Store each new sample's answer in the reading that ends it, and ask for its label."""
        task, rows = estimates.task, estimates.rows
        margins = self.learner.margins(task, estimates.answers).tolist() if self._budget else []
        for row, packed in enumerate(self._packed(estimates), rows.start):
            if row < inputs.carried:
                continue
            reading, prediction = readings[inputs.starts[row]], predictions[inputs.starts[row]]
            reading.task, reading.staleness = task, inputs.staleness[row]
            if prediction.ready:
                reading.answer, reading.baseline = packed
            if self._budget and prediction.ready == by_row[row].ready:
                margin = margins[row - rows.start] if prediction.ready else None
                prediction.wants_label = self._budget.asks(margin)
            if prediction.wants_label:
                x, name = self._features.named(inputs.rows[row]), self._tasks.names[task]
                served = Served(
                    x, name, reading.answer, reading.baseline, inputs.name, reading.time
                )
                self.wanted.append(served)

    # Labels that come with their readings

    def learn_one(
        self,
        x: Any,
        y: Any,
        task: str | None = None,
        source: str | None = None,
        time: float | None = None,
        tag: int = 0,
    ) -> None:
        """A sample of the current task that brings nothing new skips the making of a batch."""
        encoder, ys = self._preprocessor.encoder, self._label
        name = DEFAULT_SOURCE if source is None else source_name(source)
        if task is None and not encoder.read(x) and not self.labels.fill(y, ys[0]):
            taken, _, rows = self._preprocessor.take_labelled(encoder.rows, self._classes(ys), name)
            if len(rows):
                origin, times = origin_of(name, tag), self._time
                times[0] = self._sources.by_name[name].readings - 1 if time is None else time
                if not self._measured.learn_plain(rows, ys, origin, times):
                    with interrupts.deferred():
                        self._step(self._tasks.current, rows, ys, origin, times)
            if taken:
                return
        with interrupts.deferred():
            batch = self._check_samples([x], [y], task, lone=True)
            self.learn_checked(batch, task, source, 1, None if time is None else [time], tag)

    def check(self, xs: Any, ys: Any, task: str | None = None, source: str | None = None) -> Batch:
        source_name(source)
        return self._check_samples(xs, ys, task, lone=False)

    def learn_checked(
        self,
        batch: Batch,
        task: str | None,
        source: str | None,
        epochs: int = 1,
        times: Sequence[float] | None = None,
        tag: int = 0,
    ) -> Doubles:
        if type(epochs) is not int or not 1 <= epochs <= EPOCHS_MAX:
            raise BadInput(f"epochs is {brief(epochs)}; use a whole number from 1 to {EPOCHS_MAX}")
        if epochs > 1 and (task == AUTO or self.options.auto_boundary):
            raise BadInput("epochs need one known task; they cannot go with automatic tasks")
        learner, answers, trained = self.learner, np.full(batch.ys.shape, math.nan), []
        origin = origin_of(name := source_name(source), tag)
        given = None if times is None else np.array(times, float)
        for places, numbers, xs, ys in self._samples(batch, name):
            when, first = numbers if given is None else given[places], learner.samples
            while len(xs):
                interrupts.deliver()
                number = self._measured.task_for(task, xs[0])
                taken, trains = len(xs), True
                if task is not None or not self._measured.learn_plain(xs, ys, origin, when):
                    part = xs[: 1 if task == AUTO else None]
                    taken, trains = self._step(number, part, ys, origin, when)
                served = from_ring(learner.scores.served, np.arange(first, first + taken))
                answers[places[:taken], : ys.shape[1]] = served
                if trains and epochs > 1:
                    trained.append((xs[:taken], ys[:taken]))
                first += taken
                places, when, xs, ys = places[taken:], when[taken:], xs[taken:], ys[taken:]
        if trained:
            xs = np.concatenate([widened(xs, len(self._features.names)) for xs, _ in trained])
            ys = np.concatenate([widened(ys, self.labels.width) for _, ys in trained])
            self._measured.repeat(self._tasks.find(task), xs, ys, epochs - 1)
        return answers

    def _check_samples(self, xs: Any, ys: Any, task: str | None, lone: bool) -> Batch:
        self._tasks.check_known(task)
        batch = self._preprocessor.read(xs, self.labels, True, lone)
        batch.read_labels(ys)
        self._check_growth(batch, is_taught=True)
        return batch

    def _samples(self, batch: Batch, name: str) -> Iterator[tuple[Any, Doubles, Doubles, Doubles]]:
        """The places in the batch that make samples, with their numbers, rows and labels."""
        for rows, xs in self._grown_for(batch, self._preprocessor.channels):
            done, ys = 0, batch.ys[rows, : self.labels.width]
            while done < len(xs):
                part = slice(done, done + ROWS_AT_ONCE)
                classes = self._classes(ys[part])
                taken, places, made = self._preprocessor.take_labelled(xs[part], classes, name)
                at = done + np.fromiter(places, int, len(places))
                done += taken
                numbers = at + float(self._sources.find(name).readings - done)
                yield rows.start + at, numbers, made, ys[at]

    def _classes(self, ys: Doubles) -> Doubles | None:
        """The labels that a window may not mix. A target may change within one."""
        return ys[:, 0] if self._preprocessor.windowed and not self.learner.regression else None

    def _step(
        self,
        task: int,
        xs: Doubles,
        ys: Doubles,
        origin: int,
        times: Doubles,
        served: Packed | None = None,
    ) -> tuple[int, bool]:
        """Take `MeasuredLearner.step`, and begin a task if that finds a shift."""
        outcome = self._measured.step(task, xs, ys, origin, times, served)
        if self._measured.has_shifted:
            try:
                self.boundary(f"shift-{self.samples}")
            except OverLimit as error:
                self._note("capacity", f"the shift makes no new task: {error}")
        return outcome

    # Labels that come late

    def check_served(self, served: Sequence[Served], ys: Any) -> Batch:
        windowed = self._preprocessor.windowed
        for entry in served:
            if entry.task not in self._tasks.names:
                raise BadSample(f"the prediction's task {brief(entry.task)} was rolled back")
            if windowed and not entry.x:
                raise BadSample(
                    "the prediction was made before its source had a whole window, so there is "
                    "nothing to teach; only observe and learn fill a window"
                )
        batch = Batch(self._features, self.labels, grows=not windowed, numbered=len(served) > 1)
        batch.read_inputs([entry.sample() for entry in served])
        batch.read_labels(ys)
        self._check_growth(batch, is_taught=True)
        return batch

    def learn_served(self, served: Sequence[Served], ys: Any, now: float = math.nan) -> None:
        batch = self.check_served(served, ys)
        for rows, xs in self._grown_for(batch, self._features):
            labels = np.ascontiguousarray(batch.ys[rows, : self.labels.width])
            for entry, x, y in zip(served[rows], xs[:, None], labels[:, None], strict=True):
                if not self._preprocessor.windowed and entry.time is None:
                    self._preprocessor.take_labelled(x, None, entry.source)
                elif source := self._sources.by_name.get(entry.source):
                    source.labelled_until = source.readings
                task = self._tasks.names.index(entry.task)
                times = np.array([now if entry.time is None else entry.time])
                self._step(
                    task, x, y, origin_of(entry.source), times, (entry.answer, entry.baseline)
                )

    def check_span(self, source: str | None, start: float, end: float, y: Any) -> int:
        return len(self._check_span(source_name(source), start, end, y)[0])

    @interrupts.deferred()
    def label_span(
        self,
        source: str | None,
        start: float,
        end: float,
        y: Any,
        limit: int | None = None,
        tag: int = 0,
    ) -> int:
        name = source_name(source)
        span, label = self._check_span(name, start, end, y)
        if self.has_expired(name, start, end):
            self.warnings.readings_expired(name)
        if not span:
            return 0
        self._grow_for_label(label)
        return self._learn_late(name, start, end, lambda *_: label.ys[0], limit, label.ys, tag)

    def _check_span(self, name: str, start: Any, end: Any, y: Any) -> tuple[BacklogSpan, Batch]:
        """The span's readings, and the label."""
        span = self._sources.find(name).backlog.span(*checked_span(start, end))
        return span, self._check_label(y)

    def _check_label(self, y: Any) -> Batch:
        batch = Batch(self._preprocessor.channels, self.labels, numbered=False)
        batch.read_inputs([{}])
        batch.read_labels([y])
        self._check_growth(batch, is_taught=True)
        return batch

    def _grow_for_label(self, label: Batch) -> None:
        if label.new_labels:
            self._grow([], label.new_labels[0])

    def _learn_late(
        self,
        name: str,
        start: float,
        end: float,
        label: LateLabel,
        limit: int | None = None,
        shared: Doubles | None = None,
        tag: int = 0,
    ) -> int:
        """Teach a source's readings from `start` to `end`, and return how many samples they made.

        `shared` is the label that all of them have, if there is one.
        """
        source, made = self._sources.find(name), 0
        source.backlog.settle()
        while made != limit and (span := source.backlog.span(start, end)):
            hops = min(ROWS_AT_ONCE, limit - made if limit else ROWS_AT_ONCE)
            readings = [*islice(span, hops * (self.options.hop or 1))]
            for reading, row in self._late_samples(source, readings, shared):
                if (y := label(reading, row)) is not None:
                    run = source.labelled_run.after(reading, self.learner.samples + 1)
                    source.labelled_run, times = run, np.array([reading.time], float)
                    origin, served = (
                        origin_of(name, tag or run.tag),
                        (reading.answer, reading.baseline),
                    )
                    self._step(reading.task, row[None], y[None], origin, times, served)
                    self._measured.calibrate(reading.task, reading.staleness)
                    made += 1
            self._sources.note_label(name, source, max(each.number for each in readings))
            self._sources.release(span, len(readings))
        return made

    def _late_samples(
        self, source: Source, readings: list[Reading], shared: Doubles | None
    ) -> Iterator[tuple[Reading, Doubles]]:
        """The readings that end a sample, each with its row. No window reaches across a gap."""
        columns, places = len(self._preprocessor.channels.names), count()
        for _, group in groupby(readings, lambda each: each.number - next(places)):
            run = [*group]
            classes = None if shared is None else self._classes(shared.repeat(len(run), 0))
            xs, buffer = rows_of(run, columns), source.labelled
            ends, rows = self._preprocessor.samples(buffer, run[0].number, xs, classes)
            yield from zip(map(run.__getitem__, ends), rows, strict=True)

    # Corrections

    def retracted(self, selection: Selection) -> tuple[Self, Retraction]:
        if not self.options.memory:
            raise BadInput("with memory=0 the model holds no samples to take back; roll it back")
        held = self.learner.held()
        chosen = selection.mask(origin_table(held.source, held.time))
        count = int(chosen.sum() + selection.mask(self._measured.held_out()[0]).sum())
        counts = Retraction(retracted=count, out_of_reach=out_of_reach(held.born, chosen))
        if not count:
            return self, counts
        successor = self._retrained(chosen, None)
        successor._measured.withdraw(selection)
        successor._retracted += count
        return successor, counts

    def is_relabelling(self, source: str | None, start: float, end: float, y: Any) -> bool:
        """A span corrects nothing if it only touches another, or if a later run has its times."""
        name = source_name(source)
        waiting, label = self._check_span(name, start, end, y)
        run, (start, end) = self._sources.find(name).labelled_run, checked_span(start, end)
        if start < end:
            start, end = math.nextafter(start, end), math.nextafter(end, start)
        if not (run.tag and self.options.memory) or run.time < start:
            return False
        if any(each.number > run.number and each.time <= run.time for each in waiting):
            return False
        held, inside = self.learner.held(), Selection(name, start, end, run.tag)
        parts = (origin_table(held.source, held.time), held.y), self._measured.held_out()
        return any(_differing(inside, label, *part).any() for part in parts)

    def relabelled(self, source: str | None, start: float, end: float, y: Any) -> tuple[Self, int]:
        name, grown = source_name(source), self._successor(self.options)
        selection = Selection(
            name, *checked_span(start, end), self._sources.find(name).labelled_run.tag
        )
        grown._grow_for_label(label := grown._check_label(y))
        held = grown.learner.held()
        wrong = _differing(selection, label, origin_table(held.source, held.time), held.y)
        count = wrong.sum() + _differing(selection, label, *grown._measured.held_out()).sum()
        successor = grown._retrained(None, np.where(wrong[:, None], label.ys, held.y))
        successor._measured.withdraw(selection, label.ys)
        return successor, int(count)

    def _successor(self, options: Options) -> Self:
        return self._restored(options, {"learner": reshaped(self.learner, options).state()})

    def _retrained(self, dropped: NDArray[np.bool_] | None, ys: Doubles | None) -> Self:
        learner = retrained(self.learner, self.options, dropped, ys)
        return self._restored(self.options, {"learner": learner.state()})

    # Tasks, classes and growth

    @interrupts.deferred()
    def boundary(self, task: str) -> str | None:
        learner, tasks, snapshot = self.learner, self._tasks, None
        name = tasks.check_new(task)
        learner.check_size(self._features, self.labels, new_task=name not in tasks.names)
        if name == tasks.name:
            return None
        if tasks.started:
            snapshot = f"{tasks.name[:64]}@{self.samples}"
            self.snapshots.append(self.snapshot(snapshot))
            self._measured.close_task()
        self._note("boundary", f"task {brief(tasks.name)} gives way to {brief(name)}")
        self._measured.begin_task(name)
        self._report = None
        return snapshot

    @interrupts.deferred()
    def rename_class(self, old: Any, new: Any) -> None:
        if not isinstance(labels := self.labels, Classes):
            return super().rename_class(old, new)
        number, heir = labels.number_of(old), labels.number_of(new)
        if number is None:
            raise BadSample(f"there is no class {brief(old)}; the model has {brief(labels.names)}")
        self._report = None
        if heir is None or heir == number:
            return labels.rename(number, new)
        numbers = self._measured.merge_classes(number, heir)
        for source in self._sources.by_name.values():
            for classes in (source.live.held()[1], source.labelled.held()[1]):
                classes[:] = renumbered(classes, numbers)
        return None

    def accept_drift(self) -> None:
        self._measured.accept_drift()
        self._report = None

    def take_over(self, other: "Supervised") -> None:
        """Take the tasks and the readings of a model that has had no label, into this new one."""
        for added in other._preprocessor.channels.additions:
            self._grow(added, [])
        for task in (*other._tasks.names, other.task):
            self.boundary(task)
        self.take_events()
        self._sources.restore(other._sources.state(), len(self._preprocessor.channels.names))
        self._measured.novelty.restore(other._measured.novelty.state())
        self._budget = copy.deepcopy(other._budget)

    def merge(self, copies: dict[str, Self]) -> None:
        """Add what these copies of it have learned. A refusal, which names one, spoils it."""
        tasks, channels = self._tasks, self._preprocessor.channels
        for other in copies.values():
            for added in other._preprocessor.channels.additions:
                if new := [entry for entry in added if entry not in channels.input_rows]:
                    self._grow(new, [])
            # True is not 1 here, so that `add` refuses the mixture.
            typed = {(type(label), label) for label in self.labels.names}
            if labels := [y for y in other.labels.names if (type(y), y) not in typed]:
                self._grow([], labels)
            self._check_size(self._features, self.labels)
            for name, taught in zip(other._tasks.names, other._tasks.taught, strict=True):
                if name not in tasks.names:
                    require_within(len(tasks.names) + 1, TASKS_MAX, "tasks", "merge fewer models")
                    tasks.names.append(name)
                    tasks.taught.append(False)
                tasks.taught[tasks.names.index(name)] |= taught
        self._measured.merge(
            [(n, c.learner, [*map(tasks.names.index, c._tasks.names)]) for n, c in copies.items()]
        )
        self.forget_sources()

    def _check_size(self, features: Features, labels: Classes | RegressionTargets) -> None:
        super()._check_size(features, labels)
        self.learner.check_size(features, labels)

    def _add(self, features: list[Entry], labels: list[Any]) -> None:
        self._measured.grow(features, labels)
        self._label = np.zeros((1, self.labels.width))

    # Reports and storage

    def snapshot(self, name: str) -> Snapshot:
        report, learner = self.report(), self.learner
        retained = report.retained_error if learner.regression else report.retained_accuracy
        scores = retained, self.state(), self._merit, report.drift_accepted_samples
        return Snapshot(name, self.samples, self.task, *scores)

    def to_onnx(self, task: str | None = None) -> bytes:
        number, options = self._tasks.find(task), self.options
        for obstacle, reason in (
            (options.buffered, "it answers from each source's earlier readings"),
            (options.suspect_as_missing, "'suspect_as_missing' needs each sensor's past"),
            (options.encoder or options.network != "mlp", "only a dense network can be"),
            (not self.learner.known(number).any(), "it has learned no label yet"),
            (not self._features.names, "it has no features"),
            (not find_spec("onnx"), 'onnx is missing; in a checkout, run: pip install ".[onnx]"'),
        ):
            if obstacle:
                raise BadInput(f"the model cannot be exported as ONNX, since {reason}")
        return self.learner.to_onnx(number, self._bounds())

    def _bounds(self) -> tuple[float, float] | None:
        """The least and the most that an answer may be, if there are such."""
        return None

    def state(self) -> State:
        own = {"learner": self.learner.state(), "budget": self._budget and self._budget.state()}
        return super().state() | self._measured.state() | own | {"retracted": self._retracted}

    @classmethod
    def from_state(cls, state: State, options: Options, tasks: Tasks) -> Self:
        labels = Classes() if state["kind"] == "classifier" else RegressionTargets()
        model = cls(Learner.from_state(state["learner"], options, labels, len(tasks.names)), tasks)
        model._restore(state)
        return model

    def _restore(self, state: State) -> None:
        self._measured.restore(state)
        self._retracted = int(state["retracted"])
        if self._budget and state["budget"]:
            self._budget.restore(state["budget"])
        self._preprocessor.restore(state["senses"])
        self._alarms.check_restored()
        columns, no_labels = len(self._preprocessor.channels.names), np.empty((0, 1))
        for source in self._sources.by_name.values():
            if any(not 0 <= each.task < len(self._tasks.names) for each in source.backlog):
                raise ValueError("a waiting reading belongs to an unknown task")
            rows = rows_of([*source.backlog], columns)
            if not self._preprocessor.windowed:
                self.learner.check_rows(rows, no_labels)
            elif source.live.window is not None:
                self.learner.check_rows(source.live.window[None], no_labels)

    def _scores(self) -> Report:
        report, self._merit = self._measured.report()
        return replace(report, samples=self.samples)

    @classmethod
    def _labels_for(cls, kind: Kind, options: Options) -> Classes | RegressionTargets:
        return Classes() if kind == "classifier" else RegressionTargets()


def _differing(
    selection: Selection, label: Batch, origins: Doubles, ys: Doubles
) -> NDArray[np.bool_]:
    """Flag the selected samples that have another label."""
    is_same = np.isclose(widened(ys, label.ys.shape[1]), label.ys, 0, 0, equal_nan=True)
    return selection.mask(origins) & ~is_same.all(axis=1)


def _waiting(inputs: Inputs, times: Sequence[float] | None, task: int) -> list[Reading]:
    """The readings that their source has just taken, as its backlog holds them."""
    first = inputs.source.readings - len(inputs.readings)
    numbered = zip(
        row_bytes(inputs.readings), count(first), times or count(float(first)), strict=False
    )
    return [Reading(time, number, task, x, b"", b"") for x, number, time in numbered]
