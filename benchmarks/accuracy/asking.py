"""Labels where the model asks, and at random: python -m benchmarks.accuracy.asking DATA"""

import numpy as np

from benchmarks.accuracy.data import CLASSIFIED, Stream, parser_for, print_table, read
from benchmarks.accuracy.protocol import HIDDEN_SHARE
from benchmarks.accuracy.signals import LABELLED_SHARE, scarce_accuracy
from streamcl import Classifier


def taught_rows(stream: Stream) -> Stream:
    """Without the seeded tenth that the other comparisons hide."""
    rows = np.flatnonzero(np.random.default_rng(0).random(len(stream.xs)) >= HIDDEN_SHARE).tolist()
    return Stream([stream.xs[i] for i in rows], [stream.ys[i] for i in rows], stream.classes)


def asked_accuracy(stream: Stream) -> tuple[float, float]:
    """With the share of the labels that it took, both in per cent."""
    model, hits = Classifier(label_budget=LABELLED_SHARE, observed_max=0), 0
    for x, y in zip(stream.xs, stream.ys, strict=True):
        answer = model.observe_one(x)
        hits += answer.y == y
        if answer.wants_label:
            model.learn_one(x, y)
    return 100 * hits / len(stream.xs), 100 * model.report().samples / len(stream.xs)


def main() -> None:
    folder = parser_for(__doc__).parse_args().data
    streams = [taught_rows(read(folder, name)) for name in CLASSIFIED]
    asked, shares = zip(*map(asked_accuracy, streams), strict=True)
    at_random = [scarce_accuracy(Classifier(), stream) for stream in streams]
    rows = {"At random": at_random, "Where it asks": asked, "Labels taken, %": shares}
    cells = [[name, *(f"{v:.1f}" for v in (*row, np.mean(row)))] for name, row in rows.items()]
    print_table(["Labels", *CLASSIFIED, "Mean"], cells)


if __name__ == "__main__":
    main()
