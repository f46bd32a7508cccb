"""A fleet's failures under load, with its default settings: python -m benchmarks.fleet.failures

Sixteen robots teach and predict throughout. Afterwards a single node is taught the same samples.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.failures import SAMPLES_PER_ROUND, Robots, failures
from benchmarks.harness.fleet import Cluster, Fleet, await_even_shares, names_for
from benchmarks.harness.service import Service

SHARDS = 16
CALM_S = 3


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        Cluster(Path(folder, "nats")) as cluster,
        Fleet(Path(folder), cluster, "streamcl") as fleet,
    ):
        gateway, *workers = fleet.start("gateway", "worker", "worker", "worker")
        await_even_shares(workers, SHARDS)
        began = time.monotonic()
        with Robots(gateway, names_for(SHARDS), {}, pause_s=0.25).running() as robots:
            print(
                "| Event | Longest wait for a prediction | For an acknowledgement |\n|---|---|---|"
            )
            time.sleep(CALM_S)
            report("None", robots)
            for name in failures(fleet, workers, SHARDS):
                report(name, robots)
        count = sum(robots.rounds.values()) * SAMPLES_PER_ROUND
        print(f"\n{count:,} samples, {count / (time.monotonic() - began):,.0f} a second.")
        with Service(Path(folder, "single")) as single:
            differing = robots.differing(single, Path(folder))
        print(f"As on a single node, to the bit: {SHARDS - len(differing)} of {SHARDS} models.")
        raise SystemExit(bool(differing))


def report(name: str, robots: Robots) -> None:
    waits = robots.await_progress()
    print(
        f"| {name} | {waits['prediction']:.1f} s | {waits['acknowledgement']:.1f} s |", flush=True
    )


if __name__ == "__main__":
    main()
