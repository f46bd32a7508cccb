"""One source under watch: the readings that show its normal running, and then its alarm."""

import copy

import numpy as np

from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.sensing.reference import Reference

CLEAR_BELOW = 0.85
# An alarm that comes back within this many readings must stay under that for longer to clear:
# for the least hold, and then four times as long each time.
FLAP_READINGS = 100
HOLD_MIN, HOLD_MAX = 16, 1024
CAUSES_MAX = 5
CAUSE_SHARE = 0.6  # Of the first cause's blame, or of a limit if that is less, for another's.


class Watch:
    """It learns while `normal` is a list, and scores once it is None."""

    def __init__(self, reference: Reference | None = None) -> None:
        self.reference = reference
        self.normal: list[bytes] | None = None if reference else []
        self.anomaly: float | None = None
        self.alarmed = 0
        """For how many readings it has been in alarm."""
        self._calm, self._hold = 2 * FLAP_READINGS, 1

    def learn(self, x: Doubles, wanted: int) -> None:
        assert self.normal is not None
        self.normal.append(x.astype("<f8").tobytes())
        if len(self.normal) >= wanted:
            rows = np.array([widened(np.frombuffer(row, "<f8"), len(x)) for row in self.normal])
            self.reference = Reference.fit(rows, self.reference)
            self.normal = None if self.reference else []

    def score(self, x: Doubles, tolerance: float) -> None:
        assert self.reference
        self.anomaly = anomaly = self.reference.update(x) / tolerance
        if not self.alarmed and anomaly < 1:
            self._calm += 1
            return
        if not self.alarmed:
            flaps = self._calm < FLAP_READINGS + 2 * self._hold
            self._hold = min(max(4 * self._hold, HOLD_MIN), HOLD_MAX) if flaps else 1
        self._calm = self._calm + 1 if anomaly < CLEAR_BELOW else 0
        self.alarmed = 0 if self._calm >= self._hold else self.alarmed + 1

    def accept(self) -> None:
        """Learn from the next readings as well. What was normal stays so."""
        self.normal, self.anomaly, self.alarmed = [], None, 0
        self._calm, self._hold = 2 * FLAP_READINGS, 1

    def causes(self) -> list[int]:
        """The columns most to blame for the alarm, worst first."""
        if not (self.alarmed and self.reference):
            return []
        blame = self.reference.blame()
        worst = np.argsort(-blame, kind="stable")[:CAUSES_MAX]
        return list(worst[blame[worst] >= CAUSE_SHARE * min(blame[worst[0]], 1 / CAUSE_SHARE)])

    def copy(self) -> "Watch":
        """For scoring only: the normal readings are shared."""
        twin = copy.copy(self)
        twin.reference = self.reference and self.reference.copy()
        return twin

    def state(self) -> State:
        return {
            "reference": self.reference and self.reference.state(),
            "normal": self.normal,
            "anomaly": self.anomaly,
            "alarmed": self.alarmed,
            "calm": self._calm,
            "hold": self._hold,
        }

    @classmethod
    def from_state(cls, state: State) -> "Watch":
        watch = cls(state["reference"] and Reference.from_state(state["reference"]))
        watch.normal = None if state["normal"] is None else [bytes(row) for row in state["normal"]]
        watch.anomaly = None if state["anomaly"] is None else float(state["anomaly"])
        watch.alarmed, watch._calm, watch._hold = (
            int(state[k]) for k in ("alarmed", "calm", "hold")
        )
        return watch

    def fits(self, columns: int) -> bool:
        """Whether what was stored can go on with rows of this width."""
        if self.reference is None and self.normal is None:
            return False
        rows_fit = all(len(row) % 8 == 0 and len(row) <= 8 * columns for row in self.normal or ())
        return rows_fit and (self.reference is None or self.reference.channels <= columns)
