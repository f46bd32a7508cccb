"""The store of a single node: a state folder."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from streamcl.errors import BadFile, brief
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.records import Erase, KeepSnapshots, SaveCheckpoint, SaveSnapshot, Write
from streamcl.service.recovery import ReplayFailed, read_folder, restore
from streamcl.service.store import Receipt
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, save_state
from streamcl.storage.model_folder import ModelFolder
from streamcl.storage.state_folder import model_path, model_paths

log = logging.getLogger(__name__)


class FolderStore:
    def __init__(self, root: Path, sync: bool) -> None:
        self._root = root
        self._sync = sync
        self._folders: dict[str, ModelFolder] = {}

    def recover(self) -> Iterator[tuple[str, ModelEntry | BadFile]]:
        """Damage that cannot be made good raises BadFile."""
        log.info("recovering %s", self._root)
        for path in model_paths(self._root):
            folder = ModelFolder(path)
            stored = read_folder(folder, self._root)
            if stored.position == 0 and not stored.records:
                log.warning("model %s: nothing of it was ever stored whole", brief(stored.name))
                folder.erase()
                continue
            self._folders[stored.name] = folder
            try:
                yield stored.name, restore(folder, stored)
            except ReplayFailed as error:
                yield stored.name, error

    def write_group(self, group: Mapping[str, Sequence[Write]]) -> list[Receipt]:
        return [self._write(name, writes) for name, writes in group.items()]

    def load(self, name: str) -> ModelEntry:
        folder = self._folder(name)
        if not folder.path.exists():
            folder.begin(name)
        try:
            folder.rewind()
        except FileNotFoundError as error:
            raise BadFile(f"{error.filename} is missing; restore it from a backup") from None
        return restore(folder, read_folder(folder, self._root))

    def try_writing(self, name: str) -> None:
        self._folder(name).try_writing()

    def read_snapshot(self, name: str, number: int) -> tuple[bytes, str]:
        path = self._folder(name).snapshot_path(number)
        try:
            return path.read_bytes(), str(path)
        except OSError as error:
            raise BadFile(f"{path} cannot be read ({error.strerror}); choose another") from None

    def _folder(self, name: str) -> ModelFolder:
        if name not in self._folders:
            self._folders[name] = ModelFolder(model_path(self._root, name))
        return self._folders[name]

    def _write(self, name: str, writes: Sequence[Write]) -> Receipt:
        """Records that follow one another share one write and one sync."""
        receipt = Receipt()
        records: list[bytes] = []
        try:
            for done, write in enumerate(writes, start=1):
                folder = self._folder(name)
                folder.begin(name)
                if not isinstance(write, bytes):
                    self._write_file(name, folder, write, receipt)
                else:
                    records.append(write)
                    if done < len(writes) and isinstance(writes[done], bytes):
                        continue
                    folder.append(records, self._sync)
                    records = []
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
                folder.rotate_log(name, position)
                try:
                    folder.save_checkpoint(position, state, keep_previous)
                    receipt.checkpointed = True
                except Exception as error:
                    receipt.checkpoint_error = error
                    if required:
                        raise
