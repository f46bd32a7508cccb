"""What a worker shows over HTTP: its shards' dispatchers as one service, and the shards themselves.

The monitor's threads read this while the event loop changes it, so they copy before they iterate.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from time import monotonic
from typing import Any

from msgspec import Struct, structs
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from streamcl.monitor.metrics import family
from streamcl.monitor.view import Latency, ServiceView
from streamcl_adapters.jetstream.broker import Broker
from streamcl_adapters.jetstream.shard import Shard


class Views(Collector):
    def __init__(self) -> None:
        self.shards: dict[int, Shard] = {}
        self.shard_count = 0
        self.broker: Broker | None = None
        self.has_joined = False
        """Whether it has served its whole share, at some time."""
        self._past = ServiceView()
        self._released = 0

    def keep_totals(self, view: ServiceView) -> None:
        """Of a shard that has gone, since a counter that fell would read as a restart."""
        names = (n for n in view.__struct_fields__ if n.endswith("_total") or n == "latency")
        self._past = _sum(self._past, ServiceView(**{n: getattr(view, n) for n in names}))
        self._released += 1

    def view(self) -> ServiceView:
        dispatchers = [shard.dispatcher for shard in self._serving().values()]
        views = (each.watch.view() for each in dispatchers if each is not None)
        whole: ServiceView = reduce(_sum, views, self._past)
        return structs.replace(whole, ready=self.has_joined and self._is_connected())

    def collect(self) -> Iterator[Metric]:
        serving, now = self._serving(), monotonic()
        waits = {n: list(desk.unanswered.values()) for n, s in serving.items() if (desk := s.desk)}
        for name, help_text, values in (
            (
                "shard_owned",
                "1 for each shard that this worker serves.",
                {number: number in serving for number in range(self.shard_count)},
            ),
            (
                "shard_lag_requests",
                "Requests that wait to be applied, or to be stored in the journal.",
                {number: len(times) for number, times in waits.items()},
            ),
            (
                "shard_lag_seconds",
                "How long the oldest of those requests has waited.",
                {number: now - min(times, default=now) for number, times in waits.items()},
            ),
            (
                "shard_replay_bytes",
                "The journal since each model's checkpoint, which a successor must replay.",
                {number: shard.vault.holdings.tail_bytes for number, shard in serving.items()},
            ),
        ):
            yield family(name, help_text, by_shard(values))
        yield family("shards_released_total", "Shards handed over or lost.", [({}, self._released)])
        yield connection_family(self._is_connected())

    def _serving(self) -> dict[int, Shard]:
        return {n: shard for n, shard in dict(self.shards).items() if shard.desk is not None}

    def _is_connected(self) -> bool:
        return self.broker is not None and self.broker.client.is_connected


def by_shard(values: Mapping[int, float]) -> list[tuple[dict[str, str], float]]:
    return [({"shard": str(number)}, value) for number, value in sorted(values.items())]


def connection_family(is_connected: bool) -> Metric:
    return family("nats_connected", "1 while connected to NATS.", [({}, is_connected)])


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
