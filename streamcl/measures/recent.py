"""Figures on what was served of late, from the board."""

from typing import Any

import numpy as np

from streamcl.learner.kernel.arrays import Board, Doubles
from streamcl.measures.scores import column_means, mean_of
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


def class_figures(board: Board, labels: list[Any]) -> dict[str, Any]:
    rows = ~np.isnan(board.served[:, 0])
    served, truth = board.served[rows, 0].astype(int), board.truth[rows, 0].astype(int)
    right, true, said = (
        np.bincount(values, minlength=len(labels)).tolist()
        for values in (truth[served == truth], truth, served)
    )
    figures: dict[str, Any] = {
        "classes": [
            ClassScore(
                label=label,
                count=int(board.taught[number]),
                recall=right[number] / true[number] if true[number] else None,
                precision=right[number] / said[number] if said[number] else None,
            )
            for number, label in enumerate(labels)
        ]
    }
    if len(truth) >= SCORED_MIN:
        figures["recent_accuracy"] = float(np.mean(served == truth))
        figures["baseline_accuracy"] = float(np.mean(board.baseline[rows, 0] == truth))
        figures["recent_loss"] = mean_of(board.loss[rows])
    if len(truth) >= CALIBRATION_MIN:
        hits = (served == truth).astype(float)
        figures["calibration_error"] = calibration_error(board.claim[rows, 0], hits)
    return figures


def target_figures(board: Board, names: list[str], retained: list[float | None]) -> dict[str, Any]:
    errors, baseline_errors = abs(board.served - board.truth), abs(board.baseline - board.truth)
    scored = ~np.isnan(errors)
    enough = scored.sum(axis=0) >= SCORED_MIN
    recent, baseline = (
        np.where(enough, column_means(values), np.nan) for values in (errors, baseline_errors)
    )
    return {
        "targets": [
            TargetScore(
                name=name,
                count=int(board.taught[number]),
                recent_error=mean_of(recent[number : number + 1]),
                baseline_error=mean_of(baseline[number : number + 1]),
                retained_error=retained[number],
            )
            for number, name in enumerate(names)
        ],
        "recent_error": mean_of(recent),
        "baseline_error": mean_of(baseline),
        "recent_loss": mean_of(board.loss[scored.any(axis=1)]) if enough.any() else None,
        "interval_coverage": (
            float(np.mean(errors[scored] <= board.claim[scored]))
            if scored.any(axis=1).sum() >= CALIBRATION_MIN
            else None
        ),
    }
