"""What measuring costs: learning with probes, beside learning with none.

python -m benchmarks.forgetting.cost DATA      # DATA/streams/{elec,rialto}.npz
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.accuracy.data import parser_for
from streamcl import Classifier

STREAMS = ("elec", "rialto")
TURN_SAMPLES = 1000  # The models take turns, so that both meet the same machine.
PASSES = 3


def one_by_one(model: Classifier, xs: Any, ys: Any) -> None:
    for x, y in zip(xs, ys, strict=True):
        model.learn_one(x, y)


def compare(xs: Any, ys: Any, learn: Callable[[Classifier, Any, Any], None]) -> tuple[float, ...]:
    """Microseconds a sample with and without measuring, and milliseconds for a report."""
    models, seconds = (Classifier(), Classifier(probe_share=0)), np.zeros(2)
    for at in [*range(0, len(ys), TURN_SAMPLES)] * PASSES:
        for number, model in enumerate(models):
            start = time.process_time()
            learn(model, xs[at : at + TURN_SAMPLES], ys[at : at + TURN_SAMPLES])
            seconds[number] += time.process_time() - start
    start = time.process_time()
    models[0].report()
    return *(1e6 * seconds / (PASSES * len(ys))), 1e3 * (time.process_time() - start)


def main() -> None:
    data = parser_for(__doc__).parse_args().data
    print("stream", "call", "measured us", "bare us", "throughput lost", "report ms", sep="\t")
    for name in STREAMS:
        stream = dict(np.load(data / "streams" / f"{name}.npz"))
        names = stream["feature_names"].tolist()
        dicts = [dict(zip(names, x, strict=True)) for x in stream["x"].tolist()]
        for call, *arguments in (
            ("learn_one", dicts, stream["y"].tolist(), one_by_one),
            ("learn_many", stream["x"], stream["y"], Classifier.learn_many),
        ):
            measured, bare, report = compare(*arguments)
            cells = f"{measured:.1f}", f"{bare:.1f}", f"{1 - bare / measured:.1%}", f"{report:.1f}"
            print(name, call, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
