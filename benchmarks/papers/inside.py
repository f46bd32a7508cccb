"""Two measurements that the papers take inside the network, where the public API does not reach."""

import numpy as np
from numpy.typing import NDArray

from streamcl import Classifier


def last_hidden(model: Classifier, x: NDArray[np.float64]) -> NDArray[np.float32]:
    """The activations that the head gets, in a model without FiLM."""
    model.predict_one(x)
    learner = model._model._parts.learner
    return learner._arrays.path.sums[-2, : learner.options.hidden[-1]].clip(min=0)


def unit_divergences(model: Classifier) -> NDArray[np.float32]:
    """For each unit or filter of the first layer, its weights' mean KL to N(0, 1), in nats."""
    posterior = model._model._parts.learner._posterior
    first = posterior.body()[0]
    mu, sigma = posterior.view("mu", first), model.sigma0 * posterior.view("sigma", first)
    each: NDArray[np.float32] = (mu**2 + sigma**2 - 1) / 2 - np.log(sigma)
    return each.mean(axis=0)
