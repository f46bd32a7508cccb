"""A sample of the inputs that were taught and of those that were observed, to rank novelty by.

It is renewed by count, and the rest is worked out from it on first use, so asking changes nothing.
"""

import numpy as np

from streamcl.learner import memory
from streamcl.learner.kernel.arrays import Core, Doubles, Integers, Memory, Samples
from streamcl.learner.storing import State
from streamcl.sensing.percentiles import INPUTS_MIN, WAIT_SHARE, Percentiles, evenly
from streamcl.sensing.windows import widened

ROWS_MAX, ROWS_MIN = 1024, 64  # Of taught inputs, and of observed ones.
VALUES_MAX = 2**18  # Wide inputs get fewer rows.
RENEWAL_SHARE, RENEWAL_MAX = 1 / 8, 8192  # Inputs between renewals: a share of all so far.
WAIT_MAX = 100_000  # Inputs, before an observed one counts as normal.


class Normal:
    """What the model's inputs have been like. Call `renew` from time to time."""

    def __init__(self, seed: int) -> None:
        self._seed, self.seen, self._due = seed, 0, INPUTS_MIN
        self._memory = _memory(np.empty((0, 0)), np.empty(0, np.int64))
        self._sample = (np.empty((0, 0)), np.empty((0, 0)))
        self._percentiles: tuple[int, Percentiles] | None = None

    def observe(self, core: Core, row: Doubles) -> None:
        if self._memory.samples.x.shape[1] != len(row) or not len(self._memory.order):
            rows, born = self._held()
            most = _rows_for(len(row)) - 1
            self._memory = _memory(widened(rows, len(row))[-most:], born[-most:], most + 1)
        kept = self._memory
        at = kept.order[kept.span[1]]
        kept.samples.x[at], kept.samples.born[at] = row, self.seen
        kept.span[1] += 1
        self.seen += 1
        if kept.span[1] == len(kept.order):
            memory.thin(kept, self.seen, None, self._seed)
        self.renew(core)

    def renew(self, core: Core) -> None:
        inputs = self.seen + int(core.learned[0])
        if inputs >= self._due:
            self._sample, self._percentiles = self._drawn(core), None
            self._due = inputs + min(int(RENEWAL_SHARE * inputs) + 1, RENEWAL_MAX)

    def rank(self, core: Core, x: Doubles) -> float | None:
        young = not sum(map(len, self._sample))
        if young or self._percentiles is None or self._percentiles[0] != len(x):
            taught, observed = (
                widened(p, len(x)) for p in (self._drawn(core) if young else self._sample)
            )
            categorical = np.flatnonzero(core.layout.first_row < 0)
            self._percentiles = len(x), Percentiles(taught, observed, categorical)
        return self._percentiles[1].rank(x)

    def state(self) -> State:
        (rows, born), (taught, observed) = self._held(), self._sample
        arrays = {"rows": rows, "born": born, "taught": taught.copy(), "observed": observed.copy()}
        return {"seen": self.seen, "due": self._due} | arrays

    def restore(self, state: State, columns: int) -> None:
        self.seen, self._due = int(state["seen"]), int(state["due"])
        rows, taught, observed = (np.array(state[n], float) for n in ("rows", "taught", "observed"))
        room = _rows_for(rows.shape[-1]) if self.seen else 0
        if any(part.ndim != 2 or part.shape[1] > columns for part in (rows, taught, observed)):
            raise ValueError("its sample of inputs has the wrong shape")
        if len(rows) >= max(room, 1):
            raise ValueError("its sample of inputs is too long")
        self._memory, self._sample = _memory(rows, state["born"], room), (taught, observed)

    def _held(self) -> tuple[Doubles, Integers]:
        rows = memory.held(self._memory)
        return self._memory.samples.x[rows], self._memory.samples.born[rows]

    def _drawn(self, core: Core) -> tuple[Doubles, Doubles]:
        most, learned = _rows_for(len(core.work.x)), int(core.learned[0])
        if len(core.memory.order) >= len(core.latest.x):
            taught = core.memory.samples.x[evenly(memory.held(core.memory), most)]
        else:
            latest = np.arange(max(learned - len(core.latest.x), 0), learned)
            taught = core.latest.x.take(evenly(latest, most), 0, mode="wrap")
        rows, born = self._held()
        return taught, rows[born < self.seen - min(WAIT_SHARE * self.seen, WAIT_MAX)]


def _rows_for(columns: int) -> int:
    return min(max(VALUES_MAX // max(columns, 1), ROWS_MIN), ROWS_MAX)


def _memory(rows: Doubles, born: Integers, room: int = 0) -> Memory:
    """The learner's kind of memory, without labels, so that it is thinned in the same way."""
    unused = np.zeros(0, np.int64)
    samples = Samples(
        np.zeros((room, rows.shape[1])),
        np.zeros((room, 0)),
        unused,
        unused,
        np.zeros(room, np.int64),
    )
    samples.x[: len(rows)], samples.born[: len(rows)] = rows, born
    return Memory(samples, np.arange(room), np.array([0, len(rows)]))
