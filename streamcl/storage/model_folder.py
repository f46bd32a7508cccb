"""One model's files. A position counts the write-ahead log's records since the model began.

    checkpoint-P.npz   the whole state at position P; the newest two are kept
    journal-P.log      a segment of the log: a header, then the records from position P on
    snapshot-N.npz     a saved model to roll back to
    part-S-HASH        an array that checkpoints, or snapshots, refer to

S is the part's set. Snapshots have one, and checkpoints take turns with two more, so that no one
damaged file spoils both checkpoints. Snapshots share theirs with one of those, by hard links.

A segment is made before its checkpoint and removed after it, so a missing one is damage.
"""

import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamcl.errors import BadFile
from streamcl.migrations import FORMAT
from streamcl.storage import disk
from streamcl.storage.archive import (
    Tree,
    Versioned,
    check_form,
    deflated,
    load_state,
    part_names,
    read_beside,
)
from streamcl.storage.parts import CHECKPOINT_FORM, pack_checkpoint, pack_snapshot, whole_snapshot
from streamcl.storage.wal import as_record, read_records

LOG_FORM = "streamcl-journal"

_SUFFIXES = {"checkpoint": "npz", "journal": "log", "snapshot": "npz"}
_PART_SETS = {"checkpoint": "ab", "snapshot": "s"}
_LINKED_SETS = {"a": "s", "s": "a"}
_TRIAL_BYTES = 2**18  # The room that must be free before learning resumes.


class _Header(msgspec.Struct):
    """The first record of a segment. The names are stored."""

    form: str
    version: int
    model: str
    position: int


class StoredModel(NamedTuple):
    """A model as its files have it: a checkpoint, unless it is too young, and what followed."""

    name: str
    checkpoint: Versioned | None
    checkpoint_time: float | None
    position: int
    records: list[bytes]
    warnings: Sequence[str] = ()


class ModelFolder:
    """One model's folder. Only one thread at a time may write through it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._segment: Path | None = None
        self._segment_bytes = 0  # How much of it is known to be written.
        self._synced_bytes = 0
        self._damaged: list[Path] = []

    def read(self) -> StoredModel:
        """Read the newest state that is whole, or raise BadFile. This writes nothing."""
        warnings: list[str] = []
        self._damaged = []
        positions = self._numbers("checkpoint")
        checkpoint, time, start = None, None, 0
        for position in reversed(positions):
            path = self._file("checkpoint", position)
            try:
                checkpoint = load_state(path, CHECKPOINT_FORM, FORMAT)
            except BadFile as error:
                warnings.append(str(error))
                self._damaged.append(path)
            else:
                time, start = path.stat().st_mtime, position
                break
        try:
            name, records = self._read_log(start, max(positions, default=0), warnings)
        except BadFile as error:
            raise BadFile("; ".join([*warnings, str(error)])) from None
        return StoredModel(name, checkpoint, time, start, records, warnings)

    def tidy(self) -> None:
        """Clear away what a crash left, and make durable what `read` has just read."""
        self.rewind()
        for path in self._damaged:
            path.replace(self.path / "damaged-checkpoint")
        self._damaged = []
        for path in self.path.glob(f".*{disk.UNFINISHED}"):
            path.unlink()
        self._remove_unused_parts("checkpoint")
        disk.sync_folder(self.path)
        disk.sync_folder(self.path.parent)

    def begin(self, name: str) -> None:
        """Make the folder, unless it is there. It appears whole or not at all."""
        if self._segment is None:
            draft = self._draft()
            shutil.rmtree(draft, ignore_errors=True)
            disk.make_private_folder(draft)
            header = _header(name, 0)
            disk.write_atomically(draft / self._file("journal", 0).name, header)
            disk.rename(draft, self.path)
            self._append_to(self._file("journal", 0), len(header))

    def append(self, records: list[bytes], sync: bool) -> None:
        """Add records to the log: all of them or, as far as the disk allows, none."""
        assert self._segment is not None
        content = b"".join(map(as_record, records))
        try:
            disk.append(self._segment, content, sync=sync)
        except OSError:
            if sync:  # A sync that fails may have lost all since the last one.
                self._segment_bytes = self._synced_bytes
            with suppress(OSError):  # Whoever repairs this folder rewinds again.
                self.rewind()
            raise
        self._segment_bytes += len(content)
        if sync:
            self._synced_bytes = self._segment_bytes

    def rewind(self) -> None:
        """Cut the log back to what is known to be written, and sync it."""
        if self._segment is not None:
            disk.truncate(self._segment, self._segment_bytes)
            self._synced_bytes = self._segment_bytes

    def try_writing(self) -> None:
        """Raise OSError unless there is room to go on. A crash may leave zeros: a torn end."""
        assert self._segment is not None
        try:
            disk.append(self._segment, bytes(_TRIAL_BYTES), sync=True)
        finally:
            self.rewind()

    def rotate_log(self, name: str, position: int) -> None:
        """Close the log's segment and begin the next, ready for a checkpoint at `position`."""
        path = self._file("journal", position)
        if path != self._segment:
            self.rewind()
            header = _header(name, position)
            disk.write_atomically(path, header)
            self._append_to(path, len(header))

    def save_checkpoint(self, position: int, state: Tree, keep_previous: bool) -> None:
        """Write a checkpoint, and only then remove what it makes unnecessary."""
        earlier = [number for number in self._numbers("checkpoint") if number < position]
        in_use = self._parts_of("checkpoint", earlier[-1]) if earlier else set()
        part_set = "b" if any(name.startswith("part-a-") for name in in_use) else "a"
        try:
            content = pack_checkpoint(state, partial(self._write_part, part_set))
            disk.write_atomically(self._file("checkpoint", position), content)
            oldest = max(earlier, default=0) if keep_previous else position
            for kind in ("checkpoint", "journal"):
                for number in self._numbers(kind):
                    if number < oldest:
                        self._file(kind, number).unlink()
        finally:
            self._remove_unused_parts("checkpoint")

    def save_snapshot(self, number: int, state: Tree) -> None:
        content = pack_snapshot(state, partial(self._write_part, "s"))
        disk.write_atomically(self._file("snapshot", number), content)

    def read_snapshot(self, number: int) -> tuple[bytes, str]:
        """A whole saved model and, for messages, its origin."""
        path = self._file("snapshot", number)
        try:
            return read_saved_model(path), str(path)
        except OSError as error:
            raise BadFile(f"{path} cannot be read ({error.strerror}); choose another") from None

    def keep_snapshots(self, numbers: Collection[int]) -> None:
        """Remove every other snapshot."""
        for number in self._numbers("snapshot"):
            if number not in numbers:
                self._file("snapshot", number).unlink()
        self._remove_unused_parts("snapshot")

    def erase(self) -> None:
        """Remove the folder. It disappears whole or not at all."""
        draft = self._draft()
        shutil.rmtree(draft, ignore_errors=True)
        self._segment = None
        disk.rename(self.path, draft)
        shutil.rmtree(draft)

    def _read_log(self, start: int, reach: int, warnings: list[str]) -> tuple[str, list[bytes]]:
        positions = [number for number in self._numbers("journal") if number >= start]
        for needed in (start, reach):
            if needed not in positions:
                raise BadFile(f"{self._file('journal', needed)} is missing")
        records: list[bytes] = []
        for position, following in zip(positions, [*positions[1:], None], strict=True):
            path = self._file("journal", position)
            content = path.read_bytes()
            segment, size = read_records(content, str(path))
            name = _read_header(segment, position, path)
            records += segment[1:]
            if following not in (None, start + len(records)):
                raise BadFile(f"{path} is cut short, or the journal file after it is missing")
        if size < len(content):
            warnings.append(f"{path} ends in {len(content) - size:,} bytes of a torn write")
        self._append_to(path, size)
        return name, records

    def _append_to(self, segment: Path, size_bytes: int) -> None:
        self._segment, self._segment_bytes, self._synced_bytes = segment, size_bytes, size_bytes

    def _write_part(self, part_set: str, digest: str, content: bytes) -> str:
        sets = part_set + _LINKED_SETS.get(part_set, "")
        path, *others = (self.path / f"part-{each}-{digest}" for each in sets)
        if not (path.exists() or any(disk.link(other, path) for other in others)):
            disk.write_atomically(path, deflated(content))
        return path.name

    def _remove_unused_parts(self, kind: str) -> None:
        if parts := {path.name for path in self.path.glob(f"part-[{_PART_SETS[kind]}]-*")}:
            for name in parts.difference(*(self._parts_of(kind, n) for n in self._numbers(kind))):
                (self.path / name).unlink()

    def _parts_of(self, kind: str, number: int) -> set[str]:
        return part_names(self._file(kind, number))

    def _draft(self) -> Path:
        return self.path.with_name(f".{self.path.name}{disk.UNFINISHED}")

    def _file(self, kind: str, number: int) -> Path:
        return self.path / f"{kind}-{number:012}.{_SUFFIXES[kind]}"

    def _numbers(self, kind: str) -> list[int]:
        pattern = re.compile(rf"{kind}-(\d{{12,}})\.{_SUFFIXES[kind]}")
        return sorted(
            int(m[1]) for path in self.path.iterdir() if (m := pattern.fullmatch(path.name))
        )


def read_saved_model(path: Path) -> bytes:
    """The content of a saved model or a snapshot, with any parts that it has beside it."""
    return whole_snapshot(path.read_bytes(), str(path), partial(read_beside, path))


def _header(name: str, position: int) -> bytes:
    return as_record(msgspec.json.encode(_Header(LOG_FORM, FORMAT, name, position)))


def _read_header(records: list[bytes], position: int, path: Path) -> str:
    try:
        header = msgspec.json.decode(records[0], type=_Header)
    except (IndexError, ValueError, msgspec.DecodeError):
        raise BadFile(f"{path} is damaged: it has no header") from None
    check_form(header.form, header.version, LOG_FORM, FORMAT, str(path))
    if header.position != position:
        raise BadFile(f"{path} was renamed: it begins at position {header.position}")
    return header.model
