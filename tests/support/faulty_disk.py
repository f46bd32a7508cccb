"""Takes the place of `os` under streamcl.storage.disk, to fail its calls or to cut the power."""

import os
import stat
from pathlib import Path

_CHANGING = ("write", "fsync", "ftruncate", "replace")


class FaultyDisk:
    """`before(name)` is called ahead of each write, sync, truncation and rename, and may raise."""

    def __init__(self, before=lambda name: None):
        self.before = before

    def __getattr__(self, name):
        real = getattr(os, name)
        if name not in _CHANGING:
            return real

        def call(*arguments):
            try:
                self.before(name)
            except OSError:
                if name == "write":  # A disk that fills takes what fits.
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                raise
            return real(*arguments)

        return call


class VolatileDisk(FaultyDisk):
    """Also knows what a power cut would leave of the folder `root`."""

    def __init__(self, root: Path):
        super().__init__()
        self._root = root
        self._synced = {}  # By inode: a file's bytes, or a folder's names and their inodes.
        self._pins = {}  # Open descriptors, which keep inode numbers from being reused.

    def fsync(self, descriptor):
        self.before("fsync")
        self._note_synced(descriptor)

    def after_power_cut(self, inode=None):
        """The folder with all that was not synced lost, as nested dicts of bytes."""
        content = self._synced.get(inode or self._root.stat().st_ino)
        if not isinstance(content, dict):
            return content or b"" if inode else {}
        return {
            name: self.after_power_cut(child) if child in self._synced else empty
            for name, (child, empty) in content.items()
        }

    def unpin(self):
        for descriptor in self._pins.values():
            os.close(descriptor)

    def _note_synced(self, descriptor):
        status = os.fstat(descriptor)
        path = next(p for p in self._paths() if os.path.samestat(p.stat(), status))
        self._pin(path)
        if stat.S_ISDIR(status.st_mode):
            self._synced[status.st_ino] = {
                child.name: (self._pin(child), {} if child.is_dir() else b"")
                for child in path.iterdir()
            }
        else:
            self._synced[status.st_ino] = path.read_bytes()

    def _paths(self):
        return [self._root, self._root.parent, *self._root.rglob("*")]

    def _pin(self, path):
        inode = path.stat().st_ino
        if inode not in self._pins:
            self._pins[inode] = os.open(path, os.O_RDONLY)
        return inode


def image_of(folder: Path):
    """The folder as it is, which is what `kill -9` leaves."""
    return {p.name: image_of(p) if p.is_dir() else p.read_bytes() for p in folder.iterdir()}


def unfold(image, folder: Path):
    folder.mkdir()
    for name, content in image.items():
        if isinstance(content, dict):
            unfold(content, folder / name)
        else:
            (folder / name).write_bytes(content)
    return folder
