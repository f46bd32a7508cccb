"""A frozen, pretrained image encoder, which turns each image into an embedding.

torch and Pillow are imported on first use, so that a model with no encoder needs neither.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.errors import BadOption, BadSample, brief
from streamcl.samples import as_array, as_rows, dimensions, each_row
from streamcl.schema.options import Options
from streamcl.vision.pretrained import DEFAULT_SIDE, IMAGENET, PretrainedModel

Embedding = NDArray[np.float32]

_TRIAL_IMAGE = np.tri(DEFAULT_SIDE)


@dataclass(frozen=True)
class Encoder:
    """A network, with the steps before and after it. Any thread may call it."""

    digest: str
    """The SHA-256 of the weights and of those steps' settings."""
    prepare: Callable[[Any], NDArray[np.float32]]
    """Takes an image to pixels of shape (3, height, width)."""
    network: Any
    pool: Callable[[Any], Any]

    @cached_property
    def size(self) -> int:
        return len(self.embed(_TRIAL_IMAGE))

    def embed(self, x: Any) -> Embedding:
        """One image's embedding. Images go one at a time, or a batch would change their bits."""
        import torch

        pixels = torch.from_numpy(np.array(self.prepare(x)[None], np.float32, order="C"))
        with torch.inference_mode():
            return np.array(self.pool(self.network(pixel_values=pixels)).numpy())

    def embed_many(self, xs: Any) -> Embedding:
        return np.array(each_row(self.embed, images_in(xs)), np.float32).reshape(-1, self.size)


class PretrainedEncoders:
    """The encoders of one pretrained model: that of new models, and those of stored ones."""

    def __init__(self, name: str) -> None:
        if find_spec("transformers") is None:
            raise BadOption(
                "an encoder needs transformers, which is not installed; "
                'in the streamcl checkout, run: pip install ".[encoder]"'
            )
        with _explained(name):
            model = PretrainedModel(name)
        self._name, self._refusal = name, ""
        self._digest = model.digest({"processor": sorted(model.settings.items())})
        self.by_digest = {each.digest: each for each in _format_2_encoders(model)}
        try:
            with _explained(name):
                self.by_digest[self._digest] = _own_encoder(model, self._digest)
        except BadOption as error:  # Stored models may still use the weights.
            self._refusal = str(error)

    def get(self, digest: str | None) -> Encoder:
        """The encoder that a model was taught with, or with None the one for a new model."""
        if encoder := self.by_digest.get(digest or self._digest):
            return encoder
        raise BadOption(
            self._refusal
            or f"the model was taught with other weights than the encoder {brief(self._name)} has "
            f"(digest {digest!s:.12}, not {self._digest:.12}); restore those, or teach a new model"
        )


def load_encoder(name: str, digest: str | None = None) -> Encoder:
    """Load an encoder from a folder or by its Hugging Face name. A stored model gives `digest`."""
    return PretrainedEncoders(name).get(digest)


def pinned(options: Options) -> Options:
    """A new model's options, with the digest of its encoder if it has one."""
    if options.encoder is None:
        return options
    digest = load_encoder(options.encoder, options.encoder_digest).digest
    return replace(options, encoder_digest=digest)


def images_in(xs: Any) -> list[Any]:
    """The images of a batch."""
    if not dimensions(xs):
        return list(as_rows(xs, "xs"))
    array = as_array(xs)
    if array.ndim == 3 and array.shape[2] in (3, 4):
        raise BadSample(f"xs has the shape {array.shape}, which is one image's; put it in a list")
    return list(array)


def _own_encoder(model: PretrainedModel, digest: str) -> Encoder:
    """The model's own processor and pooling, but with no crop: a frame's edges may matter."""
    from streamcl.vision.images import read_image

    processor = model.processor()
    _, height, width = processor(read_image(_TRIAL_IMAGE))["pixel_values"][0].shape
    size = model.reduced(width), model.reduced(height)

    def prepare(x: Any) -> Any:
        image = read_image(x).resize(size, reducing_gap=2)
        return processor(image, do_resize=False, do_center_crop=False)["pixel_values"][0]

    encoder = Encoder(digest, prepare, model.network, model.pool)
    if not np.allclose(encoder.embed(_TRIAL_IMAGE), encoder.embed(_TRIAL_IMAGE), atol=1e-4):
        raise ValueError("it gives one image different embeddings, as a masked autoencoder does")
    return encoder


def _format_2_encoders(model: PretrainedModel) -> Iterator[Encoder]:
    """The encoders that models of format 2 were taught with.

    Those models hold embeddings and no images, so they cannot move to another. They normalised by
    the processor's mean and deviation, or by ImageNet's if its file was missing at the time.
    """
    from streamcl.vision.images import read_image

    def prepare(statistics: dict[str, Any], x: Any) -> Any:
        side = model.reduced(model.configured_side())
        image = read_image(x, colour_depth=False).resize((side, side), reducing_gap=2)
        mean, std = (255 * np.array(each, np.float32) for each in statistics.values())
        return ((np.asarray(image) - mean) / std).transpose(2, 0, 1)

    def pool(output: Any) -> Any:
        states = output.last_hidden_state[0]
        return states.mean((1, 2)) if states.ndim == 3 else states[0]

    for each in ({key: model.settings.get(key) or IMAGENET[key] for key in IMAGENET}, IMAGENET):
        yield Encoder(model.digest(each), partial(prepare, each), model.network, pool)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, safetensors and each architecture raise their own kinds.
        cause = str(error).strip().partition("\n")[0][:300]
        raise BadOption(
            f"the encoder {brief(name)} cannot be loaded ({cause}); name an image model of Hugging "
            "Face's, or a folder with config.json, preprocessor_config.json and model.safetensors"
        ) from error
