"""What windows cost for each reading, beside one prediction: python -m benchmarks.windows

Windowing is all that a reading goes through before the learner: its health, its source's buffer,
and its share of each window's features.
"""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

from streamcl import Classifier
from streamcl.sensing.preprocessing import Preprocessor

READINGS, ROUNDS = 8192, 5
CASES = ((6, 32, 8), (6, 128, 64), (3, 1024, 512))  # Channels, window and hop.


def window_only(preprocessor: Preprocessor, x: dict[str, float]) -> None:
    reader = preprocessor.reader
    reader.read(x)
    preprocessor.unlabelled(preprocessor.take(reader.rows, "default"), reader.rows, detail=False)


def microseconds(call: Callable[[dict[str, float]], object], xs: list[dict[str, float]]) -> float:
    began = perf_counter()
    for x in xs:
        call(x)
    return 1e6 * (perf_counter() - began) / len(xs)


def costs(channels: int, window: int, hop: int) -> list[float]:
    values = np.random.default_rng(0).standard_normal((READINGS, channels))
    xs = [{f"axis{axis}": value for axis, value in enumerate(row)} for row in values.tolist()]
    ys = np.arange(READINGS) // 2048
    windowed, plain = Classifier(window=window, hop=hop), Classifier()
    for model in (windowed, plain):
        model.learn_many(xs, ys)
    calls = (
        partial(window_only, windowed._model._parts.preprocessor),
        plain.predict_one,
        windowed.predict_one,
        windowed._model.observe,
    )
    rounds = [[microseconds(call, xs) for call in calls] for _ in range(ROUNDS)]
    return np.median(rounds, axis=0).tolist()


def main() -> None:
    print("| Channels, window, hop | Windowing | Predict, no window | Predict | Observe |")
    print("|---|---|---|---|---|")
    for case in CASES:
        cells = " | ".join(f"{cost:.1f}" for cost in costs(*case))
        print(f"| {', '.join(map(str, case))} | {cells} |")


if __name__ == "__main__":
    main()
