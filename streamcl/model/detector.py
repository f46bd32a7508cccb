"""A detector is a model with no labels and no learner, whose answers are its sources' alarms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from streamcl.errors import BadOption, brief
from streamcl.model.model import Model, PassedOver
from streamcl.numerics.arrays import State
from streamcl.results import Kind, Prediction, Report
from streamcl.schema.features import Entry, Features
from streamcl.schema.labels import Classes
from streamcl.schema.options import Options
from streamcl.schema.tasks import Tasks
from streamcl.sensing.preprocessing import Inputs

NORMAL_READINGS = 400
OPTIONS = ("normal", "tolerance", "adapt", "ignore", "window", "hop", "seasons", "timezone")


def check_detector_options(names: Iterable[str]) -> None:
    for name in names:
        if name not in OPTIONS:
            known = ", ".join(OPTIONS)
            raise BadOption(f"a detector has no option {brief(name)}; its options are {known}")


class DetectorModel(Model):
    """A detector is ready for a source once it has learned that source's normal running."""

    kind = "detector"
    _no_labels = "a detector takes no labels; send its readings with observe"

    def __init__(self, options: Options, tasks: Tasks) -> None:
        super().__init__(options, Features(options), tasks, lambda: 0)
        self.labels = Classes()

    @classmethod
    def new(cls, kind: Kind, options: Options) -> Self:
        own = {name: getattr(options, name) for name in OPTIONS}
        # Each further feature of a window would be one more chance of a false alarm.
        own |= {"normal": options.normal or NORMAL_READINGS, "window_features": "basic", "knots": 0}
        return cls(Options.parse(own), Tasks())

    @classmethod
    def from_state(cls, state: State, options: Options, tasks: Tasks) -> Self:
        model = cls(options, tasks)
        for added in state["features"]:
            model._add([(name, category) for name, category in added], [])
        model._preprocessor.restore(state["senses"])
        model._alarms.check_restored()
        return model

    def configured(self, changes: Mapping[str, object]) -> Self:
        check_detector_options(changes)
        return super().configured(changes)

    def state(self) -> State:
        additions = [[list(entry) for entry in added] for added in self._features.additions]
        return super().state() | {"features": additions}

    def _predict(
        self, inputs: Inputs, passed_over: PassedOver, task: str | None, detail: bool
    ) -> list[Prediction]:
        by_row = [Prediction(task=self.task) for _ in inputs.starts]
        self._alarms.preview(inputs, by_row)
        return self._finish(inputs, _ready_if_scored(by_row), passed_over, task, detail)

    def _observe(
        self,
        inputs: Inputs,
        times: Sequence[float] | None,
        task: str | None,
        detail: bool,
        learns: bool,
    ) -> list[Prediction]:
        by_row = [Prediction(task=self.task) for _ in inputs.starts]
        self._alarms.observe(inputs, times, by_row, None)
        return self._finish(inputs, _ready_if_scored(by_row), {}, task, detail)

    def _unused(self, inputs: Inputs, task: str | None) -> list[int]:
        return self._alarms.unwatched(inputs.source)

    def _scores(self) -> Report:
        return Report(kind=self.kind)

    def _add(self, features: list[Entry], labels: list[Any]) -> None:
        self._features.add(features)


def _ready_if_scored(predictions: list[Prediction]) -> list[Prediction]:
    for prediction in predictions:
        prediction.ready = prediction.anomaly is not None
    return predictions
