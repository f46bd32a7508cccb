"""What the papers do and measure inside a model, where the public API does not reach."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from benchmarks.papers.data import Images
from streamcl import Classifier
from streamcl.model import Options


def options_of(model: Classifier) -> Options:
    """Torch's steps follow a change to `rate` or `kl_samples`."""
    return model._model.options


def another_pass(model: Classifier, images: Images) -> Callable[[], None]:
    """Each call is one more of `learn_many`'s epochs, on images that the current task has had."""
    inner = model._model
    batch = inner.check(images.rows, images.y)
    return partial(inner.learner.train_epochs, inner._tasks.current, batch.xs, batch.ys, 1, True)


def sigma_range(model: Classifier) -> list[float]:
    posterior = model._model.learner._posterior
    sigmas = np.concatenate([posterior.view("sigma", name).ravel() for name in posterior.body()])
    return np.percentile(sigmas, [1, 99]).tolist()


def last_hidden(model: Classifier, x: NDArray[np.float64]) -> NDArray[np.float32]:
    """The activations that the head gets, in a model without FiLM."""
    model.predict_one(x)
    learner = model._model.learner
    return learner._arrays.path.sums[-2, : learner.options.hidden[-1]].clip(min=0)


def unit_divergences(model: Classifier) -> NDArray[np.float32]:
    """For each unit or filter of the first layer, its weights' mean KL to N(0, 1), in nats."""
    posterior = model._model.learner._posterior
    first = posterior.body()[0]
    mu, sigma = posterior.view("mu", first), model.sigma0 * posterior.view("sigma", first)
    each: NDArray[np.float32] = (mu**2 + sigma**2 - 1) / 2 - np.log(sigma)
    return each.mean(axis=0)
