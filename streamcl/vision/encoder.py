"""A frozen, pretrained image encoder, run by `transformers`.

That, torch and Pillow are imported on first use, so that a model with no encoder needs none.
"""

import hashlib
import json
import threading
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from streamcl.errors import BadInput, BadOption, BadSample, brief
from streamcl.samples import as_array, as_rows, dimensions, each_row
from streamcl.schema.options import Options

Embedding = NDArray[np.float32]

DINO_PATCHES = 8  # On a side. DINOv2 takes any size, and these cost a quarter of its usual 16.
DEFAULT_SIDE = 224
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]

_loaded: WeakValueDictionary[str, "Encoder"] = WeakValueDictionary()  # By digest.
_loading = threading.Lock()


class Encoder:
    """Any thread may call it. Make one with `load_encoder`."""

    def __init__(self, folder: Path, settings: dict[str, Any], digest: str) -> None:
        from transformers import AutoModel
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        network, loading = AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        # A missing weight would be drawn at random, and differ at each start. No pooler is used.
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise ValueError(f"its files lack the weights {brief(missing)}")
        self.digest = digest
        """The SHA-256 of the weights and of the pixels' normalisation."""
        self._network = getattr(network, "vision_model", network).float().eval()
        self._side = _side(self._network.config)
        self._mean, self._std = (255 * np.array(settings[key], np.float32) for key in _IMAGENET)
        self.size = len(self.embed(np.zeros((1, 1), np.uint8)))

    def embed(self, x: Any) -> Embedding:
        """One image's embedding. Images go one at a time, or a batch would change their bits."""
        import torch

        from streamcl.vision.images import read_image

        image = read_image(x).resize((self._side, self._side), reducing_gap=2)
        pixels = ((np.asarray(image) - self._mean) / self._std).transpose(2, 0, 1)[None].copy()
        with torch.inference_mode():
            states = self._network(pixel_values=torch.from_numpy(pixels)).last_hidden_state[0]
        # A convolutional network gives feature maps. A transformer's first token stands for all.
        embedding: Embedding = (states.mean((1, 2)) if states.ndim == 3 else states[0]).numpy()
        return embedding.copy()

    def embed_many(self, xs: Any) -> Embedding:
        return np.array(each_row(self.embed, images_in(xs)), np.float32).reshape(-1, self.size)


def images_in(xs: Any) -> list[Any]:
    """The images of a batch."""
    if not dimensions(xs):
        return list(as_rows(xs, "xs"))
    array = as_array(xs)
    if array.ndim == 3 and array.shape[2] in (3, 4):
        raise BadSample(f"xs has the shape {array.shape}, which is one image's; put it in a list")
    return list(array)


def load_encoder(name: str, digest: str | None = None) -> Encoder:
    """By its folder or its Hugging Face name. Those with the same weights are shared.

    `digest` is that of the weights that a model was taught with. Any others are refused.
    """
    if find_spec("transformers") is None:
        raise BadOption(
            "an encoder needs transformers, which is not installed; "
            'in the streamcl checkout, run: pip install ".[encoder]"'
        )
    try:
        folder = _folder(name)
        settings = _normalisation(folder)
        found = _digest(folder, settings)
        check_weights(name, digest, found)
        with _loading:
            return _loaded.get(found) or _loaded.setdefault(found, Encoder(folder, settings, found))
    except BadInput:
        raise
    except Exception as error:  # The hub, safetensors and each architecture raise their own kinds.
        cause = str(error).strip().partition("\n")[0][:300]
        raise BadOption(
            f"the encoder {brief(name)} cannot be loaded ({cause}); name an image model of "
            "Hugging Face's, or a folder with its config.json and model.safetensors"
        ) from error


def pinned(options: Options) -> Options:
    """A new model's options, with the digest of its encoder if it has one."""
    if options.encoder is None:
        return options
    digest = load_encoder(options.encoder, options.encoder_digest).digest
    return replace(options, encoder_digest=digest)


def check_weights(name: str, taught: str | None, found: str) -> None:
    if taught not in (None, found):
        raise BadOption(
            f"the model was taught with other weights than the encoder {brief(name)} has "
            f"(digest {taught!s:.12}, not {found:.12}); restore those, or teach a new model"
        )


def _folder(name: str) -> Path:
    """A download is used for good, so that a robot needs no network and gets no new weights."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if name.startswith(("/", ".", "~")):
        raise FileNotFoundError("there is no such folder")
    if isinstance(cached := try_to_load_from_cache(name, "model.safetensors"), str):
        return Path(cached).parent
    return Path(snapshot_download(name, allow_patterns=_FILES))


def _normalisation(folder: Path) -> dict[str, Any]:
    path = folder / "preprocessor_config.json"
    given = json.loads(path.read_bytes()) if path.exists() else {}
    return {key: given.get(key) or usual for key, usual in _IMAGENET.items()}


def _digest(folder: Path, settings: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(settings).encode())
    if not (paths := sorted(folder.glob("model*.safetensors"))):
        raise FileNotFoundError("it has no safetensors weights, and pickled ones are never read")
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _side(config: Any) -> int:
    side = int(getattr(config, "image_size", DEFAULT_SIDE))
    is_dino = config.model_type.startswith("dinov")
    return min(side, DINO_PATCHES * config.patch_size) if is_dino else side
