"""Saved models, whole and damaged."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.harness.streams import states
from streamcl import BadInput, Classifier, load
from streamcl.migrations import FORMAT
from streamcl.storage.archive import MODEL_FORM, load_state, save_state
from tests.support.estimators import digest


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    xs, ys = states(300)
    model = Classifier(hidden=[4], memory=32, knots=0, probe_share=0.2)
    model.learn_many([{"a": x[0], "gear": "low" if x[1] > 1 else "high"} for x in xs], ys)
    model.save(path := tmp_path_factory.mktemp("files") / "model.npz")
    return path


def test_the_file_is_a_plain_npz_under_the_name_given(path, tmp_path):
    with np.load(path, allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)
    load(path).save(str(tmp_path / "no suffix"))
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [path.read_bytes()]


def test_a_name_that_promises_another_format_is_refused(path, tmp_path):
    with pytest.raises(BadInput, match="names the format ONNX"):
        load(path).save(tmp_path / "m.onnx")
    assert not any(tmp_path.iterdir())


@settings(max_examples=30)
@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), cut=st.booleans())
def test_damage_is_refused_or_harmless(path, place, bit, cut):
    content, damaged = bytearray(path.read_bytes()), path.with_name("damaged.npz")
    at = int(place * len(content))
    content[at] ^= 1 << bit
    damaged.write_bytes(content[:at] if cut else content)
    try:
        outcome = digest(load(damaged))
    except BadInput as refusal:
        outcome = str(refusal)
    assert outcome == digest(load(path)) or "damaged.npz" in outcome


def test_other_files_are_refused(path, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(load(path)))
    np.savez(tmp_path / "arrays.npz", weights=np.ones(3))
    save_state(tmp_path / "later", MODEL_FORM, FORMAT + 1, {})
    save_state(tmp_path / "hollow", MODEL_FORM, FORMAT, {})
    causes = {"pickle": "not a", "arrays.npz": "not a", "later": "upgrade", "hollow": "cannot be"}
    for name, cause in causes.items():
        with pytest.raises(BadInput, match=f"{name}.*{cause}"):
            load(tmp_path / name)


def test_a_missing_file_or_folder_is_named(path, tmp_path):
    for call in (load, load(path).save, load(path).to_onnx):
        with pytest.raises(FileNotFoundError, match=r"nowhere/model\.npz"):
            call(tmp_path / "nowhere" / "model.npz")


@pytest.mark.parametrize(
    "change",
    [
        lambda period: period.update(task=5),
        lambda period: period.update(end=period["start"]),
        lambda period: period.update(start="soon"),
        lambda period: period.update(ys=period["ys"] + 9),
        lambda period: period.update(ys=period["ys"][1:]),
        lambda period: period.update(xs=period["xs"] + 1e6),
        lambda period: period.update(xs=period["xs"][:, 0]),
        lambda period: period.update(xs=np.hstack([period["xs"]] * 2)),
        lambda period: period.update(reference=period["reference"][1:]),
        lambda period: period.update({k: period[k][:0] for k in ("xs", "ys", "reference")}),
    ],
)
def test_probes_that_do_not_fit_the_model_are_refused(path, change, tmp_path):
    _, state = load_state(path, MODEL_FORM, FORMAT)
    change(state["probes"]["periods"][0])
    save_state(tmp_path / "edited", MODEL_FORM, FORMAT, state)
    with pytest.raises(BadInput, match=r"edited.*cannot be used"):
        load(tmp_path / "edited")


def test_an_array_of_the_wrong_shape_is_refused(path, tmp_path):
    _, state = load_state(path, MODEL_FORM, FORMAT)
    arrays = state["learner"]["arrays"]
    for name, array in list(arrays.items())[::3]:
        state["learner"]["arrays"] = arrays | {name: array[None]}
        save_state(tmp_path / "edited", MODEL_FORM, FORMAT, state)
        with pytest.raises(BadInput, match="cannot be used"):
            load(tmp_path / "edited")
