"""The fleet's metrics. A worker shows its shards' dispatchers as one service."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from time import monotonic
from typing import Any

from msgspec import Struct, structs
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from streamcl.monitor.metrics import family
from streamcl.monitor.view import Latency, ServiceView
from streamcl_adapters.jetstream.connection import Connection
from streamcl_adapters.jetstream.shard import Shard


class WorkerMetrics(Collector):
    """The monitor's threads read what the event loop changes, so they copy before they iterate."""

    def __init__(self) -> None:
        self.connection: Connection | None = None
        """The monitor answers from the start, before there is one."""
        self.shards: dict[int, Shard] = {}
        self.shard_count = 0
        self.has_joined, self.has_store = False, True
        self._past = ServiceView()
        self._released = 0

    def keep_totals(self, view: ServiceView) -> None:
        """Of a shard that has gone, since a counter that fell would read as a restart."""
        names = (n for n in view.__struct_fields__ if n.endswith("_total") or n == "latency")
        self._past = _sum(self._past, ServiceView(**{n: getattr(view, n) for n in names}))
        self._released += 1

    def view(self) -> ServiceView:
        views = (shard.view() for shard in self._serving().values())
        whole: ServiceView = reduce(_sum, views, self._past)
        return structs.replace(
            whole, ready=self.has_joined and self._is_connected() and self.has_store
        )

    def collect(self) -> Iterator[Metric]:
        serving, now = self._serving(), monotonic()
        waits = {number: shard.unanswered() for number, shard in serving.items()}
        owned = by_shard({number: number in serving for number in range(self.shard_count)})
        yield family("shard_owned", "1 for each shard that this worker serves.", owned)
        lags = by_shard({number: len(times) for number, times in waits.items()})
        yield family("shard_lag_requests", "Requests that wait to be applied or stored.", lags)
        ages = by_shard({number: now - min(times, default=now) for number, times in waits.items()})
        yield family("shard_lag_seconds", "How long the oldest of those requests has waited.", ages)
        tails = by_shard({number: shard.replay_bytes for number, shard in serving.items()})
        yield family("shard_replay_bytes", "The log that a successor would have to replay.", tails)
        yield family("shards_released_total", "Shards handed over or lost.", [({}, self._released)])
        yield from nats_families(self._is_connected(), self.has_store)

    def _serving(self) -> dict[int, Shard]:
        return {n: shard for n, shard in dict(self.shards).items() if shard.is_serving}

    def _is_connected(self) -> bool:
        return self.connection is not None and self.connection.client.is_connected


def by_shard(values: Mapping[int, float]) -> list[tuple[dict[str, str], float]]:
    return [({"shard": str(number)}, value) for number, value in sorted(values.items())]


def nats_families(is_connected: bool, has_store: bool) -> Iterator[Metric]:
    yield family("nats_connected", "1 while connected to NATS.", [({}, is_connected)])
    yield family("nats_store_present", "0 while NATS lacks the fleet's streams.", [({}, has_store)])


def _sum(one: Any, other: Any) -> Any:
    """Counts add up, flags are or-ed, and lists are joined."""
    if isinstance(one, Latency):
        counts = [a + b for a, b in zip(one.counts, other.counts, strict=True)]
        return Latency(counts=counts, total_s=one.total_s + other.total_s)
    if isinstance(one, Struct):
        names = one.__struct_fields__
        return type(one)(**{name: _sum(getattr(one, name), getattr(other, name)) for name in names})
    if isinstance(one, Mapping):
        return {**one, **other} | {key: _sum(one[key], other[key]) for key in one.keys() & other}
    if isinstance(one, str):
        return other
    if isinstance(one, Sequence):
        return [*one, *other]
    return one or other if isinstance(one, bool) else one + other
