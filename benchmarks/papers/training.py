"""Teaching a sequence of tasks, and scoring it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from benchmarks.papers.data import Task
from benchmarks.papers.inside import unit_divergences
from benchmarks.papers.methods import Settings
from streamcl import Classifier

JOINT_ROWS = 32  # Of one task, before joint training turns to another.


@dataclass
class Result:
    """Accuracies are in per cent."""

    matrix: list[list[float]] = field(default_factory=list)
    """Row i scores the tasks so far, once task i is closed. Joint training has one row."""
    unpruned: list[float] = field(default_factory=list)
    """Under PRN, each task's accuracy just before its boundary."""
    divergences: list[NDArray[np.float32]] = field(default_factory=list)
    """Under VCL, the first layer's distance from the first prior after each task."""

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


def in_turn(tasks: list[Task], settings: Settings, epochs: int) -> Result:
    size = round(np.mean([len(task.train.y) for task in tasks]))
    model, result = Classifier(**{"kl_samples": size} | settings), Result()
    names = [task.name for task in tasks]
    model.boundary(names[0])
    for count, (task, following) in enumerate(zip(tasks, [*names[1:], "end"], strict=True), 1):
        parts = task.train.parts()
        # A set too large for one call is taught a part at a time, epoch by epoch.
        for part in parts if len(parts) == 1 else parts * epochs:
            model.learn_many(part.rows, part.y, epochs=epochs if len(parts) == 1 else 1)
        if "prn" in model.snapshots and model.keep_share < 1:
            result.unpruned.append(_accuracy(model, task))
        model.boundary(following)
        if "vcl" in model.snapshots:
            result.divergences.append(unit_divergences(model))
        result.matrix.append([_accuracy(model, earlier) for earlier in tasks[:count]])
    return result


def jointly(tasks: list[Task], settings: Settings, epochs: int) -> Result:
    """All the tasks at once, each on its own head."""
    size = sum(len(task.train.y) for task in tasks)
    model, random = Classifier(**{"kl_samples": size} | settings), np.random.default_rng(0)
    begun = set()
    for _ in range(epochs):
        turns = [
            (task.name, part)
            for task in tasks
            for part in task.train.take(random.permutation(len(task.train.y))).parts(JOINT_ROWS)
        ]
        for name, part in (turns[turn] for turn in random.permutation(len(turns))):
            if name not in begun:
                model.boundary(name)
                begun.add(name)
            model.learn_many(list(part.rows), part.y, task=name)
    return Result([[_accuracy(model, task) for task in tasks]])


def _accuracy(model: Classifier, task: Task) -> float:
    guesses = [model.predict_many(part.rows, task.name) for part in task.test.parts()]
    return 100 * float(np.mean(np.concatenate(guesses) == task.test.y))
