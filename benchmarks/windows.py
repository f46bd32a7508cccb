"""What windows cost for each reading, beside one prediction: python -m benchmarks.windows

Windowing is all that a reading goes through before the learner: its health, its source's buffer,
and its share of each window's features. The "basic" features are the peer, and times are the CPU's.
"""

from collections.abc import Callable
from functools import partial
from time import process_time

import numpy as np

from streamcl import Classifier
from streamcl.sensing.preprocessing import Preprocessor

READINGS, ROUNDS, HERTZ = 8192, 5, 12_000
CASES = ((6, 32, 8), (6, 128, 64), (3, 1024, 512))  # Channels, window and hop.


def window_only(preprocessor: Preprocessor, x: dict[str, float]) -> None:
    reader = preprocessor.reader
    reader.read(x)
    preprocessor.unlabelled(preprocessor.take(reader.rows, "default"), reader.rows, detail=False)


def microseconds(call: Callable[[dict[str, float]], object], xs: list[dict[str, float]]) -> float:
    began = process_time()
    for x in xs:
        call(x)
    return 1e6 * (process_time() - began) / len(xs)


def costs(channels: int, window: int, hop: int) -> list[float]:
    values = np.random.default_rng(0).standard_normal((READINGS, channels))
    xs = [{f"axis{axis}": value for axis, value in enumerate(row)} for row in values.tolist()]
    ys = np.arange(READINGS) // 2048
    windowed, plain = Classifier(window=window, hop=hop), Classifier()
    basic = Classifier(window=window, hop=hop, window_features="basic")
    for model in (windowed, plain, basic):
        model.learn_many(xs, ys)
    calls = (
        partial(window_only, windowed._model._parts.preprocessor),
        partial(window_only, basic._model._parts.preprocessor),
        plain.predict_one,
        windowed.predict_one,
        windowed._model.observe,
    )
    rounds = [[microseconds(call, xs) for call in calls] for _ in range(ROUNDS)]
    return np.median(rounds, axis=0).tolist()


def times_real_time() -> float:
    """For three channels at 12 kHz, observed a tenth of a second at a time."""
    xs, model = np.random.default_rng(0).standard_normal((10 * HERTZ, 3)), Classifier(window=1024)
    model.learn_many(xs[: 2 * HERTZ], np.arange(2 * HERTZ) // HERTZ)
    batches = zip(np.split(xs, 100), np.split(np.arange(len(xs)) / HERTZ, 100), strict=True)
    began = process_time()
    for batch, times in batches:
        model.observe_many(batch, times, source="live")
    return len(xs) / HERTZ / (process_time() - began)


def main() -> None:
    print("| Channels, window, hop | Windowing | Basic | Predict, no window | Predict | Observe |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        cells = " | ".join(f"{cost:.1f}" for cost in costs(*case))
        print(f"| {', '.join(map(str, case))} | {cells} |")
    print(f"Batches of three channels at 12 kHz: {times_real_time():.1f} times real time")


if __name__ == "__main__":
    main()
