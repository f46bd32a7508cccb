"""Calibration, intervals and novelty: python -m benchmarks.accuracy.uncertainty DATA"""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.data import CLASSIFIED, REGRESSED, Stream, parser_for, print_table, read
from streamcl import Classifier, Regressor

BINS = 15
WITHHELD_FROM = ("gas", "wall", "outdoor")


def calibration_error(stream: Stream) -> float:
    """The mean gap between confidence and accuracy over equal bins, test-then-train."""
    model, gaps, answered = Classifier(), np.zeros(BINS), 0
    for x, y in zip(stream.xs, stream.ys, strict=True):
        if probabilities := model.predict_proba_one(x):
            guess = max(probabilities, key=probabilities.__getitem__)
            confidence, answered = probabilities[guess], answered + 1
            gaps[min(int(confidence * BINS), BINS - 1)] += confidence - (guess == y)
        model.learn_one(x, y)
    return float(abs(gaps).sum() / answered)


def coverage(stream: Stream) -> float:
    model, inside = Regressor(), []
    for x, y in zip(stream.xs, stream.ys, strict=True):
        if (answer := model.assess_one(x)).ready:
            inside.append(answer.lower <= y <= answer.upper)
        model.learn_one(x, y)
    return float(np.mean(inside))


def unseen_class_aurocs(stream: Stream, withheld: int) -> list[float]:
    """How well `novelty` and `uncertainty` pick out a class, on a tenth that was never taught."""
    classes = np.array(stream.ys)
    hidden = np.random.default_rng(0).random(len(classes)) < 0.1
    model, taught = Classifier(), np.flatnonzero(~hidden & (classes != withheld))
    model.learn_many([stream.xs[row] for row in taught], classes[taught])
    answers = [model.assess_one(stream.xs[row]) for row in np.flatnonzero(hidden)]
    return [
        roc_auc_score(classes[hidden] == withheld, [getattr(each, name) for each in answers])
        for name in ("novelty", "uncertainty")
    ]


def mean_aurocs(stream: Stream) -> list[float]:
    """Over the first six classes."""
    withheld = range(min(stream.classes, 6))
    return np.mean([unseen_class_aurocs(stream, label) for label in withheld], axis=0)


def main() -> None:
    folder = parser_for(__doc__).parse_args().data
    aurocs = np.array([mean_aurocs(read(folder, name)) for name in WITHHELD_FROM])
    rows = [
        [name, *(f"{value:.3f}" for value in (*column, column.mean()))]
        for name, column in zip(("novelty", "uncertainty"), aurocs.T, strict=True)
    ]
    print_table(["AUROC", *WITHHELD_FROM, "Mean"], rows)
    errors = [f"{calibration_error(read(folder, name)):.3f}" for name in CLASSIFIED]
    print_table(["", *CLASSIFIED], [["Calibration error", *errors]])
    shares = [f"{coverage(read(folder, name)):.1%}" for name in REGRESSED]
    print_table(["", *REGRESSED], [["Coverage", *shares]])


if __name__ == "__main__":
    main()
