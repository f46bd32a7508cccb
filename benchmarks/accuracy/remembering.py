"""Merged models, and a rare fault in a long run: python -m benchmarks.accuracy.remembering DATA"""

from copy import deepcopy

import numpy as np

from benchmarks.accuracy.data import Stream, parser_for, print_table, read
from benchmarks.accuracy.protocol import HIDDEN_SHARE, merit
from benchmarks.harness.streams import joined, states
from streamcl import Classifier, merge

BASE_SAMPLES, ROBOTS = 500, 6
HEALTHY_SAMPLES = (0, 10_000, 100_000, 1_000_000)


def merged_and_whole(stream: Stream, memory: int) -> list[str]:
    """Kept, for copies that each learn a stretch of the stream, and for one that learns it all."""

    def taught(model: Classifier, rows: np.ndarray) -> Classifier:
        model = deepcopy(model)
        model.learn_many([stream.xs[row] for row in rows], [stream.ys[row] for row in rows])
        return model

    is_hidden = np.random.default_rng(0).random(len(stream.xs)) < HIDDEN_SHARE
    hidden, (first, rest) = (
        np.flatnonzero(is_hidden),
        np.split(np.flatnonzero(~is_hidden), [BASE_SAMPLES]),
    )
    base, asked = taught(Classifier(memory=memory), first), [stream.xs[row] for row in hidden]
    merged = merge([taught(base, rows) for rows in np.array_split(rest, ROBOTS)], base=base)
    models = merged, taught(base, rest)
    return [f"{merit(stream, model.predict_many(asked), hidden):.1f}" for model in models]


def rare_fault() -> list[list[str]]:
    """60 samples of a fault among 500 healthy ones, and then only healthy ones."""
    xs, ys = joined(states(500, classes=(0,), gap=3.5), states(60, classes=(1,), gap=3.5))
    model, order, rows = Classifier(), np.random.default_rng(0).permutation(len(xs)), []
    model.learn_many(xs[order], ys[order])
    for count, more in zip(HEALTHY_SAMPLES, np.diff(HEALTHY_SAMPLES, prepend=0), strict=True):
        model.learn_many(*states(more, seed=count, classes=(0,), gap=3.5))
        tests = (states(10_000, seed=1, classes=(label,), gap=3.5)[0] for label in (1, 0))
        rows.append([f"{count:,}", *(f"{model.predict_many(xs).mean():.2%}" for xs in tests)])
    return rows


def main() -> None:
    folder = parser_for(__doc__).parse_args().data
    rows = [
        [name, memory, *merged_and_whole(read(folder, name), memory)]
        for name in ("gas", "rialto")
        for memory in (5000, 0)
    ]
    print_table(["Stream", "Memory", "Merged", "Taught everything"], rows)
    print_table(["Healthy samples since", "The fault's recall", "False alarms"], rare_fault())


if __name__ == "__main__":
    main()
