"""The seeded streams that the stored models were taught, and are now asked about."""

import math
import random

from tests.support.images import frames


def classes(count, seed):
    """Numbers, a category and a gap, with three classes."""
    rng, xs, ys = random.Random(seed), [], []
    for _ in range(count):
        a, b = round(rng.gauss(0, 1), 3), round(rng.gauss(50, 10), 2)
        gap = None if rng.random() < 0.1 else round(rng.random(), 3)
        xs.append({"a": a, "b": b, "gear": rng.choice(["low", "high"]), "gap": gap})
        ys.append("worn" if a > 0.4 else "hot" if b > 50 else "fine")
    return xs, ys


def amounts(count, seed):
    xs, _ = classes(count, seed)
    return xs, [{"knee": round(100 + 10 * x["a"], 2), "hip": -x["b"]} for x in xs]


def amount(count, seed):
    xs, ys = amounts(count, seed)
    return xs, [y["knee"] for y in ys]


def readings(count, seed):
    """A raw signal whose pitch, and so its label, changes every 50 readings."""
    rng, ys = random.Random(seed), [("slow", "fast")[at // 50 % 2] for at in range(count)]
    waves = (math.sin(at * (0.4 if y == "slow" else 1.9)) for at, y in enumerate(ys))
    return [{"ax": round(w, 3), "ay": round(rng.gauss(0, 1), 3)} for w in waves], ys


def images(count, seed):
    rng, ys = random.Random(seed), [at % 2 for at in range(count)]
    return [[rng.randrange(5) + 5 * (at // 32 == y) for at in range(64)] for y in ys], ys


def photographs(count, seed):
    pixels, ys = frames(count, seed)
    return list(pixels), ys


def pump(times, seed, hotter=0, modes=3):
    """A pump that changes its mode every 50 readings. Its noise has a deviation of 1."""
    rng = random.Random(seed)
    return [
        {
            "flow": round(rng.gauss(30 + 20 * (time // 50 % modes), 1), 2),
            "heat": round(rng.gauss(60 + hotter, 1), 2),
            "noise": round(rng.gauss(5, 1), 2),
        }
        for time in times
    ]


def oven(times):
    return [{"heat": 60 + 10 * math.sin(t / 8), "load": math.sin(t / 8 + 0.5)} for t in times]


def engine(times, life):
    """An engine whose wear grows until it fails at the time `life`."""
    rng = random.Random(life)
    return [{"wear": math.exp((time - life) / 30) + rng.gauss(0, 0.01)} for time in times]
