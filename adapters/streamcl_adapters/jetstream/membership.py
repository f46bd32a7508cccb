"""Who owns which shard: heartbeats, failure detection, shard assignment and leases."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from streamcl_adapters.jetstream.layout import LEASE_KEY, FleetLayout, LeaseBucket
from streamcl_adapters.jetstream.retry import Full

HEARTBEAT_S = 0.25
_SUSPECT_S = 4 * HEARTBEAT_S


class Heartbeat(Struct):
    """Each worker broadcasts one every `HEARTBEAT_S`."""

    layout: FleetLayout = field(name="layout")
    worker: str = field(name="worker")
    lease_s: float = field(name="lease_s")
    epochs: dict[int, int] = field(name="epochs")
    """By shard, for all that it owns or is claiming: 0 until the lease is won."""
    serving: set[int] = field(name="serving")
    is_leaving: bool = field(name="is_leaving")
    has_store: bool = field(name="has_store", default=True)
    """False while NATS lacks a stream of the fleet's."""


encode_heartbeat = msgspec.msgpack.Encoder().encode
decode_heartbeat = msgspec.msgpack.Decoder(Heartbeat).decode


class Owner(NamedTuple):
    worker: str
    epoch: int


class Membership:
    """A failure detector: the live workers and the shards' owners, as heartbeats show them.

    Times are by the receiver's own clock, so no two machines' clocks are ever compared.
    """

    def __init__(self) -> None:
        self.heartbeats: dict[str, Heartbeat] = {}
        """The latest of each worker whose lease has not expired."""
        self.epochs: dict[int, int] = {}
        """The highest that each shard has had in any heartbeat."""
        self._seen_at: dict[str, float] = {}
        self._owners: dict[int, Owner] = {}

    def record(self, heartbeat: Heartbeat, now: float) -> None:
        self.heartbeats[heartbeat.worker], self._seen_at[heartbeat.worker] = heartbeat, now
        for shard, epoch in heartbeat.epochs.items():
            if epoch >= self.epochs.get(shard, 1):
                self.epochs[shard], self._owners[shard] = epoch, Owner(heartbeat.worker, epoch)

    def expire(self, now: float) -> list[Heartbeat]:
        """Forget the workers that have been silent for their whole lease, and return them."""
        expired = [h for h in self.heartbeats.values() if now - self._seen_at[h.worker] > h.lease_s]
        for heartbeat in expired:
            del self.heartbeats[heartbeat.worker], self._seen_at[heartbeat.worker]
        return expired

    def owner(self, shard: int) -> Owner | None:
        """Who serves the shard. One whose successor is known never counts again."""
        owner = self._owners.get(shard)
        heartbeat = None if owner is None else self.heartbeats.get(owner.worker)
        if owner is None or heartbeat is None or shard not in heartbeat.serving:
            return None
        return owner if heartbeat.epochs.get(shard) == owner.epoch else None

    def is_suspect(self, worker: str, now: float) -> bool:
        """Whether it has missed several heartbeats, though its lease still runs."""
        return now - self._seen_at[worker] > _SUSPECT_S


def assign_shards(shards: int, held: Mapping[str, Collection[int]]) -> dict[str, set[int]]:
    """What each worker should hold: even shares, reached by moving as few shards as can be.

    >>> assign_shards(5, {"a": {0, 1, 2, 3, 4}, "b": set()})
    {'a': {0, 1, 2}, 'b': {3, 4}}
    """
    workers = sorted(held, key=lambda worker: (-len(held[worker]), worker))
    quotas = {w: len(range(place, shards, len(workers))) for place, w in enumerate(workers)}
    free = set(range(shards))
    shares = {}
    for worker in workers:
        shares[worker] = set(sorted(free.intersection(held[worker]))[: quotas[worker]])
        free -= shares[worker]
    for worker in sorted(workers):
        more = sorted(free)[: quotas[worker] - len(shares[worker])]
        shares[worker].update(more)
        free.difference_update(more)
    return shares


class Lease:
    """A shard's key in the key-value store, which names its owner and changes by compare-and-set.

    The key's revision is the owner's epoch. Heartbeats keep the lease alive. They need no leader,
    so an election in JetStream moves no shard. A full store takes no claim, so the epoch then stays
    as it is, and only the log's fencing keeps two owners apart.
    """

    def __init__(self, leases: LeaseBucket, shard: int, worker: str) -> None:
        self._leases = leases
        self._key = LEASE_KEY.format(shard=shard)
        self._worker = worker

    async def claim(self, has_expired: Callable[[str], bool]) -> int | None:
        """The new epoch, or None while another worker's lease runs."""
        while True:
            holder, revision = await self._read()
            if holder not in ("", self._worker) and not has_expired(holder):
                return None
            try:
                if epoch := await self._set(self._worker, revision):
                    return epoch
            except Full:
                return max(revision, 1)

    async def is_held(self, epoch: int) -> bool:
        return max((await self._read())[1], 1) == epoch

    async def release(self) -> None:
        """Give it up, if it is still ours."""
        holder, revision = await self._read()
        if holder == self._worker:
            await self._set("", revision)

    async def _read(self) -> tuple[str, int]:
        holder, revision = await self._leases.read(self._key)
        return holder.decode(errors="replace"), revision

    async def _set(self, holder: str, revision: int) -> int | None:
        return await self._leases.compare_and_set(self._key, holder.encode(), revision)
