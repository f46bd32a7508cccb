"""Times a scrape of 1000 models beside prometheus-client rendering as many constant series.

python benchmarks/scrape.py
"""

import statistics
import time
from urllib.request import urlopen

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from streamcl import Classifier
from streamcl.monitor.server import Monitor
from streamcl.monitor.view import ModelView, ServiceView

MODELS = 1000
ROUNDS = 9
TARGET_RATIO = 5


class Constant(Collector):
    """The least that a collector can do: hand over series that were built beforehand."""

    def __init__(self, exposition):
        self.families = list(text_string_to_metric_families(exposition.decode()))

    def collect(self):
        return self.families


def fleet():
    """Every model shows the full report of one real classifier with four classes."""
    x = np.random.default_rng(0).normal(size=(20_000, 8))
    model = Classifier(seed=0)
    model.learn_many(x, x[:, :4].argmax(axis=1))
    report, now = model.report(), time.time()
    models = [
        ModelView(name=f"robot{n}", report=report, last_sample_time=now, checkpoint_time=now)
        for n in range(MODELS)
    ]
    return ServiceView(ready=True, models=models)


def scrape(url):
    with urlopen(f"{url}/metrics") as reply:
        return reply.read()


def seconds(function, argument):
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


def main():
    view = fleet()
    with Monitor("127.0.0.1", 0, lambda: view) as monitor:
        peer = Constant(scrape(monitor.url))
        rounds = [
            (seconds(scrape, monitor.url), seconds(generate_latest, peer)) for _ in range(ROUNDS)
        ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    series = sum(len(family.samples) for family in peer.families)
    print(f"{MODELS} models, {series} series, median of {ROUNDS} rounds")
    print(f"streamcl, over HTTP           {1000 * ours:6.0f} ms")
    print(f"prometheus-client, constants  {1000 * theirs:6.0f} ms")
    print(f"ratio {ours / theirs:.2f} (target: under {TARGET_RATIO})")


if __name__ == "__main__":
    main()
