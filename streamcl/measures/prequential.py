"""Prequential (test-then-train) figures on the latest answers, from the score buffer."""

from typing import Any

import numpy as np

from streamcl.learner import Learner, ScoreBuffer
from streamcl.measures.scores import column_means, mean_of
from streamcl.numerics.arrays import Doubles, from_ring
from streamcl.results import ClassScore, TargetScore

SCORED_MIN = 10  # Fewer answers give no recent figure.
CALIBRATION_MIN = 100
CALIBRATION_BINS = 15


def calibration_error(confidences: Doubles, hits: Doubles) -> float:
    """The expected calibration error: the gap between confidence and accuracy, bin by bin.

    >>> round(calibration_error(np.array([0.9, 0.9]), np.array([1.0, 0.0])), 3)
    0.4
    """
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(abs(np.bincount(bins, hits - confidences)).sum() / len(hits))


def latest_errors(learner: Learner, count: int) -> tuple[Doubles, Doubles]:
    """Give the labels and the errors of the answers to the latest samples, at most `count`."""
    scores = learner.scores
    rows = np.arange(-min(count, len(scores.loss)), 0) + learner.samples
    served, truth = from_ring(scores.served, rows), from_ring(scores.truth, rows)
    errors = abs(served - truth)
    answered = ~np.isnan(errors).all(axis=1)
    return truth[answered], (errors if learner.regression else np.sign(errors))[answered]


def class_figures(
    scores: ScoreBuffer, labels: list[Any], retained: list[dict[str, Any]]
) -> dict[str, Any]:
    rows = ~np.isnan(scores.served[:, 0])
    served, truth = scores.served[rows, 0].astype(int), scores.truth[rows, 0].astype(int)
    right, true, said = (
        np.bincount(values, minlength=len(labels)).tolist()
        for values in (truth[served == truth], truth, served)
    )
    figures: dict[str, Any] = {
        "classes": [
            ClassScore(
                label=label,
                count=int(scores.taught[number]),
                recall=right[number] / true[number] if true[number] else None,
                precision=right[number] / said[number] if said[number] else None,
                **retained[number],
            )
            for number, label in enumerate(labels)
        ]
    }
    if len(truth) >= SCORED_MIN:
        figures["recent_accuracy"] = float(np.mean(served == truth))
        figures["baseline_accuracy"] = float(np.mean(scores.baseline[rows, 0] == truth))
        figures["recent_loss"] = mean_of(scores.loss[rows])
    if len(truth) >= CALIBRATION_MIN:
        hits = (served == truth).astype(float)
        figures["calibration_error"] = calibration_error(scores.claim[rows, 0], hits)
    return figures


def target_figures(
    scores: ScoreBuffer, names: list[str], retained: list[float | None], scales: Doubles
) -> dict[str, Any]:
    """Give a regressor's figures. `scales` has each target's 1 / standard deviation, or 0."""
    errors, naive = abs(scores.served - scores.truth), abs(scores.baseline - scores.truth)
    scored = ~np.isnan(errors)
    enough = scored.sum(axis=0) >= SCORED_MIN
    recent, baseline = np.where(enough, [column_means(errors), column_means(naive)], np.nan)
    return {
        "targets": [
            TargetScore(
                name=name,
                count=int(scores.taught[number]),
                recent_error=mean_of(recent[number : number + 1]),
                baseline_error=mean_of(baseline[number : number + 1]),
                retained_error=retained[number],
            )
            for number, name in enumerate(names)
        ],
        "recent_error": mean_of(recent),
        "relative_error": mean_of(recent * np.where(scales, scales, np.nan)),
        "baseline_error": mean_of(baseline),
        "recent_loss": mean_of(scores.loss[scored.any(axis=1)]) if enough.any() else None,
        "interval_coverage": (
            float(np.mean(errors[scored] <= scores.claim[scored]))
            if scored.any(axis=1).sum() >= CALIBRATION_MIN
            else None
        ),
    }
