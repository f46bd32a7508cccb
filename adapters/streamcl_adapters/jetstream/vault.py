"""All that one shard keeps in JetStream. A group of writes becomes one record of the journal."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from time import time

import msgspec
from msgspec import Struct, structs

from streamcl.errors import BadFile
from streamcl.service.core.writes import Erase, KeepSnapshots
from streamcl.service.store import Receipt
from streamcl_adapters.jetstream.asking import Asker, Refusal
from streamcl_adapters.jetstream.holdings import (
    Entries,
    Erased,
    Files,
    Holding,
    Holdings,
    Item,
    decode_record,
    encode_record,
)
from streamcl_adapters.jetstream.journal import Journal
from streamcl_adapters.jetstream.objects import Blob, Objects

_UPLOADS_AT_ONCE = 8


class Archive(Struct):
    """A checkpoint or a snapshot, packed. `number` is the one's position or the other's number."""

    content: bytes
    number: int
    is_checkpoint: bool
    is_required: bool = True
    outcome: Blob | Refusal | None = None


Deposit = bytes | Archive | KeepSnapshots | Erase


class Vault:
    """`on_doubt` is called if memory and the journal may have parted. The shard is then lost."""

    def __init__(self, asker: Asker, shard: int, on_doubt: Callable[[Exception], None]) -> None:
        self.holdings = Holdings()
        self.objects = Objects(asker, shard)
        self.stuck: set[str] = set()
        """Models that were set aside."""
        self._journal = Journal(asker, shard)
        self._on_doubt = on_doubt
        self._writing = asyncio.Lock()
        self._uploading = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        self._is_untidy = True

    async def take_over(self) -> None:
        for seq, record in await self._journal.take_over():
            try:
                self.holdings.apply(seq, decode_record(record))
            except msgspec.DecodeError as error:
                raise BadFile(
                    f"message {seq} of {self._journal.stream} is damaged ({error})"
                ) from None

    async def holding(self, model: str) -> Holding:
        """A copy that another thread may read."""
        held = self.holdings.of(model)
        return structs.replace(held, tail=list(held.tail))

    async def commit(self, group: Mapping[str, Sequence[Deposit]]) -> list[Receipt]:
        async with self._writing:
            archives = [d for each in group.values() for d in each if isinstance(d, Archive)]
            if archives:
                await asyncio.gather(*map(self._upload, archives))
            record: list[Item] = []
            receipts = [_itemise(self.holdings.of(name), group[name], record) for name in group]
            if record:
                await self._append(record)
            self._is_untidy |= bool(archives) or any(type(item) is not Entries for item in record)
            return receipts

    async def try_writing(self) -> None:
        async with self._writing:
            await self._append([])

    async def tidy(self, with_objects: bool = True) -> None:
        """Remove the messages and objects that no model needs any more.

        The append comes between looking and removing. That it succeeds proves that this worker
        owned the shard when it looked, so nothing that it removes can be a successor's.
        """
        if not self._is_untidy:
            return
        async with self._writing:
            strays = await self.objects.strays(self.holdings.blobs()) if with_objects else set()
            start, record = self.holdings.plan_trim(self._journal.last_seq + 1, self.stuck)
            await self._append(record)
            self._is_untidy = False
        await self._journal.trim(start)
        await self.objects.remove(strays)

    async def _upload(self, archive: Archive) -> None:
        stem = f"{'checkpoint' if archive.is_checkpoint else 'snapshot'}-{archive.number}"
        async with self._uploading:
            try:
                archive.outcome = await self.objects.put(stem, archive.content)
            except Refusal as error:
                archive.outcome = error

    async def _append(self, record: list[Item]) -> None:
        try:
            self.holdings.apply(await self._journal.append(encode_record(record)), record)
        except Refusal:
            raise
        except Exception as error:
            self._on_doubt(error)
            raise


def _itemise(held: Holding, deposits: Sequence[Deposit], record: list[Item]) -> Receipt:
    """Add one model's deposits to a record, up to the first that cannot be done without."""
    receipt, files, position, name = Receipt(), held.files, held.end, held.files.model
    run: Entries | None = None
    for deposit in deposits:
        before = files
        match deposit:
            case bytes():
                if run is None:
                    record.append(run := Entries(name, position, []))
                run.entries.append(deposit)
                position += 1
            case Erase():
                record.append(Erased(name))
                before = files = Files(name)
                position, run = 0, None
            case KeepSnapshots(numbers):
                kept = {n: blob for n, blob in files.snapshots.items() if n in numbers}
                files = structs.replace(files, snapshots=kept)
            case Archive(outcome=Blob() as blob, is_checkpoint=True):
                files = Files(name, deposit.number, blob, time(), files.snapshots)
                receipt.checkpointed = True
            case Archive(outcome=Blob() as blob):
                files = structs.replace(files, snapshots=files.snapshots | {deposit.number: blob})
            case Archive(outcome=Refusal() as error):
                receipt.checkpoint_error = error if deposit.is_checkpoint else None
                if deposit.is_required:
                    receipt.error = error
                    break
        if files is not before:
            record.append(files)
            run = None
        receipt.stored += 1
    return receipt
