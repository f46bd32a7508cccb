"""Compiling the kernels ahead of the first request."""

from functools import cache

import numpy as np

from streamcl.learner.features import Features
from streamcl.learner.groups import encoded
from streamcl.learner.labels import Classes
from streamcl.learner.learner import RELAX_SAMPLES, Learner
from streamcl.learner.options import Options
from streamcl.model.model import Model


@cache
def warm_up() -> None:
    """Call every kernel once. That compiles it, or loads it from numba's cache."""
    options = Options.parse({"hidden": [1], "memory": 64, "knots": 0, "probe_share": 0})
    model, xs = Model("classifier", options), np.arange(2.0 * RELAX_SAMPLES).reshape(-1, 2)
    model.fit(xs, np.arange(len(xs)) % 2, epochs=2)
    model.predict(xs[0], task="auto", detail=True)
    Model("classifier", Options.parse({"window": 2})).observe_many(xs[:2])
    encoded(Learner(options, Features(options), Classes()).reference, 0, np.empty((0, 0)), 0)
