"""Teaching a sequence of tasks, and scoring it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from benchmarks.papers import inside
from benchmarks.papers.data import Images, Task
from benchmarks.papers.methods import Settings
from streamcl import Classifier

JOINT_ROWS = 32  # Of one task, before joint training turns to another.
PLATEAU_EPOCHS, PLATEAU_FACTOR = 5, 0.3  # Section 5 of the BLLL paper.


@dataclass(frozen=True)
class Plan:
    protocol: str
    method: str
    settings: Settings
    epochs: int
    later_rate: float = 1.0


@dataclass
class Result:
    """Accuracies are in per cent."""

    matrix: list[list[float]] = field(default_factory=list)
    """Row i scores the tasks so far, once task i is closed. Joint training has one row."""
    unpruned: list[float] = field(default_factory=list)
    """Under PRN, each task's accuracy just before its boundary."""
    divergences: list[NDArray[np.float32]] = field(default_factory=list)
    """Under VCL, the first layer's distance from the first prior after each task."""
    sigmas: list[float] = field(default_factory=list)
    """The 1st and 99th percentile of the shared weights' sigma at the end, over `sigma0`."""
    cuts: int = 0
    """How often a plateau cut the rate."""
    stages: int = 0
    """How many tasks are done or, in joint training, how many epochs."""

    @property
    def acc(self) -> float:
        return float(np.mean(self.matrix[-1]))

    @property
    def bwt(self) -> float | None:
        """Equation 5 of the BLLL paper."""
        *earlier, last = self.matrix
        changes = [now - row[-1] for now, row in zip(last, earlier, strict=False)]
        return float(np.mean(changes)) if changes else None

    @property
    def pruning_cost(self) -> float | None:
        costs = [was - row[-1] for was, row in zip(self.unpruned, self.matrix, strict=False)]
        return float(np.mean(costs)) if costs else None


@dataclass
class Plateau:
    """Notes each epoch's validation loss."""

    best: float = math.inf
    waited: int = 0

    def is_reached(self, loss: float) -> bool:
        """True once for each `PLATEAU_EPOCHS` in a row that bring no new best."""
        self.waited = 0 if loss < self.best else self.waited + 1
        self.best = min(self.best, loss)
        return self.waited > 0 and self.waited % PLATEAU_EPOCHS == 0


def in_turn(model: Classifier, tasks: list[Task], plan: Plan, result: Result) -> Iterator[None]:
    """Go on from where `result` stands. It yields after each task, where a run can be saved."""
    names = [*(task.name for task in tasks), "end"]
    model.boundary(names[result.stages])
    for task in tasks[result.stages :]:
        result.cuts += _teach(model, task, plan, plan.later_rate if result.stages else 1.0)
        if "prn" in model.snapshots and model.keep_share < 1:
            result.unpruned.append(_accuracy(model, task))
        result.stages += 1
        model.boundary(names[result.stages])
        if "vcl" in model.snapshots:
            result.divergences.append(inside.unit_divergences(model))
        result.sigmas = inside.sigma_range(model)
        result.matrix.append([_accuracy(model, earlier) for earlier in tasks[: result.stages]])
        yield


def jointly(model: Classifier, tasks: list[Task], plan: Plan, result: Result) -> Iterator[None]:
    """All the tasks at once, each on its own head, at one rate. It yields after each epoch."""
    rows = sum(len(task.train.y) for task in tasks)
    inside.options_of(model).kl_samples = plan.settings.get("kl_samples", rows)
    begun = {task.name for task in tasks if result.stages}
    for epoch in range(result.stages, plan.epochs):
        random = np.random.default_rng([model.seed, epoch])
        turns = [
            (task.name, part)
            for task in tasks
            for part in task.train.take(random.permutation(len(task.train.y))).parts(JOINT_ROWS)
        ]
        for name, part in (turns[turn] for turn in random.permutation(len(turns))):
            if name not in begun:
                model.boundary(name)
                begun.add(name)
            model.learn_many(part.rows, part.y, task=name)
        result.stages += 1
        if result.stages == plan.epochs:
            result.matrix.append([_accuracy(model, task) for task in tasks])
        yield


def _teach(model: Classifier, task: Task, plan: Plan, rate_share: float) -> int:
    """Returns how often the rate was cut. The compiled kernel's rate is fixed, so it never is."""
    options, parts, plateau = inside.options_of(model), task.train.parts(), Plateau()
    first_rate, cuts = options.rate, 0
    options.rate *= rate_share
    options.kl_samples = plan.settings.get("kl_samples", len(task.train.y))
    for part in parts:
        model.learn_many(part.rows, part.y)
    passes = [inside.another_pass(model, part) for part in parts]
    for _ in range(1, plan.epochs):
        is_watched = task.validation is not None and options.needs_torch
        if is_watched and plateau.is_reached(_log_loss(model, task.validation)):
            options.rate *= PLATEAU_FACTOR
            cuts += 1
        for take_pass in passes:
            take_pass()
    options.rate = first_rate
    return cuts


def _log_loss(model: Classifier, images: Images) -> float:
    chances = np.concatenate([model.predict_proba_many(part.rows) for part in images.parts()])
    classes = [each.label for each in model.report().classes]
    of_truth = (chances * (images.y[:, None] == classes)).sum(axis=1)
    return float(-np.log(of_truth + 1e-12).mean())


def _accuracy(model: Classifier, task: Task) -> float:
    guesses = [model.predict_many(part.rows, task.name) for part in task.test.parts()]
    return 100 * float(np.mean(np.concatenate(guesses) == task.test.y))
