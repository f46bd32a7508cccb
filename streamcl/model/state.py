"""What a model is made of, and how it is stored. Every key here is part of the file format."""

from collections import deque
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from streamcl.errors import BadFile, BadOption, BadSample, brief
from streamcl.input_warnings import InputWarnings
from streamcl.learner import Learner
from streamcl.measures.drift import DriftMonitor
from streamcl.measures.holdout import ValidationSet
from streamcl.measures.prequential import latest_score
from streamcl.measures.probes import Probes
from streamcl.measures.report import report_on
from streamcl.model.forecasts import Forecasts
from streamcl.model.label_budget import LabelBudget
from streamcl.model.served import Served
from streamcl.model.staleness import Staleness
from streamcl.model.time_left import TimeLeft
from streamcl.numerics.arrays import State, renumbered
from streamcl.results import Event, Kind, Report
from streamcl.schema.batches import Batch
from streamcl.schema.features import Features
from streamcl.schema.labels import Classes, NoLabels, RegressionTargets
from streamcl.schema.limits import CATEGORIES_MAX
from streamcl.schema.options import Options
from streamcl.schema.tasks import Tasks
from streamcl.sensing.alarms import Alarms
from streamcl.sensing.novelty import Novelty
from streamcl.sensing.preprocessing import Preprocessor
from streamcl.sensing.sources import Sources

EVENTS_MAX = 100  # Waiting to be taken; the oldest is dropped.
SNAPSHOTS_MAX = 4  # Likewise.
_LABELS: dict[str, type[Classes | RegressionTargets]] = {
    "classifier": Classes,
    "regressor": RegressionTargets,
    "detector": NoLabels,
}


class Snapshot(NamedTuple):
    """A model as it once was. It is stored by the fields' names."""

    name: str
    samples: int
    task: str
    retained: float | None
    """The retained accuracy or error at the time."""
    state: State
    forgetting: float | None = None
    latest: float | None = None
    """The accuracy or error of its very latest answers, if there were probes."""


class Components:
    """A model's parts. `Training` changes them, and `Inference` only reads them."""

    def __init__(self, kind: Kind, learner: Learner, tasks: Tasks) -> None:
        self.kind, self.learner, self.tasks = kind, learner, tasks
        self.events: deque[Event] = deque(maxlen=EVENTS_MAX)
        # Not a bound method: with no cycle, a model's arrays are freed as soon as it is dropped.
        self.note = partial(_note, self.events, learner)
        self.preprocessor, self.novelty = Preprocessor(learner, self.note), Novelty(learner)
        self.alarms = Alarms(learner, self.preprocessor, self.novelty, self.note)
        self.probes, self.validation, self.drift = Probes(), ValidationSet(), DriftMonitor()
        self.staleness, self.time_left = Staleness(learner), TimeLeft(learner)
        self.forecasts = Forecasts(learner) if learner.options.forecast else None
        share = learner.options.label_budget
        self.budget = LabelBudget(share) if share else None
        self.wanted: list[Served] | None = None
        """While it is a list, the observed samples that want a label are added to it."""
        self.task_start = 0
        """The count of samples at the last boundary."""
        self.snapshots: deque[Snapshot] = deque(maxlen=SNAPSHOTS_MAX)
        self.warnings = InputWarnings()
        self._report: Report | None = None
        self._report_version = 0, 0

    @classmethod
    def new(cls, kind: Kind, options: Options) -> "Components":
        if kind not in _LABELS:
            raise BadOption(f"kind is {brief(kind)}; use one of {', '.join(_LABELS)}")
        options = options.of_detector() if kind == "detector" else options
        labels = _LABELS[kind]()
        if options.forecast:
            if kind != "regressor":
                raise BadOption(f"option 'forecast' is for a regressor, and this is a {kind}")
            labels.add(["mapping", *options.forecast])
        return cls(kind, Learner(options, Features(options), labels), Tasks())

    def state(self) -> State:
        return {
            "kind": self.kind,
            "options": self.learner.options.as_dict(),
            "learner": self.learner.state(),
            "tasks": self.tasks.state(),
            "task_start": self.task_start,
            "probes": self.probes.state(),
            "held_out": self.validation.state(),
            "shifts": self.drift.state(),
            "staleness": self.staleness.state(),
            "time_left": self.time_left.state(),
            "forecasts": self.forecasts and self.forecasts.state(),
            "budget": self.budget and self.budget.state(),
            "senses": self.preprocessor.state() | {"normal": self.novelty.state()},
        }

    @classmethod
    def from_state(cls, state: State) -> "Components":
        try:
            options, tasks = Options.from_stored(state["options"]), Tasks.from_state(state["tasks"])
            kind, count = state["kind"], len(tasks.names)
            learner = Learner.from_state(state["learner"], options, _LABELS[kind](), count)
            parts = cls(kind, learner, tasks)
            parts.task_start = int(state["task_start"])
            parts.probes = Probes.from_state(state["probes"], learner, count)
            parts.validation.restore(state["held_out"], learner)
            parts.drift = DriftMonitor(state["shifts"])
            if "staleness" in state:
                parts.staleness.restore(state["staleness"])
            if "time_left" in state:
                parts.time_left.restore(state["time_left"])
            if parts.forecasts:
                parts.forecasts.restore(state["forecasts"])
            if parts.budget:
                parts.budget.restore(state["budget"])
            parts.preprocessor.restore(state["senses"], count)
            parts.novelty.restore(state["senses"]["normal"])
            parts.alarms.check_restored()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BadFile(f"the stored model cannot be used: {error!r}") from None
        return parts

    def snapshot(self, name: str) -> Snapshot:
        report = self.report()
        regression = self.learner.regression
        retained = report.retained_error if regression else report.retained_accuracy
        latest = latest_score(self.learner.scores, regression) if report.probes else None
        figures = report.forgetting, latest
        return Snapshot(name, report.samples, self.tasks.name, retained, self.state(), *figures)

    def report(self) -> Report:
        """The probes are scored again only after a labelled sample, growth or a boundary."""
        report, sources = self._report, self.preprocessor.sources
        version = self.learner.samples, self.learner.features.rows
        if report is None or version != self._report_version:
            report = report_on(self.learner, self.tasks, self.probes, self.drift)
            report = Report(kind=self.kind) if self.kind == "detector" else report
            report.saturated = self.learner.features.saturated()
        if (report.readings, report.observed) != (sources.readings, sources.observed):
            report = replace(
                report,
                readings=sources.readings,
                observed=sources.observed,
                observed_expired=sources.expired,
                suspects=sources.suspects(self.preprocessor.channels.names),
                **self.alarms.summary(),
            )
        self._report, self._report_version = report, version
        return report

    def accept(self, source: str, forget: bool) -> None:
        self.alarms.accept(source, forget)
        self._report = None

    def rename_class(self, old: Any, new: Any) -> None:
        labels = self.learner.labels
        if self.kind != "classifier" or not isinstance(labels, Classes):
            raise BadSample(f"the model is a {self.kind}, so it has no classes to rename")
        number, heir = labels.number_of(old), labels.number_of(new)
        if number is None:
            raise BadSample(f"there is no class {brief(old)}; the model has {brief(labels.names)}")
        self._report = None
        if heir is None or heir == number:
            labels.rename(number, new)
            return
        numbers = self.learner.merge_classes(number, heir)
        self.probes.relabel(numbers)
        self.validation.relabel(numbers)
        for source in self.preprocessor.sources.by_name.values():
            for classes in (source.live.held()[1], source.labelled.held()[1]):
                classes[:] = renumbered(classes, numbers)

    def warn_of_categories(self, batch: Batch, is_taught: bool) -> None:
        """Text that is only observed for a numeric feature is reported as unknown instead."""
        for name, category in chain.from_iterable(batch.new_features.values()):
            if category is None:
                continue
            is_learned = is_taught or name not in batch.features.numeric
            if is_learned and batch.features.is_number_as_text(name, category):
                self.warnings.number_as_text(name, category)
            if not batch.features.room_for_categories(name):
                self.warnings.saturated(name, CATEGORIES_MAX)

    def begin_task(self, name: str) -> None:
        if name not in self.tasks.names:
            self.learner.add_task(like=self.tasks.current)
        self.tasks.switch(name)
        self.validation, self.task_start, self._report = ValidationSet(), self.learner.samples, None

    def forget_sources(self) -> None:
        self.preprocessor.sources, self._report = Sources(self.learner.options, self.note), None


def _note(events: deque[Event], learner: Learner, kind: Any, message: str) -> None:
    events.append(Event(kind=kind, samples=learner.samples, message=message))
