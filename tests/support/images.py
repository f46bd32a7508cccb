"""A tiny image encoder with random weights, and images whose colour tells their class."""

from io import BytesIO

import numpy as np
from PIL import Image

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def make_encoder(folder, seed=0):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = Dinov2Config(image_size=16, patch_size=8, initializer_range=0.2, **sizes)
        Dinov2Model(config).save_pretrained(folder)
    return str(folder)


def frames(count, seed=0, shape=(24, 32)):
    """As (images, labels)."""
    labels = [[*COLOURS][row % 3] for row in range(count)]
    noise = np.random.default_rng(seed).integers(-40, 40, (count, *shape, 3))
    return (noise + np.array([*map(COLOURS.get, labels)])[:, None, None]).astype(np.uint8), labels


def as_file(pixels, form="PNG", **options):
    file = BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()
