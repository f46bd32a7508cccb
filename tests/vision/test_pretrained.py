"""Each architecture's embedding, against what `transformers` itself computes."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants

from benchmarks.harness.rig import Rig
from streamcl import BadInput
from streamcl.vision.encoder import PretrainedEncoders, load_encoder
from tests.support.images import frames

(IMAGE,), _ = frames(1, shape=(16, 16))
LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
PATCHES = {"image_size": 16, "patch_size": 4, "initializer_range": 0.2}
SWIN = {"embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 2}
RESNET = {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]}


def saved(folder, architecture, config, **processing):
    kind = getattr(transformers, architecture)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = kind(kind.config_class(**config)).eval()
    processor = transformers.ViTImageProcessorPil(size=16, **processing)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network.requires_grad_(False), processor(IMAGE, return_tensors="pt")["pixel_values"]


@pytest.mark.parametrize("processing", [{}, {"do_normalize": False}, {"rescale_factor": 0.02}])
@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        ("ViT", LAYERS | PATCHES),
        ("IJepa", LAYERS | PATCHES),
        ("Swin", SWIN | PATCHES),
        ("ResNet", RESNET),
    ],
)
def test_the_embedding_is_what_the_models_own_classifier_sees(
    tmp_path, architecture, config, processing
):
    network, pixels = saved(tmp_path, f"{architecture}ForImageClassification", config, **processing)
    network.classifier = torch.nn.Flatten()
    expected = network(pixels).logits[0].numpy()
    assert load_encoder(str(tmp_path)).embed(IMAGE) == pytest.approx(expected, abs=1e-5)


def test_what_gives_no_steady_embedding_of_an_image_is_refused(tmp_path):
    saved(tmp_path / "masked", "ViTMAEModel", LAYERS | PATCHES)
    saved(tmp_path / "text", "BertModel", LAYERS | {"vocab_size": 4})
    for name, cause in (("masked", "different embeddings"), ("text", "takes no images")):
        with pytest.raises(BadInput, match=cause):
            load_encoder(str(tmp_path / name))


def test_a_partial_hub_cache_is_completed_or_refused(tmp_path, monkeypatch):
    saved(whole := tmp_path / "whole", "Dinov2Model", LAYERS | PATCHES)
    repository, commit = tmp_path / "hub" / "models--lab--eye", "0" * 40
    snapshot = shutil.copytree(whole, repository / "snapshots" / commit)
    (snapshot / "preprocessor_config.json").unlink()
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(BadInput, match=r"lacks preprocessor_config\.json"):
        load_encoder("lab/eye")

    revisions = []

    def download(name, revision, allow_patterns):
        revisions.append(revision)
        shutil.copy(whole / "preprocessor_config.json", snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert {load_encoder("lab/eye").digest for _ in range(2)} == {load_encoder(str(whole)).digest}
    assert revisions == [commit]


@pytest.mark.parametrize(
    ("mean", "std"), [([0.5] * 3, [0.5] * 3), ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)
def test_a_model_of_format_2_keeps_the_embeddings_that_it_was_taught_with(tmp_path, mean, std):
    network, _ = saved(folder := tmp_path / "swin", "SwinModel", SWIN | PATCHES, do_normalize=False)
    weights = hashlib.sha256((folder / "model.safetensors").read_bytes()).digest()
    statistics = json.dumps({"image_mean": mean, "image_std": std}).encode()
    digest = hashlib.sha256(statistics + weights).hexdigest()
    depth = IMAGE[..., 0].astype(np.uint16) * 20
    for image, levels in ((IMAGE, IMAGE), (depth, np.rint(depth / 257)[..., None])):
        pixels = torch.tensor((levels / 255 - mean) / std).float().permute(2, 0, 1)
        expected = network(pixels[None]).last_hidden_state[0, 0].numpy()
        assert load_encoder(str(folder), digest).embed(image) == pytest.approx(expected, abs=1e-5)
    with Rig(tmp_path / "state", encoders=[str(folder)], defaults={}) as rig:
        rig.ok("create", options={"encoder": "moved", "encoder_digest": digest})
        rig.ok("learn", x=IMAGE.tolist(), y="red")


def test_a_folder_with_no_processor_serves_only_stored_models(tmp_path):
    saved(tmp_path, "ViTModel", LAYERS | PATCHES)
    (tmp_path / "preprocessor_config.json").unlink()
    encoders = PretrainedEncoders(str(tmp_path))
    with pytest.raises(BadInput, match=r"lacks preprocessor_config\.json"):
        encoders.get(None)
    (stored,) = encoders.by_digest
    assert encoders.get(stored).size == 8
