"""Small tasks that agree or conflict, for the tests of boundaries."""

import numpy as np


def blobs(count, seed=0, turn=0, offset=0):
    """Three classes that barely overlap. `turn` relabels them, and `offset` moves them."""
    random = np.random.default_rng(seed)
    classes = random.integers(3, size=count)
    return random.normal(size=(count, 4)) + 4 * np.eye(3, 4)[classes] + offset, (classes + turn) % 3


def taught_in_turn(model, tasks, count=800):
    """`tasks` maps each name to its arguments for `blobs`."""
    for seed, (name, task) in enumerate(tasks.items()):
        model.boundary(name)
        model.learn_many(*blobs(count, seed, **task))
    return model


def accuracy(model, name, **task):
    xs, ys = blobs(300, seed=99, **task)
    return float(np.mean(model.predict_many(xs, name) == ys))
