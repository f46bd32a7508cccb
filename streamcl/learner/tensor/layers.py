"""Bayesian dense and convolutional layers, and FiLM."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from streamcl.learner.architecture import Convolution, film_name
from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.tensor.weights import Weights
from streamcl.schema.options import Options

VARIANCE_FLOOR = 1e-16  # The square root has no gradient at 0.
SQUARE_LENGTH_MAX = 1e30


class Tap(NamedTuple):
    """One use of a block, from which each sample's own gradient can be worked out."""

    name: str
    inputs: Tensor
    outputs: Tensor
    convolution: Convolution | None = None


@dataclass
class Step:
    """The weights that one learning step uses, as leaves for autograd."""

    options: Options
    weights: Weights
    random: torch.Generator
    mu: dict[str, Tensor] = field(default_factory=dict)
    sigma: dict[str, Tensor] = field(default_factory=dict)
    epsilon: dict[str, Tensor] = field(default_factory=dict)
    drawn: dict[str, Tensor] = field(default_factory=dict)
    """Sampled weights, made from `epsilon`. Clear this for another draw."""

    def mean(self, name: str) -> Tensor:
        if name not in self.mu:
            self.mu[name] = self.weights.view("mu", name).detach().requires_grad_()
        return self.mu[name]

    def spread(self, name: str) -> Tensor:
        """The standard deviations, which are 0 for frozen weights."""
        if name not in self.sigma:
            sigma = self.options.sigma0 * self.weights.view("sigma", name)
            self.sigma[name] = sigma.requires_grad_(self.options.update_rule.variational)
        return self.sigma[name]

    def draw(self, name: str) -> Tensor:
        """w = mu + sigma * epsilon (Algorithm 1, line 3)."""
        if name not in self.drawn:
            epsilon = self.epsilon[name] = self.noise(self.mean(name))
            self.drawn[name] = self.mean(name) + self.spread(name) * epsilon
        return self.drawn[name]

    def noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.random, dtype=like.dtype, device=like.device)


def overflowed(grads: Iterable[Tensor]) -> bool:
    """Say whether unscaled inputs overflowed float32. Such a batch teaches nothing."""
    flat = (grad.reshape(-1) for grad in grads)
    return not sum(grad @ grad for grad in flat) < SQUARE_LENGTH_MAX


def affine(inputs: Tensor, matrix: Tensor, convolution: Convolution | None) -> Tensor:
    """Apply a block, whose row 0 is the bias."""
    if convolution is None:
        return functional.pad(inputs, (1, 0), value=1) @ matrix
    size = convolution.size
    filters = matrix[1:].T.reshape(convolution.outputs, convolution.inputs, size, size)
    return functional.conv2d(inputs, filters, matrix[0], convolution.stride, size // 2)


class Layers:
    """The layers as one task sees them: learning if there is a `step`, else at their means."""

    def __init__(self, weights: Weights, head: int, last_owner: int, step: Step | None) -> None:
        self.head = head
        self.taps: list[Tap] = []
        self._weights, self._last_owner, self._step = weights, last_owner, step
        self._fixed: dict[str, Tensor] = {}

    def apply(self, name: str, inputs: Tensor, convolution: Convolution | None = None) -> Tensor:
        step, through = self._learning(name), partial(affine, convolution=convolution)
        if step is None:
            return through(inputs, self._fixed_mean(name))
        sampling = step.options.sampling
        outputs = through(inputs, step.draw(name) if sampling == "weights" else step.mean(name))
        self.taps.append(Tap(name, inputs, outputs, convolution))
        if sampling == "activations":  # Local reparameterisation: each output is a Gaussian.
            variance = through(inputs.square(), step.spread(name).square())
            return outputs + (variance + VARIANCE_FLOOR).sqrt() * step.noise(outputs)
        return outputs

    def film(self, layer: str, inputs: Tensor) -> Tensor:
        """scale * h + shift, for each unit or filter. These are point estimates."""
        name = film_name(layer, self.head)
        if name not in self._weights.blocks:
            return inputs
        step = self._learning(name)
        matrix = step.mean(name) if step else self._fixed_mean(name)
        scale, shift = matrix.reshape(2, -1, *[1] * (inputs.dim() - 2))
        outputs: Tensor = scale * inputs + shift
        if step:
            self.taps.append(Tap(name, inputs, outputs))
        return outputs

    def _learning(self, name: str) -> Step | None:
        """Give the step if this block learns in it. A closed task trains its head alone."""
        is_head = self._weights.blocks[name].role == "head"
        return self._step if is_head or self._last_owner == FREE else None

    def _fixed_mean(self, name: str) -> Tensor:
        if name not in self._fixed:
            mu = self._weights.view("mu", name)
            if self._last_owner != FREE and self._weights.blocks[name].role == "body":
                mu = torch.where(self._weights.view("owner", name) <= self._last_owner, mu, 0)
            self._fixed[name] = mu
        return self._fixed[name]
