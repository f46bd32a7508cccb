"""The classifier. Pickles name this module and class, so neither may move."""

from typing import Any

import numpy as np
from river import base

from streamcl.estimators.base import Estimator, like, locked
from streamcl.schema.labels import check_new_class_name


class Classifier(Estimator, base.Classifier):
    """A Bayesian network that learns classes from a stream, and keeps what it has learned.

    Classes and features may appear at any time. docs/options.md lists the options.

    >>> model = Classifier(seed=0)
    >>> for _ in range(50):
    ...     model.learn_one({"rpm": 1200.0, "gear": "low"}, "healthy")
    ...     model.learn_one({"rpm": 3400.0, "gear": "low"}, "straining")
    >>> model.predict_one({"rpm": 3300.0, "gear": "low"})
    'straining'
    """

    _kind = "classifier"

    @property
    def _multiclass(self) -> bool:
        return True

    @locked
    def rename_class(self, old: Any, new: Any) -> None:
        """Rename a class. If `new` is a class already, all that `old` was taught counts for it."""
        check_new_class_name(new)
        self._model.rename_class(old, new)

    def predict_one(  # type: ignore[override]
        self, x: Any, task: str | None = None, *, source: str | None = None
    ) -> Any:
        """The likeliest class, or None before the first label and for `x` with no usable value."""
        with self._lock:
            return self._model.value(self._input(x), task, source)

    @locked
    def predict_proba_one(  # type: ignore[override]
        self, x: Any, task: str | None = None, *, source: str | None = None
    ) -> dict[Any, float]:
        return self._model.predict(self._input(x), task, False, source).probabilities

    @locked
    def predict_many(self, X: Any, task: str | None = None, *, source: str | None = None) -> Any:
        """An array of classes, or a pandas Series for a pandas frame."""
        table, names = self._model.table(self._inputs(X), task, source), self._model.labels.names
        ready = table.any(axis=1)
        if ready.all() and len(set(map(type, names))) == 1:
            classes = np.array(names, object if isinstance(names[0], str) else None)
            return like(X, classes[table.argmax(axis=1)])
        best = np.column_stack([~ready, table]).argmax(axis=1)
        return like(X, np.array([None, *names], object)[best])

    @locked
    def predict_proba_many(
        self, X: Any, task: str | None = None, *, source: str | None = None
    ) -> Any:
        """A column for each class, in the order in which they first came."""
        return like(X, self._model.table(self._inputs(X), task, source), self._model.labels.names)
