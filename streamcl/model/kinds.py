"""This is the registry of the kinds of model, through which each is made or restored."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from streamcl.errors import BadFile, BadOption, brief
from streamcl.learner import RELAX_SAMPLES
from streamcl.model.detector import DetectorModel, check_detector_options
from streamcl.model.forecaster import Forecaster
from streamcl.model.life_left import LifeLeft
from streamcl.model.model import Model
from streamcl.model.supervised import Supervised
from streamcl.numerics.arrays import State
from streamcl.results import Kind
from streamcl.schema.options import Options
from streamcl.schema.tasks import Tasks

# Any regressor may come to be taught by events, so each that is no forecaster is a `LifeLeft`.
_CLASSES: dict[Kind, type[Model]] = {
    "classifier": Supervised,
    "regressor": LifeLeft,
    "detector": DetectorModel,
}


def new_model(kind: Kind, options: Options) -> Model:
    return _class_for(kind, options).new(kind, options)


def restored_model(state: State) -> Model:
    """The model whose `state` this is. One that does not fit together raises `BadFile`."""
    try:
        options, tasks = Options.parse(state["options"]), Tasks.from_state(state["tasks"])
        return _class_for(state["kind"], options).from_state(state, options, tasks)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadFile(f"the stored model cannot be used: {error!r}") from None


def with_kind(model: Model, kind: Kind) -> Model:
    """A model that has had no label yet, as one of that kind.

    One that takes labels keeps all that was observed. A detector learns from the next readings.
    """
    twin = new_model(kind, model.options)
    if isinstance(twin, Supervised) and isinstance(model, Supervised):
        twin.take_over(model)
    return twin


def check_options(kind: Kind | None, names: Iterable[str]) -> None:
    """Refuse an option that was given, and that this kind would pass over."""
    if kind == "detector":
        check_detector_options(names)


@cache
def warm_up() -> None:
    """Call every kernel once. That compiles it, or loads it from numba's cache."""
    small = {"hidden": [1], "memory": 64, "knots": 0}
    xs = np.arange(3.0 * RELAX_SAMPLES).reshape(-1, 2)
    for random_features, rows in ((1, 2), (0, len(xs))):
        options = Options.parse(small | {"random_features": random_features})
        model = Supervised.new("classifier", options)
        model.learn_many(xs[:rows], np.arange(rows) % 2, epochs=2)
        model.predict(xs[0], task="auto", detail=True)
        if random_features:
            model.report()
            model.learner.linear_error(model.learner.held())
    model.learner.encode(0, xs[:1])
    hours = 1.7e9 + 3600 * np.arange(33)  # Unix times bring in the calendar's kernels.
    for settings in ({"window": 32}, {"forecast": "0"}):
        regressor = new_model("regressor", Options.parse({"hidden": [1], **settings}))
        regressor.observe_many(xs[:33], hours)
    new_model("detector", Options.parse({"normal": 32})).observe_many(xs[:33], hours)


def _class_for(kind: Kind, options: Options) -> type[Model]:
    if kind not in _CLASSES:
        raise BadOption(f"kind is {brief(kind)}; use one of {', '.join(_CLASSES)}")
    if options.forecast and kind == "classifier":
        raise BadOption("option 'forecast' is for a regressor, and this is a classifier")
    return Forecaster if options.forecast and kind == "regressor" else _CLASSES[kind]
