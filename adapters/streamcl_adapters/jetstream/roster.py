"""Which workers are alive, what they hold, and how they ought to share the shards. No I/O."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from streamcl_adapters.jetstream.layout import Layout

BEAT_S = 0.25
_OVERDUE_S = 4 * BEAT_S


class Beat(Struct):
    """What each worker tells everyone, every `BEAT_S`."""

    layout: Layout
    worker: str
    lease_s: float
    epochs: dict[int, int]
    """By shard, for all that it has in hand: 0 until the lease is won."""
    serving: set[int]
    is_leaving: bool


encode_beat = msgspec.msgpack.Encoder().encode
decode_beat = msgspec.msgpack.Decoder(Beat).decode


class Owner(NamedTuple):
    worker: str
    epoch: int


class Roster:
    """Times are by the listener's own clock, so no two machines' clocks are ever compared."""

    def __init__(self) -> None:
        self.beats: dict[str, Beat] = {}
        """The latest of each worker whose lease has not lapsed."""
        self.epochs: dict[int, int] = {}
        """The highest that each shard was ever heard to have."""
        self._heard_at: dict[str, float] = {}
        self._owners: dict[int, Owner] = {}

    def hear(self, beat: Beat, now: float) -> None:
        self.beats[beat.worker], self._heard_at[beat.worker] = beat, now
        for shard, epoch in beat.epochs.items():
            if epoch >= self.epochs.get(shard, 1):
                self.epochs[shard], self._owners[shard] = epoch, Owner(beat.worker, epoch)

    def expire(self, now: float) -> list[Beat]:
        """Forget the workers that have been silent for their whole lease, and return them."""
        lapsed = [b for b in self.beats.values() if now - self._heard_at[b.worker] > b.lease_s]
        for beat in lapsed:
            del self.beats[beat.worker], self._heard_at[beat.worker]
        return lapsed

    def owner(self, shard: int) -> Owner | None:
        """Who serves the shard. One whose successor is known never counts again."""
        owner = self._owners.get(shard)
        beat = None if owner is None else self.beats.get(owner.worker)
        if owner is None or beat is None or shard not in beat.serving:
            return None
        return owner if beat.epochs.get(shard) == owner.epoch else None

    def is_overdue(self, worker: str, now: float) -> bool:
        return now - self._heard_at[worker] > _OVERDUE_S


def share(shards: int, held: Mapping[str, Collection[int]]) -> dict[str, set[int]]:
    """What each worker should hold: even shares, reached by moving as few shards as can be.

    >>> share(5, {"a": {0, 1, 2, 3, 4}, "b": set()})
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
