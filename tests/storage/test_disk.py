"""Saving on systems that are not like Linux."""

import errno
import os
import stat

from streamcl.storage import disk
from tests.support.faulty_disk import FaultyDisk

CONTENT = b"line\nend\x1a"


class Windows(FaultyDisk):
    """It opens no folder, and adds a carriage return to each newline unless told not to."""

    name, O_BINARY = "nt", 2**30

    def open(self, path, flags, mode):
        if path.is_dir():
            raise PermissionError(errno.EACCES, "Permission denied")
        self.is_text = not flags & self.O_BINARY
        return os.open(path, flags & ~self.O_BINARY, mode)

    def write(self, descriptor, data):
        os.write(descriptor, bytes(data).replace(b"\n", b"\r\n") if self.is_text else data)
        return len(data)


class NetworkDrive(FaultyDisk):
    def fsync(self, descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")


def test_a_file_is_replaced_byte_for_byte_where_folders_cannot_be_synced(tmp_path, monkeypatch):
    for system in (Windows(), NetworkDrive()):
        (tmp_path / "model").write_bytes(b"old")
        monkeypatch.setattr(disk, "os", system)
        disk.write_atomically(tmp_path / "model", CONTENT)
        assert [path.read_bytes() for path in tmp_path.iterdir()] == [CONTENT]
