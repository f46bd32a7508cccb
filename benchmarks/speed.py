"""A prediction and an update, beside river's forest and beside what their arithmetic allows.

python -m benchmarks.speed [DATA]

The floor is the count of multiply-adds, at the rate of BLAS on large float32 matrices.
"""

from time import perf_counter
from timeit import repeat

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.data import Stream, parser_for, print_table, streams
from benchmarks.accuracy.protocol import scored_by_name
from streamcl import Classifier
from streamcl.schema.features import KNOTTED_MAX
from streamcl.schema.options import Options

ROUNDS = 3  # Of streamcl on each stream, around the forest's one. The median counts.
ACTIVE_SHARE = 0.5  # Of the hidden units; the rest are skipped.


def multiply_adds(stream: Stream) -> float:
    """The network's and the linear model's, for one sample. A rehearsal counts a forward pass."""
    options, inputs, classes = Options.parse({}), len(stream.xs[0]), stream.classes
    rows = [inputs * (3 if inputs <= KNOTTED_MAX else 1)]
    rows += [ACTIVE_SHARE * units for units in options.hidden]
    layers = [*map(np.multiply, rows, [*options.hidden, classes])]
    network = sum(layers) * (3 + options.rehearsals) + sum(layers[1:])
    width = options.random_features
    linear = width * (width + inputs + 3 * classes)
    return float(network + linear)


def multiply_adds_a_microsecond() -> float:
    matrix = np.ones((1024, 1024), np.float32)
    with threadpool_limits(1):
        return len(matrix) ** 3 / min(repeat(lambda: matrix @ matrix, number=1, repeat=10)) / 1e6


def batched_microseconds(stream: Stream) -> float:
    model, xs = Classifier(), np.array([[*x.values()] for x in stream.xs])
    began = perf_counter()
    model.learn_many(xs, stream.ys)
    return 1e6 * (perf_counter() - began) / len(xs)


def main() -> None:
    folder = parser_for(__doc__, needs_data=False).parse_args().data
    times, rate = {}, multiply_adds_a_microsecond()
    for name, stream in streams(folder):
        learners = ["streamcl", "adaptive-forest", *["streamcl"] * (ROUNDS - 1)]
        own = [scored_by_name(each, stream).microseconds for each in learners]
        forest, floor = own.pop(1), multiply_adds(stream) / rate
        times[name] = forest, float(np.median(own)), batched_microseconds(stream), floor
    times["Mean"] = np.mean([*times.values()], axis=0)
    rows = [
        [name, *(f"{time:.0f}" for time in each), f"{each[0] / each[1]:.1f}"]
        for name, each in times.items()
    ]
    print_table(["µs a sample", "Forest", "streamcl", "`learn_many`", "Floor", "Speed-up"], rows)


if __name__ == "__main__":
    main()
