"""The gradient of the posterior's KL to the prior.

Learning never needs the KL's value, and these closed forms visit each weight far less often than
autograd would.
"""

import math

import torch
from torch import Tensor

from streamcl.learner.tensor.layers import Step

LOG_ODDS_MIN = -50.0  # Lower odds change nothing, and would make slow denormal numbers.


def mixture_precision(w: Tensor, mix: float, sigmas: tuple[float, float]) -> Tensor:
    """-(d/dw log p(w)) / w, for p = mix * N(0, sigmas[0]^2) + (1 - mix) * N(0, sigmas[1]^2).

    That is the two precisions, each weighed by the chance that `w` came from its Gaussian.
    """
    first, second = (sigma**-2 for sigma in sigmas)
    log_odds = w.square().mul_((first - second) / 2)
    log_odds.add_(math.log((1 - mix) * sigmas[0] / (mix * sigmas[1]))).clamp_(min=LOG_ODDS_MIN)
    return log_odds.sigmoid_().mul_(second - first).add_(first)


def kl_gradients(step: Step, name: str) -> tuple[Tensor, Tensor]:
    """dKL/dmu and dKL/dsigma for a block. Its prior is VCL's where a boundary has set one.

    "bbb" with a Gaussian prior N(m, s^2) has the exact KL:

        dKL/dmu = (mu - m) / s^2            dKL/dsigma = sigma / s^2 - 1 / sigma

    Otherwise it is Algorithm 1's estimate l1 - l2, at the draw w = mu + sigma * epsilon:

        dKL/dmu = -d/dw log p(w)            dKL/dsigma = epsilon * dKL/dmu - 1 / sigma
    """
    options, weights = step.options, step.weights
    mu, sigma = step.mean(name), step.spread(name)

    def to_gaussian(mean: Tensor | float, precision: Tensor | float) -> tuple[Tensor, Tensor]:
        if options.update_rule.exact_kl:
            return (mu - mean).mul_(precision), sigma * precision
        slope = (step.draw(name) - mean).mul_(precision)
        return slope, slope * step.epsilon[name]

    def to_first_prior() -> tuple[Tensor, Tensor]:
        if options.prior_mix == 1:
            return to_gaussian(0.0, options.prior_sigmas[0] ** -2)
        w = step.draw(name)
        slope = mixture_precision(w, options.prior_mix, options.prior_sigmas).mul_(w)
        return slope, slope * step.epsilon[name]

    prior = weights.running_prior(name)
    if prior is None:
        by_mu, by_sigma = to_first_prior()
    else:
        by_mu, by_sigma = to_gaussian(weights.view("anchor", name), prior.precision)
        if prior.unset is not None:
            first_mu, first_sigma = to_first_prior()
            by_mu = torch.where(prior.unset, first_mu, by_mu)
            by_sigma = torch.where(prior.unset, first_sigma, by_sigma)
    return by_mu, by_sigma.sub_(sigma.reciprocal().nan_to_num_(posinf=0))  # Frozen: sigma is 0.
