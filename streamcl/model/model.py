"""`Model` is the protocol of every kind of model, and the pipeline that they share.

Each call takes readings through the same steps, and a lone sample is a batch of one:

    read -> preprocess into rows -> answer the rows, as the kind does -> finish for each reading
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise, repeat
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from streamcl import interrupts
from streamcl.errors import BadInput, BadOption, BadSample, brief
from streamcl.input_warnings import InputWarnings
from streamcl.model.origins import Selection
from streamcl.model.served import Served
from streamcl.model.usability import Doubt, doubts_about
from streamcl.numerics.arrays import Doubles, State
from streamcl.results import Event, EventKind, Kind, Prediction, Report, Retraction
from streamcl.samples import as_rows, each_row, seconds
from streamcl.schema.batches import Batch
from streamcl.schema.features import Entry, Features
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.limits import CATEGORIES_MAX
from streamcl.schema.options import Options
from streamcl.schema.tasks import AUTO, Tasks
from streamcl.sensing.alarms import Alarms
from streamcl.sensing.preprocessing import Inputs, Preprocessor
from streamcl.sensing.sources import Source, source_name

EVENTS_MAX = 100  # Waiting to be taken; the oldest is dropped.
SNAPSHOTS_MAX = 4  # Likewise.
ROWS_AT_ONCE = 1024  # This bounds the memory of a step, and the wait for Ctrl-C.

_IS_READY = attrgetter("ready")
_KEPT_IF_UNUSABLE = ("task", "suspect", "alarm", "causes", "measured", "expected", "since")

PassedOver = Mapping[str, list[int]]
"""For each key that the model has no column for, the readings that have a value for it."""


class Snapshot(NamedTuple):
    """A snapshot is a model as it once was. It is stored by the fields' names."""

    name: str
    samples: int
    task: str
    retained: float | None
    """The retained accuracy or error at the time."""
    state: State
    merit: float | None = None
    """Higher for one that is better to restore."""
    drift_accepted_samples: int = 0


class Model(ABC):
    """A model is a deterministic function of its options and its calls, however they are batched.

    Bad input raises `BadInput` and changes nothing. One thread may predict while another runs a
    `check`, `state` or `report`; nothing else may overlap. A kind refuses the calls on labels that
    it does not override.
    """

    kind: Kind
    labels: Classes | RegressionTargets
    _no_labels: str
    """What it says as it refuses a label."""
    fixed: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(
            ("window", "window_features", "forecast", "encoder", "encoder_digest", "input_shape"),
            "all that the model has learned is in the features that it makes",
        ),
        **dict.fromkeys(("ahead", "every"), "the model has learned the changes over those leads"),
        **dict.fromkeys(("seasons", "timezone"), "the model has learned the cycles that it sets"),
        "normal": "each source's normal running is learned from that many readings",
    }
    """The options that `configured` refuses to change, each with the reason."""

    def __init__(
        self, options: Options, features: Features, tasks: Tasks, count: Callable[[], int]
    ) -> None:
        """`count` gives the labelled samples so far."""
        self.options, self._features, self._tasks = options, features, tasks
        self.snapshots: deque[Snapshot] = deque(maxlen=SNAPSHOTS_MAX)
        """The latest that boundaries made, unless they were taken."""
        self.wanted: list[Served] = []
        """The samples of the last call to observe that want a label, for `learn_served`."""
        self.warnings = InputWarnings()
        """Where doubtful input is counted. By default it goes unreported."""
        self._events: deque[Event] = deque(maxlen=EVENTS_MAX)
        # Not a bound method: with no cycle, a model's arrays are freed as soon as it is dropped.
        self._note = partial(_note, self._events, count)
        self._preprocessor = Preprocessor(options, features, self._note)
        self._sources = self._preprocessor.sources
        self._alarms = Alarms(options, features, self._preprocessor, self._note)
        self._report: Report | None = None

    @property
    def samples(self) -> int:
        """The count of labelled samples."""
        return 0

    @property
    def readings(self) -> int:
        return self._sources.readings

    @property
    def task(self) -> str:
        return self._tasks.name

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(self._preprocessor.channels.names))

    def unknown_names(self, names: Sequence[str]) -> list[str]:
        """Those of these names that no channel or feature has."""
        known = {*self.features, *self._features.names}
        return [name for name in names if name not in known]

    # Predicting, which changes nothing

    def predict(
        self, x: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> Prediction:
        return self._predict(*self._preview([x], task, detail, source, True), task, detail)[0]

    def predict_many(
        self,
        xs: Any,
        task: str | None = None,
        detail: bool = False,
        source: str | None = None,
        times: Sequence[float] = (),
    ) -> list[Prediction]:
        """Only a forecaster uses the `times`, which the caller has checked."""
        inputs, passed_over = self._preview(xs, task, detail, source, False)
        inputs.times = times
        return self._predict(inputs, passed_over, task, detail)

    def value(self, x: Any, task: str | None = None, source: str | None = None) -> Any:
        """The likeliest class or the targets' values, or None if there is no answer."""
        return self.predict(x, task, False, source).y

    def serve(
        self, x: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> tuple[Prediction, Served]:
        """Predict, and keep what a late label needs to score this very answer."""
        return self._serve([x], *self._preview([x], task, detail, source, True), task, detail)[0]

    def serve_many(
        self, xs: Any, task: str | None = None, detail: bool = False, source: str | None = None
    ) -> list[tuple[Prediction, Served]]:
        """Serve each of a list or an array of samples."""
        return self._serve(xs, *self._preview(xs, task, detail, source, False), task, detail)

    def table(self, xs: Any, task: str | None, source: str | None = None) -> Doubles:
        """The answers as [rows, outputs]: probabilities or values, and 0 or NaN for none."""
        return np.empty((len(self.predict_many(xs, task, False, source)), 0))

    # Observing: readings with no label, which change their source

    def observe(
        self,
        x: Any,
        time: float | None = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
        learns: bool = True,
        future: Any = None,
        stamped: bool = False,
    ) -> Prediction:
        """Answer a reading, and keep it for a late label. With no time, its number stands in.

        If it `learns`, a forecaster also takes it as the label of an earlier one. A `stamped` time
        is that of the reading's arrival, since it had none of its own.
        """
        name, times = source_name(source), None if time is None else [seconds(time, "time")]
        batch = self._check_readings([x], task, lone=True)
        batch.futures, batch.stamped = (
            () if future is None else self._check_futures([future]),
            stamped,
        )
        return self._observe_batch(batch, times, task, name, detail, learns)[0]

    @interrupts.deferred()
    def observe_many(
        self,
        xs: Any,
        times: Any = None,
        task: str | None = None,
        source: str | None = None,
        detail: bool = False,
        learns: bool = True,
        futures: Any = None,
        stamped: bool = False,
    ) -> list[Prediction]:
        batch, times = self.check_observed(xs, times, task, source, futures)
        batch.stamped = stamped
        return self._observe_batch(batch, times, task, source_name(source), detail, learns)

    def check_observed(
        self,
        xs: Any,
        times: Any = None,
        task: str | None = None,
        source: str | None = None,
        futures: Any = None,
    ) -> tuple[Batch, list[float] | None]:
        """Raises what `observe_many` would."""
        source_name(source)
        batch = self._check_readings(xs, task, lone=False)
        if futures is not None:
            batch.futures = self._check_futures(as_rows(futures, "futures"))
            if len(batch.futures) != len(batch.xs):
                raise BadSample(f"futures needs an item for each of the {len(batch.xs)} rows")
        return batch, checked_times(times, len(batch.xs))

    def accept(self, source: str | None, forget: bool = False) -> None:
        """Take a source's present state as normal. With `forget`, what was normal no longer is."""
        self._alarms.accept(source_name(source), forget)
        self._report = None

    def check_source(self, source: str | None) -> None:
        """Raises what `accept` would."""
        self._alarms.check_source(source_name(source))

    def is_stranger(self, source: str | None) -> bool:
        """Whether the model has learned the normal running of others, and never heard of this."""
        known = self._sources.by_name
        learned = (each.watch and each.watch.anomaly is not None for each in known.values())
        return source_name(source) not in known and any(learned)

    def seconds_to_silence(self) -> float:
        """A wait of less than this, after the latest reading, leaves no further source silent."""
        return self._alarms.seconds_to_silence()

    def wait(self, seconds: float) -> None:
        """Note that no source has sent a reading for so long."""
        self._alarms.wait(seconds)
        self._report = None

    def skip_time(self, before: float, after: float) -> None:
        """Note that the clock which readings may be timed by was set forward."""
        for source in self._sources.by_name.values():
            source.backlog.skip(before, after, self.options.observed_age_s or math.inf)

    def forget_sources(self) -> None:
        """Drop all that is kept for each source, in a copy that is to serve other machines."""
        self._sources.clear()
        self._report = None

    # Labels

    def learn_one(
        self,
        x: Any,
        y: Any,
        task: str | None = None,
        source: str | None = None,
        time: float | None = None,
        tag: int = 0,
    ) -> None:
        """With no `time`, the reading's number stands in. `origins` explains the `tag`."""
        raise BadSample(self._no_labels)

    @interrupts.deferred()
    def learn_many(
        self, xs: Any, ys: Any, task: str | None = None, source: str | None = None, epochs: int = 1
    ) -> None:
        """Learn the rows in order. More `epochs` are shuffled passes over those not held out."""
        self.learn_checked(self.check(xs, ys, task, source), task, source, epochs)

    def check(self, xs: Any, ys: Any, task: str | None = None, source: str | None = None) -> Batch:
        """Raises what `learn_many` would."""
        raise BadSample(self._no_labels)

    def learn_checked(
        self,
        batch: Batch,
        task: str | None,
        source: str | None,
        epochs: int = 1,
        times: Sequence[float] | None = None,
        tag: int = 0,
    ) -> Doubles:
        """Learn what `check` gave, whole or as consecutive parts, before anything else.

        Returns what was predicted for each row before it was learned, as a label's row or NaN.
        """
        raise BadSample(self._no_labels)

    def check_served(self, served: Sequence[Served], ys: Any) -> Batch:
        """Raises what `learn_served` would."""
        raise BadSample(self._no_labels)

    def learn_served(self, served: Sequence[Served], ys: Any, now: float = math.nan) -> None:
        """Learn the late labels of predictions, and score the answers that were served."""
        raise BadSample(self._no_labels)

    def check_span(self, source: str | None, start: float, end: float, y: Any) -> int:
        """Raises what `label_span` would. Returns how many readings wait in the span."""
        raise BadSample(self._no_labels)

    def label_span(
        self,
        source: str | None,
        start: float,
        end: float,
        y: Any,
        limit: int | None = None,
        tag: int = 0,
    ) -> int:
        """Label what was observed from `start` to `end`. Returns how many samples that made.

        With a `limit` on them, call again until it returns 0.
        """
        raise BadSample(self._no_labels)

    def has_expired(self, source: str | None, start: float, end: float) -> bool:
        """Whether readings that were observed from `start` to `end` have been lost."""
        return self._sources.find(source_name(source)).backlog.has_expired(start, end)

    def check_event(self, source: str | None, time: float, cap: float | None) -> int:
        """Raises what `label_event` would. Returns how many readings wait before the event."""
        raise BadSample(f"an event teaches a time, and this is a {self.kind}; use a regressor")

    def label_event(
        self, source: str | None, time: float, cap: float | None, limit: int | None = None
    ) -> int:
        """As `label_span`, for all up to `time`. Each learns how long before it was, or `cap`."""
        return self.check_event(source, time, cap)

    def boundary(self, task: str) -> str | None:
        """Close the current task, and begin or resume `task`. Returns the snapshot's name."""
        self._tasks.switch(self._tasks.check_new(task))
        return None

    def rename_class(self, old: Any, new: Any) -> None:
        """Rename a class. If `new` is a class already, `old` is merged into it."""
        raise BadSample(f"the model is a {self.kind}, so it has no classes to rename")

    def accept_drift(self) -> None:
        """Take the present as the reference that forgetting is measured from."""
        raise BadSample(f"a {self.kind} has no forgetting alert; to end an alarm, use accept")

    # Corrections, which give a successor and leave this model as it is

    def configured(self, changes: Mapping[str, object]) -> Self:
        """A copy with other options, which keeps what this one has learned."""
        options = self.options.changed(changes)
        differences = options.differences(self.options)
        for name in (*changes, *differences):
            if name in differences and name in self.fixed:
                follows = "" if name in changes else ", whose default follows from that,"
                raise BadOption(
                    f"option {name!r}{follows} cannot change from "
                    f"{brief(getattr(self.options, name))}, as {self.fixed[name]}; make a new model"
                )
        added = [name for name in options.ignore if name not in self.options.ignore]
        if self.features and (unknown := self.unknown_names(added)):
            raise BadOption(f"option 'ignore' names {brief(unknown[0])}, which is no feature")
        return self._successor(options)

    def retracted(self, selection: Selection) -> tuple[Self, Retraction]:
        """A copy that is retrained without these samples. If it holds none, it is this model."""
        raise BadSample(self._no_labels)

    def is_relabelling(self, source: str | None, start: float, end: float, y: Any) -> bool:
        """Whether the span has samples that an earlier span gave another label."""
        raise BadSample(self._no_labels)

    def relabelled(self, source: str | None, start: float, end: float, y: Any) -> tuple[Self, int]:
        """A copy that is retrained with `y` for those samples, and how many they are."""
        raise BadSample(self._no_labels)

    def _successor(self, options: Options) -> Self:
        """Restore the state under these options. A kind adapts here what depends on them."""
        return self._restored(options, {})

    def _restored(self, options: Options, parts: State) -> Self:
        """A copy under these options, with these parts of the state in place of its own."""
        state = self.state() | parts
        return self.from_state(state, options, Tasks.from_state(state["tasks"]))

    # Reports and storage

    def report(self) -> Report:
        """The model's report. The same object is returned until the model changes."""
        report, sources = self._report, self._sources
        if report is None or report.samples != self.samples:
            report = self._scores()
            report.saturated = self._features.saturated()
        counts = sources.readings, sources.observed, sources.refused
        if (report.readings, report.observed, report.readings_refused) != counts:
            report = replace(
                report,
                readings=sources.readings,
                readings_refused=sources.refused,
                observed=sources.observed,
                observed_expired=sources.expired,
                suspects=sources.suspects(self._preprocessor.channels.names),
                **self._alarms.summary(),
            )
        self._report = report
        return report

    def snapshot(self, name: str) -> Snapshot:
        return Snapshot(name, self.samples, self.task, None, self.state())

    def to_onnx(self, task: str | None = None) -> bytes:
        """The model's answers for a task, as an ONNX file."""
        raise BadInput("only a model that learns from labels can be exported as ONNX")

    def take_snapshots(self) -> list[Snapshot]:
        return _taken(self.snapshots)

    def take_events(self) -> list[Event]:
        return _taken(self._events)

    def state(self) -> State:
        """A copy of all that later behaviour depends on. Its keys are part of the file format."""
        return {
            "kind": self.kind,
            "options": self.options.as_dict(),
            "tasks": self._tasks.state(),
            "senses": self._preprocessor.state(),
        }

    @classmethod
    @abstractmethod
    def new(cls, kind: Kind, options: Options) -> Self:
        """A model that has had no reading."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, options: Options, tasks: Tasks) -> Self:
        """Raises ValueError, or the error of a missing or mistyped part, if it does not fit."""

    # What each kind supplies

    @abstractmethod
    def _predict(
        self, inputs: Inputs, passed_over: PassedOver, task: str | None, detail: bool
    ) -> list[Prediction]:
        """Answer the rows, and `_finish` the predictions."""

    @abstractmethod
    def _observe(
        self,
        inputs: Inputs,
        times: Sequence[float] | None,
        task: str | None,
        detail: bool,
        learns: bool,
    ) -> list[Prediction]:
        """As `_predict`, for readings that their source has taken."""

    @abstractmethod
    def _unused(self, inputs: Inputs, task: str | None) -> list[int]:
        """The columns of these rows that mean nothing to the model."""

    @abstractmethod
    def _scores(self) -> Report:
        """The part of the report that changes only with a labelled sample or with growth."""

    @abstractmethod
    def _add(self, features: list[Entry], labels: list[Any]) -> None:
        """Make room for more features of a row, or for more labels."""

    def _serve(
        self, xs: Any, inputs: Inputs, passed_over: PassedOver, task: str | None, detail: bool
    ) -> list[tuple[Prediction, Served]]:
        nothing = Served({}, self.task, source=inputs.name)
        return [(each, nothing) for each in self._predict(inputs, passed_over, task, detail)]

    def _check_futures(self, futures: Sequence[Any]) -> Sequence[Any]:
        """Check each reading's inputs that are known ahead."""
        raise BadSample("'future' is for a model with the option 'forecast'; leave it out")

    def _check_size(self, features: Features, labels: Classes | RegressionTargets) -> None:
        self._alarms.check_size(features)

    def _room(self, source: Source, readings: int) -> int:
        """How many of so many readings would be answered alike, together or one by one."""
        return min(readings, source.live.until(ROWS_AT_ONCE), self._alarms.room(source, readings))

    # The pipeline

    def _preview(
        self, xs: Any, task: str | None, detail: bool, source: str | None, lone: bool
    ) -> tuple[Inputs, PassedOver]:
        name = source_name(source)
        self._tasks.check_known(task)
        batch = self._preprocessor.read(xs, self.labels, False, lone)
        return self._preprocessor.preview(batch.xs, name, detail), batch.passed_over

    def _check_readings(self, xs: Any, task: str | None, lone: bool) -> Batch:
        self._tasks.check_known(task)
        batch = self._preprocessor.read(xs, self.labels, True, lone)
        self._check_growth(batch, is_taught=False)
        return batch

    def _check_growth(self, batch: Batch, is_taught: bool) -> None:
        """Refuse what would pass a limit, and warn of categories that look like mistakes."""
        if not (batch.new_features or batch.new_labels):
            return
        self._check_size(self._preprocessor.features_after(batch), batch.labels)
        for name, category in chain.from_iterable(batch.new_features.values()):
            if category is None:
                continue
            # Text that is only observed for a numeric feature is reported as unknown instead.
            is_learned = is_taught or name not in batch.features.numeric
            if is_learned and batch.features.is_number_as_text(name, category):
                self.warnings.number_as_text(name, category)
            if not batch.features.room_for_categories(name):
                self.warnings.saturated(name, CATEGORIES_MAX)

    def _observe_batch(
        self,
        batch: Batch,
        times: Sequence[float] | None,
        task: str | None,
        name: str,
        detail: bool,
        learns: bool,
    ) -> list[Prediction]:
        predictions: list[Prediction] = []
        self.wanted, before = [], self._sources.readings
        for rows, xs in self._grown_for(batch, self._preprocessor.channels):
            while (done := len(predictions)) < rows.stop:
                interrupts.deliver()
                left, first = rows.stop - done, done - rows.start
                count = left if left == 1 else self._room(self._sources.find(name), left)
                part = times and times[done : done + count]
                inputs = self._preprocessor.observe(xs[first : first + count], part, name)
                inputs.futures, inputs.stamped = batch.futures[done : done + count], batch.stamped
                predictions += self._observe(inputs, part, task, detail, learns)
        if before < (self.options.normal or 0) <= self._sources.readings:
            for ignored in self.unknown_names(self.options.ignore):
                self.warnings.no_such_feature("ignore", ignored)
        return predictions

    def _grown_for(self, batch: Batch, features: Features) -> Iterator[tuple[slice, Doubles]]:
        """Grow at each row that brings something new, and yield the rows between.

        `features` are the model's own, in whose columns the batch was read.
        """
        starts = sorted({0, len(batch.xs), *batch.new_features, *batch.new_labels})
        for start, stop in pairwise(starts):
            if start in batch.new_features or start in batch.new_labels:
                self._grow(batch.new_features.get(start, []), batch.new_labels.get(start, []))
            xs = batch.xs[start:stop, : len(features.names)]
            yield slice(start, stop), np.ascontiguousarray(xs)

    @interrupts.deferred()
    def _grow(self, channels: list[Entry], labels: list[Any]) -> None:
        self._add(self._preprocessor.add_channels(channels), labels)
        self._preprocessor.match()
        self._report = None

    def _finish(
        self,
        inputs: Inputs,
        by_row: list[Prediction],
        passed_over: PassedOver,
        task: str | None,
        detail: bool,
    ) -> list[Prediction]:
        """Give each reading its row's prediction, with what is wrong with the reading itself."""
        predictions, count = [*by_row], len(inputs.readings)
        if len(by_row) < count:
            stops = [*inputs.starts, count]
            name = self.task if task in (None, AUTO) else task
            predictions = [Prediction(task=name) for _ in range(stops[0])]
            for each, (start, stop) in zip(by_row, pairwise(stops), strict=True):
                predictions += [each, *map(replace, repeat(each, stop - start - 1))]
        if detail and inputs.verdicts is not None:
            for reading, column in np.argwhere(inputs.verdicts).tolist():
                each, name = predictions[reading], self._preprocessor.channels.names[column]
                each.suspect = each.suspect + [name] * (name not in each.suspect)
        is_ready = any(map(_IS_READY, by_row))
        for reading, doubt in self._doubts(inputs, passed_over, task).items() if is_ready else ():
            if (each := predictions[reading]).ready:
                self.warnings.unknown_keys(*doubt)
                if not doubt.usable:
                    kept = {name: getattr(each, name) for name in _KEPT_IF_UNUSABLE}
                    predictions[reading] = each = Prediction(**kept)
                each.unknown = doubt.unknown
        return predictions

    def _doubts(
        self, inputs: Inputs, passed_over: PassedOver, task: str | None
    ) -> dict[int, Doubt]:
        unused = self._preprocessor.channels_of(self._unused(inputs, task))
        return doubts_about(inputs, self._preprocessor.channels.names, unused, passed_over)


def checked_times(times: Any, rows: int) -> list[float] | None:
    if times is None:
        return None
    checked = each_row(partial(seconds, what="time"), as_rows(times, "times"))
    if len(checked) != rows:
        raise BadSample(f"xs has {rows} rows but times has {len(checked)}; match them up")
    return checked


def _note(
    events: deque[Event],
    count: Callable[[], int],
    kind: EventKind,
    message: str,
    source: str | None = None,
) -> None:
    events.append(Event(kind=kind, samples=count(), message=message, source=source))


def _taken(waiting: deque[Any]) -> list[Any]:
    return [waiting.popleft() for _ in range(len(waiting))] if waiting else []
