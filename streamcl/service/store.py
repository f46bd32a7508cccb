"""Carries out the core's writes in the state folder."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from streamcl.errors import BadFile
from streamcl.service.core.writes import Erase, KeepSnapshots, SaveCheckpoint, SaveSnapshot, Write
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, save_state
from streamcl.storage.model_folder import ModelFolder
from streamcl.storage.state_folder import model_path
from streamcl.wire.refusals import Refused


class Receipt(Struct):
    """How one model's writes went."""

    stored: int = 0
    """How many of them, from the first, are durable."""
    error: Exception | None = None
    """Why the rest are not. The model in memory is then ahead of its files."""
    checkpointed: bool = False
    checkpoint_error: Exception | None = None


class Store:
    def __init__(self, root: Path, sync: bool) -> None:
        self.root = root
        self._sync = sync
        self._folders: dict[str, ModelFolder] = {}

    def folder(self, name: str) -> ModelFolder:
        if name not in self._folders:
            self._folders[name] = ModelFolder(model_path(self.root, name))
        return self._folders[name]

    def adopt(self, name: str, folder: ModelFolder) -> None:
        self._folders[name] = folder

    def read_snapshot(self, name: str, number: int) -> tuple[bytes, str]:
        path = self.folder(name).snapshot_path(number)
        try:
            return path.read_bytes(), str(path)
        except OSError as error:
            raise BadFile(f"{path} cannot be read ({error.strerror}); choose another") from None

    def write(self, name: str, writes: Sequence[Write]) -> Receipt:
        """Entries that follow one another share one write and one sync."""
        receipt = Receipt()
        entries: list[bytes] = []
        try:
            for done, write in enumerate(writes, start=1):
                folder = self.folder(name)
                folder.begin(name)
                if not isinstance(write, bytes):
                    self._write_file(name, folder, write, receipt)
                else:
                    entries.append(write)
                    if done < len(writes) and isinstance(writes[done], bytes):
                        continue
                    folder.append(entries, self._sync)
                    entries = []
                receipt.stored = done
        except Exception as error:
            receipt.error = error
        return receipt

    def _write_file(self, name: str, folder: ModelFolder, write: Write, receipt: Receipt) -> None:
        match write:
            case SaveSnapshot(number, state):
                save_state(folder.snapshot_path(number), MODEL_FORM, MODEL_VERSION, state)
            case KeepSnapshots(numbers):
                folder.keep_snapshots(numbers)
            case Erase():
                folder.erase()
                del self._folders[name]
            case SaveCheckpoint(position, state, keep_previous, required):
                folder.turn_journal(name, position)
                try:
                    folder.save_checkpoint(position, state, keep_previous)
                    receipt.checkpointed = True
                except Exception as error:
                    receipt.checkpoint_error = error
                    if required:
                        raise


def as_refusal(error: Exception) -> Refused:
    """What to tell a client whose change could not be stored."""
    number = error.errno if isinstance(error, OSError) else None
    cause = os.strerror(number) if number else type(error).__name__
    if number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Refused(f"the service's disk is full ({cause}); free some, then resend", "disk_full")
    return Refused(f"the service cannot write its state ({cause}); resend later", "storage_failed")
