"""The rules "reg", "bayes" and "sgd" on a mini-batch. `kernel.dense` gives the equations.

Each fresh sample adds its own squared gradient to the precision. The means then move by the sum
of all the gradients, so a batch of one takes exactly the kernel's step.
"""

import torch
from torch import Tensor
from torch.nn import functional

from streamcl.learner.tensor.layers import Step, Tap, overflowed


def closed_form_step(
    step: Step, loss: Tensor, taps: list[tuple[Tap, int]], drop_max: float
) -> None:
    """Take one step. `taps` says how many rows, from the first, are fresh in each."""
    options, weights = step.options, step.weights
    taps = [(tap, fresh) for tap, fresh in taps if fresh and options.update_rule.closed_form]
    found = torch.autograd.grad(loss, [*step.mu.values(), *(tap.outputs for tap, _ in taps)])
    grads = dict(zip(step.mu, found, strict=False))
    if overflowed(grads.values()):
        return
    with torch.no_grad():
        for (tap, fresh), deltas in zip(taps, found[len(grads) :], strict=True):
            is_film = weights.blocks[tap.name].role == "film"
            squares = _squared_gradients(tap, tap.inputs[:fresh], deltas[:fresh], is_film)
            sigma = weights.view("sigma", tap.name)
            # The loss is a mean over draws, so each draw's gradient is that many times too small.
            sigma.mul_(
                squares.mul_(sigma.square()).mul_(options.gain * options.draws).add_(1).rsqrt_()
            )
        power = 2 if options.update_rule.squared else 1
        moves = {name: weights.view("sigma", name) ** power * grad for name, grad in grads.items()}
        drop = options.rate * sum(float((moves[name] * grads[name]).sum()) for name in grads)
        rate = options.rate * (drop_max / drop if drop > drop_max else 1)
        for name, move in moves.items():
            weights.view("mu", name).sub_(move, alpha=rate)


def _squared_gradients(tap: Tap, inputs: Tensor, deltas: Tensor, is_film: bool) -> Tensor:
    """The sum over samples of each one's squared gradient, in the shape of the block."""
    deltas = deltas.reshape(*deltas.shape[:2], -1)  # [samples, units, positions]
    biases = deltas.sum(dim=2).square()
    if is_film:
        scales = (deltas * inputs.reshape(deltas.shape)).sum(dim=2).square()
        return torch.stack([scales.sum(dim=0), biases.sum(dim=0)])
    if (layer := tap.convolution) is None:
        rest = inputs.square().T @ biases
    else:
        patches = functional.unfold(
            inputs, layer.size, padding=layer.size // 2, stride=layer.stride
        )
        rest = deltas.new_zeros(patches.shape[1], deltas.shape[1])
        for patch, delta in zip(patches, deltas, strict=True):
            rest += (patch @ delta.T).square_()
    return torch.cat([biases.sum(dim=0, keepdim=True), rest])
