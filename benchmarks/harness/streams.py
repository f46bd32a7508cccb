"""Seeded synthetic streams, each as (xs, ys) arrays: stationary ones, and ones that shift."""

import numpy as np

FEATURES = 8
CLASSES = 4


def wander(random, count, rho, features=FEATURES):
    """Unit Gaussian noise whose neighbouring rows have the correlation `rho`."""
    values = random.normal(size=(count, features))
    values[1:] *= np.sqrt(1 - rho**2)
    reach = 1
    while reach < count:  # x[t] += rho * x[t - 1], by doubling.
        values[reach:] += rho**reach * values[:-reach]
        reach *= 2
    return values


def states(count, seed=0, rho=0.0, dwell=1, gap=3.0, classes=range(CLASSES)):
    """A machine that keeps each state for about `dwell` samples, with a noisy cluster for each."""
    random = np.random.default_rng([seed, *classes])
    visits = np.cumsum(random.random(count) < 1 / dwell)
    ys = random.choice(list(classes), count + 1)[visits]
    return wander(random, count, rho) + gap * np.eye(FEATURES)[ys], ys


def regions(count, seed=0, rho=0.0, noise=0.05):
    """The class is a fixed function of a wandering input, but a `noise` share is random."""
    random = np.random.default_rng(seed)
    xs = wander(random, count, rho)
    ys = (np.tanh(xs @ random.normal(size=(FEATURES, 6))) @ random.normal(size=(6, 3))).argmax(1)
    return xs, np.where(random.random(count) < noise, random.integers(3, size=count), ys)


def surface(count, seed=0, rho=0.0, noise=0.2):
    """A smooth target of a wandering input."""
    random = np.random.default_rng(seed)
    xs = wander(random, count, rho)
    return xs, xs[:, 0] + np.sin(2 * xs[:, 1]) + noise * random.normal(size=count)


def joined(*streams):
    return tuple(np.concatenate(part) for part in zip(*streams, strict=True))


def new_classes(before, after, seed=0, **shape):
    """Two classes give way to two others, in the same part of the input space."""
    xs, ys = states(after, seed + 1000, classes=(0, 1), **shape)
    xs[:, -1] += 2
    return joined(states(before, seed, classes=(0, 1), **shape), (xs, ys + 2))


def csv_text(xs, ys, **more):
    """`more` holds further columns."""
    columns = more | {name: [x[name] for x in xs] for name in xs[0]} | {"y": ys}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join("" if c is None else str(c) for c in row) + "\n" for row in rows)
