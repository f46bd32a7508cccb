"""The regressor. Pickles name this module and class, so neither may move."""

from typing import Any, cast

import numpy as np
from river import base

from streamcl.estimators.base import Estimator, like, locked
from streamcl.schema.labels import RegressionTargets


class Regressor(Estimator, base.Regressor):
    """A Bayesian network that learns one target or several from a stream, at any scale.

    A target is a number, a sequence, or a mapping with gaps, and predictions take the same form.
    docs/options.md lists the options.

    >>> model = Regressor(seed=0)
    >>> for step in range(500):
    ...     model.learn_one({"angle": step % 10}, {"torque": 1000.0 * (step % 10)})
    >>> round(model.predict_one({"angle": 4})["torque"], -3)
    4000.0
    """

    _kind = "regressor"

    def predict_one(self, x: Any, task: str | None = None, *, source: str | None = None) -> Any:
        """The targets' values: 0.0 before the first label, and None for `x` that is not usable."""
        with self._lock:
            y = self._model.value(self._input(x), task, source)
            return 0.0 if y is None and not self._model.samples else y

    @locked
    def label_event(
        self, time: float, *, source: str | None = None, cap: float | None = None
    ) -> int:
        """Teach each reading that was observed up to `time` how long it had left, or `cap` if less.

        Returns how many samples that made.
        """
        self._model.check_event(source, time, cap)
        return self._model.label_event(source, time, cap)

    @locked
    def predict_many(self, X: Any, task: str | None = None, *, source: str | None = None) -> Any:
        """An array with a column for each target, or flat for a lone number. NaN is no answer.

        A pandas frame gets a Series or a frame back.
        """
        table = self._model.table(self._inputs(X), task, source)
        targets = cast(RegressionTargets, self._model.labels)
        if targets.form is None:
            return like(X, np.zeros(len(table)))
        if targets.form == "number":
            return like(X, table[:, 0])
        if isinstance(leads := self._model.options.ahead, tuple):
            return like(X, table, [f"{name}+{lead}" for name in targets.names for lead in leads])
        return like(X, table, targets.names)
