"""The rules "bbb" and "bbb-reg": gradient descent on the variational free energy."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from streamcl.learner.tensor.divergence import kl_gradients
from streamcl.learner.tensor.layers import Step, overflowed

ADAM_DECAYS = 0.9, 0.999
ADAM_EPSILON = 1e-8
RHO_RANGE = -20.0, 20.0  # Keeps sigma above 0, which would freeze the weight, and finite.

Gradients = dict[tuple[str, str], Tensor]
"""By field, "mu" or "rho", and then by block."""


def free_energy_gradients(step: Step, data_loss: Tensor, kl_weight: float) -> Gradients:
    """The gradient of kl_weight * KL + data_loss, for the current draw of the weights.

    FiLM's parameters are point estimates, and pay no KL.
    """
    names = [name for name in step.mu if step.weights.blocks[name].role != "film"]
    keys = [("mu", name) for name in step.mu] + [("rho", name) for name in names]
    leaves = [*step.mu.values(), *map(step.spread, names)]
    found = torch.autograd.grad(data_loss, leaves, materialize_grads=True)
    grads = dict(zip(keys, found, strict=True))
    with torch.no_grad():
        for name in names:
            by_mu, by_sigma = kl_gradients(step, name)
            grads["mu", name].add_(by_mu, alpha=kl_weight)
            sigma_slope = step.weights.view("rho", name).sigmoid()  # sigma = log(1 + exp(rho))
            grads["rho", name].add_(by_sigma, alpha=kl_weight).mul_(sigma_slope)
    return grads


def variational_step(step: Step, grads: Gradients, number: int) -> None:
    """Take step `number`, counted from 1. "bbb" uses Adam, and "bbb-reg" is Algorithm 1:

    mu  <- mu - sigma * rate * dL/dmu       lines 18 and 19
    rho <- rho - rate * dL/drho             line 20
    """
    options, weights = step.options, step.weights
    if overflowed(grads.values()):
        return
    with torch.no_grad():
        for (field, name), grad in grads.items():
            if options.update_rule.adam:
                moments = (weights.view(f"{field}_{part}", name) for part in ("mean", "square"))
                _adam_in_place(grad, number, *moments)
            elif field == "mu" and name in step.sigma:
                grad.mul_(step.sigma[name])
            if weights.has("owner") or weights.blocks[name].role == "film":
                grad.mul_(weights.view("sigma", name).sign())
            weights.view(field, name).sub_(grad, alpha=options.rate)
        for name in step.sigma:
            sigma = functional.softplus(weights.view("rho", name).clamp_(*RHO_RANGE))
            weights.view("sigma", name).sign_().mul_(sigma.div_(options.sigma0))


def _adam_in_place(grad: Tensor, number: int, mean: Tensor, square: Tensor) -> None:
    """Update the moments, and replace `grad` with Adam's direction."""
    first, second = ADAM_DECAYS
    mean.lerp_(grad, 1 - first)
    square.mul_(second).addcmul_(grad, grad, value=1 - second)
    bias = math.sqrt(1 - second**number)
    torch.sqrt(square, out=grad).add_(ADAM_EPSILON * bias)
    torch.div(mean, grad, out=grad).mul_(bias / (1 - first**number))
