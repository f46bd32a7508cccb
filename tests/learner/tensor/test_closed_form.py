import numpy as np
import pytest
import torch

from tests.learner.tensor import reference
from tests.learner.tensor.rig import (
    CLASSES,
    NETWORKS,
    copied,
    group_of,
    model_of,
    samples,
    unsettled,
)

MLP = NETWORKS["mlp"]
ON_TORCH = {"device": "cpu:0", "batch_size": 1}  # Any device but plain "cpu" takes the torch path.


def assert_close_posteriors(kernel, tensor):
    assert kernel.learner._trainer is None
    assert tensor.learner._trainer.steps > 0
    for field, array in kernel.learner._posterior.arrays.items():
        np.testing.assert_allclose(tensor.learner._posterior.arrays[field], array, atol=2e-5)


@pytest.mark.parametrize("snapshots", [(), ("film",), ("prn",), ("vcl", "film", "prn")], ids=str)
@pytest.mark.parametrize("kind", ["classifier", "regressor"])
@pytest.mark.parametrize("rule", ["reg", "bayes", "sgd"])
def test_the_kernel_takes_the_steps_that_torch_takes(rule, kind, snapshots):
    options = {"rule": rule, "snapshots": snapshots, "memory": 40, "rehearsals": 0}
    models = [model_of(MLP, kind, **options, prune_epochs=1, **path) for path in ({}, ON_TORCH)]
    for seed, task in enumerate(["first", "second", "first"]):
        xs, ys = samples(MLP, 25, seed)
        xs[0] = 0  # The kernel steps before it has met a feature, and torch after.
        if kind == "regressor":
            ys = np.column_stack([xs[:, 0] * xs[:, 1], np.where(ys == 0, np.nan, xs[:, 2])])
        for model in models:
            model.boundary(task)
            model.learn_many(xs, ys)
        assert_close_posteriors(*models)


@pytest.mark.parametrize("rule", ["reg", "bayes"])
def test_both_paths_cut_a_step_that_is_too_long(rule):
    xs, ys = samples(MLP, 6)
    models = [model_of(MLP, rule=rule, rate=1.0, gain=0, **path) for path in ({}, ON_TORCH)]
    for model in models:
        model.learn_many(30 * xs, ys)
    assert_close_posteriors(*models)
    assert abs(models[0].learner._posterior.arrays["mu"]).max() < 10


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("rule", "power"), [("reg", 1), ("bayes", 2)])
def test_a_batch_adds_each_fresh_samples_own_squared_gradient(rule, power, network):
    rate, gain, fresh = 1e-3, 3.0, 3
    learner = unsettled(
        NETWORKS[network], rule=rule, rate=rate, gain=gain, snapshots=["film"], batch_size=5
    )
    xs, ys = samples(NETWORKS[network], 5)
    mu, sigma = copied(learner, "mu"), copied(learner, "sigma")
    leaves = [each.requires_grad_() for each in mu.values()]
    losses = (reference.log_loss(learner.options, mu, xs[[i]], ys[[i]]) for i in range(len(xs)))
    by_sample = [torch.autograd.grad(loss, leaves) for loss in losses]

    learner._trainer.step([group_of(xs, np.eye(CLASSES)[ys], fresh)])

    new_mu, new_sigma = copied(learner, "mu"), copied(learner, "sigma")
    for name, grads in zip(mu, map(torch.stack, zip(*by_sample, strict=True)), strict=True):
        precision = sigma[name] ** -2 + gain * grads[:fresh].square().sum(dim=0)
        move = -rate * precision ** (-power / 2) * grads.sum(dim=0)
        torch.testing.assert_close(new_sigma[name] ** -2, precision, rtol=2e-3, atol=0)
        torch.testing.assert_close(new_mu[name] - mu[name], move, rtol=2e-3, atol=3e-7)


def test_more_draws_of_no_noise_change_nothing():
    xs, ys = samples(MLP, 20)
    once, thrice = (model_of(MLP, draws=draws, batch_size=4) for draws in (1, 3))
    for model in (once, thrice):
        model.learn_many(xs, ys)
    for field in ("mu", "sigma"):
        torch.testing.assert_close(
            copied(thrice.learner, field),
            copied(once.learner, field),
            rtol=0,
            atol=1e-5,
        )
