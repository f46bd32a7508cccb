"""The forward pass, the gradient and the learning step of a dense network.

With g one sample's gradient, and sigma as a share of its starting value (p = 1 / sigma^2):

    p  <- p + gain * g^2            fresh samples only
    mu <- mu - rate * sigma * g     "reg"; "bayes" uses sigma^2, and "sgd" has gain 0

The second line is BLLL-REG (Algorithm 1, line 19). The first departs from the paper, where sigma
is learned by gradient descent and barely moves in one pass.

A weight's gradient is its row's input times its unit's delta, so rows with a zero input are
skipped. Sums run in row order, which makes results independent of how far the network has grown.
"""

import numpy as np

from streamcl.learner.kernel.arrays import FREE, ONE, Config, Network, Pass
from streamcl.numerics.arrays import Floats
from streamcl.numerics.jit import entry, inlined, inner
from streamcl.numerics.simd import (
    NARROW,
    WIDE,
    WIDEST,
    Vector,
    all_below,
    fma,
    load,
    masked,
    narrow,
    smaller,
    splat,
    sqrt,
    store,
    total,
    wide,
    widest,
)

SHRINK, MEASURE, MOVE = 0, 1, 2  # What `_sweep` does.
SERIES_MAX = 1 / 64  # Below this, 1 - u / 2 + 3 u^2 / 8 is 1 / sqrt(1 + u) to six digits.


@inlined
def _sum_units(zero: Vector, net: Network, path: Pass, head: int, layer: int, unit: int) -> None:
    first, stride = net.weights_at[head, layer] + unit, net.stride[layer]
    rows, inputs = path.rows[layer], path.inputs[layer]
    sums = zero
    if net.last_owner[head] != FREE and layer + 1 < len(net.stride):
        for i in range(path.listed[layer]):
            at = first + rows[i] * stride
            weights = masked(load(zero, net.mu, at), net.owner, at, net.last_owner[head])
            sums = fma(splat(zero, inputs[i]), weights, sums)
    else:
        for i in range(path.listed[layer]):
            sums = fma(splat(zero, inputs[i]), load(zero, net.mu, first + rows[i] * stride), sums)
    store(sums, path.sums[layer], unit)


@inner
def forward(net: Network, path: Pass, head: int) -> None:
    """Carry the first layer's inputs to the outputs, with the weights' means."""
    layers = len(net.stride)
    for layer in range(layers):
        stride = net.stride[layer]
        for unit in range(0, stride - WIDEST + 1, WIDEST):
            _sum_units(widest(), net, path, head, layer, unit)
        for unit in range(stride - stride % WIDEST, stride, NARROW):
            _sum_units(narrow(), net, path, head, layer, unit)
        if layer + 1 == layers:
            break
        rows, inputs, film = path.rows[layer + 1], path.inputs[layer + 1], net.film_at[head, layer]
        rows[0], inputs[0], count, sums = 0, 1.0, ONE, path.sums[layer]
        for unit in range(stride):
            value = sums[unit]
            if film >= 0:
                value = value * net.mu[film + unit] + net.mu[film + stride + unit]
            rows[count], inputs[count] = unit + 1, value
            count += np.uint64(value > 0)
        path.listed[layer + 1] = count


@inner
def backward(net: Network, path: Pass, head: int) -> None:
    """Carry the head's deltas back to the other layers."""
    zero = narrow()
    for layer in range(len(net.stride) - 1, 0, -1):
        first, stride, width = net.weights_at[head, layer], net.stride[layer], net.stride[layer - 1]
        above, below = path.deltas[layer], path.deltas[layer - 1]
        for unit in range(0, width, NARROW):
            store(zero, below, unit)
        for i in range(1, path.listed[layer]):
            row, sums = path.rows[layer, i], zero
            for unit in range(0, stride, NARROW):
                weights = load(zero, net.mu, first + row * stride + unit)
                sums = fma(weights, load(zero, above, unit), sums)
            below[row - 1] = total(sums)
        film = net.film_at[head, layer - 1]
        if film >= 0:
            for unit in range(width):
                path.film_grads[layer - 1, 0, unit] = below[unit] * path.sums[layer - 1, unit]
                path.film_grads[layer - 1, 1, unit] = below[unit]
                below[unit] *= net.mu[film + unit]


@inlined
def _apply(
    job: int, net: Network, at: int, grad: Vector, amount: Vector, squared: bool, drop: Vector
) -> Vector:
    sigma = load(grad, net.sigma, at)
    if job == SHRINK:
        scaled = grad * sigma
        growth, one = amount * scaled * scaled, splat(grad, 1.0)  # p <- p * (1 + growth)
        if all_below(growth, SERIES_MAX):
            series = fma(growth, splat(grad, 3 / 8), splat(grad, -1 / 2))
            store(fma(sigma * growth, series, sigma), net.sigma, at)
        else:
            store(sigma / sqrt(one + growth), net.sigma, at)
        return drop
    scaled = grad * sigma * sigma if squared else grad * sigma
    if job == MEASURE:
        return fma(scaled, grad, drop)
    store(fma(amount, scaled, load(grad, net.mu, at)), net.mu, at)
    return drop


@inlined
def _sweep_units(
    job: int,
    amount: Vector,
    squared: bool,
    net: Network,
    path: Pass,
    head: int,
    layer: int,
    unit: int,
) -> float:
    first, stride = net.weights_at[head, layer] + unit, net.stride[layer]
    rows, inputs = path.rows[layer], path.inputs[layer]
    deltas, drop = load(amount, path.deltas[layer], unit), splat(amount, 0.0)
    for i in range(path.listed[layer]):
        grad = deltas * splat(amount, inputs[i])
        drop = _apply(job, net, first + rows[i] * stride, grad, amount, squared, drop)
    if net.film_at[head, layer] >= 0:
        for row in range(2):
            grad = load(amount, path.film_grads[layer, row], unit)
            at = net.film_at[head, layer] + row * stride + unit
            drop = _apply(job, net, at, grad, amount, squared, drop)
    result: float = total(drop)
    return result


@inlined
def _sweep(job: int, amount: float, squared: bool, net: Network, path: Pass, head: int) -> float:
    """Visit each weight that may learn and has a gradient. A closed task trains its head alone."""
    layers, drop = len(net.stride), 0.0
    for layer in range(0 if net.last_owner[head] == FREE else layers - 1, layers):
        stride = net.stride[layer]
        lanes = WIDEST if job == MOVE else WIDE
        for unit in range(0, stride - lanes + 1, lanes):
            if job == MOVE:
                _sweep_units(MOVE, splat(widest(), amount), squared, net, path, head, layer, unit)
            else:
                drop += _sweep_units(
                    job, splat(wide(), amount), squared, net, path, head, layer, unit
                )
        for unit in range(stride - stride % lanes, stride, NARROW):
            drop += _sweep_units(
                job, splat(narrow(), amount), squared, net, path, head, layer, unit
            )
    return drop


@inner
def weighted_square(net: Network, path: Pass, head: int, squared: bool) -> float:
    """Sum sigma * g^2 over the weights, or sigma^2 * g^2."""
    if squared:  # Each branch compiles to loops with no test in them.
        return _sweep(MEASURE, 0.0, True, net, path, head)
    return _sweep(MEASURE, 0.0, False, net, path, head)


@inlined
def _square_length(net: Network, path: Pass, head: int) -> float:
    """Sum g^2, which is cheap, and never less than `weighted_square`."""
    length = 0.0
    for layer in range(len(net.stride)):
        zero = narrow()
        deltas, films, inputs = zero, zero, 0.0
        for unit in range(0, net.stride[layer], NARROW):
            delta = load(zero, path.deltas[layer], unit)
            deltas = fma(delta, delta, deltas)
            for row in range(2 if net.film_at[head, layer] >= 0 else 0):
                grad = load(zero, path.film_grads[layer, row], unit)
                films = fma(grad, grad, films)
        for i in range(path.listed[layer]):
            inputs += path.inputs[layer, i] ** 2
        length += inputs * total(deltas) + total(films)
    return length


@inner
def step(config: Config, net: Network, path: Pass, head: int, drop_max: float, fresh: bool) -> None:
    """Learn from the head's deltas. The rate is cut so that the loss falls `drop_max` at most."""
    backward(net, path, head)
    length = _square_length(net, path, head)
    if not length < 1e30:  # Unscaled inputs can overflow float32; such a sample teaches nothing.
        return
    if fresh and config.gain > 0:
        _sweep(SHRINK, config.gain, False, net, path, head)
    rate = config.rate
    if rate * length > drop_max:
        drop = rate * weighted_square(net, path, head, config.squared)
        if drop > drop_max:
            rate *= drop_max / drop
    if config.squared:
        _sweep(MOVE, -rate, True, net, path, head)
    else:
        _sweep(MOVE, -rate, False, net, path, head)


@entry
def relax_in_place(
    mu: Floats, sigma: Floats, anchor: Floats, prior: Floats, leak: float, pull: float, kl: float
) -> None:
    """Move precisions p = 1 / sigma^2 toward the prior's, p0, and means toward their anchors.

        p  <- p + leak * (p0 - p)
        mu <- mu + f / (1 + f) * (anchor - mu)       f = sigma * (pull + kl * p0)

    `prior` holds VCL's sigmas. Where it is 0, or if it is empty, p0 is 1 and there is no KL.
    Frozen weights stay as they are.
    """
    one = splat(narrow(), 1.0)
    for at in range(0, len(mu), NARROW):
        spread, mean = load(one, sigma, at), load(one, mu, at)
        p0, held = one, narrow()
        if len(prior):
            prior_sigma = load(one, prior, at)
            held = smaller(prior_sigma * splat(one, 1e30), one)  # 1 where there is a prior, else 0.
            p0 = one / fma(prior_sigma, prior_sigma, one - held)
        force = spread * fma(splat(one, kl) * held, p0, splat(one, pull))
        store(fma(force / (one + force), load(one, anchor, at) - mean, mean), mu, at)
        store(spread / sqrt(fma(splat(one, leak), spread * spread * p0 - one, one)), sigma, at)
