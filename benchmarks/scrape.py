"""Times a real service's scrape beside prometheus-client rendering the same series as constants.

python -m benchmarks.scrape
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from benchmarks.harness.service import Service

MODELS = 1000
ROUNDS = 9


class Constant(Collector):
    """The least that a collector can do: hand over series that were built beforehand."""

    def __init__(self, exposition: str) -> None:
        self.families = list(text_string_to_metric_families(exposition))

    def collect(self) -> list[Metric]:
        return self.families


def populate(service: Service) -> None:
    """Copies of one classifier with four classes, taught for long enough to know every figure."""
    x = np.random.default_rng(0).normal(size=(5000, 8))
    with service.client("base") as client:
        client.create("classifier", {"memory": 100})
        client.learn_many(x, x[:, :4].argmax(axis=1))
    for number in range(1, MODELS):
        with service.client(f"robot{number}") as client:
            client.create(copy_of="base")
            client.status()


def seconds(function: Callable[[Any], object], argument: object) -> float:
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


def main() -> None:
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        populate(service)
        peer = Constant(service.get("/metrics"))
        rounds = [
            (seconds(service.get, "/metrics"), seconds(generate_latest, peer))
            for _ in range(ROUNDS)
        ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    series = sum(len(family.samples) for family in peer.families)
    print(f"{MODELS} models, {series} series, median of {ROUNDS} rounds")
    print(f"streamcl, over HTTP           {1000 * ours:6.0f} ms")
    print(f"prometheus-client, constants  {1000 * theirs:6.0f} ms")
    print(f"ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
