import numpy as np
import pytest

from streamcl.errors import BadFile
from streamcl.storage.archive import load_state, pack_state, save_state, unpack_state

STATE = {
    "layers": [{"mu": np.arange(6, dtype=np.float32).reshape(2, 3).T}, {"mu": np.zeros((0, 4))}],
    "scalar": np.array(3, np.uint64),
    "labels": ["é\n", True, 2**63 - 1, 0.1, None],
}


def test_a_state_comes_back_as_it_was_and_numpy_can_open_the_file(tmp_path):
    save_state(tmp_path / "m.npz", "example", 2, STATE)
    version, state = load_state(tmp_path / "m.npz", "example", newest=3)
    assert version == 2
    np.testing.assert_equal(state, STATE)
    assert state["scalar"].shape == ()
    assert state["layers"][0]["mu"].flags.writeable
    assert pack_state("example", 2, state) == (tmp_path / "m.npz").read_bytes()
    with np.load(tmp_path / "m.npz", allow_pickle=False) as members:
        np.testing.assert_array_equal(members["0"], STATE["layers"][0]["mu"], strict=True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_every_flipped_bit_is_named_or_harmless():
    packed = pack_state("example", 1, STATE)
    for offset in range(len(packed)):
        damaged = bytearray(packed)
        damaged[offset] ^= 1 << offset % 8
        try:
            _, state = unpack_state(bytes(damaged), "example", 1, "m.npz")
        except BadFile:
            continue
        assert pack_state("example", 1, state) == packed


def test_every_truncation_is_named():
    packed = pack_state("example", 1, STATE)
    for size in range(len(packed)):
        with pytest.raises(BadFile, match=r"m\.npz is damaged"):
            unpack_state(packed[:size], "example", 1, "m.npz")


@pytest.mark.parametrize(
    ("form", "version", "message"), [("other", 1, "not a example"), ("example", 2, "upgrade")]
)
def test_another_form_or_a_later_version_is_refused(form, version, message):
    with pytest.raises(BadFile, match=message):
        unpack_state(pack_state(form, version, {}), "example", 1, "m.npz")


def test_pickles_are_neither_written_nor_read(tmp_path):
    objects = np.array([{}], dtype=object)
    with pytest.raises(ValueError, match="allow_pickle"):
        pack_state("example", 1, {"a": objects})
    np.savez(tmp_path / "m.npz", manifest=objects)
    with pytest.raises(BadFile, match="not an array of numbers"):
        load_state(tmp_path / "m.npz", "example", 1)


def test_a_failed_save_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"m\.npz"):
        save_state(tmp_path / "absent" / "m.npz", "example", 1, {})
