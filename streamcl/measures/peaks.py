"""The best score that each task and each class has had on its probes, and the fall from it.

    peak <- max(peak - fade, the score's lower bound)        fall = peak - the score's upper bound

A peak is a lower bound, so that a lucky score on a few probes sets no standard.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import Learner
from streamcl.measures.periods import Period, weights_of
from streamcl.measures.scores import losses, mean_of
from streamcl.numerics.arrays import Doubles, State, widened

# The standard errors from a score to its bounds. Classes need more, as the worst of them counts.
# A rare class is scored on the same probes each time, so its upper bound is the score itself.
TASK_LOWER, TASK_UPPER = 1.25, 0.25
CLASS_LOWER, CLASS_UPPER = 2.0, 3.5
RARE_SHARE = 0.1  # A class is rare with under this much of an even share of the samples.
CLASS_PROBES_MIN = 5
# Where labels come in long runs, a probe is answered by heart while its neighbours are remembered.
# So a peak fades by this much, times the stream's likeness, as the stream doubles in length.
TASK_FADE, CLASS_FADE = 0.14, 0.28
FADE_FROM_SAMPLES = 5000


class ProbeScores(NamedTuple):
    """For each task or class, by its number: a score from 0 to 1, and the probes behind it."""

    scores: Doubles
    """NaN where there are no probes."""
    probes: Doubles

    def bound(self, errors: float | Doubles) -> Doubles:
        """The end of Wilson's score interval that lies so many standard errors away.

        >>> ProbeScores(np.array([1.0, 0.5]), np.array([9.0, 99.0])).bound(-1).round(2).tolist()
        [0.9, 0.45]
        """
        scores, extra = self.scores.clip(0, 1), errors**2 / np.maximum(self.probes, 1)
        spread = np.sqrt(extra * scores * (1 - scores) + extra**2 / 4)
        bounds: Doubles = (scores + extra / 2 + np.sign(errors) * spread) / (1 + extra)
        return bounds


def task_scores(learner: Learner, periods: list[Period], errors: list[Doubles]) -> ProbeScores:
    """Score each task. Periods weigh by length, so thinned probes count for fewer."""
    tasks, weights = np.array([period.task for period in periods], int), weights_of(periods)
    lost = [losses(learner, p.task, each).mean() for p, each in zip(periods, errors, strict=True)]
    squares = np.bincount(tasks, weights**2 / [len(each) for each in errors])
    known = np.where(squares, 1, np.nan)
    return ProbeScores(known - np.bincount(tasks, weights * lost), known / squares)


def class_scores(learner: Learner, labels: list[Doubles], errors: list[Doubles]) -> ProbeScores:
    """Each class's recall. A regressor has no classes."""
    if learner.regression:
        return ProbeScores(np.empty(0), np.empty(0))
    ys, wrong = (np.concatenate([np.empty((0, 1)), *parts])[:, 0] for parts in (labels, errors))
    misses, counts = (
        np.bincount(ys.astype(int), weights, len(learner.labels.names))
        for weights in (wrong, np.ones_like(wrong))
    )
    return ProbeScores(1 - misses / np.where(counts, counts, np.nan), counts.astype(float))


@dataclass
class Peaks:
    """The best score of each task and class, by its number, with NaN where there is none yet."""

    tasks: Doubles = field(default_factory=lambda: np.empty(0))
    classes: Doubles = field(default_factory=lambda: np.empty(0))
    samples: int = 0
    """How far they have faded."""

    def raise_tasks(self, scored: ProbeScores) -> None:
        self.tasks = np.fmax(_fitted(self.tasks, scored), scored.bound(-TASK_LOWER))

    def raise_classes(self, scored: ProbeScores) -> None:
        bounds = np.where(scored.probes >= CLASS_PROBES_MIN, scored.bound(-CLASS_LOWER), np.nan)
        self.classes = np.fmax(_fitted(self.classes, scored), bounds)

    def raise_class(self, number: int, right: int, probes: int) -> None:
        """Raise the peak of one class, which has CLASS_PROBES_MIN probes or more."""
        self.classes = widened(self.classes, max(len(self.classes), number + 1))
        self.classes[number] = np.fmax(self.classes[number], _class_bound(right, probes))

    def close_task(self, task: int) -> None:
        """Reset a task's peak. Pruning may cost a little, so it is held to its new score."""
        self.tasks[task : task + 1] = np.nan

    def faded(self, learner: Learner, alike: float) -> "Peaks":
        now, then = (max(count, FADE_FROM_SAMPLES) for count in (learner.samples, self.samples))
        fade, is_rare = alike * math.log2(now / then), _is_rare(learner)
        classes = self.classes[: len(is_rare)] - CLASS_FADE * fade * ~is_rare[: len(self.classes)]
        return Peaks(self.tasks - TASK_FADE * fade, classes, learner.samples)

    def fall(self, scored: ProbeScores) -> float | None:
        """Give the mean fall of the tasks, which weigh the same."""
        return mean_of(_fitted(self.tasks, scored) - scored.bound(TASK_UPPER))

    def class_falls(self, scored: ProbeScores, learner: Learner) -> Doubles:
        """Give each class's fall: never below 0, and NaN for one that has no peak."""
        errors = np.where(_is_rare(learner)[: len(scored.scores)], 0.0, CLASS_UPPER)
        falls: Doubles = np.maximum(_fitted(self.classes, scored) - scored.bound(errors), 0)
        return falls

    def state(self) -> State:
        return {"tasks": self.tasks.copy(), "classes": self.classes.copy(), "samples": self.samples}

    @classmethod
    def from_state(cls, state: State) -> "Peaks":
        tasks, classes = (np.array(state[key], np.float64).ravel() for key in ("tasks", "classes"))
        return cls(tasks, classes, int(state["samples"]))


@lru_cache(maxsize=256)
def _class_bound(right: int, probes: int) -> float:
    return float(ProbeScores(np.array([right / probes]), np.array([probes])).bound(-CLASS_LOWER)[0])


def _fitted(peaks: Doubles, scored: ProbeScores) -> Doubles:
    return widened(peaks[: len(scored.scores)], len(scored.scores))


def _is_rare(learner: Learner) -> NDArray[np.bool_]:
    taught = learner.scores.taught
    is_rare: NDArray[np.bool_] = taught * len(taught) < RARE_SHARE * learner.samples
    return is_rare
