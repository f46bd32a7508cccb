"""Answers are widened for a source whose last label is stale.

The learner calibrates on what it served lately, which for most streams is the sample after a label.
Its errors are larger on a source that has long had none. So the errors of observed samples are
averaged by the staleness at which they were served. Until a level has enough of those, it leans
toward the errors on the latest probes, which are as far from the present as a stale answer is.
"""

import math

import numpy as np

from streamcl.learner import FIRST_STRETCH, TARGET_CLIP, Learner
from streamcl.measures.drift import CHECK_SAMPLES
from streamcl.measures.periods import Period
from streamcl.numerics.arrays import Bytes, Doubles, State, widened
from streamcl.numerics.bounds import LARGEST
from streamcl.numerics.jit import entry
from streamcl.sensing.sources import STALEST

PROBES_MIN, PROBES_MAX = 8, 128
PROBES_AT_ONCE = 5  # The latest ones are scored in turn.
PROBE_SHARES = (0.0, 0.03, 0.1, 0.3, 0.7, 0.9, 1.0)  # How far each level leans toward the probes.
PRIOR_SAMPLES = 64  # What the probes count for, beside the errors that were served.
HORIZON = 2048  # Samples over which those are averaged.
FLATNESS_MAX = 0.9  # Wholly flat probabilities would lose the order of the classes.
_PROBES = 0  # The level of a fresh label is never widened, so its row holds the probes' figures.
_COUNT, _ERROR, _CLAIM = range(3)


class Staleness:
    """This holds, for each level and label column, a count, the mean error and the mean confidence.

    A classifier's error is 1 for a wrong class, and its confidence is that class's probability.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._means = np.zeros((STALEST + 1, 3, 0))
        self._mixtures: dict[tuple[int, bytes], tuple[Doubles, Doubles]] = {}  # Of these means.

    def widened(self, half_widths: Doubles, level: int) -> Doubles:
        """A regressor's half-widths, [rows, targets], for answers at this level."""
        if not (level and self._means.size):
            return half_widths
        excess = FIRST_STRETCH * self._wide()[:, _ERROR, None] - half_widths
        return half_widths + self._blended(level, excess)

    def flattened(self, probabilities: Doubles, known: Bytes, level: int) -> Doubles:
        """A classifier's probabilities, [rows, classes], for answers at this level."""
        if not (level and self._means.size):
            return probabilities
        if (key := (level, known.tobytes())) not in self._mixtures:
            classes = max(int(np.count_nonzero(known)), 1)
            flat = self._flatness(level, classes)
            self._mixtures[key] = np.array(1 - flat), known.astype(np.float64) * (flat / classes)
        kept, even = self._mixtures[key]
        return kept * probabilities + even

    def note_served(self, task: int, level: int) -> None:
        """Take the sample that the learner has just scored, which was answered at this level."""
        scores = self._learner.scores
        at = (self._learner.samples - 1) % len(scores.loss)
        errors = self._errors(task, scores.served[at], scores.truth[at])
        self._average(level, errors[None], scores.claim[at][None], HORIZON)

    def score_probes(self, task: int, periods: list[Period]) -> None:
        """Score the next few of the task's latest probes. Call this every CHECK_SAMPLES samples."""
        learner, own = self._learner, [period for period in periods if period.task == task]
        if (count := min(sum(len(period.xs) for period in own), PROBES_MAX)) < PROBES_MIN:
            return
        skipped = learner.samples // CHECK_SAMPLES * PROBES_AT_ONCE % count
        while skipped >= len((period := own.pop()).xs):
            skipped -= len(period.xs)
        first = max(len(period.xs) - skipped - PROBES_AT_ONCE, 0)
        xs, ys = (part[first : first + PROBES_AT_ONCE] for part in (period.xs, period.ys))
        values = learner.values(task, widened(xs, len(learner.features.names)), corrected=True)
        served = values if learner.regression else values.argmax(axis=1)[:, None]
        errors = self._errors(task, served, widened(ys, learner.labels.width))
        claims = np.zeros_like(errors) if learner.regression else values.max(1, keepdims=True)
        self._average(_PROBES, errors, claims, count)

    def state(self) -> State:
        return {"means": self._means.copy()}

    def restore(self, state: State) -> None:
        means = np.array(state["means"], float).reshape(STALEST + 1, 3, -1)
        if means.shape[2] > self._learner.labels.width or not np.isfinite(means).all():
            raise ValueError("its errors by staleness are damaged")
        self._means = means

    def _average(self, level: int, errors: Doubles, claims: Doubles, horizon: int) -> None:
        """Move a level's means toward these errors and confidences, [answers, label columns]."""
        self._means, self._mixtures = self._wide(), {}
        _average_in_place(self._means[level], errors, claims, horizon)

    def _wide(self) -> Doubles:
        """With columns for the targets that have come since."""
        missing = self._learner.labels.width - self._means.shape[2]
        return np.pad(self._means, [(0, 0), (0, 0), (0, missing)]) if missing else self._means

    def _errors(self, task: int, served: Doubles, truth: Doubles) -> Doubles:
        """NaN where there was no answer. A spike counts for no more than it does in training."""
        errors: Doubles = abs(served - truth)
        if not self._learner.regression:
            return np.minimum(errors, 1)
        scales = self._learner.target_scales(task)
        return np.minimum(errors, TARGET_CLIP / np.maximum(scales, 1 / LARGEST))

    def _flatness(self, level: int, classes: int) -> float:
        """The share of a uniform distribution that brings the confidence down to the accuracy."""
        _, error, confidence = self._means.transpose(1, 0, 2)
        excess = (confidence - (1 - error)) / np.maximum(confidence - 1 / classes, 1e-9)
        return min(float(self._blended(level, excess)[0]), FLATNESS_MAX)

    def _blended(self, level: int, excess: Doubles) -> Doubles:
        """One widening from those that each level's errors call for, [levels, ..., columns]."""
        counts = self._wide()[:, _COUNT]
        prior = PROBE_SHARES[level] * np.maximum(excess[_PROBES], 0) * (counts[_PROBES] > 0)
        total = counts[level] * excess[level] + PRIOR_SAMPLES * prior
        blended: Doubles = np.fmax(total / (counts[level] + PRIOR_SAMPLES), 0)
        return blended


@entry
def _average_in_place(means: Doubles, errors: Doubles, claims: Doubles, horizon: int) -> None:
    for row in range(len(errors)):
        for column in range(errors.shape[1]):
            if not math.isnan(errors[row, column]):
                count = means[_COUNT, column] = min(means[_COUNT, column] + 1, horizon)
                means[_ERROR, column] += (errors[row, column] - means[_ERROR, column]) / count
                means[_CLAIM, column] += (claims[row, column] - means[_CLAIM, column]) / count
