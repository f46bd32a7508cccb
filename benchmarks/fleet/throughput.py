"""One worker and two, beside a single node, in one run: python -m benchmarks.fleet.throughput

The three take turns, and each figure is the median of its rounds.
"""

import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.fleet.load import learning, send
from benchmarks.harness.fleet import Cluster, Fleet, await_even_shares, names_for
from benchmarks.harness.service import Service
from benchmarks.service.peers import BATCH, XS

ROUNDS = 5
SHARDS = 4
NAMES = names_for(SHARDS, each=4)


def measure(service: Service) -> tuple[float, float, float]:
    singles = 6000 / send(service, learning(NAMES, 6000, 1), window=1024)
    batches = 300 * BATCH / send(service, learning(NAMES, 300, BATCH), window=64)
    with service.client(NAMES[0]) as client:
        times = [time.perf_counter() for x in XS[:300] if client.predict(x)]
    return singles, batches, median(b - a for a, b in pairwise(times)) * 1e6


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        Cluster(Path(folder, "nats"), store="8GB") as cluster,
        Service(Path(folder, "single")) as single,
        Fleet(Path(folder, "one"), cluster, "one", nats=f"shards = {SHARDS}") as one,
        Fleet(Path(folder, "two"), cluster, "two", nats=f"shards = {SHARDS}") as two,
    ):
        services = {"Single node": single}
        for name, fleet, count in (("One worker", one, 1), ("Two workers", two, 2)):
            services[name], *workers = fleet.start("gateway", *["worker"] * count)
            await_even_shares(workers, SHARDS)
        rounds = [[measure(service) for service in services.values()] for _ in range(ROUNDS + 1)]
    print(
        f"| | Single samples a second | In batches of {BATCH} | A prediction |\n|---|---|---|---|"
    )
    for name, figures in zip(services, zip(*rounds[1:], strict=True), strict=True):
        singles, batches, latency_us = map(median, zip(*figures, strict=True))
        print(f"| {name} | {singles:,.0f} | {batches:,.0f} | {latency_us:,.0f} us |")


if __name__ == "__main__":
    main()
