"""Training: from labelled readings to the learner's steps, the probes and task boundaries."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl import interrupts
from streamcl.errors import BadSample, OverLimit, brief
from streamcl.learner import Packed
from streamcl.measures.drift import CHECK_SAMPLES
from streamcl.measures.holdout import SPARED, ClassSampler, HoldoutSampler
from streamcl.model.inference import Inference
from streamcl.model.served import Served
from streamcl.model.state import Components
from streamcl.numerics.arrays import Doubles, widened
from streamcl.schema.batches import Batch
from streamcl.schema.features import Features
from streamcl.schema.tasks import AUTO
from streamcl.sensing.backlog import Observed, Span

AUTO_TASK_SAMPLES_MIN = 1000  # A detected shift makes no boundary sooner than this after the last.
CAPACITY_LOW = 0.05
PROBING_SAMPLES = 1024  # How often the probes are scored for stale answers, and sooner at first.

Trained = list[tuple[Doubles, Doubles]]
"""The samples that were not held out, as (xs, ys)."""
LateLabel = Callable[[Observed, Doubles], Doubles | None]
"""The label of an observed reading and the learner's row for it. None teaches nothing."""


class Training:
    """Check the input whole, preprocess it, test on each sample, and then train or hold it out.

    Work that is not done for every sample falls due by count, so batching changes nothing.
    """

    def __init__(self, parts: Components, inference: Inference) -> None:
        self._parts, self._inference = parts, inference
        self._learner, self._tasks = parts.learner, parts.tasks
        self._preprocessor = parts.preprocessor
        self._sampler = HoldoutSampler(parts.learner.options)
        self._classes = ClassSampler(parts.learner)
        self._clear = 0  # The next samples of the current task that need only be learned.
        self._size_label()

    # Readings that come with their labels

    def learn_one(self, x: Any, y: Any, source: str) -> bool:
        """The shortcut for the current task. False, with nothing changed, if it needs `learn`."""
        preprocessor, reader, ys = self._preprocessor, self._preprocessor.reader, self._ys
        if self._parts.forecasts or reader.read(x) or self._learner.labels.fill(y, self._y):
            return False
        xs, origin = reader.rows, preprocessor.take(reader.rows, source)
        if origin is None:
            return False
        if preprocessor.windowed:
            row = preprocessor.labelled(origin.live, origin.live.next, reader.row, self._y)
            if row is None:
                return True
            xs = row[None]
        # If an interrupt follows the step, the next sample counts again how many may come.
        clear, self._clear = self._clear, 0
        if clear and not self._classes.picks(self._y):
            self._learner.learn(self._tasks.current, xs, ys, True)
            self._clear = clear - 1
        else:
            with interrupts.deferred():
                self._step(xs, ys, self._tasks.current)
        return True

    def checked(self, xs: Any, ys: Any, task: str | None, numbered: bool = True) -> Batch:
        self._check_takes_labels()
        self._tasks.check_known(task)
        batch = self._preprocessor.read_batch(xs, grows=True, numbered=numbered)
        batch.read_labels(ys)
        self._preprocessor.check_growth(batch)
        self._parts.warn_of_categories(batch, is_taught=True)
        return batch

    def learn(
        self, batch: Batch, task: str | None, source: str, trained: Trained | None = None
    ) -> Doubles:
        """Returns what was predicted for each row, and adds to `trained`."""
        answers = np.full(batch.ys.shape, np.nan)
        for rows, xs, ys in self._samples(batch, source):
            answered, step = np.empty(ys.shape), 1 if task == AUTO else len(xs)
            for at in range(0, len(xs), step):
                part = slice(at, at + step)
                number = None if task is None else self._inference.task_for(xs[at], task)
                kept = self._steps(xs[part], ys[part], number, answered[part])
                if trained is not None:
                    trained.append((xs[part][kept], ys[part][kept]))
            answers[rows, : ys.shape[1]] = answered
        return answers

    def repeat(self, trained: Trained, task: str | None, epochs: int) -> None:
        learner = self._learner
        xs = np.concatenate([widened(xs, len(learner.features.names)) for xs, _ in trained])
        ys = np.concatenate([widened(ys, learner.labels.width) for _, ys in trained])
        for _ in range(epochs):
            interrupts.deliver()
            learner.train_epochs(self._tasks.find(task), xs, ys, 1, fresh=True)

    # Late labels, for a prediction that was served or for a span of observed readings

    def checked_served(self, served: Sequence[Served], ys: Any) -> Batch:
        self._check_takes_labels()
        learner, windowed = self._learner, self._preprocessor.windowed
        for entry in served:
            if entry.task not in self._tasks.names:
                raise BadSample(f"the prediction's task {brief(entry.task)} was rolled back")
            if windowed and not entry.x:
                raise BadSample(
                    "the prediction was made before its source had a whole window, so there is "
                    "nothing to teach; only observe and learn fill a window"
                )
        numbered = len(served) > 1
        batch = Batch(learner.features, learner.labels, grows=not windowed, numbered=numbered)
        batch.read_inputs([entry.sample() for entry in served])
        batch.read_labels(ys)
        if batch.new_features or batch.new_labels:
            learner.check_size(batch.features, batch.labels)
        self._parts.warn_of_categories(batch, is_taught=True)
        return batch

    def learn_served(self, served: Sequence[Served], batch: Batch) -> None:
        for rows, xs, ys in self._runs(batch, self._learner.features):
            for entry, x, y in zip(served[rows], xs[:, None], ys[:, None], strict=True):
                if not self._preprocessor.windowed and entry.time is None:
                    self._preprocessor.take(x, entry.source)
                elif origin := self._preprocessor.sources.by_name.get(entry.source):
                    origin.labelled_until = origin.readings
                task = self._tasks.names.index(entry.task)
                self._step(x, y, task, (entry.answer, entry.baseline))

    def learn_span(
        self, source: str, span: Span, label: Batch, limit: int | None, own: LateLabel | None = None
    ) -> int:
        """Teach a part of the source's backlog `label`, or each reading its `own` in that form."""
        if not span:
            return 0
        ((_, _, ys),) = self._runs(label, self._preprocessor.channels)
        self._y[:] = ys[0]
        return self.learn_observed(source, span, own or (lambda *_: self._y), limit)

    def learn_observed(self, source: str, span: Span, label: LateLabel, limit: int | None) -> int:
        """Returns how many samples the readings made. For a classifier, their class is `_y`."""
        preprocessor, sources = self._preprocessor, self._preprocessor.sources
        origin, made, done = sources.find(source), 0, 0
        for reading in span:
            if made == limit:
                break
            x = reading.values(len(preprocessor.channels.names))
            row = preprocessor.labelled(origin.labelled, reading.number, x, self._y)
            sources.note_label(source, origin, reading.number)
            if row is not None and (y := label(reading, row)) is not None:
                self._step(row[None], y[None], reading.task, (reading.answer, reading.baseline))
                if reading.staleness and reading.task == self._tasks.current:
                    self._parts.staleness.note_served(reading.task, reading.staleness)
                made += 1
            done += 1
        sources.release(span, done)
        return made

    def _check_takes_labels(self) -> None:
        if self._parts.forecasts:
            raise BadSample(
                "a model with 'forecast' takes no labels, since its stream labels itself; "
                "observe the readings instead"
            )

    # Task boundaries

    def boundary(self, name: str) -> str | None:
        learner, tasks = self._learner, self._tasks
        name = tasks.check_new(name)
        learner.check_size(learner.features, learner.labels, new_task=name not in tasks.names)
        if name == tasks.name:
            return None
        snapshot = self._close_task() if tasks.started else None
        self._parts.note("boundary", f"task {brief(tasks.name)} gives way to {brief(name)}")
        self._parts.begin_task(name)
        self._clear = 0
        return snapshot

    def _close_task(self) -> str:
        parts, learner, task = self._parts, self._learner, self._tasks.current
        name = f"{self._tasks.name[:64]}@{self._learner.samples}"
        parts.snapshots.append(parts.snapshot(name))
        before = learner.free_capacity()
        validate = partial(parts.validation.score, learner, task) if parts.validation else None
        learner.close_task(task, validate)
        parts.probes.close_task(learner, task, self._learner.samples)
        free = learner.free_capacity()
        if free is not None and free < CAPACITY_LOW and free != before:
            self._parts.note("capacity", f"only {free:.1%} of the weights are free for new tasks")
        return name

    # From a batch to samples

    def _runs(self, batch: Batch, features: Features) -> Iterator[tuple[slice, Doubles, Doubles]]:
        """The batch in parts that bring nothing new, once the model has grown for each."""
        for rows, xs in self._preprocessor.runs(batch, features):
            if len(self._y) != self._learner.labels.width:
                self._size_label()
            yield rows, xs, np.ascontiguousarray(batch.ys[rows, : len(self._y)])

    def _samples(self, batch: Batch, source: str) -> Iterator[tuple[slice, Doubles, Doubles]]:
        """Which rows of the batch make samples, with the learner's rows and labels for them."""
        preprocessor = self._preprocessor
        for rows, xs, ys in self._runs(batch, preprocessor.channels):
            origin = preprocessor.take(xs, source)
            assert origin
            if not preprocessor.windowed:
                yield rows, xs, ys
                continue
            for at, (x, y) in enumerate(zip(xs, ys, strict=True), rows.start):
                row = preprocessor.labelled(origin.live, origin.live.next, x, y)
                if row is not None:
                    yield slice(at, at + 1), row[None], y[None]

    def _size_label(self) -> None:
        self._ys = np.zeros((1, self._learner.labels.width))
        self._y = self._ys[0]

    # The prequential step

    def _steps(
        self, xs: Doubles, ys: Doubles, task: int | None, answers: Doubles
    ) -> NDArray[np.bool_]:
        """Take any number of samples, and fill `answers`. Returns which were trained on."""
        trained, done = np.ones(len(xs), np.bool_), 0
        while done < len(xs):
            interrupts.deliver()
            clear = self._classes.until_picked(ys[done : done + min(self._until_due())])
            rows, first = slice(done, done + max(clear, 1)), self._learner.samples
            numbers = np.arange(first, first + rows.stop - done)
            number = self._tasks.current if task is None else task
            trained[done] = self._step(xs[rows], ys[rows], number)
            answers[rows] = self._learner.scores.served.take(numbers, 0, mode="wrap")
            done = rows.stop
        return trained

    def _step(self, xs: Doubles, ys: Doubles, task: int, served: Packed | None = None) -> bool:
        """Take one sample, or as many as `_until_due`. Returns whether it trained on them."""
        learner, probes, sample = self._learner, self._parts.probes, self._learner.samples
        is_picked = not self._sampler.until_next(sample)
        is_for_class = self._classes.picks(ys[0]) and probes.has_room_for_classes()
        trains = not ((is_picked or is_for_class) and self._may_hold_out(ys[0], task))
        learner.learn(task, xs, ys, trains, served)
        if trains:
            learner.maintain(task)
        elif self._sampler.is_probe(sample):
            probes.add(learner, task, sample, xs[0], ys[0])
        elif is_picked:
            self._parts.validation.add(xs[0], ys[0])
        else:
            probes.add_for_class(learner, task, sample, xs[0], ys[0])
        self._tasks.note_sample(task)
        if (sample + len(xs)) % CHECK_SAMPLES == 0:
            self._score_for_staleness()
            self._check_drift()
        until_picked, until_work = self._until_due()
        self._clear = min(until_picked, until_work - 1) if self._tasks.started else 0
        return trains

    def _may_hold_out(self, y: Doubles, task: int) -> bool:
        if task != self._tasks.current:
            return False
        # The task's own head must have met the output, or the probe could not be answered.
        settled = self._learner.samples - self._parts.task_start >= SPARED
        return settled and self._learner.has_seen(task, y, SPARED)

    def _until_due(self) -> tuple[int, int]:
        """How many samples come before the next that is picked, and before work falls due."""
        samples = self._learner.samples
        until_check = CHECK_SAMPLES - samples % CHECK_SAMPLES
        return self._sampler.until_next(samples), min(self._learner.room(), until_check)

    def _score_for_staleness(self) -> None:
        samples = self._learner.samples
        is_due = samples % PROBING_SAMPLES == 0 or samples < PROBING_SAMPLES
        if is_due and self._learner.options.widen_stale and not self._parts.forecasts:
            self._parts.staleness.score_probes(self._tasks.current, self._parts.probes.periods)

    def _check_drift(self) -> None:
        parts = self._parts
        parts.novelty.renew()
        events = parts.drift.check(self._learner, self._learner.samples)
        parts.events.extend(events)
        settled = self._learner.samples - parts.task_start >= AUTO_TASK_SAMPLES_MIN
        if events and settled and self._learner.options.auto_boundary:
            try:
                self.boundary(f"shift-{self._learner.samples}")
            except OverLimit as error:
                self._parts.note("capacity", f"the shift makes no new task: {error}")
