"""Calibration, intervals and novelty: python -m benchmarks.accuracy.uncertainty DATA"""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.data import CLASSIFIED, REGRESSED, Stream, parser_for, print_table, read
from streamcl import Classifier, Regressor

BINS = 15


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


def main() -> None:
    folder = parser_for(__doc__).parse_args().data
    gas = read(folder, "gas")
    aurocs = np.array([unseen_class_aurocs(gas, withheld) for withheld in range(gas.classes)])
    rows = [
        [name, *(f"{value:.2f}" for value in column), f"{column.mean():.3f}"]
        for name, column in zip(("novelty", "uncertainty"), aurocs.T, strict=True)
    ]
    print_table(["AUROC without gas", *map(str, range(gas.classes)), "Mean"], rows)
    errors = [f"{calibration_error(read(folder, name)):.3f}" for name in CLASSIFIED]
    print_table(["", *CLASSIFIED], [["Calibration error", *errors]])
    shares = [f"{coverage(read(folder, name)):.1%}" for name in REGRESSED]
    print_table(["", *REGRESSED], [["Coverage", *shares]])


if __name__ == "__main__":
    main()
