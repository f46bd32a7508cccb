"""Group commit: writes gather while the disk is busy, and replies wait until they are done."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any

import numpy as np
from msgspec import Struct

from streamcl.service.core.records import Erase, SaveCheckpoint, SaveSnapshot, Sync, Write
from streamcl.service.store import Receipt, Store, as_refusal
from streamcl.wire.refusals import Refused

BACKLOG_BYTES_MAX = 64 * 2**20
"""Backpressure: with this much waiting for the disk, no change is run until it has caught up."""
GATHER_S = 0.005
"""How long a write waits for others, while requests keep coming or no reply depends on it."""
GATHER_REPLIES = 128
"""It waits for no more than half of a client's window, so the other half keeps us busy."""
SYNC_S = 5.0
"""How long a record that nobody waits for may go unsynced. Each sync rewrites a page of flash."""
_REPLY_BYTES = 1024
_BATCH_BYTES = 2**15  # Each model in a group costs a sync, however little it has to write.

Waiter = Callable[[Refused | None], None]
"""Called with None once the writes before it are durable, or else with why they are not."""


class _Batch(Struct):
    writes: list[Write] = []
    waiters: list[tuple[int, Waiter]] = []  # Each with the number of writes that it waits for.
    size_bytes: int = 0


class GroupCommit:
    """The queue of writes. The disk's thread calls `wake` when there is something to `collect`."""

    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        self.broken: dict[str, Refused] = {}
        """Models with a failed write. No later one is made until `resume`."""
        self._store = store
        self._wake = wake
        self._gathered: dict[str, _Batch] = {}
        self._gathered_at = 0.0
        self._gathered_replies = 0
        self._sent: dict[str, _Batch] = {}
        self._unsynced: dict[str, float] = {}  # Since when.
        self._receipts: list[Receipt] | None = None
        self._bytes = 0
        self._disk = ThreadPoolExecutor(1, "disk")

    def is_full(self) -> bool:
        return self._bytes >= BACKLOG_BYTES_MAX

    def is_idle(self) -> bool:
        return not self._gathered and not self._sent

    def has_receipts(self) -> bool:
        return self._receipts is not None

    def has_writes(self, name: str) -> bool:
        return name in self._gathered or name in self._sent or name in self._unsynced

    def add(self, name: str, writes: list[Write]) -> None:
        if name not in self.broken:
            records = [write for write in writes if type(write) is bytes]
            size_bytes = sum(map(len, records))
            if len(records) < len(writes):
                files = (each for each in writes if isinstance(each, SaveSnapshot | SaveCheckpoint))
                size_bytes += sum(_array_bytes(file.state) for file in files)
            self._batch(name, size_bytes).writes += writes
            if isinstance(writes[-1], Erase):
                self._unsynced.pop(name, None)
            elif records:
                self._unsynced.setdefault(name, monotonic())

    def sync_overdue(self) -> None:
        for name, since in list(self._unsynced.items()):
            if monotonic() - since >= SYNC_S:
                self._sync(name)

    def await_writes(self, name: str, waiter: Waiter, replies: int = 1) -> None:
        """Call `waiter` when the fate of all that has been added for this model is known."""
        if name in self.broken or not self.has_writes(name):
            waiter(self.broken.get(name))
        else:
            self._sync(name)
            batch = self._batch(name, replies * _REPLY_BYTES)
            batch.waiters.append((len(batch.writes), waiter))
            self._gathered_replies += replies

    def send(self, is_quiet: bool) -> float:
        """Hand what has gathered to the disk if it is time, and return how soon to call again."""
        if self._sent or not self._gathered:
            return math.inf
        left_s = self._gathered_at + GATHER_S - monotonic()
        if left_s > 0 and self._gathered_replies < (1 if is_quiet else GATHER_REPLIES):
            return 0 if self._gathered_replies else left_s
        self._sent, self._gathered = self._gathered, {}
        self._disk.submit(self._write, self._sent)
        return math.inf

    def collect(self) -> Iterator[tuple[str, Receipt]]:
        """Release the waiters of the group that is done, and yield how each model fared."""
        done = zip(self._sent.items(), self._receipts or [], strict=True)
        self._sent, self._receipts = {}, None
        for (name, batch), receipt in done:
            if receipt.error is not None:
                self.broken[name] = as_refusal(receipt.error)
                self._unsynced.pop(name, None)
            yield name, receipt
            self._release(name, batch, receipt.stored)
            if receipt.error is not None and name in self._gathered:
                self._release(name, self._gathered.pop(name), stored=-1)

    def resume(self, name: str) -> None:
        self.broken.pop(name, None)

    def close(self) -> None:
        self._disk.shutdown()

    def _sync(self, name: str) -> None:
        if self._unsynced.pop(name, None) is not None:
            self._batch(name, 0).writes.append(Sync())

    def _batch(self, name: str, more_bytes: int) -> _Batch:
        batch = self._gathered.get(name)
        if batch is None:
            if not self._gathered:
                self._gathered_at, self._gathered_replies = monotonic(), 0
            batch = self._gathered[name] = _Batch()
            more_bytes += _BATCH_BYTES
        batch.size_bytes += more_bytes
        self._bytes += more_bytes
        return batch

    def _write(self, group: dict[str, _Batch]) -> None:
        self._receipts = self._store.write_group(
            {name: each.writes for name, each in group.items()}
        )
        self._wake()

    def _release(self, name: str, batch: _Batch, stored: int) -> None:
        self._bytes -= batch.size_bytes
        for needed, waiter in batch.waiters:
            waiter(None if needed <= stored else self.broken[name])


def _array_bytes(node: Any) -> int:
    if isinstance(node, dict):
        return sum(map(_array_bytes, node.values()))
    if isinstance(node, list) and node and isinstance(node[0], dict | list | np.ndarray):
        return sum(map(_array_bytes, node))
    return node.nbytes if isinstance(node, np.ndarray) else 0
