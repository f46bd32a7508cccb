"""The store of a single node: a state folder."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from streamcl.errors import BadFile, brief
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.records import (
    Erase,
    KeepSnapshots,
    SaveCheckpoint,
    SaveSnapshot,
    Sync,
    Write,
)
from streamcl.service.core.replay import ReplayFailed
from streamcl.service.recovery import read_folder, restore
from streamcl.service.store import Receipt
from streamcl.storage.model_folder import ModelFolder
from streamcl.storage.state_folder import model_path, model_paths, upgrade

_LOG_WRITES = (bytes, Sync)
_WRITERS = 8  # Syncs that overlap share one commit of the file system's journal.

log = logging.getLogger(__name__)


class FolderStore:
    """The `Store` that keeps each model in a folder of its own."""

    def __init__(self, root: Path, sync: bool) -> None:
        self._root = root
        self._sync = sync
        self._folders: dict[str, ModelFolder] = {}
        self._writers = ThreadPoolExecutor(_WRITERS, "write")

    def recover(self) -> Iterator[tuple[str, ModelEntry | BadFile]]:
        """Rebuild each stored model in turn. Damage that cannot be made good raises BadFile."""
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
        upgrade(self._root)

    def write_group(self, group: Mapping[str, Sequence[Write]]) -> list[Receipt]:
        for_each = self._writers.map if len(group) > 1 else map
        return [*for_each(self._write, group, group.values())]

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
        return self._folder(name).read_snapshot(number)

    def discard(self, name: str) -> None:
        if (folder := self._folder(name)).path.exists():
            folder.erase()
        del self._folders[name]

    def _folder(self, name: str) -> ModelFolder:
        if name not in self._folders:
            self._folders[name] = ModelFolder(model_path(self._root, name))
        return self._folders[name]

    def _begun(self, name: str) -> ModelFolder:
        folder = self._folder(name)
        folder.begin(name)
        return folder

    def _write(self, name: str, writes: Sequence[Write]) -> Receipt:
        """Carry out one model's writes. Consecutive records share one write and one sync."""
        receipt = Receipt()
        try:
            for is_log, group in groupby(writes, lambda write: type(write) in _LOG_WRITES):
                run = [*group]
                if is_log:
                    folder = self._begun(name)
                    records = [write for write in run if type(write) is bytes]
                    is_awaited = len(records) < len(run) or receipt.stored + len(run) < len(writes)
                    folder.append(records, self._sync and is_awaited)
                    receipt.stored += len(run)
                    continue
                for write in run:
                    self._write_file(name, self._begun(name), write, receipt)
                    receipt.stored += 1
        except Exception as error:
            receipt.error = error
        return receipt

    def _write_file(self, name: str, folder: ModelFolder, write: Write, receipt: Receipt) -> None:
        match write:
            case SaveSnapshot(number, state):
                folder.save_snapshot(number, state)
            case KeepSnapshots(numbers):
                folder.keep_snapshots(numbers)
            case Erase():
                self.discard(name)
            case SaveCheckpoint(position, state, keep_previous, required):
                folder.rotate_log(name, position)
                try:
                    folder.save_checkpoint(position, state, keep_previous)
                    receipt.checkpointed = True
                except Exception as error:
                    receipt.checkpoint_error = error
                    if required:
                        raise
