import math

import numpy as np
import pytest
import torch
from scipy.linalg import hadamard
from scipy.special import expit, softmax
from scipy.stats import norm
from torch.distributions import Normal
from torch.nn.functional import softplus

from tests.learner.tensor import reference
from tests.learner.tensor.rig import (
    CLASSES,
    NETWORKS,
    copied,
    group_of,
    model_of,
    samples,
    step_of,
    unsettled,
)

LINEAR = {"input_shape": (3,), "hidden": ()}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("rule", "mix"), [("bbb", 1), ("bbb-reg", 0.25)])
def test_gradients_match_finite_differences(rule, mix, network, noises):
    learner = unsettled(
        NETWORKS[network], rule=rule, prior_mix=mix, snapshots=["film"], beta=0.5, kl_samples=40
    )
    options, step, (xs, ys) = learner.options, step_of(learner), samples(NETWORKS[network], 4)
    grads = learner._trainer.free_energy_gradients(step, [group_of(xs, np.eye(CLASSES)[ys])])
    mixture = reference.scale_mixture(0.25, (1.0, math.exp(-6)))

    def free_energy(mu, rho):
        sigma = {name: softplus(rho[name]) for name in mu if "film" not in name}
        if rule == "bbb":
            data = reference.log_loss(options, mu, xs, ys, sigma, noises)
            kls = [reference.divergence(mu[name], sigma[name], Normal(0.0, 1.0)) for name in sigma]
        else:
            drawn = {name: mu[name] + sigma[name] * step.epsilon[name] for name in sigma}
            data = reference.log_loss(options, mu | drawn, xs, ys)
            kls = [reference.divergence(mu[n], sigma[n], mixture, step.epsilon[n]) for n in sigma]
        return float(data + 0.5 * (4 / 40) * sum(kl.sum() for kl in kls))

    point = {field: copied(learner, field) for field in ("mu", "rho")}
    random, h = torch.Generator().manual_seed(0), 1e-8
    assert {name for field, name in grads if field == "mu"} == set(point["mu"])
    for (field, name), grad in list(grads.items())[:: 4 if network == "resnet18" else 1]:
        direction = torch.randn(grad.shape, generator=random, dtype=torch.float64)
        ahead, behind = (
            free_energy(**point | {field: point[field] | {name: point[field][name] + move}})
            for move in (h * direction, -h * direction)
        )
        slope = float((grad * direction).sum())
        assert (ahead - behind) / (2 * h) == pytest.approx(slope, abs=2e-3 * float(grad.norm()))


def test_one_step_is_algorithm_1(noises):
    alpha, pi, sigma1, sigma2, batches = 0.01, 0.25, 1.0, math.exp(-2), 5
    learner = unsettled(
        LINEAR, rule="bbb-reg", draws=2, prior_sigmas=(sigma1, sigma2), kl_samples=4 * batches
    )
    xs, ys = samples(LINEAR, 4)
    mu, rho = (copied(learner, field)["head/0"].numpy() for field in ("mu", "rho"))
    learner._trainer.step([group_of(xs, np.eye(CLASSES)[ys])])

    inputs, sigma = np.column_stack([np.ones(4), xs]), np.log(1 + np.exp(rho))
    by_mu, by_rho = 0, 0
    assert len(noises) == 2
    for epsilon in (noise.numpy() for noise in noises):
        w = mu + sigma * epsilon
        wide, narrow = pi * norm.pdf(w, 0, sigma1), (1 - pi) * norm.pdf(w, 0, sigma2)
        l1_by_w, l1_by_mu = -(w - mu) / sigma**2, (w - mu) / sigma**2
        l1_by_sigma = (w - mu) ** 2 / sigma**3 - 1 / sigma
        l2_by_w = -w * (wide / sigma1**2 + narrow / sigma2**2) / (wide + narrow)
        l3_by_w = inputs.T @ (np.eye(CLASSES)[ys] - softmax(inputs @ w, axis=1))
        by_w = (l1_by_w - l2_by_w) / batches - l3_by_w
        by_mu += by_w + l1_by_mu / batches
        by_rho += (by_w * epsilon + l1_by_sigma / batches) * expit(rho)

    new = {field: copied(learner, field)["head/0"].numpy() for field in ("mu", "rho", "sigma")}
    np.testing.assert_allclose(new["mu"] - mu, -sigma * alpha * by_mu, rtol=1e-3, atol=1e-7)
    np.testing.assert_allclose(new["rho"] - rho, -alpha * by_rho, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(
        learner.options.sigma0 * new["sigma"], np.log(1 + np.exp(new["rho"])), rtol=1e-5
    )


def test_bbb_steps_as_torchs_adam_does():
    learner = unsettled(LINEAR, rule="bbb", sampling="none", prior_mix=1, kl_samples=8, rate=0.05)
    xs, ys = samples(LINEAR, 8)
    mu, rho = (copied(learner, field)["head/0"].requires_grad_() for field in ("mu", "rho"))
    adam = torch.optim.Adam([mu, rho], lr=0.05)
    for _ in range(10):
        learner._trainer.step([group_of(xs, np.eye(CLASSES)[ys])])
        adam.zero_grad()
        kl = reference.divergence(mu, softplus(rho), Normal(0.0, 1.0)).sum()
        (reference.log_loss(learner.options, {"head/0": mu}, xs, ys) + kl).backward()
        adam.step()
    for field, wanted in (("mu", mu), ("rho", rho)):
        torch.testing.assert_close(copied(learner, field)["head/0"], wanted, rtol=0, atol=1e-5)


def test_vcl_follows_conjugate_linear_regression():
    """The inputs are orthogonal, so the true posterior is diagonal and VCL can be exact."""
    rows, repeats, random = 8, 128, np.random.default_rng(0)  # Repeats average the noise out.
    model = model_of(
        LINEAR, "regressor", rule="bbb", snapshots=["vcl"], prior_mix=1, kl_samples=rows, sigma0=0.3
    )
    model.learn_one([0, 0, 0], 0)
    learner, precision, evidence = model.learner, np.eye(4), np.zeros(4)
    for sizes in ([1, 0.5, 1, 2], [1, 2, 0.2, 1], [1, 1, 1, 1]):
        design = hadamard(rows)[:, :4] * sizes  # The first column is the bias's.
        ys = design @ random.normal(size=4) + random.normal(size=rows)
        group = group_of(np.tile(design[:, 1:], (repeats, 1)), np.tile(ys, repeats)[:, None])
        for learner.options.rate in np.geomspace(0.1, 0.001, 400):
            learner._trainer.step([group])
        learner._posterior.become_prior()
        learner._changed()

        precision, evidence = precision + design.T @ design, evidence + design.T @ ys
        mu, share = (copied(learner, field)["head/0"][:, 0] for field in ("mu", "sigma"))
        np.testing.assert_allclose(mu, np.linalg.solve(precision, evidence), atol=0.01)
        np.testing.assert_allclose(0.3 * share, np.diag(precision) ** -0.5, rtol=0.04)
