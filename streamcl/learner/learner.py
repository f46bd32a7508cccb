"""One network with its features, labels and memory, behind arrays of checked samples."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streamcl.learner import memory
from streamcl.learner.allocation import LATEST_ROWS, allocate, carry_over, scratch
from streamcl.learner.features import Entry, Features
from streamcl.learner.groups import Rows, encoded, grouped, with_rehearsal
from streamcl.learner.kernel import entries
from streamcl.learner.kernel.arrays import FREE, Core, Doubles
from streamcl.learner.kernel.reference import reference_to
from streamcl.learner.labels import Classes, Targets
from streamcl.learner.limits import SAMPLE_VALUES_MAX, WEIGHTS_MAX, require_within
from streamcl.learner.mending import mend
from streamcl.learner.options import Options
from streamcl.learner.posterior import Posterior, plan_blocks, weight_count

if TYPE_CHECKING:
    from streamcl.learner.tensor.trainer import Trainer

RELAX_SAMPLES = 1024  # The slow forces are applied in lumps, because they visit every weight.
PRACTICE_OCCASIONS = 2**40  # Seeds for rehearsal during practice start above any sample's number.


class Learner:
    """After each call to `learn`, call `upkeep`; `room` says how many rows that call may have."""

    def __init__(
        self, options: Options, features: Features, labels: Classes | Targets, slots: int = 1
    ) -> None:
        self.options, self.features, self.labels, self.slots = options, features, labels, slots
        self.check_size(features, labels, slots)
        self.trained = 0  # How many of the learned samples torch has stepped on.
        self.practised = 0  # Steps taken outside the stream; with `learned`, it seeds the next.
        self.trainer: Trainer | None = None
        if options.needs_torch:
            from streamcl.learner.tensor import trainer

            self.trainer = trainer.Trainer(options, isinstance(labels, Targets))
        self._allocate(None)

    @property
    def learned(self) -> int:
        return int(self.core.learned[0])

    def slot_of(self, task: int) -> int:
        return task if self.options.slot_per_task else 0

    def is_closed(self, slot: int) -> bool:
        return bool(self.core.network.last_owner[slot] != FREE)

    def check_size(self, features: Features, labels: Classes | Targets, slots: int) -> None:
        blocks = plan_blocks(self.options, features.rows, len(labels.names), slots)
        require_within(weight_count(blocks), WEIGHTS_MAX, "weights", "use a smaller network")
        values = self.options.memory * (len(features.names) + labels.width)
        require_within(values, SAMPLE_VALUES_MAX, "remembered values", "use a smaller 'memory'")

    def grow(self, features: list[Entry] | None = None, labels: list[Any] | None = None) -> None:
        """Make room for more features, labels or `slots`. No prediction changes."""
        if features:
            self.features.add(features)
        if labels:
            self.labels.add(labels)
        core = self.core
        self._allocate(self.posterior)
        carry_over(core, self.core)
        self.changed()

    def changed(self) -> None:
        """Call this after writing to the arrays from Python."""
        self.core.work.slot[0] = -1
        if self.trainer:
            self.trainer.attach(self.posterior)

    def room(self) -> int:
        """How many more samples may be learned before `upkeep` has work to do."""
        learned, span = self.learned, self.core.memory.span
        room = LATEST_ROWS - learned % LATEST_ROWS
        if learned < LATEST_ROWS:
            room = (1 << learned.bit_length()) - learned
        if self.trainer:
            room = min(room, self.trained + self.options.batch_size - learned)
        return min(room, self.options.memory - int(span[1]) or room)

    def learn(self, task: int, xs: Doubles, ys: Doubles, learns: bool, late: bool = False) -> None:
        """Score each row and, if `learns`, learn it."""
        slot = self.slot_of(task)
        for rows in self._pieces(self.core, self.reference, slot, xs):
            entries.learn_rows(self.reference, slot, task, xs[rows], ys[rows], learns, late)

    def embed(self, slot: int, xs: Doubles) -> None:
        """Run the convolutions for the next kernel call, which is on this one row."""
        next(self._pieces(self.core, self.reference, slot, xs))

    def upkeep(self, slot: int) -> None:
        core, learned = self.core, self.learned
        if learned - self.trained >= self.options.batch_size:
            self.finish_batch()
        if core.memory.span[1] == self.options.memory > 0:
            counts = None if core.rule.regression else core.board.taught
            memory.thin(core.memory, learned, counts, self.options.seed)
        if learned % LATEST_ROWS == 0 or learned.bit_count() == 1:
            if not self.is_closed(slot):
                mend(core, self.reference, False, slot)
            if core.rule.regression:
                mend(core, self.reference, True, slot)
        if learned % RELAX_SAMPLES == 0 and self.options.rule in ("reg", "bayes"):
            self.posterior.relax(slot, RELAX_SAMPLES)
            self.changed()

    def finish_batch(self) -> None:
        """Let torch step on the samples that have come since its last step."""
        if self.trainer and self.learned > self.trained:
            latest = self.core.latest
            rows = np.arange(self.trained, self.learned) % len(latest.x)
            self._step(self.trainer, Rows(latest.slot[rows], latest.x[rows], latest.y[rows]), True)
        self.trained = self.learned

    def practise(self, slot: int, xs: Doubles, ys: Doubles, epochs: int, fresh: bool) -> None:
        """More passes, in random order, over samples that were learned before."""
        self.finish_batch()
        for _ in range(epochs):
            order = np.random.default_rng([self.options.seed, self.practised]).permutation(len(xs))
            if self.trainer:
                for first in range(0, len(xs), self.options.batch_size):
                    rows = order[first : first + self.options.batch_size]
                    self._step(
                        self.trainer, Rows(np.full(len(rows), slot), xs[rows], ys[rows]), fresh
                    )
            else:
                occasion = PRACTICE_OCCASIONS + self.practised
                entries.train_rows(self.reference, slot, xs, ys, order, fresh, occasion)
            self.practised += len(xs)

    def values(self, slot: int, xs: Doubles, corrected: bool) -> Doubles:
        """Probabilities or target values for each row.

        It has scratch arrays of its own, so another thread may be predicting meanwhile.
        """
        path, work = scratch(self.options, self.core.network, xs.shape[1])
        core = self.core._replace(path=path, work=work)
        reference, values = reference_to(core), np.empty((len(xs), len(self.labels.names)))
        for rows in self._pieces(core, reference, slot, xs):
            entries.answer_rows(reference, slot, xs[rows], corrected, values[rows])
        return values

    def _pieces(self, core: Core, reference: Core, slot: int, xs: Doubles) -> Iterator[slice]:
        """Slices of `xs` for the kernel. Convolutions go row by row, or batches would differ."""
        if not (self.trainer and core.rule.embedded):
            yield slice(None)
            return
        for row in range(len(xs)):
            inputs = encoded(reference, slot, xs[row : row + 1], self.features.rows - 1)
            last_owner = int(core.network.last_owner[slot])
            core.path.embedding[:] = self.trainer.embed(inputs, slot, last_owner)
            yield slice(row, row + 1)

    def _step(self, trainer: "Trainer", rows: Rows, fresh: bool) -> None:
        count = len(rows.xs) if fresh else 0
        if fresh:
            rows = with_rehearsal(self.core, rows, trainer.steps)
        trainer.step(grouped(self.core, self.reference, rows, count, self.features.rows - 1))

    def _allocate(self, before: Posterior | None) -> None:
        self.posterior = Posterior(
            self.options, self.features, len(self.labels.names), self.slots, before
        )
        self.core = allocate(self.options, self.features, self.labels, self.posterior, self.slots)
        self.reference = reference_to(self.core)
        self.changed()
