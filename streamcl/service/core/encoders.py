"""The image encoders that the config lists, and the swap of a request's images for embeddings.

The swap comes before a request is checked and logged, so recovery needs no encoder.
"""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
from msgspec import structs

from streamcl.errors import BadOption, BadSample, OverLimit, brief
from streamcl.model import Options
from streamcl.samples import in_row
from streamcl.service.core import rows
from streamcl.service.core.steps import Awaited, Steps
from streamcl.vision.encoder import Encoder, PretrainedEncoders, images_in
from streamcl.wire.requests import Learn, Observe, Predict

IMAGES_MAX = 1000  # In one request, so that their embeddings fit in one log record.

R = TypeVar("R", Learn, Observe, Predict)

# One thread serves every model in turn, an image at a time. torch spreads each over the cores.
_thread = ThreadPoolExecutor(1, "encoder")


@cache
def listed_encoder(name: str) -> PretrainedEncoders:
    """It stays loaded for the life of the process, which may hold several shards."""
    return PretrainedEncoders(name)


class Encoders:
    def __init__(self, names: Sequence[str]) -> None:
        self._by_name = {name: listed_encoder(name) for name in names}

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def pinned(self, options: Options) -> Options:
        """A new model's options, with the digest of its encoder if it has one."""
        if options.encoder is None:
            return options
        return replace(options, encoder_digest=self.find(options).digest)

    def find(self, options: Options) -> Encoder:
        """Find a model's encoder. The same weights serve under any name, since models move."""
        for each in self._by_name.values():
            if encoder := each.by_digest.get(options.encoder_digest or ""):
                return encoder
        name = options.encoder or ""
        if name not in self._by_name:
            listed = ", ".join(map(brief, self._by_name)) or "none"
            raise BadOption(
                f"the encoder {brief(name)} is not one of the service's, which are: {listed}; "
                "add it to `encoders` in the config, or start the service with --encoder"
            )
        return self._by_name[name].get(options.encoder_digest)

    def embedded(self, request: R, options: Options) -> Steps[R]:
        encoder = self.find(options)
        if request.xs is None and request.x is None:
            return request
        if request.xs is None:
            x = yield from _embed(encoder, rows.unpacked(request.x, "x"))
            return structs.replace(request, x=_packed(x))
        images = images_in(rows.inputs(request.xs))
        if len(images) > IMAGES_MAX:
            raise OverLimit(
                f"'xs' has {len(images):,} images, and the limit is {IMAGES_MAX:,}; "
                "send smaller batches"
            )
        size = yield Awaited(_thread.submit(lambda: encoder.size))  # At first it runs the network.
        xs = np.empty((len(images), size), np.float32)
        for row, image in enumerate(images):
            with in_row(row):
                xs[row] = yield from _embed(encoder, image)
        return structs.replace(request, xs=_packed(xs))


def _embed(encoder: Encoder, image: Any) -> Steps[Any]:
    embedding = yield Awaited(_thread.submit(lambda: encoder.embed(_from_base64(image))))
    return embedding


def _from_base64(image: Any) -> Any:
    try:
        return base64.b64decode(image, validate=True) if isinstance(image, str) else image
    except ValueError:
        raise BadSample(f"x is {brief(image)}; in JSON, send a PNG or JPEG as base64") from None


def _packed(array: Any) -> dict[str, Any]:
    return {"dtype": "float32", "shape": [*array.shape], "data": array.astype("<f4").tobytes()}
