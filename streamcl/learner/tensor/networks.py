"""The MLP, the FiLM paper's convolutional network, and ResNet-18."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from streamcl.learner.architecture import Convolution, convolutions, dense_names, image_of
from streamcl.learner.tensor.layers import Layers
from streamcl.schema.options import Options


def outputs_of(options: Options, layers: Layers, inputs: Tensor) -> Tensor:
    values = embedding_of(options, layers, inputs)
    *hidden, last = dense_names(options, layers.head)
    for name in hidden:
        values = layers.film(name, layers.apply(name, values)).relu()
    return layers.apply(last, values)


def embedding_of(options: Options, layers: Layers, inputs: Tensor) -> Tensor:
    """Make the dense layers' inputs."""
    if options.network == "mlp":
        return inputs
    image = image_of(options)
    if image.channels_last:
        maps = inputs.view(-1, image.height, image.width, image.channels).permute(0, 3, 1, 2)
    else:
        maps = inputs.view(-1, image.channels, image.height, image.width)
    # With channels last, torch 2.13 corrupts the heap in a narrow 1 x 1 convolution's gradient.
    maps = maps.contiguous()
    if options.network == "resnet18":
        return _resnet({layer.name: layer for layer in convolutions(options)}, layers, maps)
    for layer in convolutions(options):
        maps = layers.film(layer.name, layers.apply(layer.name, maps, layer))
        maps = maps.contiguous(memory_format=torch.channels_last)  # Pooling is vectorised then.
        maps = functional.max_pool2d(maps, 2).relu()
    return maps.flatten(1)


def _resnet(plan: dict[str, Convolution], layers: Layers, maps: Tensor) -> Tensor:
    """Run ResNet-18, normalising groups of channels and not batches.

    That works on one sample, and leaves no running statistics for later tasks to disturb.
    """

    def normalised(name: str, inputs: Tensor) -> Tensor:
        groups = max(1, math.gcd(plan[name].outputs, 32) // 4)
        return layers.film(
            name, functional.group_norm(layers.apply(name, inputs, plan[name]), groups)
        )

    maps = normalised("stem", maps).relu()
    for block in range(8):
        change = normalised(f"block{block}.second", normalised(f"block{block}.first", maps).relu())
        if f"block{block}.shortcut" in plan:
            maps = normalised(f"block{block}.shortcut", maps)
        maps = (maps + change).relu()
    return maps.mean(dim=(2, 3))
