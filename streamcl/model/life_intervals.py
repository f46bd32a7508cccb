"""Intervals for the time to an event come from the errors on machines that have since failed.

A run is answered before its event is known, so its errors are those of an unseen machine. They are
small near the end of a life and large in its middle. So an answer's interval takes quantiles of the
errors of similar answers, as in Mondrian conformal prediction. The quantiles are the narrowest that
would have covered 90% of the later half of the runs, since the model has improved on the others.
"""

import math
from operator import itemgetter

import numpy as np

from streamcl.numerics.arrays import Doubles, State
from streamcl.numerics.bounds import COVERAGE

RUN_ANSWERS = 64  # That are kept of each run, evenly spaced.
RUNS_MIN, RUNS_MAX = 8, 64  # Fewer show too little of how machines differ. The oldest is dropped.
GROUPS = 8  # Similar answers are the nearest one in this many.
TAILS = np.linspace(0.25, 0, 26)  # The shares that are tried beyond each end of an interval.


class LifeIntervals:
    """This holds the latest runs, each as [2, answers]: what was served, and the true times."""

    def __init__(self) -> None:
        self._runs: list[Doubles] = []
        self._step = 0.0  # The time between two readings. No interval is sharper than that.
        self._table: Doubles | None = None  # Some answers, and the lower and upper errors at each.

    def add(self, served: Doubles, truths: Doubles, step: float) -> None:
        self._step = step
        self._runs, self._table = [*self._runs, np.array([served, truths])][-RUNS_MAX:], None

    def pool(self, copies: list["LifeIntervals"]) -> None:
        """Take the copies' runs, as if all had ended over the same time. Shared ones count once."""
        aged = [(at - len(c._runs), run) for c in copies for at, run in enumerate(c._runs)]
        runs = {run.tobytes(): run for run in self._runs}
        runs |= {run.tobytes(): run for _, run in sorted(aged, key=itemgetter(0))}
        self._runs, self._table = [*runs.values()][-RUNS_MAX:], None
        self._step = max(each._step for each in copies)

    def bounds(self, values: Doubles, cap: float) -> tuple[Doubles, Doubles] | None:
        """The intervals for these answers, or None while too few runs have ended."""
        if len(self._runs) < RUNS_MIN:
            return None
        if self._table is None:
            self._table = self._fitted(cap)
        return _bounds(self._table, values, cap)

    def state(self) -> State:
        return {"runs": [run.copy() for run in self._runs], "step": self._step}

    def restore(self, state: State) -> None:
        self._step = float(state["step"])
        self._runs = [np.asarray_chkfinite(run, float).reshape(2, -1) for run in state["runs"]]

    def _fitted(self, cap: float) -> Doubles:
        count = max(len(self._runs) // 2, RUNS_MIN)
        served, truths = np.concatenate(self._runs[-count:], axis=1)
        errors = np.where(truths < cap, truths - served, cap)  # A time at the cap is censored.
        knots, size = np.linspace(served.min(), served.max(), 2 * GROUPS), len(served) / GROUPS
        nearest = np.argsort(abs(served - knots[:, None]), kind="stable")[:, : math.ceil(size)]
        for tail in TAILS:
            least, most = np.quantile(errors[nearest], [tail, 1 - tail], axis=1)
            table = np.array([knots, least - self._step, most + self._step])
            lower, upper = _bounds(table, served, cap)
            if np.mean((lower <= truths) & (truths <= upper)) >= COVERAGE:
                break
        return table


def _bounds(table: Doubles, values: Doubles, cap: float) -> tuple[Doubles, Doubles]:
    lower, upper = (values + np.interp(values, table[0], errors) for errors in table[1:])
    return np.minimum(lower, values).clip(0), np.maximum(upper, values).clip(max=cap)
