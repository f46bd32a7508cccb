"""A model with an encoder, in the library and in the service. Few processes load transformers."""

import base64
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image

from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import fingerprint
from streamcl import BadInput, Classifier, Regressor, load
from streamcl.vision.encoder import load_encoder
from tests.support.estimators import digest, one_by_one
from tests.support.images import as_file, frames, make_encoder

XS, YS = frames(30)
NEW_XS, NEW_YS = frames(6, seed=1, shape=(60, 50))


@pytest.fixture(scope="module")
def camera(encoder):
    model = Classifier(encoder=Path(encoder))
    model.learn_many(XS, YS)
    return model


def test_it_learns_from_images_of_any_size_and_form(camera, encoder):
    assert camera.predict_many(NEW_XS).tolist() == NEW_YS
    assert camera.assess_one(as_file(NEW_XS[1], "JPEG")).y == "green"
    assert digest(one_by_one(Classifier(encoder=encoder), map(as_file, XS), YS)) == digest(camera)
    redness = Regressor(encoder=encoder)
    redness.learn_many([*XS] * 3, np.tile(XS[..., 0].mean(axis=(1, 2)), 3))
    assert redness.predict_one(NEW_XS[0]) == pytest.approx(200, abs=25)


def test_a_bad_image_is_named_and_changes_nothing(camera):
    before = digest(camera)
    with pytest.raises(BadInput, match="row 1: x is a damaged PNG"):
        camera.learn_many([XS[0], as_file(XS[1])[:99]], YS[:2])
    with pytest.raises(BadInput, match="one image's; put it in a list"):
        camera.predict_many(XS[0])
    assert digest(camera) == before


def test_a_saved_model_needs_its_own_weights_wherever_they_are(camera, encoder, tmp_path):
    camera.save(path := tmp_path / "camera.npz")
    moved = load(path, encoder=shutil.copytree(encoder, tmp_path / "moved"))
    assert moved.predict_proba_one(XS[0]) == camera.predict_proba_one(XS[0])
    other = load(path, encoder=make_encoder(tmp_path / "other", seed=1))
    assert other.report().samples == 30
    with pytest.raises(BadInput, match="taught with other weights"):
        other.predict_one(XS[0])


def test_pickled_weights_and_remote_code_are_never_loaded(encoder, tmp_path):
    folder = Path(shutil.copytree(encoder, tmp_path / "pickled"))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(BadInput, match="no safetensors weights"):
        load_encoder(str(folder))
    folder = Path(make_encoder(tmp_path / "coded", seed=2))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = '{"AutoConfig": "own.Config", "AutoModel": "own.Model"}'
    (folder / "config.json").write_text(f'{{"model_type": "own", "auto_map": {classes}}}')
    with pytest.raises(BadInput, match="custom code"):
        load_encoder(str(folder))
    assert not (tmp_path / "ran").exists()
    with pytest.raises(BadInput, match="no such folder"):
        Classifier(encoder=str(tmp_path / "absent"))


def test_the_service_uses_only_its_listed_encoders_and_logs_embeddings(camera, encoder, tmp_path):
    with Rig(tmp_path, encoders=[encoder], defaults={}) as rig:
        assert encoder[-20:] in rig.refused("bad_option", "create", options={"encoder": "/other"})
        rig.ok("create", options={"encoder": encoder})
        texts = [base64.b64encode(as_file(x)).decode() for x in XS]
        rig.ok("learn", xs=texts[:-1], ys=YS[:-1])
        assert rig.ask(msgspec.msgpack.encode({"op": "learn", "x": as_file(XS[-1]), "y": YS[-1]}))
        assert rig.fingerprint() == fingerprint(camera._model)
        assert rig.ok("predict", x=texts[1], id=1)["y"] == rig.ok("observe", x=texts[1])["y"]
        rig.ok("label", id=1, y="green")
        numbered = {"producer": "eye", "y": "red", "seq": 1}
        assert "base64" in rig.refused("bad_sample", "learn", x="frame.png", **numbered)
        rig.ok("learn", x=texts[0], **numbered | {"seq": 2})
        assert rig.refused("bad_sample", "predict", xs=[texts[0], "AAAA"]).startswith("row 1: ")
        before = rig.fingerprint()
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"\x89PNG" not in stored
    assert texts[0].encode() not in stored
    with Rig(tmp_path) as rig:
        assert rig.fingerprint() == before
        assert "not one of the service's" in rig.refused("bad_option", "predict", x=texts[0])


def test_a_client_sends_every_form_of_image(camera, encoder, camera_service, tmp_path):
    (tmp_path / "frame.png").write_bytes(as_file(NEW_XS[2]))
    forms = [NEW_XS[2], as_file(NEW_XS[2]), Image.fromarray(NEW_XS[2]), tmp_path / "frame.png"]
    expected = camera.assess_one(NEW_XS[2])
    with camera_service.client() as client:
        client.create(options={"encoder": encoder})
        client.learn_many(XS, YS)
        assert [client.predict(form, detail=True) for form in forms] == [expected] * 4
        assert client.predict_many(forms, detail=True) == [expected] * 4


def test_the_walk_through_runs(encoder, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "cameras.md").read_text()
    monkeypatch.chdir(tmp_path)
    for number, (x, y) in enumerate(zip(XS, YS, strict=True)):
        Path("toys", y).mkdir(parents=True, exist_ok=True)
        Path("toys", y, f"{number}.jpg").write_bytes(as_file(x, "JPEG"))
    Path("now.jpg").write_bytes(as_file(NEW_XS[1], "JPEG"))
    code, names = "".join(block.split("```")[0] for block in page.split("```python")[1:]), {}
    exec(code.replace("facebook/dinov2-small", encoder), names)
    assert names["answer"].y == "green"
