"""Seeded samples, and the library's answer to compare the service with."""

import hashlib

import numpy as np

from streamcl.model import Options, new_model, restored_model
from streamcl.storage.archive import pack_state

SMALL = {"hidden": [8], "memory": 50, "probe_share": 0.1}
"""Options that make a model quick to copy and to store."""
WINDOWED = SMALL | {"window": 16, "hop": 8}


def samples(count, seed=0, features=4):
    """Readings from three overlapping classes, as (xs, ys)."""
    random = np.random.default_rng(seed)
    classes = random.integers(3, size=count)
    values = random.normal(size=(count, features)) + 2 * np.eye(3, features)[classes]
    xs = [{f"f{place}": value for place, value in enumerate(row)} for row in values.tolist()]
    return xs, [("idle", "lifting", "jammed")[number] for number in classes]


def signals(count, seed=0):
    """Two raw channels, whose frequency tells the class. It changes every 100 readings."""
    fast = np.arange(count) // 100 % 2
    phases = np.cumsum(np.where(fast, 2.0, 0.4))
    noise = 0.1 * np.random.default_rng(seed).normal(size=(count, 2))
    values = np.stack([np.sin(phases), np.cos(phases)], axis=1) + noise
    xs = [{"ax": ax, "ay": ay} for ax, ay in values.tolist()]
    return xs, [("walking", "running")[number] for number in fast]


def taught(xs=(), ys=(), options=None, kind="classifier"):
    model = new_model(kind, Options.parse(options or {}))
    for x, y in zip(xs, ys, strict=True):
        model.learn_one(x, y)
    return model


def copied(model):
    """What a warm start makes of a model."""
    copy = restored_model(model.state())
    copy.forget_sources()
    return copy


def fingerprint(model):
    """Equal only for models that are identical to the bit, but for their samples' origins."""
    model.take_events()
    model.take_snapshots()
    return hashlib.sha256(pack_state("fingerprint", 1, _without_origins(model.state()))).hexdigest()


def _without_origins(tree):
    """The service times a sample by its clock, where the library numbers it."""
    if isinstance(tree, list):
        return [*map(_without_origins, tree)]
    if not isinstance(tree, dict):
        return tree
    kept = (key for key in tree if not key.endswith(("origins", ".source", ".time")))
    return {key: _without_origins(tree[key]) for key in kept}
