"""Routing labelled samples: most to the learner, a few to the probes, and all to the measures."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel import entries
from streamcl.learner.kernel.arrays import Doubles
from streamcl.learner.kernel.jit import direct
from streamcl.learner.learner import Learner
from streamcl.learner.tasks import Tasks
from streamcl.measures.probes import Probes
from streamcl.measures.setting_aside import HeldOut, Lottery
from streamcl.measures.shifts import WATCH_SAMPLES
from streamcl.model.served import put_back

SPARED = 20  # The first samples of a class, a target or a task are never set aside.


@dataclass
class Teaching:
    """Work that is not done for every sample falls due by count, so batching changes nothing."""

    learner: Learner
    tasks: Tasks
    watch: Callable[[], None]
    """Called every WATCH_SAMPLES samples. It may make a boundary."""
    probes: Probes = field(default_factory=Probes)
    held_out: HeldOut = field(default_factory=HeldOut)
    task_start: int = 0

    def __post_init__(self) -> None:
        learner = self.learner
        self.samples = int(learner.core.board.samples[0])
        self._lottery = Lottery(learner.options)
        self.blank_label()
        arguments = learner.reference, 0, 0, self._ys, self._ys, True, False
        self._learn_rows = direct(entries.learn_rows, *arguments)
        self._slot = 0
        self._ordinary = 0  # How many more samples of the current task may take the shortcut.

    def teach_one(self, xs: Doubles) -> None:
        """The shortcut for one finite row of the current task, whose label is in `label`."""
        task = self.tasks.current
        if not self._ordinary:
            learns = not self._sets_aside(self.label, task)
            self.learner.learn(task, xs, self._ys, learns)
            self._finish(xs, self._ys, task, learns)
            return
        self._learn_rows(self.learner.reference, self._slot, task, xs, self._ys, True, False)
        self.samples += 1
        self._ordinary -= 1
        if not self._ordinary:
            self._catch_up(self._slot)

    def teach(
        self, xs: Doubles, ys: Doubles, task: int | None, guesses: Doubles
    ) -> NDArray[np.bool_]:
        """Take rows that bring nothing new. Returns which were learned, not set aside.

        `guesses` gets what was predicted for each.
        """
        learned, done = np.ones(len(xs), np.bool_), 0
        while done < len(xs):
            number = self.tasks.current if task is None else task
            learns = learned[done] = not self._sets_aside(ys[done], number)
            rows = slice(done, min(done + max(self._run(), 1), len(xs)))
            self.learner.learn(number, xs[rows], ys[rows], learns)
            numbers = np.arange(self.samples, self.samples + rows.stop - done)
            guesses[rows] = self.learner.core.board.served.take(numbers, 0, mode="wrap")
            self._finish(xs[rows], ys[rows], number, learns)
            done = rows.stop
        return learned

    def teach_late(
        self, xs: Doubles, ys: Doubles, task: int, answer: bytes, baseline: bytes
    ) -> None:
        """Take one row, and score the answer that was served for it."""
        learns = not self._sets_aside(ys[0], task)
        put_back(answer, baseline, self.learner.core)
        self.learner.learn(task, xs, ys, learns, late=True)
        self._finish(xs, ys, task, learns)

    def begin_task(self) -> None:
        self.held_out, self.task_start, self._ordinary = HeldOut(), self.samples, 0

    def blank_label(self) -> None:
        """Call this after the labels have grown."""
        self._ys = np.zeros((1, self.learner.labels.width))
        self.label = self._ys[0]

    def _run(self) -> int:
        """How many samples can be learned before anything else falls due."""
        until_watch = WATCH_SAMPLES - self.samples % WATCH_SAMPLES
        return min(self._lottery.ordinary_run(self.samples), self.learner.room(), until_watch)

    def _sets_aside(self, y: Doubles, task: int) -> bool:
        if self._lottery.ordinary_run(self.samples) or task != self.tasks.current:
            return False
        core = self.learner.core
        taught, known = core.board.taught, core.network.known[self.learner.slot_of(task)]
        outputs = np.flatnonzero(y == y).tolist() if core.rule.regression else [int(y[0])]
        # The task's own head must have met the output, or the probe could not be answered.
        met = all(taught[output] >= SPARED and known[output] for output in outputs)
        return met and self.samples - self.task_start >= SPARED

    def _finish(self, xs: Doubles, ys: Doubles, task: int, learned: bool) -> None:
        if not learned and self._lottery.is_probe(self.samples):
            self.probes.add(self.learner, task, self.samples, xs[0], ys[0])
        elif not learned:
            self.held_out.add(xs[0], ys[0])
        self.samples += len(xs)
        self.tasks.note_sample(task)
        self._catch_up(self.learner.slot_of(task) if learned else None)

    def _catch_up(self, learned_in: int | None) -> None:
        if learned_in is not None:
            self.learner.upkeep(learned_in)
        if self.samples % WATCH_SAMPLES == 0:
            self.watch()
        self._slot = self.learner.slot_of(self.tasks.current)
        quick = self.tasks.started and not self.learner.core.rule.embedded
        self._ordinary = self._run() if quick else 0
