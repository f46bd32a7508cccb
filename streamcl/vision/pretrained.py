"""A pretrained image model's files, and its network, image processor and pooling.

`transformers` and torch are imported on first use, so that a model with no encoder needs neither.
"""

import hashlib
import inspect
import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from streamcl.errors import brief

IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
DEFAULT_SIDE = 224
DINO_PATCHES = 8  # On a side. DINOv2 takes any size, and these cost a quarter of its usual 16.
_PLAIN_TYPES = ("dinov", "resnet")  # Their processors only scale and normalise, as for ImageNet.
_PROCESSOR, _WEIGHTS = "preprocessor_config.json", "model.safetensors"

_networks: WeakValueDictionary[bytes, Any] = WeakValueDictionary()  # By their files' content.
_loading = threading.Lock()


class PretrainedModel:
    """An image model, by its folder or its Hugging Face name. Equal ones share their network."""

    def __init__(self, name: str) -> None:
        self._folder = Path(name).expanduser()
        self._is_local = self._folder.is_dir()
        if not self._is_local:
            self._folder = _download(name)
        path = self._folder / _PROCESSOR
        self.settings: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
        """The image processor's."""
        self._weights = _weight_digests(self._folder)
        key = self._weights + (self._folder / "config.json").read_bytes()
        with _loading:
            self.network = _networks.get(key) or _networks.setdefault(key, _network(self._folder))

    def digest(self, settings: dict[str, Any]) -> str:
        """The SHA-256 of the weights, and of settings that say how images are prepared."""
        return hashlib.sha256(json.dumps(settings).encode() + self._weights).hexdigest()

    def processor(self) -> Any:
        """The model's own image processor. Pillow's backend gives the same pixels everywhere."""
        from transformers import AutoImageProcessor, ViTImageProcessorPil

        is_plain = self.network.config.model_type.startswith(_PLAIN_TYPES)
        if is_plain and (self.settings or self._is_local):  # DINOv3's class needs torchvision.
            usual = IMAGENET | {"size": self.configured_side()}
            return ViTImageProcessorPil.from_dict(usual | self.settings)
        if not self.settings:
            raise FileNotFoundError(f"it lacks {_PROCESSOR}, which says how to prepare its images")
        return AutoImageProcessor.from_pretrained(
            self._folder, trust_remote_code=False, backend="pil"
        )

    def configured_side(self) -> int:
        return int(getattr(self.network.config, "image_size", DEFAULT_SIDE))

    def reduced(self, side: int) -> int:
        """The side, in pixels, at which to run a network that was trained at this one."""
        config = self.network.config
        is_dino = config.model_type.startswith("dinov")
        return min(side, DINO_PATCHES * config.patch_size) if is_dino else side

    def pool(self, output: Any) -> Any:
        """One image's embedding: the pooler's, or else the CLS token, or else the patches' mean."""
        if self.network.has_trained_pooler and output.get("pooler_output") is not None:
            return output.pooler_output.flatten()
        states = output.last_hidden_state[0]
        if states.ndim == 3:  # Feature maps.
            return states.mean((1, 2))
        return states[0] if self.network.has_cls_token else states.mean(0)


def _download(name: str) -> Path:
    """A download is used for good, so that a robot needs no network and gets no new weights."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if name.startswith(("/", ".", "~")):
        raise FileNotFoundError("there is no such folder")
    files = ["config.json", _PROCESSOR, "model*.safetensors*"]
    if not isinstance(weights := try_to_load_from_cache(name, _WEIGHTS), str):
        return Path(snapshot_download(name, allow_patterns=files))
    folder = Path(weights).parent
    if not all(any(folder.glob(pattern)) for pattern in files):  # Another program cached a part.
        with suppress(OSError):  # Offline, a file that is needed is named when it is read.
            snapshot_download(name, revision=folder.name, allow_patterns=files)
    return folder


def _weight_digests(folder: Path) -> bytes:
    if not (paths := sorted(folder.glob("model*.safetensors"))):
        raise FileNotFoundError("it has no safetensors weights, and pickled ones are never read")
    digests = b""
    for path in paths:
        with path.open("rb") as file:
            digests += hashlib.file_digest(file, "sha256").digest()
    return digests


def _network(folder: Path) -> Any:
    from transformers import AutoModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    whole, loading = AutoModel.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    # A missing weight is drawn at random, and differs at each start. Classifiers lack the pooler.
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its files lack the weights {brief(missing)}")
    network = getattr(whole, "vision_model", whole).float().eval()
    if "pixel_values" not in inspect.signature(network.forward).parameters:
        raise ValueError("it takes no images")
    network.has_trained_pooler = not loading["missing_keys"]
    network.has_cls_token = any("cls_token" in key for key, _ in network.named_parameters())
    return network
