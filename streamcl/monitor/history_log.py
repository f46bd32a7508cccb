"""The dashboard's history on disk: an append-only log for each model, compacted when it is long.

A log has the write-ahead log's framing. Its first record is a `_Header`, and each other is an
`Entry`, in MessagePack. Appends are not synced, and no failure here stops the service.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from streamcl.errors import BadFile
from streamcl.monitor.view import Mark
from streamcl.storage import disk
from streamcl.storage.archive import check_form
from streamcl.storage.state_folder import model_path
from streamcl.storage.wal import as_record, read_records

FORM, VERSION = "streamcl-history", 1
RECORDS_MAX = 1500  # A longer log is rewritten with only what the history still holds.

log = logging.getLogger(__name__)


class Point(Struct, frozen=True, gc=False, array_like=True, tag="point"):
    """A model at one moment. It is stored in this order, so add a field only at the end."""

    time: float
    samples: int = 0
    predictions: int = 0
    readings: int = 0
    recent: float | None = None
    baseline: float | None = None
    retained: float | None = None
    anomaly: float | None = None
    periods: bytes = b""
    """Packed, since as objects they would outweigh a small model."""
    trouble: float = 0.0
    """Higher for a worse moment of the same model."""


Entry = Point | Mark


class _StoredMark(Struct, array_like=True, tag="mark"):
    mark: Mark


class _Header(Struct):
    form: str
    version: int
    model: str


_decode = msgspec.msgpack.Decoder(Point | _StoredMark).decode


class HistoryLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lengths: dict[str, int] = {}  # In records, of the logs that end in a whole one.
        self._is_failing = False

    def read(self) -> Iterator[tuple[str, list[Entry]]]:
        """Each model's name and entries. A log that cannot be read is deleted."""
        if self._folder.is_dir():
            disk.make_private_folder(self._folder)
        for path in self._folder.glob(f".*{disk.UNFINISHED}"):
            _delete(path)
        for path in self._folder.glob("*.log"):
            try:
                yield self._read(path)
            except (OSError, ValueError, msgspec.DecodeError, BadFile) as error:
                log.warning("the dashboard's history in %s is lost: %s", path, error)
                _delete(path)

    def append(self, name: str, entries: list[Entry], whole: Callable[[], list[Entry]]) -> None:
        """Add entries to a model's log. `whole` gives all that is worth keeping, with these."""
        length = self._lengths.pop(name, RECORDS_MAX) + len(entries)
        try:
            if length <= RECORDS_MAX:
                disk.append(self._path(name), _encoded(entries), sync=False)
            else:
                length = self._rewrite(name, whole())
        except OSError as error:
            if not self._is_failing:
                log.warning("the dashboard's history cannot be written: %s", error)
            self._is_failing = True
        else:
            self._lengths[name], self._is_failing = length, False

    def erase(self, name: str) -> None:
        self._lengths.pop(name, None)
        _delete(self._path(name))

    def _read(self, path: Path) -> tuple[str, list[Entry]]:
        content = path.read_bytes()
        (first, *payloads), size_bytes = read_records(content, str(path))
        header = msgspec.msgpack.decode(first, type=_Header)
        check_form(header.form, header.version, FORM, VERSION, str(path))
        stored = map(_decode, payloads)
        entries = [each if isinstance(each, Point) else each.mark for each in stored]
        if size_bytes == len(content):
            self._lengths[header.model] = len(entries)
        return header.model, entries

    def _rewrite(self, name: str, entries: list[Entry]) -> int:
        header = as_record(msgspec.msgpack.encode(_Header(FORM, VERSION, name)))
        disk.make_private_folder(self._folder)
        disk.write_atomically(self._path(name), header + _encoded(entries))
        return len(entries)

    def _path(self, name: str) -> Path:
        return self._folder / f"{model_path(self._folder, name).name}.log"


def _encoded(entries: list[Entry]) -> bytes:
    stored = (each if isinstance(each, Point) else _StoredMark(each) for each in entries)
    return b"".join(as_record(msgspec.msgpack.encode(each)) for each in stored)


def _delete(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
