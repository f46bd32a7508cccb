import pytest

from streamcl.errors import BadFile
from streamcl.storage.model_folder import ModelFolder
from streamcl.storage.state_folder import model_path, model_paths, owning


def test_one_owner_at_a_time(tmp_path):
    with owning(tmp_path), pytest.raises(OSError, match="in use"), owning(tmp_path):
        pass
    with owning(tmp_path):
        assert model_paths(tmp_path) == []


def test_no_name_escapes_or_shares_a_folder(tmp_path):
    names = ["..", "../../x", "/etc/x", "a/b", "a_b", "A_B", "\0", ".", "é" * 128, "-rf"]
    with owning(tmp_path):
        for name in names:
            ModelFolder(model_path(tmp_path, name)).begin(name)
    assert sorted(ModelFolder(path).read().name for path in model_paths(tmp_path)) == sorted(names)
    assert {path.name for path in tmp_path.iterdir()} == {"format", "lock", "models"}


@pytest.mark.parametrize(
    ("line", "message"), [("streamcl-state 4\n", "upgrade"), ("streamcl-st", "damaged")]
)
def test_a_format_that_is_not_known_is_refused(tmp_path, line, message):
    (tmp_path / "format").write_text(line)
    with pytest.raises(BadFile, match=message), owning(tmp_path):
        pass


def test_only_two_checkpoints_and_their_segments_are_kept(tmp_path):
    folder = ModelFolder(tmp_path / "model")
    folder.begin("arm")
    for position in range(1, 6):
        folder.append([b"entry %d" % position], sync=True)
        folder.rotate_log("arm", position)
        folder.save_checkpoint(position, {"at": position}, keep_previous=True)
    folder.append([b"latest"], sync=True)
    assert sorted(path.stem.replace("0", "") for path in folder.path.iterdir()) == [
        *("checkpoint-4", "checkpoint-5", "journal-4", "journal-5")
    ]
    stored = ModelFolder(folder.path).read()
    assert (stored.checkpoint, stored.records) == ((3, {"at": 5}), [b"latest"])
