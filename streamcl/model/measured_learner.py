"""A measured learner is a learner with its tasks, and all that tests and calibrates it.

Each sample is tested first, and then learned or held out. Work that is not done for every sample
falls due by count, so batching changes nothing.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import compress, groupby
from typing import Any

import numpy as np
from msgspec import Struct

from streamcl import interrupts
from streamcl.learner import Answers, Learner, Packed
from streamcl.measures.drift import CHECK_SAMPLES, DriftMonitor
from streamcl.measures.holdout import SPARED, ClassSampler, HoldoutSampler, ValidationSet
from streamcl.measures.merit import merit
from streamcl.measures.probes import Probes
from streamcl.measures.report import report_on
from streamcl.measures.retention import Retention
from streamcl.model.model import ROWS_AT_ONCE
from streamcl.model.origins import Selection, origin_table
from streamcl.model.staleness import Staleness
from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.results import Prediction, Report
from streamcl.schema.features import Entry
from streamcl.schema.labels import RegressionTargets
from streamcl.schema.tasks import AUTO, Tasks
from streamcl.sensing.novelty import Novelty
from streamcl.sensing.sources import Note

AUTO_TASK_SAMPLES_MIN = 1000  # A detected shift makes no boundary sooner than this after the last.
CAPACITY_LOW = 0.05
CHECKS = 4  # Of those that take turns on the last samples of each CHECK_SAMPLES.


class Estimates(Struct, gc=False):
    """Estimates are the calibrated answers to consecutive rows of one task, as [rows, outputs]."""

    rows: slice
    task: int
    answers: Answers
    """What the learner itself said."""
    values: Doubles
    bounds: tuple[Doubles, Doubles] | None
    """The lower and upper ends of a regressor's intervals, if they were asked for."""


class MeasuredLearner:
    """This owns the probes, the drift tests, the calibration and the sample for novelty."""

    def __init__(self, learner: Learner, tasks: Tasks, note: Note) -> None:
        self._learner, self._tasks, self._note = learner, tasks, note
        self.novelty, self._staleness = Novelty(learner), Staleness(learner)
        self._probes, self._validation, self._drift = Probes(), ValidationSet(), DriftMonitor()
        self._sampler, self._classes = HoldoutSampler(learner.options), ClassSampler(learner)
        self._task_start = 0  # The count of samples at the last boundary.
        self._unpicked_until = 0  # The sampler picks no sample from the next up to this number.
        self._plain = 0  # The next samples of the current task that need only be learned.
        self.has_shifted = False
        """Whether the last step found a shift that calls for a boundary."""

    # Answering

    def task_for(self, name: str | None, row: Doubles | None = None) -> int:
        """The task of this name or, for "auto", the one that the row most likely belongs to."""
        if name != AUTO:
            return self._tasks.find(name)
        task = None if row is None else self._learner.infer_task(row, self._taught_tasks())
        return self._tasks.current if task is None else task

    def untaught(self, name: str | None) -> list[int]:
        """The columns that the task has never been taught or, for "auto", that no task has."""
        if name != AUTO or not (tasks := self._taught_tasks()):
            return self._learner.untaught(self.task_for(name))
        return sorted(set.intersection(*(set(self._learner.untaught(task)) for task in tasks)))

    def estimate(
        self, xs: Doubles, name: str | None, staleness: list[int], detail: bool
    ) -> Iterator[Estimates]:
        learner, stop = self._learner, 0
        if name == AUTO:
            tasks = [self.task_for(name, x) for x in xs]
        else:
            tasks = [self._tasks.find(name)] * len(xs)
        for (task, level), alike in groupby(zip(tasks, staleness, strict=True)):
            first, stop = stop, stop + len([*alike])
            level *= task == self._tasks.current
            for start in range(first, stop, ROWS_AT_ONCE):
                rows = slice(start, min(start + ROWS_AT_ONCE, stop))
                answers = learner.answer(task, xs[rows], detail)
                values, bounds = answers.values, None
                if not learner.regression:
                    values = self._staleness.flattened(values, learner.known(task), level)
                elif detail:
                    half_widths = self._staleness.widened(answers.half_widths, level)
                    bounds = values - half_widths, values + half_widths
                yield Estimates(rows, task, answers, values, bounds)

    def predictions(self, estimates: Estimates, xs: Doubles, detail: bool) -> list[Prediction]:
        """A prediction for each of the estimates, which were made from their rows of `xs`."""
        labels, task = self._learner.labels, self._tasks.names[estimates.task]
        if isinstance(labels, RegressionTargets):
            ys = map(labels.shaped, estimates.values.tolist())
            predictions = [Prediction(ready=y is not None, y=y, task=task) for y in ys]
        else:
            known, predictions = self._learner.known(estimates.task).tolist(), []
            for values in estimates.values.tolist():
                shares = dict(compress(zip(labels.names, values, strict=True), known))
                y = labels.names[values.index(max(values))] if shares else None
                predictions.append(
                    Prediction(ready=y is not None, y=y, probabilities=shares, task=task)
                )
        if not detail:
            return predictions
        deviations, ranks = estimates.answers.uncertainty, self.novelty.ranks(xs[estimates.rows])
        for each, deviation, rank in zip(predictions, deviations.tolist(), ranks, strict=True):
            each.uncertainty = deviation if each.ready and not math.isnan(deviation) else None
            each.novelty = rank
        if estimates.bounds and isinstance(labels, RegressionTargets):
            lowers, uppers = (map(labels.shaped, each.tolist()) for each in estimates.bounds)
            for each, lower, upper in zip(predictions, lowers, uppers, strict=True):
                each.lower, each.upper = lower, upper
        return predictions

    # Learning

    def learn_plain(self, xs: Doubles, ys: Doubles, origin: int, times: Doubles) -> bool:
        """Learn samples of the current task if they need nothing more, and say whether it did.

        This is safe to interrupt: if that follows the learner's step, `step` counts again.
        """
        if (plain := self._plain) < (count := len(xs)):
            return False
        if self._classes.picks(ys) if count == 1 else self._classes.until_picked(ys) < count:
            return False
        self._plain = 0
        self._learner.learn(self._tasks.current, xs, ys, True, None, origin, times)
        self._plain = plain - count
        if review := self._probes.review:
            review.advance(count)
        return True

    def step(
        self,
        task: int,
        xs: Doubles,
        ys: Doubles,
        origin: int,
        times: Doubles,
        served: Packed | None = None,
    ) -> tuple[int, bool]:
        """Take the first sample, or as many as need only be learned, and do what then falls due.

        Returns how many it took, and whether it trained on them.
        """
        learner, probes, sample = self._learner, self._probes, self._learner.samples
        if sample >= self._unpicked_until:
            self._unpicked_until = sample + self._sampler.until_next(sample)
        is_picked = sample == self._unpicked_until
        count = min(len(xs), self._plain + 1, self._unpicked_until - sample)
        count = max(self._classes.until_picked(ys[:count]), 1) if count > 1 else 1
        is_for_class = self._classes.picks(ys[0]) and probes.has_room_for_classes()
        trains = not ((is_picked or is_for_class) and self._may_hold_out(ys[0], task))
        learner.learn(task, xs[:count], ys[:count], trains, served, origin, times)
        if trains:
            learner.maintain(task)
        elif is_picked and not self._sampler.is_probe(sample):
            self._validation.add(xs[0], ys[0])
        else:
            add = probes.add if is_picked else probes.add_for_class
            add(learner, task, sample, xs[0], ys[0], origin_table(np.array([origin]), times[:1]))
        self._tasks.note_sample(task)
        turn = -(sample + count) % CHECK_SAMPLES
        if probes.review and trains and turn >= CHECKS:
            probes.review.advance(count)
        self.has_shifted = self._check_in_turn(turn)
        self._plain = self._count_plain(sample + count) if self._tasks.started else 0
        return count, trains

    def calibrate(self, task: int, staleness: int) -> None:
        """Take note of the error of the last sample, which was answered at this staleness."""
        if staleness and task == self._tasks.current:
            self._staleness.note_served(task, staleness)

    def repeat(self, task: int, xs: Doubles, ys: Doubles, epochs: int) -> None:
        for _ in range(epochs):
            interrupts.deliver()
            self._learner.train_epochs(task, xs, ys, 1, fresh=True)

    # Boundaries and merges

    def close_task(self) -> None:
        learner, task, before = self._learner, self._tasks.current, self._learner.free_capacity()
        validate = partial(self._validation.score, learner, task) if self._validation else None
        learner.close_task(task, validate)
        self._probes.close_task(learner, task, learner.samples)
        free = learner.free_capacity()
        if free is not None and free < CAPACITY_LOW and free != before:
            self._note("capacity", f"only {free:.1%} of the weights are free for new tasks")

    def begin_task(self, name: str) -> None:
        if name not in self._tasks.names:
            self._learner.add_task(like=self._tasks.current)
        self._tasks.switch(name)
        self._validation, self._task_start, self._plain = ValidationSet(), self._learner.samples, 0

    def grow(self, features: list[Entry], labels: list[Any]) -> None:
        self._probes.end_review()
        self._learner.grow(features, labels)

    def merge_classes(self, old: int, new: int) -> list[int]:
        """Count all that `old` was taught for `new`. Returns each former class's new number."""
        numbers, self._plain = self._learner.merge_classes(old, new), 0
        self._probes.relabel(numbers, self._learner)
        self._validation.relabel(numbers)
        return numbers

    def merge(self, copies: list[tuple[str, Learner, list[int]]]) -> None:
        """Add what copies have learned, as `Learner.merge` does, and measure afresh from there."""
        self._learner.merge(copies)
        self._drift, self._plain = DriftMonitor(), 0
        self._probes.restart_references(self._learner)
        self.novelty.renew()

    def held_out(self) -> tuple[Doubles, Doubles]:
        """The origins and the labels of the probes."""
        periods, width = (
            self._probes.periods + self._probes.class_probes,
            self._learner.labels.width,
        )
        origins = np.concatenate([np.empty((0, 3)), *(each.origins for each in periods)])
        ys = np.concatenate([np.empty((0, width)), *(widened(each.ys, width) for each in periods)])
        return origins, ys

    def withdraw(self, selection: Selection, label: Doubles | None = None) -> None:
        """Drop what was held out of these samples, which are retracted or now have this label."""
        origins, ys = self.held_out()
        self._learner.count_labels(ys := ys[selection.mask(origins)], -1)
        if label is not None:
            self._learner.count_labels(label, len(ys))
        self._probes.withdraw(selection.mask)
        self._learner.forget_scores()
        self._validation, self._drift = ValidationSet(), DriftMonitor()
        self._staleness = Staleness(self._learner)
        self.novelty.renew(at_once=True)

    def accept_drift(self) -> None:
        self._probes.accept_drift(self._learner, self._tasks.current)

    # Reports and storage

    def report(self) -> tuple[Report, float | None]:
        """The report, and the merit of a snapshot that is taken now."""
        retention = Retention(self._probes, self._learner)
        report = report_on(self._learner, self._tasks, retention, self._drift)
        return report, merit(report, retention.compared, self._learner)

    def state(self) -> State:
        return {
            "task_start": self._task_start,
            "probes": self._probes.state(),
            "held_out": self._validation.state(),
            "shifts": self._drift.state(),
            "staleness": self._staleness.state(),
            "novelty": self.novelty.state(),
        }

    def restore(self, state: State) -> None:
        self._task_start, self._drift = int(state["task_start"]), DriftMonitor(state["shifts"])
        self._probes = Probes.from_state(state["probes"], self._learner, len(self._tasks.names))
        self._validation.restore(state["held_out"], self._learner)
        self._staleness.restore(state["staleness"])
        self.novelty.restore(state["novelty"])

    def _taught_tasks(self) -> list[int]:
        return [task for task, taught in enumerate(self._tasks.taught) if taught]

    def _may_hold_out(self, y: Doubles, task: int) -> bool:
        if task != self._tasks.current:
            return False
        # The task's own head must have met the output, or the probe could not be answered.
        settled = self._learner.samples - self._task_start >= SPARED
        return settled and self._learner.has_seen(task, y, SPARED)

    def _count_plain(self, samples: int) -> int:
        """Count the samples before the next that is picked, or that makes work fall due."""
        if samples >= self._unpicked_until:
            self._unpicked_until = samples + self._sampler.until_next(samples)
        until_check = max(CHECK_SAMPLES - samples % CHECK_SAMPLES - (CHECKS - 1), 1)
        return min(self._unpicked_until - samples, self._learner.room() - 1, until_check - 1)

    def _check_in_turn(self, turn: int) -> bool:
        """Do the check whose turn it is, if any. Returns whether it calls for a boundary."""
        learner, options, event = self._learner, self._learner.options, None
        match turn:
            case 0:
                event = self._drift.check_loss(learner)
            case 1:
                event = self._drift.check_inputs(learner)
            case 2:
                self.novelty.renew()
            case 3 if options.widen_stale:
                self._staleness.score_probes(self._tasks.current, self._probes.periods)
        if event is None:
            return False
        self._note(event.kind, event.message)
        return options.auto_boundary and learner.samples - self._task_start >= AUTO_TASK_SAMPLES_MIN
