"""Shard storage: a write-ahead log and an object store in JetStream, as the service's `Store`."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from time import time
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, structs

from streamcl.errors import BadFile, brief
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.records import Erase, KeepSnapshots, SaveCheckpoint, SaveSnapshot, Write
from streamcl.service.core.replay import replay
from streamcl.service.store import Receipt, as_refusal
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, Tree, pack_state, unpack_state
from streamcl.storage.model_folder import CHECKPOINT_FORM, CHECKPOINT_VERSION
from streamcl_adapters.jetstream.manifest import (
    Erased,
    Item,
    Manifest,
    ModelManifest,
    ModelObjects,
    ObjectRef,
    Records,
    decode_commit,
    encode_commit,
)
from streamcl_adapters.jetstream.objects import Objects
from streamcl_adapters.jetstream.retry import PermanentError, Retrier
from streamcl_adapters.jetstream.wal import WriteAheadLog

T = TypeVar("T")

_UPLOADS_AT_ONCE = 8


class Archive(Struct):
    """A checkpoint or a snapshot, packed. `number` is its position or its snapshot number."""

    content: bytes
    number: int
    is_checkpoint: bool
    is_required: bool = True
    outcome: ObjectRef | PermanentError | None = None


PackedWrite = bytes | Archive | KeepSnapshots | Erase


class ShardStorage:
    """Each group of writes becomes one commit of the log.

    Coroutines run on the event loop. The other methods are for the dispatcher's threads, which
    block while the loop does the I/O. `on_divergence` is called if memory and the log may have
    diverged, and the shard is then lost.
    """

    def __init__(
        self, retrier: Retrier, shard: int, on_divergence: Callable[[Exception], None]
    ) -> None:
        self.manifest = Manifest()
        self.objects = Objects(retrier, shard)
        self._failed: set[str] = set()
        """Models that were set aside."""
        self._wal = WriteAheadLog(retrier, shard)
        self._on_divergence = on_divergence
        self._loop = asyncio.get_running_loop()
        self._writing = asyncio.Lock()
        self._uploading = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        self._needs_compaction = True

    async def take_over(self) -> None:
        for seq, commit in await self._wal.take_over():
            try:
                self.manifest.apply(seq, decode_commit(commit))
            except msgspec.DecodeError as error:
                raise BadFile(f"message {seq} of {self._wal.stream} is damaged ({error})") from None

    async def commit(self, group: Mapping[str, Sequence[PackedWrite]]) -> list[Receipt]:
        async with self._writing:
            archives = [w for writes in group.values() for w in writes if isinstance(w, Archive)]
            if archives:
                await asyncio.gather(*map(self._upload, archives))
            commit: list[Item] = []
            receipts = [_add_items(self.manifest.of(name), group[name], commit) for name in group]
            if commit:
                await self._append(commit)
            if archives or any(type(item) is not Records for item in commit):
                self._needs_compaction = True
            return receipts

    async def compact(self, with_objects: bool = True) -> None:
        """Remove the messages and objects that no model needs any more.

        The append comes between looking and removing. That it succeeds proves that this worker
        owned the shard when it looked, so nothing that it removes can be a successor's.
        """
        if not self._needs_compaction:
            return
        async with self._writing:
            orphans = await self.objects.orphans(self.manifest.refs()) if with_objects else set()
            start, commit = self.manifest.plan_trim(self._wal.last_seq + 1, self._failed)
            await self._append(commit)
            self._needs_compaction = False
        await self._wal.trim(start)
        await self.objects.remove(orphans)

    def recover(self) -> Iterator[tuple[str, ModelEntry | BadFile]]:
        for name in list(self.manifest.by_model):
            try:
                yield name, self.load(name)
            except BadFile as error:
                yield name, error

    def write_group(self, group: Mapping[str, Sequence[Write]]) -> list[Receipt]:
        try:
            packed = {name: [*map(_pack, writes)] for name, writes in group.items()}
            return self._wait(self.commit(packed))
        except Exception as error:
            return [Receipt(error=error) for _ in group]

    def load(self, name: str) -> ModelEntry:
        held = self._wait(self._copy_of(name))
        try:
            ref = held.objects.checkpoint
            return _rebuilt(held, None if ref is None else self._read_checkpoint(ref))
        except BadFile:
            self._failed.add(name)
            raise

    def try_writing(self, name: str) -> None:
        self._wait(self._probe())

    def read_snapshot(self, name: str, number: int) -> tuple[bytes, str]:
        ref = self._wait(self._copy_of(name)).objects.snapshots.get(number)
        if ref is None:
            raise BadFile(f"that snapshot of {brief(name)} is not stored; choose another")
        try:
            return self._wait(self.objects.get(ref)), f"the object {ref.name}"
        except OSError as error:
            raise as_refusal(error) from None

    def _read_checkpoint(self, ref: ObjectRef) -> Tree:
        content, origin = self._wait(self.objects.get(ref)), f"the object {ref.name}"
        return unpack_state(content, CHECKPOINT_FORM, CHECKPOINT_VERSION, origin)[1]

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _copy_of(self, model: str) -> ModelManifest:
        """A copy that another thread may read."""
        held = self.manifest.of(model)
        return structs.replace(held, tail=list(held.tail))

    async def _probe(self) -> None:
        async with self._writing:
            await self._append([])

    async def _upload(self, archive: Archive) -> None:
        stem = f"{'checkpoint' if archive.is_checkpoint else 'snapshot'}-{archive.number}"
        async with self._uploading:
            try:
                archive.outcome = await self.objects.put(stem, archive.content)
            except PermanentError as error:
                archive.outcome = error

    async def _append(self, commit: list[Item]) -> None:
        try:
            self.manifest.apply(await self._wal.append(encode_commit(commit)), commit)
        except PermanentError:
            raise
        except Exception as error:
            self._on_divergence(error)
            raise


def _add_items(held: ModelManifest, writes: Sequence[PackedWrite], commit: list[Item]) -> Receipt:
    """Add one model's writes to a commit, up to the first required one that failed."""
    receipt, objects, position, name = Receipt(), held.objects, held.end, held.objects.model
    run: Records | None = None
    for write in writes:
        before = objects
        match write:
            case bytes():
                if run is None:
                    commit.append(run := Records(name, position, []))
                run.records.append(write)
                position += 1
            case Erase():
                commit.append(Erased(name))
                before = objects = ModelObjects(name)
                position, run = 0, None
            case KeepSnapshots(numbers):
                kept = {n: ref for n, ref in objects.snapshots.items() if n in numbers}
                objects = structs.replace(objects, snapshots=kept)
            case Archive(outcome=ObjectRef() as ref, is_checkpoint=True):
                objects = ModelObjects(name, write.number, ref, time(), objects.snapshots)
                receipt.checkpointed = True
            case Archive(outcome=ObjectRef() as ref):
                snapshots = objects.snapshots | {write.number: ref}
                objects = structs.replace(objects, snapshots=snapshots)
            case Archive(outcome=PermanentError() as error):
                receipt.checkpoint_error = error if write.is_checkpoint else None
                if write.is_required:
                    receipt.error = error
                    break
        if objects is not before:
            commit.append(objects)
            run = None
        receipt.stored += 1
    return receipt


def _pack(write: Write) -> PackedWrite:
    if isinstance(write, SaveSnapshot):
        return Archive(pack_state(MODEL_FORM, MODEL_VERSION, write.state), write.number, False)
    if isinstance(write, SaveCheckpoint):
        content = pack_state(CHECKPOINT_FORM, CHECKPOINT_VERSION, write.state)
        return Archive(content, write.position, True, write.required)
    return write


def _rebuilt(held: ModelManifest, checkpoint: Tree | None) -> ModelEntry:
    objects, records = held.objects, held.records()
    if objects.position + len(records) != held.end:
        raise BadFile("its shard's log lacks some of its records; restore that from a backup")
    try:
        return replay(objects.model, checkpoint, objects.position, records, objects.checkpoint_time)
    except Exception as error:
        raise BadFile(
            f"it could not be rebuilt ({type(error).__name__}: {error}); fix the cause, and "
            "restart the worker"
        ) from error
