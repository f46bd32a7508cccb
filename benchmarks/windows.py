"""What windows cost for each reading, beside one prediction: python -m benchmarks.windows

A model with no window and one with the "basic" features are the peers, and times are the CPU's.
"""

from collections.abc import Callable
from time import process_time

import numpy as np

from streamcl import Classifier

READINGS, ROUNDS, HERTZ = 8192, 5, 12_000
CASES = ((6, 32, 8), (6, 128, 64), (3, 1024, 512))  # Channels, window and hop.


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
    calls = plain.predict_one, windowed.predict_one, basic.predict_one, windowed.observe_one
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
    print("| Channels, window, hop | Predict, no window | Predict | Predict, basic | Observe |")
    print("|---|---|---|---|---|")
    for case in CASES:
        cells = " | ".join(f"{cost:.1f}" for cost in costs(*case))
        print(f"| {', '.join(map(str, case))} | {cells} |")
    print(f"Batches of three channels at 12 kHz: {times_real_time():.1f} times real time")


if __name__ == "__main__":
    main()
