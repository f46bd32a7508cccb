"""Who owns a shard: a key in the key-value store, which changes only by compare-and-set.

The key's revision is the owner's epoch. The owner keeps its lease by its beats, which need no
leader, so that an election in JetStream moves no shard.
"""

from collections.abc import Callable

from nats.js.kv import KeyValue

from streamcl_adapters.jetstream.asking import Asker
from streamcl_adapters.jetstream.layout import read, swap


class Lease:
    def __init__(self, asker: Asker, leases: KeyValue, shard: int, worker: str) -> None:
        self._asker = asker
        self._leases = leases
        self._key = f"shard.{shard}"
        self._worker = worker

    async def claim(self, has_lapsed: Callable[[str], bool]) -> int | None:
        """The new epoch, or None while another worker's lease runs."""
        while True:
            holder, revision = await self._read()
            if holder not in ("", self._worker) and not has_lapsed(holder):
                return None
            if epoch := await self._swap(self._worker, revision):
                return epoch

    async def is_held(self, epoch: int) -> bool:
        return await self._read() == (self._worker, epoch)

    async def release(self) -> None:
        """Give it up, if it is still ours."""
        holder, revision = await self._read()
        if holder == self._worker:
            await self._swap("", revision)

    async def _read(self) -> tuple[str, int]:
        holder, revision = await read(self._asker, self._leases, self._key)
        return holder.decode(errors="replace"), revision

    async def _swap(self, holder: str, revision: int) -> int | None:
        return await swap(self._asker, self._leases, self._key, holder.encode(), revision)
