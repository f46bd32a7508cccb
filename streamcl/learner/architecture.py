"""The architecture lists each network's layers. Every one ends in dense layers and a head."""

from typing import NamedTuple

from streamcl.errors import BadOption
from streamcl.schema.options import Options


class Convolution(NamedTuple):
    name: str
    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1


class Image(NamedTuple):
    channels: int
    height: int
    width: int
    channels_last: bool


def image_of(options: Options) -> Image:
    """Read `input_shape` as (height, width), (channels, height, width) or channels last."""
    shape = options.input_shape or ()
    first, second, third = (1, *shape)[-3:]
    if third <= 4 < first:
        return Image(third, first, second, channels_last=True)
    return Image(first, second, third, channels_last=False)


def convolutions(options: Options) -> list[Convolution]:
    if options.network == "mlp":
        return []
    channels = image_of(options).channels
    if options.network == "conv":  # The FiLM paper's supplement, section 2.
        return [Convolution("conv0", channels, 16), Convolution("conv1", 16, 32)]
    layers = [Convolution("stem", channels, options.width)]
    for block in range(8):
        inputs, outputs = layers[-1].outputs, options.width << block // 2
        stride = outputs // inputs
        layers.append(Convolution(f"block{block}.first", inputs, outputs, stride=stride))
        layers.append(Convolution(f"block{block}.second", outputs, outputs))
        if stride > 1:
            layers.append(Convolution(f"block{block}.shortcut", inputs, outputs, 1, stride))
    return layers


def embedding_size(options: Options) -> int:
    """Count the numbers that the convolutions, if any, hand to the dense layers."""
    if options.network == "mlp":
        return 0
    channels = convolutions(options)[-1].outputs
    image = image_of(options)
    if min(image.height, image.width) < 4:
        raise BadOption(f"'input_shape' is {options.input_shape}; images need 4 x 4 pixels or more")
    if options.network == "resnet18":
        return channels
    return channels * (image.height // 4) * (image.width // 4)


def dense_names(options: Options, head: int) -> list[str]:
    return [*(f"dense{layer}" for layer in range(len(options.hidden))), f"head/{head}"]


def film_name(layer: str, head: int) -> str:
    return f"{layer}.film/{head}"
