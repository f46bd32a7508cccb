"""A learner as plain values and arrays, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.allocation import lasting, rows_in_use
from streamcl.learner.features import Features
from streamcl.learner.kernel.arrays import FREE, Core
from streamcl.learner.labels import Classes, Targets
from streamcl.learner.learner import Learner
from streamcl.learner.options import Options

State = dict[str, Any]
"""Nested dicts and lists, whose leaves are JSON values or numpy arrays."""


def state_of(learner: Learner) -> State:
    labels, arrays = learner.labels, _arrays(learner, rows_in_use(learner.core))
    return {
        "features": [[list(entry) for entry in added] for added in learner.features.additions],
        "labels": list(labels.names),
        "form": labels.form if isinstance(labels, Targets) else None,
        "trained": learner.trained if learner.trainer else 0,
        "practised": learner.practised,
        "steps": learner.trainer.steps if learner.trainer else 0,
        "arrays": {name: array.copy() for name, array in arrays.items()},
    }


def restored(options: Options, labels: Classes | Targets, state: State) -> Learner:
    """Raises ValueError, or the error of a missing or mistyped part, if `state` does not fit."""
    features, stored = Features(options), state["arrays"]
    for added in state["features"]:
        features.add([(name, category) for name, category in added])
    if state["labels"]:
        labels.add([state["form"]] * isinstance(labels, Targets) + state["labels"])
    learner = Learner(options, features, labels, slots=len(stored["network.known"]))
    learner.trained, learner.practised = int(state["trained"]), int(state["practised"])
    if learner.trainer:
        learner.trainer.steps = int(state["steps"])
    for name, array in _arrays(learner, len(stored["memory.x"])).items():
        if (stored[name].shape, stored[name].dtype) != (array.shape, array.dtype):
            raise ValueError(f"the array {name} has the wrong shape or type")
        array[...] = stored[name]
    _check_indices(learner, learner.core)
    learner.changed()
    return learner


def check_rows(learner: Learner, xs: NDArray[Any], ys: NDArray[Any]) -> None:
    """Stored categories and classes are indices, which the kernels use unchecked."""
    categories = xs[:, learner.core.layout.first_row[: xs.shape[1]] < 0]
    known = (categories < learner.features.rows) | np.isnan(categories)
    classes = ys if isinstance(learner.labels, Classes) else ys[:0]
    if not (known.all() and ((classes >= 0) & (classes < len(learner.labels.names))).all()):
        raise ValueError("a stored sample has an unknown category or class")


def _arrays(learner: Learner, memory_rows: int) -> dict[str, NDArray[Any]]:
    posterior = {f"posterior.{name}": array for name, array in learner.posterior.arrays.items()}
    return posterior | dict(lasting(learner.core, memory_rows))


def _check_indices(learner: Learner, core: Core) -> None:
    order, (first, last) = core.memory.order, core.memory.span
    counters = np.concatenate([core.learned, core.board.samples, core.correction.samples])
    sound = (
        (np.sort(order) == np.arange(len(order))).all()
        and 0 <= first <= last <= len(order)
        and (counters >= 0).all()
        and (len(core.network.owner) or (core.network.last_owner == FREE).all())
    )
    if not sound:
        raise ValueError("its counters contradict each other")
    latest = np.arange(min(learner.learned, len(core.latest.x)))
    for samples, rows in ((core.memory.samples, order[:last]), (core.latest, latest)):
        check_rows(learner, samples.x[rows], samples.y[rows])
        if not ((samples.slot[rows] >= 0) & (samples.slot[rows] < learner.slots)).all():
            raise ValueError("a stored sample belongs to an unknown task")
