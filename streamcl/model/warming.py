"""Compiling the kernels ahead of the first request."""

from functools import cache

import numpy as np

from streamcl.learner.options import Options
from streamcl.model.model import Model


@cache
def warm_up() -> None:
    """Call every kernel once. That compiles it, or loads it from numba's cache."""
    model = Model("classifier", Options.parse({"hidden": [1], "memory": 4, "knots": 0}))
    xs = np.arange(2.0 * 1100).reshape(-1, 2)
    model.fit(xs, np.arange(len(xs)) % 2, epochs=2)
    model.learn_served([model.serve(xs[0], detail=True)[1]], [0])
    model.report()
