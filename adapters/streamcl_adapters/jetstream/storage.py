"""Shard storage: a write-ahead log and an object store in JetStream, as the service's `Store`."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import time
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, structs

from streamcl.errors import BadFile, brief
from streamcl.migrations import FORMAT
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.records import (
    Erase,
    KeepSnapshots,
    SaveCheckpoint,
    SaveSnapshot,
    Sync,
    Write,
)
from streamcl.service.core.replay import replay
from streamcl.service.store import Receipt, as_refusal
from streamcl.storage.archive import Versioned, unpack_state
from streamcl.storage.model_folder import StoredModel
from streamcl.storage.parts import CHECKPOINT_FORM, pack_checkpoint, pack_snapshot, whole_snapshot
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
    fall_back,
)
from streamcl_adapters.jetstream.objects import Listing, Objects
from streamcl_adapters.jetstream.retention import RetentionPolicy
from streamcl_adapters.jetstream.retry import Full, PermanentError, Retrier
from streamcl_adapters.jetstream.wal import Fenced, WriteAheadLog

T = TypeVar("T")

log = logging.getLogger(__name__)


class Archive(Struct):
    """A checkpoint or a snapshot, packed. `number` is its position or its snapshot number."""

    content: bytes
    number: int
    is_checkpoint: bool
    is_required: bool = True
    keeps_previous: bool = True
    parts: dict[str, bytes] = {}
    outcome: ObjectRef | PermanentError | None = None


PackedWrite = bytes | Archive | KeepSnapshots | Erase | Sync


class ShardStorage:
    """Each group of writes becomes one commit of the log.

    Coroutines run on the event loop. The other methods are for the dispatcher's threads, which
    block while the loop does the I/O. `on_divergence` is called if memory and the log may have
    diverged, and the shard is then lost.
    """

    def __init__(
        self,
        retrier: Retrier,
        shard: int,
        sync_interval_s: float,
        on_divergence: Callable[[Exception], None],
    ) -> None:
        self.manifest = Manifest()
        self.objects = Objects(retrier, shard)
        self._failed: set[str] = set()
        """Models that were set aside."""
        self._wal = WriteAheadLog(retrier, shard)
        self._on_divergence = on_divergence
        self._loop = asyncio.get_running_loop()
        self._writing = asyncio.Lock()
        self._retention = RetentionPolicy(sync_interval_s)
        self._unlogged: list[Item] = []
        """In the manifest already. They lead the next commit."""
        self._needs_compaction = True

    async def take_over(self) -> None:
        for seq, commit in self._decoded(await self._wal.take_over()):
            self.manifest.apply(seq, commit)
        listing = await self.objects.listing()
        if names := await self._without_checkpoint(listing):
            await self._fall_back(names, listing)

    async def commit(self, group: Mapping[str, Sequence[PackedWrite]]) -> list[Receipt]:
        async with self._writing:
            archives = [(n, w) for n in group for w in group[n] if isinstance(w, Archive)]
            if archives:
                if not self._wal.is_fenced:  # Else an earlier owner might take them for orphans.
                    await self._append([])
                await asyncio.gather(*(self._upload(*each) for each in archives))
            commit: list[Item] = []
            receipts = [_add_items(self.manifest.of(name), group[name], commit) for name in group]
            if commit:
                await self._append(commit)
            if archives or any(type(item) is not Records for item in commit):
                self._needs_compaction = True
            return receipts

    async def supersede(self) -> None:
        """State again what old messages say, so that a successor need not read them."""
        if self._needs_compaction:
            start, commit = self.manifest.plan_trim(self._wal.last_seq + 1, self._failed)
            await self._append(commit, start)
            self._retention.note_start(start)
            self._needs_compaction = False

    async def compact(self) -> None:
        """Remove the messages and objects that no model needs any more, even from a full store.

        Between looking and removing, it checks that the log has no other writer. So this worker
        owned the shard when it looked, and nothing that it removes can be a successor's.
        """
        if not (self._needs_compaction or self._retention.is_due()):
            return
        async with self._writing:
            listing = await self.objects.listing()
            if names := await self._without_checkpoint(listing):
                raise Fenced(f"{self.objects.bucket} has lost the checkpoint of {brief(names[0])}")
            try:
                await (self.supersede() if self._needs_compaction else self._append([]))
                start = self._retention.take_start()
            except Full:
                await self._wal.check_owned()
                has_fallen_back = any(isinstance(item, Records) for item in self._unlogged)
                start = 0 if has_fallen_back else self.manifest.first_needed(self._wal.last_seq + 1)
            orphans: set[str] = set()
            if (kept := self._retention.checkpoints()) is not None:
                orphans = await self.objects.orphans([*kept, *self.manifest.refs()], listing)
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

    def discard(self, name: str) -> None:
        self._wait(self._discard(name))

    def read_snapshot(self, name: str, number: int) -> tuple[bytes, str]:
        ref = self._wait(self._copy_of(name)).objects.snapshots.get(number)
        if ref is None:
            raise BadFile(f"that snapshot of {brief(name)} is not stored; choose another")
        try:
            origin, read_part = f"the object {ref.name}", partial(self._read_part, ref)
            return whole_snapshot(self._wait(self.objects.get(ref)), origin, read_part), origin
        except OSError as error:
            raise as_refusal(error) from None

    def _read_checkpoint(self, ref: ObjectRef) -> Versioned:
        content, origin = self._wait(self.objects.get(ref)), f"the object {ref.name}"
        return unpack_state(content, CHECKPOINT_FORM, FORMAT, origin, partial(self._read_part, ref))

    def _read_part(self, archive: ObjectRef, digest: str) -> bytes:
        part = self._wait(self.objects.index(archive)).get(digest)
        if part is None:
            raise BadFile(f"{self.objects.bucket} lacks the index of {archive.name}")
        return self._wait(self.objects.get(part))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _copy_of(self, model: str) -> ModelManifest:
        """A copy that another thread may read."""
        held = self.manifest.of(model)
        return structs.replace(held, tail=list(held.tail))

    async def _probe(self) -> None:
        async with self._writing:
            await self._append([])

    async def _discard(self, name: str) -> None:
        async with self._writing:
            self._log_later([Erased(name)])
            self._failed.discard(name)
            self._retention.forget(name)
        try:
            await self.compact()
        except Fenced as error:
            self._on_divergence(error)
            raise

    async def _without_checkpoint(self, listing: Listing) -> list[str]:
        """The models whose checkpoints are lost, but for those that are set aside."""
        return [
            name
            for name, ref in self.manifest.checkpoints().items()
            if name not in self._failed and await self.objects.is_lost(ref, listing)
        ]

    async def _fall_back(self, names: list[str], listing: Listing) -> None:
        commits = self._decoded(await self._wal.read(with_superseded=True))
        stated = (i for _, commit in commits for i in commit if isinstance(i, ModelObjects))
        checkpoints = {i.checkpoint for i in stated if i.checkpoint and i.model in names}
        lost = {ref for ref in checkpoints if await self.objects.is_lost(ref, listing)}
        for name in names:
            if items := fall_back(self.manifest.of(name), commits, lost):
                log.warning(
                    "model %s: its checkpoint is lost; using the log before it", brief(name)
                )
                self._log_later(items)
            else:
                self._failed.add(name)
        with suppress(Full):
            await self._append([])

    def _decoded(self, commits: list[tuple[int, bytes]]) -> list[tuple[int, list[Item]]]:
        decoded = []
        for seq, commit in commits:
            try:
                decoded.append((seq, decode_commit(commit)))
            except msgspec.DecodeError as error:
                raise BadFile(f"message {seq} of {self._wal.stream} is damaged ({error})") from None
        return decoded

    async def _upload(self, name: str, archive: Archive) -> None:
        stem = f"{'checkpoint' if archive.is_checkpoint else 'snapshot'}-{archive.number}"
        earlier = self.manifest.of(name).objects.checkpoint
        try:
            ref = await self.objects.put_archive(stem, archive.content, archive.parts, earlier)
        except PermanentError as error:
            self._note_refusal(error)
            archive.outcome = error
            return
        archive.outcome = ref
        if not archive.keeps_previous:
            self._retention.forget(name)
        elif archive.is_checkpoint and earlier is not None:
            self._retention.note_superseded(name, earlier)

    def _log_later(self, items: list[Item]) -> None:
        self.manifest.apply(self._wal.last_seq + 1, items)
        self._unlogged += items
        self._needs_compaction = True

    def _note_refusal(self, error: PermanentError) -> None:
        if isinstance(error, Full):
            self._retention.note_full()
            self._needs_compaction = True

    async def _append(self, commit: list[Item], start: int = 0) -> None:
        commit = self._unlogged + commit
        try:
            self.manifest.apply(await self._wal.append(encode_commit(commit), start), commit)
            self._unlogged = []
        except PermanentError as error:
            self._note_refusal(error)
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
    parts: dict[str, bytes] = {}

    def gather(digest: str, content: bytes) -> str:
        parts[digest] = content
        return digest

    if isinstance(write, SaveSnapshot):
        return Archive(pack_snapshot(write.state, gather), write.number, False, parts=parts)
    if isinstance(write, SaveCheckpoint):
        content = pack_checkpoint(write.state, gather)
        return Archive(content, write.position, True, write.required, write.keep_previous, parts)
    return write


def _rebuilt(held: ModelManifest, checkpoint: Versioned | None) -> ModelEntry:
    objects, records = held.objects, held.records()
    if objects.position + len(records) != held.end:
        raise BadFile("its shard's log lacks some of its records; restore that from a backup")
    stored = StoredModel(
        objects.model, checkpoint, objects.checkpoint_time, objects.position, records
    )
    return replay(stored, "fix the cause, and restart the worker")
