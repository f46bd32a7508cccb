import pytest
import zmq

from streamcl.errors import BadFile
from streamcl.wire.keys import PUBLIC, SECRET, read_key, write_pair


def test_a_pair_matches_and_its_secret_is_private(tmp_path):
    public = write_pair(tmp_path / "robot.7")
    assert zmq.curve_public(read_key(tmp_path / "robot.7.key", SECRET)).decode() == public
    assert read_key(tmp_path / "robot.7.pub", PUBLIC).decode() == public
    assert (tmp_path / "robot.7.key").stat().st_mode & 0o077 == 0


def test_a_key_is_neither_overwritten_nor_taken_for_the_other_kind(tmp_path):
    write_pair(tmp_path / "a")
    with pytest.raises(FileExistsError, match="choose another name"):
        write_pair(tmp_path / "a")
    with pytest.raises(BadFile, match="not a secret key"):
        read_key(tmp_path / "a.pub", SECRET)
