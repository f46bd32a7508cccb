"""The three networks and the free energy, written out again in float64 from the papers."""

import math

import torch
from torch.distributions import Categorical, MixtureSameFamily, Normal, kl_divergence
from torch.nn import functional


def affine(matrix, x, stride=1):
    bias, rest = matrix[0], matrix[1:].T
    if x.dim() == 2:
        return functional.linear(x, rest, bias)
    size = math.isqrt(rest.shape[1] // x.shape[1])
    return functional.conv2d(x, rest.reshape(len(rest), -1, size, size), bias, stride, size // 2)


def log_loss(options, weights, xs, ys, sigmas=None, noises=()):
    """Summed over the samples. With `sigmas`, each layer's outputs are sampled from `noises`."""
    x, noises = torch.tensor(xs), iter(noises)

    def layer(name, x, stride=1, normalised=False):
        h = affine(weights[name], x, stride)
        if sigmas:
            h = h + affine(sigmas[name] ** 2, x**2, stride).sqrt() * next(noises)
        if normalised:  # At these widths, a group is four channels or all of them.
            h = functional.group_norm(h, max(1, h.shape[1] // 4))
        if (film := weights.get(f"{name}.film/0")) is not None:
            h = (h.movedim(1, -1) * film[0] + film[1]).movedim(-1, 1)
        return h

    if options.network == "conv":
        x = x.view(-1, *options.input_shape)
        for name in ("conv0", "conv1"):
            x = functional.max_pool2d(layer(name, x), 2).relu()
        x = x.flatten(1)
    if options.network == "resnet18":
        x = layer("stem", x.view(-1, *options.input_shape).movedim(-1, 1), 1, True).relu()
        for block, stride in enumerate([1, 1, 2, 1, 2, 1, 2, 1]):
            h = layer(f"block{block}.first", x, stride, True).relu()
            h = layer(f"block{block}.second", h, 1, True)
            x = (h + (x if stride == 1 else layer(f"block{block}.shortcut", x, 2, True))).relu()
        x = x.mean(dim=(2, 3))
    for number in range(len(options.hidden)):
        x = layer(f"dense{number}", x).relu()
    return functional.cross_entropy(layer("head/0", x), torch.tensor(ys), reduction="sum")


def scale_mixture(mix, sigmas):
    chances, sigmas = torch.tensor([[mix, 1 - mix], sigmas], dtype=torch.float64)
    return MixtureSameFamily(Categorical(chances), Normal(0, sigmas))


def divergence(mu, sigma, prior, epsilon=None):
    """Each weight's KL: exact, or else Algorithm 1's l1 - l2 at one draw."""
    posterior = Normal(mu, sigma)
    if epsilon is None:
        return kl_divergence(posterior, prior)
    w = mu + sigma * epsilon
    return posterior.log_prob(w) - prior.log_prob(w)
