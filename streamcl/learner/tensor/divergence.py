"""How far the posterior is from the prior."""

import math

import torch
from torch import Tensor

from streamcl.learner.tensor.layers import Step

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def gaussian_kl(mu: Tensor, sigma: Tensor, prior_mu: Tensor, prior_sigma: Tensor) -> Tensor:
    """KL(N(mu, sigma^2) || N(prior_mu, prior_sigma^2)), for each weight."""
    ratio = sigma / prior_sigma
    return (ratio.square() + ((mu - prior_mu) / prior_sigma).square() - 1) / 2 - ratio.log()


def log_gaussian(w: Tensor, mu: Tensor | float, sigma: Tensor) -> Tensor:
    return -((w - mu) / sigma).square() / 2 - sigma.log() - HALF_LOG_TWO_PI


def log_scale_mixture(w: Tensor, mix: float, sigmas: tuple[float, float]) -> Tensor:
    """log(mix * N(w | 0, sigmas[0]^2) + (1 - mix) * N(w | 0, sigmas[1]^2)): Algorithm 1, line 6."""
    first, second = (log_gaussian(w, 0.0, w.new_tensor(sigma)) for sigma in sigmas)
    if mix == 1:
        return first
    return torch.logaddexp(first + math.log(mix), second + math.log1p(-mix))


def divergence(step: Step, name: str) -> Tensor:
    """A block's KL to its prior, which is VCL's where a boundary has set one.

    It is in closed form for a Gaussian prior under "bbb". Otherwise it is Algorithm 1's estimate
    from the sampled weights, l1 - l2.
    """
    options, weights = step.options, step.weights
    mu, sigma = step.mean(name), step.spread(name)
    free = sigma > 0 if weights.has("owner") else None
    if free is not None:
        sigma = torch.where(free, sigma, 1)

    def to_gaussian(prior_mu: Tensor, prior_sigma: Tensor) -> Tensor:
        if options.rule == "bbb":
            return gaussian_kl(mu, sigma, prior_mu, prior_sigma)
        w = step.draw(name)
        return log_gaussian(w, mu, sigma) - log_gaussian(w, prior_mu, prior_sigma)

    def to_first_prior() -> Tensor:
        if options.prior_mix == 1:
            return to_gaussian(mu.new_zeros(()), mu.new_tensor(options.prior_sigmas[0]))
        w = step.draw(name)
        prior = log_scale_mixture(w, options.prior_mix, options.prior_sigmas)
        return log_gaussian(w, mu, sigma) - prior

    if not weights.has("prior") or not weights.view("prior", name).any():
        each = to_first_prior()
    elif (prior := weights.view("prior", name)).all():
        each = to_gaussian(weights.view("anchor", name), options.sigma0 * prior)
    else:
        later = to_gaussian(weights.view("anchor", name), options.sigma0 * prior + (prior == 0))
        each = torch.where(prior > 0, later, to_first_prior())
    return each.sum() if free is None else each[free].sum()
