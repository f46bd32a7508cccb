"""Small models, and access to their weights."""

import math

import numpy as np
import torch

from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.minibatch import Group
from streamcl.learner.tensor.layers import Step
from streamcl.learner.tensor.weights import Weights
from streamcl.model import Options, new_model

PLAIN = {"memory": 0, "probe_share": 0, "scale": False}
NETWORKS = {
    "mlp": {"input_shape": (5,), "hidden": (7, 6)},
    "conv": {"network": "conv", "input_shape": (2, 8, 8), "hidden": (6,)},
    "resnet18": {"network": "resnet18", "input_shape": (10, 10, 3), "width": 2},
}
CLASSES = 3


def samples(network, count, seed=0):
    xs = np.random.default_rng(seed).normal(size=(count, math.prod(network["input_shape"])))
    return xs, xs[:, :CLASSES].argmax(axis=1)


def model_of(network, kind="classifier", **options):
    return new_model(kind, Options.parse(PLAIN | network | options))


def unsettled(network, **options):
    """A learner with three classes, whose means and sigmas all differ from their first values."""
    model = model_of(network, **options)
    model.learn_many(0 * samples(network, CLASSES)[0], range(CLASSES))
    learner = model.learner
    posterior, random = learner._posterior, np.random.default_rng(0)
    for name in posterior.blocks:
        mu, sigma = posterior.view("mu", name), posterior.view("sigma", name)
        mu += random.normal(0, 0.05, mu.shape)
        sigma *= random.uniform(0.5, 0.9, mu.shape)
        if learner.options.update_rule.variational:
            posterior.view("rho", name)[:] = np.log(np.expm1(learner.options.sigma0 * sigma))
    learner._changed()
    return learner


def step_of(learner):
    weights = Weights(learner._posterior, torch.device("cpu"))
    return Step(learner.options, weights, torch.Generator().manual_seed(0))


def group_of(xs, goals, fresh=None):
    known, fresh = np.ones(goals.shape[1], np.uint8), len(xs) if fresh is None else fresh
    return Group(0, FREE, known, xs.astype(np.float32), goals.astype(np.float32), fresh)


def copied(learner, field):
    """Each block's values, in float64."""
    posterior = learner._posterior
    return {name: torch.tensor(posterior.view(field, name)).double() for name in posterior.blocks}
