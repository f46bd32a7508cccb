"""A forecaster's learner predicts each feature's change over `ahead` readings.

Much of a change cannot be foreseen, and a learner that fits that noise does worse than persistence.
So the change that it predicts, p, is shrunk by the slope of the true change y on p, over the recent
forecasts. Each is scaled by its size or its interval's, so that a spike counts for little:

    forecast = present + share * p         share = mean(p y) / mean(p^2), from SHARE_MIN to 1
"""

import math
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np

from streamcl.errors import BadSample
from streamcl.learner import HALF_WIDTH, VALUE, Learner, Packed
from streamcl.model.measured_learner import Estimates
from streamcl.model.supervised import Supervised
from streamcl.numerics.arrays import Doubles, State
from streamcl.numerics.bounds import LARGEST
from streamcl.results import Kind, Prediction
from streamcl.schema.labels import RegressionTargets
from streamcl.schema.options import Options
from streamcl.schema.tasks import Tasks
from streamcl.sensing.backlog import Reading
from streamcl.sensing.preprocessing import Inputs
from streamcl.sensing.sources import Source

HORIZON = 1000  # Forecasts over which the slope is averaged.
SHARE_MIN = 0.05  # Above 0, so that what was served still tells of p.


class Forecaster(Supervised):
    """A forecaster takes each reading as the label of the one that came `ahead` before it."""

    def __init__(self, learner: Learner, tasks: Tasks) -> None:
        super().__init__(learner, tasks)
        self._sums = np.zeros((2, self.labels.width))  # Of p y and of p^2.
        self._shares = np.ones(self.labels.width)

    def _refuse_labels(self, *_: object, **__: object) -> NoReturn:
        raise BadSample(
            "a model with 'forecast' takes no labels, since its stream labels itself; "
            "observe the readings instead"
        )

    learn_one = check = check_served = check_span = label_span = check_event = _refuse_labels
    retracted = is_relabelling = _refuse_labels

    def state(self) -> State:
        return super().state() | {"forecasts": {"sums": self._sums.copy()}}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._sums[...] = np.asarray_chkfinite(state["forecasts"]["sums"])
        self._settle()

    @classmethod
    def _labels_for(cls, kind: Kind, options: Options) -> RegressionTargets:
        targets = RegressionTargets()
        targets.add(["mapping", *(options.forecast or ())])
        return targets

    def _estimate(self, inputs: Inputs, task: str | None, detail: bool) -> Iterator[Estimates]:
        """Turn changes into forecasts, each with the interval that its change had."""
        for each in super()._estimate(inputs, task, detail):
            each.values = self._present(inputs.rows[each.rows]) + self._shares * each.values
            if each.bounds:
                half_widths = each.answers.half_widths
                each.bounds = each.values - half_widths, each.values + half_widths
            yield each

    def _packed(self, estimates: Estimates) -> list[Packed]:
        """The changes as they were served, beside those of persistence, which are 0."""
        estimates.answers.values[:] *= self._shares
        baseline = bytes(8 * self.labels.width)
        return [(answer.tobytes(), baseline) for answer in estimates.answers.packed]

    def _room(self, source: Source, readings: int) -> int:
        """Each reading changes the model that answers the next."""
        return 1

    def _observe(
        self,
        inputs: Inputs,
        times: Sequence[float] | None,
        task: str | None,
        detail: bool,
        learns: bool,
    ) -> list[Prediction]:
        """Its readings wait by their count, which no clock can disorder."""
        predictions = super()._observe(inputs, None, task, detail, learns)
        channels, names = self._preprocessor.channels.numeric, self.labels.names
        due = inputs.source.readings - 1 - self.options.leads[-1]
        later = _picked(inputs.readings, [*map(channels.get, names)])[0].clip(-LARGEST, LARGEST)

        def change(reading: Reading, row: Doubles) -> Doubles | None:
            changes: Doubles = later - self._present(row[None])[0]
            if not learns or reading.number != due or np.isnan(changes).all():
                return None
            self._fit_shares(reading.answer, changes)
            return changes

        for name in names if due >= 0 else ():
            if name not in channels:
                self.warnings.nothing_to_forecast(name)
        self._learn_late(inputs.name, -math.inf, due, change)
        return predictions

    def _fit_shares(self, served: bytes, changes: Doubles) -> None:
        if not served:
            return
        answer = np.frombuffer(served, "<f8").reshape(-1, len(changes))
        predicted = answer[VALUE] / self._shares  # They move slowly.
        size = np.maximum(np.maximum(abs(changes), abs(predicted)), answer[HALF_WIDTH])
        is_usable = size > 0
        terms = np.array([changes, predicted])[:, is_usable] / size[is_usable]
        self._sums[:, is_usable] *= 1 - 1 / HORIZON
        self._sums[:, is_usable] += terms * terms[1]
        self._settle()

    def _settle(self) -> None:
        products, squares = self._sums
        self._shares = ((products + 1) / (squares + 1)).clip(SHARE_MIN, 1)

    def _present(self, rows: Doubles) -> Doubles:
        columns = [self._features.numeric.get(f"{name}.last") for name in self.labels.names]
        return _picked(rows, columns)


def _picked(rows: Doubles, columns: list[int | None]) -> Doubles:
    """These columns of the rows, with NaN for one that is None."""
    picked = np.full((len(rows), len(columns)), math.nan)
    for place, column in enumerate(columns):
        if column is not None:
            picked[:, place] = rows[:, column]
    return picked
