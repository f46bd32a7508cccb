"""Every write, sync and rename that streamcl makes, so that the tests can break each of them.

The files hold raw samples, so their owner alone may read them, whatever the umask.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

UNFINISHED = ".tmp"
"""The suffix of whatever a crash may leave half made. Nothing reads such a file."""


def write_atomically(path: Path, content: bytes) -> None:
    """Give `path` this content durably. After a crash it holds the old content or the new."""
    draft = path.with_name(f".{os.urandom(8).hex()}{UNFINISHED}")
    try:
        with _opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            _write_all(descriptor, content)
            os.fsync(descriptor)
        rename(draft, path)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):  # Name the caller's file, not the draft.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def make_private_folder(folder: Path) -> None:
    """Make a folder that only its owner may enter. One that exists is closed to others too."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with suppress(OSError):  # FAT has no modes, and a volume may belong to another user.
        folder.chmod(0o700)


def link(existing: Path, new: Path) -> bool:
    """Give a file a second name, durably once its folder is synced. Returns whether it could."""
    try:
        os.link(existing, new)
    except OSError:  # It is not there, or the file system has no links.
        return False
    return True


def append(path: Path, content: bytes, *, sync: bool) -> None:
    """Add to the end of a file that exists. If this raises, any part may have been written."""
    with _opened(path, os.O_WRONLY | os.O_APPEND) as descriptor:
        _write_all(descriptor, content)
        if sync:
            os.fsync(descriptor)


def truncate(path: Path, size_bytes: int) -> None:
    """Cut a file to this size, durably."""
    with _opened(path, os.O_WRONLY) as descriptor:
        os.ftruncate(descriptor, size_bytes)
        os.fsync(descriptor)


def rename(old: Path, new: Path) -> None:
    """Rename within one folder, durably."""
    os.replace(old, new)
    sync_folder(new.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable, where the system has a way to."""
    if os.name == "nt":  # Windows cannot open a folder.
        return
    with _opened(folder, os.O_RDONLY) as descriptor:
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # As on some network drives.
                raise


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
