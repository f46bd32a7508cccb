import math

import pytest
import torch
from torch.distributions import Normal

from streamcl.learner.tensor.divergence import kl_gradients, mixture_precision
from tests.learner.tensor import reference
from tests.learner.tensor.rig import NETWORKS, copied, step_of, unsettled

LAYER = "dense0"


@pytest.mark.parametrize("sigmas", [(1.0, math.exp(-6)), (0.5, 0.1), (0.1, 2.0)])
def test_the_mixtures_slope_is_that_of_its_log_density(sigmas):
    sizes = torch.logspace(-5, 1, 200, dtype=torch.float64)
    w = torch.cat([sizes, -sizes]).requires_grad_()
    (slope,) = torch.autograd.grad(-reference.scale_mixture(0.25, sigmas).log_prob(w).sum(), w)
    ours = w.detach().float()
    ours = ours * mixture_precision(ours, 0.25, sigmas)
    torch.testing.assert_close(ours.double(), slope, rtol=1e-4, atol=0)


@pytest.mark.parametrize("rows_with_vcl_prior", [0, 2, 6])
@pytest.mark.parametrize("mix", [1, 0.25])
@pytest.mark.parametrize("rule", ["bbb", "bbb-reg"])
def test_the_kl_has_the_gradient_of_torchs_own(rule, mix, rows_with_vcl_prior):
    learner = unsettled(
        NETWORKS["mlp"], rule=rule, prior_mix=mix, prior_sigmas=(0.7, 0.05), snapshots=["vcl"]
    )
    learner._posterior.view("prior", LAYER)[:rows_with_vcl_prior] = 1.5
    step, sigma0 = step_of(learner), learner.options.sigma0
    with torch.no_grad():
        ours = kl_gradients(step, LAYER)

    mu = copied(learner, "mu")[LAYER].requires_grad_()
    sigma = (sigma0 * copied(learner, "sigma")[LAYER]).requires_grad_()
    epsilon = step.epsilon.get(LAYER, torch.zeros(()))
    if_gaussian = None if rule == "bbb" else epsilon
    running = Normal(copied(learner, "anchor")[LAYER], 1.5 * sigma0)
    later = reference.divergence(mu, sigma, running, if_gaussian)
    if mix == 1:
        first = reference.divergence(mu, sigma, Normal(0.0, 0.7), if_gaussian)
    else:
        first = reference.divergence(mu, sigma, reference.scale_mixture(mix, (0.7, 0.05)), epsilon)
    kl = later[:rows_with_vcl_prior].sum() + first[rows_with_vcl_prior:].sum()
    for got, wanted in zip(ours, torch.autograd.grad(kl, [mu, sigma]), strict=True):
        torch.testing.assert_close(got.double(), wanted, rtol=1e-4, atol=1e-4)
