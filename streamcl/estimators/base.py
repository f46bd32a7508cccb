"""This is what the estimators share: a model, and river's conventions around it."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from pathlib import Path
from threading import RLock
from typing import Any, ClassVar, Self, TypeVar, cast

from streamcl import migrations
from streamcl.errors import BadInput
from streamcl.input_warnings import InputWarnings, warn
from streamcl.model import Model, Options, Snapshot, State, new_model, restored_model, warm_up
from streamcl.model.origins import Selection
from streamcl.model.rollback import find_snapshot, undo_snapshot
from streamcl.results import Kind, Prediction, Report
from streamcl.schema.options import Settings
from streamcl.storage.disk import write_atomically
from streamcl.storage.saved_model import state_with_snapshots, write_model
from streamcl.suffixes import misleading_suffix
from streamcl.vision.encoder import Encoder, load_encoder

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = frozenset(field.name for field in fields(Settings))


def locked(method: F) -> F:
    """Let one thread at a time into an estimator, whose model has one set of scratch arrays.

    `predict_one` and `learn_one` take the lock themselves, since they are too quick to wrap.
    """

    @wraps(method)
    def call(self: "Observer", *arguments: Any, **named: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **named)

    return cast(F, call)


@dataclass(kw_only=True, eq=False, repr=False)
class Observer:
    """An observer takes readings. Its options are its fields, where river looks for them."""

    _kind: ClassVar[Kind]

    def __new__(cls, **options: Any) -> Self:
        Options.parse(options)  # Or a misspelt one would be a bare TypeError.
        return super().__new__(cls)

    def __post_init__(self) -> None:
        options = Options.parse(self._settings())
        if options.encoder:
            self._encoder = load_encoder(options.encoder, options.encoder_digest)
            options = replace(options, encoder_digest=self._encoder.digest)
        warm_up()  # Or the pause for compiling would come at some sample, in mid-stream.
        self._lock = RLock()
        self._install(new_model(self._kind, options))

    @locked
    def assess_one(
        self, x: Any, task: str | None = None, *, source: str | None = None
    ) -> Prediction:
        """The prediction, with how far it can be trusted."""
        return self._model.predict(self._input(x), task, True, source)

    @locked
    def observe_one(
        self,
        x: Any,
        time: float | None = None,
        *,
        task: str | None = None,
        source: str | None = None,
        future: Any = None,
    ) -> Prediction:
        """Take a reading that has no label yet, and answer as `assess_one` would.

        With no `time`, the source's readings are numbered from 0. A forecaster takes a `future`:
        for each lead, a mapping of the inputs that are known ahead.
        """
        return self._model.observe(self._input(x), time, task, source, True, future=future)

    @locked
    def observe_many(
        self,
        X: Any,
        times: Any = None,
        *,
        task: str | None = None,
        source: str | None = None,
        futures: Any = None,
    ) -> list[Prediction]:
        """Observe consecutive readings, far quicker than one by one. All or nothing."""
        return self._model.observe_many(self._inputs(X), times, task, source, True, futures=futures)

    @locked
    def accept(self, source: str | None = None, *, forget: bool = False) -> None:
        """Accept a source's present state as normal, which ends its alarm and its sensors' faults.

        What was normal before stays so, unless `forget` is set.
        """
        self._model.accept(source, forget)

    @locked
    def configure(self, **options: Any) -> None:
        """Change options, and keep what has been learned. Setting an attribute does the same.

        An option that cannot change, such as a window's length, raises `BadOption`.
        """
        self._replace(self._model.configured(options))

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """river's name for `configure`."""
        self.configure(**new_attrs)

    @property
    def _mutable_attributes(self) -> set[str]:
        return self._settings().keys() - self._model.fixed.keys()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OPTIONS and "_model" in vars(self):
            self.configure(**{name: value})
        else:
            super().__setattr__(name, value)

    @locked
    def report(self) -> Report:
        """How the model is doing, and how much it has forgotten."""
        return copy.deepcopy(self._model.report())

    @locked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to a file, atomically and without pickle."""
        if problem := misleading_suffix(Path(path)):
            raise BadInput(problem)
        write_model(self._model, Path(path))

    @locked
    def to_onnx(self, path: str | os.PathLike[str], task: str | None = None) -> None:
        """Write the answers, with no short-term correction, as an ONNX file. It is atomic."""
        write_atomically(Path(path), self._model.to_onnx(task))

    @locked
    def __getstate__(self) -> State:
        return {"format": migrations.FORMAT, "model": state_with_snapshots(self._model)}

    def __setstate__(self, pickled: State) -> None:
        state = migrations.pickled(pickled)
        warm_up()
        self._lock = RLock()
        self._install(restored_model(state))
        self._model.snapshots.extend(Snapshot(**each) for each in state.get("snapshots", ()))
        vars(self).update({f.name: getattr(self._model.options, f.name) for f in fields(self)})

    def _input(self, x: Any) -> Any:
        return x if self._model.options.encoder is None else self._encoder.embed(x)

    def _inputs(self, X: Any) -> Any:
        return X if self._model.options.encoder is None else self._encoder.embed_many(X)

    @cached_property
    def _encoder(self) -> Encoder:
        """A stored model loads it for its first image, so it can be read or merged without it."""
        options = self._model.options
        return load_encoder(options.encoder or "", options.encoder_digest)

    def _install(self, model: Model) -> None:
        self._model = model
        model.warnings = InputWarnings(warn)

    def _replace(self, successor: Model) -> None:
        """Go on with another model, which takes over the snapshots and may have other options."""
        changed = successor.options.differences(self._model.options)
        vars(self).update({name: changed[name] for name in changed.keys() & self._settings()})
        successor.snapshots = self._model.snapshots
        self._install(successor)

    def _get_params(self) -> dict[str, Any]:
        """river's `clone` takes any tuple for a nested estimator, and fails on an empty one."""
        return {k: [] if isinstance(v, tuple) and not v else v for k, v in self._settings().items()}

    def _settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Observer, Settings):
    """An estimator is an observer that also learns from labels."""

    def learn_one(
        self, x: Any, y: Any, task: str | None = None, *, source: str | None = None
    ) -> None:
        """Score the answer for `x`, and then learn from it."""
        with self._lock:
            self._model.learn_one(self._input(x), y, task, source)

    @locked
    def learn_many(
        self, X: Any, y: Any, task: str | None = None, *, source: str | None = None, epochs: int = 1
    ) -> None:
        """Learn from an array, a data frame or a list of samples, in row order. All or nothing.

        With `epochs` above 1, shuffled passes over the same rows follow.
        """
        self._model.learn_many(self._inputs(X), y, task, source, epochs)

    @locked
    def label_span(self, start: float, end: float, y: Any, *, source: str | None = None) -> int:
        """Label all that was observed from `start` to `end`, and correct what has another label.

        Returns how many samples it made or corrected.
        """
        corrected = 0
        if self._model.is_relabelling(source, start, end, y):
            successor, corrected = self._model.relabelled(source, start, end, y)
            self._replace(successor)
        return corrected + self._model.label_span(source, start, end, y)

    @locked
    def retract(
        self, start: float | None = None, end: float | None = None, *, source: str | None = None
    ) -> int:
        """Take back a source's samples from `start` to `end`, or all of them. Returns how many.

        A sample's time is its reading's, or its number. It warns of any that are out of reach.
        """
        successor, counts = self._model.retracted(Selection.checked(source, start, end))
        self._replace(successor)
        if counts.out_of_reach:
            warn(str(counts))
        return counts.retracted

    @locked
    def boundary(self, task: str) -> str | None:
        """From here on, samples belong to `task`. Returns the name of the snapshot, if any."""
        return self._model.boundary(task)

    @locked
    def accept_drift(self) -> None:
        """Say that the right answers have changed: forgetting is measured from the present on."""
        self._model.accept_drift()

    @locked
    def rollback(self, snapshot: str) -> str:
        """Go back to one of the latest snapshots. Returns the name of one that undoes this."""
        kept = self._model.snapshots
        chosen = find_snapshot({each.name: each for each in kept}, snapshot)
        undo = undo_snapshot(self._model)
        self._replace(restored_model(chosen.state))
        kept.append(undo)
        return undo.name


def like(X: Any, values: Any, columns: list[Any] | None = None) -> Any:
    """`values` as a pandas object with the index of `X`, if that is a pandas frame."""
    if not hasattr(X, "iloc"):
        return values
    import pandas

    if columns is None:
        has_none = values.dtype == object and None in values  # pandas would make that NaN.
        return pandas.Series(values, X.index, object if has_none else None)
    return pandas.DataFrame(values, X.index, columns)
