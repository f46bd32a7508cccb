"""Seeded samples, and the library's answer to compare the service with."""

import hashlib

import numpy as np

from streamcl.model import Model, Options
from streamcl.storage.archive import pack_state

SMALL = {"hidden": [8], "memory": 50, "probe_share": 0.1}
"""Options that make a model quick to copy and to store."""


def samples(count, seed=0, features=4):
    """Readings from three overlapping classes, as (xs, ys)."""
    random = np.random.default_rng(seed)
    classes = random.integers(3, size=count)
    values = random.normal(size=(count, features)) + 2 * np.eye(3, features)[classes]
    xs = [{f"f{place}": value for place, value in enumerate(row)} for row in values.tolist()]
    return xs, [("idle", "lifting", "jammed")[number] for number in classes]


def taught(xs=(), ys=(), options=None, kind="classifier"):
    model = Model(kind, Options.parse(options or {}))
    for x, y in zip(xs, ys, strict=True):
        model.learn_one(x, y)
    return model


def fingerprint(model):
    """Equal only for models that are identical to the bit."""
    model.take_events()
    model.take_snapshots()
    return hashlib.sha256(pack_state("fingerprint", 1, model.state())).hexdigest()
