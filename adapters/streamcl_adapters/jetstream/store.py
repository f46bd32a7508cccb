"""The dispatcher's store for one shard. Its threads wait here while the event loop does the I/O."""

import asyncio
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from streamcl.errors import BadFile, brief
from streamcl.service.core.replay import replay
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import finish
from streamcl.service.core.writes import SaveCheckpoint, SaveSnapshot, Write
from streamcl.service.store import Receipt, as_refusal
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, Tree, pack_state, unpack_state
from streamcl.storage.model_folder import CHECKPOINT_FORM, CHECKPOINT_VERSION
from streamcl_adapters.jetstream.holdings import Holding
from streamcl_adapters.jetstream.objects import Blob
from streamcl_adapters.jetstream.vault import Archive, Deposit, Vault

T = TypeVar("T")


class ShardStore:
    def __init__(self, vault: Vault, loop: asyncio.AbstractEventLoop) -> None:
        self._vault = vault
        self._loop = loop

    def recover(self) -> Iterator[tuple[str, Slot | BadFile]]:
        for name in list(self._vault.holdings.by_model):
            try:
                yield name, self.load(name)
            except BadFile as error:
                yield name, error

    def write_group(self, group: Mapping[str, Sequence[Write]]) -> list[Receipt]:
        try:
            deposits = {name: [*map(_deposit, writes)] for name, writes in group.items()}
            return self._wait(self._vault.commit(deposits))
        except Exception as error:
            return [Receipt(error=error) for _ in group]

    def load(self, name: str) -> Slot:
        held = self._wait(self._vault.holding(name))
        try:
            blob = held.files.checkpoint
            return _rebuilt(held, None if blob is None else self._read_checkpoint(blob))
        except BadFile:
            self._vault.stuck.add(name)
            raise

    def try_writing(self, name: str) -> None:
        self._wait(self._vault.try_writing())

    def read_snapshot(self, name: str, number: int) -> tuple[bytes, str]:
        blob = self._wait(self._vault.holding(name)).files.snapshots.get(number)
        if blob is None:
            raise BadFile(f"that snapshot of {brief(name)} is not stored; choose another")
        try:
            return self._wait(self._vault.objects.get(blob)), f"the object {blob.name}"
        except OSError as error:
            raise as_refusal(error) from None

    def _read_checkpoint(self, blob: Blob) -> Tree:
        content, origin = self._wait(self._vault.objects.get(blob)), f"the object {blob.name}"
        return unpack_state(content, CHECKPOINT_FORM, CHECKPOINT_VERSION, origin)[1]

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _deposit(write: Write) -> Deposit:
    if isinstance(write, SaveSnapshot):
        return Archive(pack_state(MODEL_FORM, MODEL_VERSION, write.state), write.number, False)
    if isinstance(write, SaveCheckpoint):
        content = pack_state(CHECKPOINT_FORM, CHECKPOINT_VERSION, write.state)
        return Archive(content, write.position, True, write.required)
    return write


def _rebuilt(held: Holding, checkpoint: Tree | None) -> Slot:
    files, entries = held.files, held.entries()
    if files.position + len(entries) != held.end:
        raise BadFile("its shard's journal lacks some of its entries; restore that from a backup")
    try:
        slot = replay(files.model, checkpoint, files.position, entries)
        slot.checkpoint_time, slot.is_report_stale = files.checkpoint_time, True
        finish(slot.refresh_report())
    except Exception as error:
        raise BadFile(
            f"it could not be rebuilt ({type(error).__name__}: {error}); mend the cause, and "
            "restart the worker"
        ) from error
    return slot
