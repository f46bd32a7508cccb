"""The service's state folder: its format, its one owner, and a folder inside it for each model."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamcl.errors import BadFile
from streamcl.migrations import FORMAT
from streamcl.storage import disk
from streamcl.storage.archive import check_form

FORM = "streamcl-state"
_FORMAT_LINE = re.compile(rb"([a-z-]+) (\d{1,9})\n")
_MODEL_FOLDER = re.compile(r"\w*-[0-9a-f]{32}", re.ASCII)


@contextmanager
def owning(root: Path) -> Iterator[None]:
    """Make the folder if need be, and keep every other process out of it."""
    if root.exists() and not root.is_dir():
        raise NotADirectoryError(f"the state folder {root} is a file; choose another with --state")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(root / "lock", f"the state folder {root}"):
        if not (root / "format").exists() and not _model_paths(root):
            (root / "models").mkdir(exist_ok=True)
            _write_format(root)
            disk.sync_folder(root.resolve().parent)
        _check_format(root)
        disk.make_private_folder(root / "models")  # Not `root`, which may hold the user's files.
        for leftover in (root / "models").glob(f".*{disk.UNFINISHED}"):
            shutil.rmtree(leftover)
        disk.sync_folder(root / "models")
        yield


def upgrade(root: Path) -> None:
    """Mark the folder as this format, before any model is written. Earlier files are still read."""
    if _check_format(root) < FORMAT:
        _write_format(root)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold a lock that the system releases when this process ends, however it ends."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"{what} is in use by another streamcl; stop that one first") from None
        yield
    finally:
        os.close(descriptor)


def model_paths(root: Path) -> list[Path]:
    """The folder of each model, once the format is known to be one that this release reads."""
    _check_format(root)
    return _model_paths(root)


def model_path(root: Path, name: str) -> Path:
    """Where a model is kept. The letters are for people; the hash tells the models apart.

    >>> model_path(Path("state"), "../arm 7").as_posix()
    'state/models/___arm_7-867abe1b9df57b615c7c6fd73d804652'
    """
    letters = re.sub(r"\W", "_", name[:32], flags=re.ASCII)
    return root / "models" / f"{letters}-{hashlib.sha256(name.encode()).hexdigest()[:32]}"


def _model_paths(root: Path) -> list[Path]:
    return sorted(path for path in root.glob("models/*") if _MODEL_FOLDER.fullmatch(path.name))


def _write_format(root: Path) -> None:
    disk.write_atomically(root / "format", f"{FORM} {FORMAT}\n".encode())


def _check_format(root: Path) -> int:
    path = root / "format"
    line = _FORMAT_LINE.fullmatch(path.read_bytes()) if path.is_file() else None
    if line is None:
        raise BadFile(
            f"{path} is missing or damaged; in a state folder it holds the line '{FORM} {FORMAT}'"
        )
    check_form(line[1].decode(), int(line[2]), FORM, FORMAT, str(path))
    if not (root / "models").is_dir():
        raise BadFile(f"{root / 'models'} is missing; restore the state folder from a backup")
    return int(line[2])
