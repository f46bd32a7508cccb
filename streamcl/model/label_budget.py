"""Stream-based active learning chooses the observed samples that are worth a scarce label."""

import math

import numpy as np

from streamcl.numerics.arrays import State

RECENT = 300  # The samples that each is ranked among.
USUAL_CREDIT = 3.0  # Labels in hand at which the threshold is the budget's own quantile.
CREDIT_MAX = 30.0  # Labels that a quiet stretch can save for a burst of doubtful samples.


class LabelBudget:
    """A budget asks where the margin is among the lowest of late, and a token bucket allows.

    Each sample earns `share` of a label. Savings raise the quantile that asks and spending lowers
    it, so the budget is used. Of the first n samples, at most 1 + share * n ask.

    >>> budget = LabelBudget(0.1)
    >>> margins = np.random.default_rng(0).random(2000)
    >>> asked = margins[[budget.asks(margin) for margin in margins]]
    >>> len(asked) <= 201, bool(np.median(asked) < 0.1)
    (True, True)
    """

    def __init__(self, share: float) -> None:
        self._share, self._credit, self._seen = share, 1.0, 0
        self._margins = np.zeros(RECENT)

    def asks(self, margin: float | None) -> bool:
        """A model that has no margin yet knows too little to choose, and takes what it can."""
        self._credit = min(self._credit + self._share, CREDIT_MAX)
        rank = 0.0
        if margin is not None and math.isfinite(margin) and self._share < 1:
            recent = self._margins[: self._seen]
            rank = np.count_nonzero(recent < margin) / (len(recent) + 1)
            self._margins[self._seen % RECENT] = margin
            self._seen += 1
        asks = self._credit >= 1 and bool(rank < self._share * self._credit / USUAL_CREDIT)
        self._credit -= asks
        return asks

    def state(self) -> State:
        return {"credit": self._credit, "seen": self._seen, "margins": self._margins.copy()}

    def restore(self, state: State) -> None:
        self._credit, self._seen = float(state["credit"]), int(state["seen"])
        self._margins[:] = state["margins"]
