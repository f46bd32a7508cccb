"""The rules "bbb" and "bbb-reg": gradient descent on the variational free energy."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from streamcl.learner.tensor.layers import Step

ADAM_DECAYS = 0.9, 0.999
ADAM_EPSILON = 1e-8
RHO_RANGE = -20.0, 20.0  # Keeps sigma above 0, which would freeze the weight, and finite.


def variational_step(step: Step, loss: Tensor, number: int) -> None:
    """Take step `number`, counted from 1. "bbb" uses Adam, and "bbb-reg" is Algorithm 1:

    mu  <- mu - sigma * rate * dL/dmu       lines 18 and 19
    rho <- rho - rate * dL/drho             line 20
    """
    options, weights = step.options, step.weights
    leaves = [("mu", name) for name in step.mu] + [("rho", name) for name in step.rho]
    grads = torch.autograd.grad(loss, [*step.mu.values(), *step.rho.values()])
    if not sum(float(grad.square().sum()) for grad in grads) < 1e30:
        return  # Unscaled inputs can overflow float32; such a batch teaches nothing.
    with torch.no_grad():
        for (field, name), grad in zip(leaves, grads, strict=True):
            if options.rule == "bbb":
                moments = (weights.view(f"{field}_{part}", name) for part in ("mean", "square"))
                grad = _adam_in_place(grad, number, *moments)
            elif field == "mu" and name in step.sigma:
                grad = step.sigma[name] * grad
            if weights.has("owner") or weights.blocks[name].role == "film":
                grad = grad * (weights.view("sigma", name) > 0)
            weights.view(field, name).sub_(grad, alpha=options.rate)
        for name in step.rho:
            share = weights.view("sigma", name)
            sigma = functional.softplus(weights.view("rho", name).clamp_(*RHO_RANGE))
            share.sign_().mul_(sigma).div_(options.sigma0)


def _adam_in_place(grad: Tensor, number: int, mean: Tensor, square: Tensor) -> Tensor:
    first, second = ADAM_DECAYS
    mean.lerp_(grad, 1 - first)
    square.mul_(second).addcmul_(grad, grad, value=1 - second)
    root = square.sqrt().div_(math.sqrt(1 - second**number)).add_(ADAM_EPSILON)
    return (mean / root).div_(1 - first**number)
