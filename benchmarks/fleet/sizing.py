"""What a robot costs, and so what 10,000 at 10 Hz would need: python -m benchmarks.fleet.sizing

Each robot has a default model whose memory is full. Every reading is predicted and then learned,
in two requests of its own. The costs are measured on a few robots, and the rest is arithmetic.
"""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from streamcl_adapters.jetstream.config import SHARDS_MAX, FleetConfig

from benchmarks.fleet.load import learning, send
from benchmarks.harness.failures import exported
from benchmarks.harness.fleet import Cluster, Fleet, Node, names_for
from benchmarks.service.peers import XS, YS, resident_mb

ROBOTS, HERTZ = 10_000, 10
BUSY = 0.5
"""The share of a core that each process is sized to use."""
NAMES = names_for(2, each=25)
SECONDS = 16
# Checkpoints are measured apart, so none is taken unasked.
CONFIG = "[storage]\ncheckpoint_interval_s = 1e6\ncheckpoint_journal_bytes = 1000000000\n"

Groups = list[list[Popen[Any]]]
"""Processes whose CPU time is added up, group by group."""


class Costs(NamedTuple):
    reading_s: list[float]  # Of CPU: in the gateway, the worker, and all three NATS servers.
    checkpoint_s: list[float]
    wal_bytes: float
    model_bytes: int
    model_mb: float
    worker_mb: float
    load_s: float
    replay_s: float


def cpu_s(groups: Groups) -> list[float]:
    def used(process: Popen[Any]) -> float:
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    return [sum(map(used, group)) for group in groups]


def cost_s(groups: Groups, count: int, work: Callable[[], object]) -> list[float]:
    before = cpu_s(groups)
    work()
    return [(after - was) / count for was, after in zip(before, cpu_s(groups), strict=True)]


def takeover_s(worker: Node) -> float:
    """Of a worker that has just started. It loads its shards side by side."""
    return max(map(float, re.findall(r"is loaded: \d+ models in ([\d.]+) s", worker.log())))


def measure(fleet: Fleet, folder: Path) -> Costs:
    gateway, worker = fleet.start("gateway", "worker")
    with gateway.client("base") as client:
        client.learn_many(XS, YS)
    send(gateway, ({"op": "create", "model": name, "from": "base"} for name in NAMES), window=1)
    checkpoints = [{"op": "checkpoint", "model": name} for name in ["base", *NAMES]]
    send(gateway, checkpoints, window=1)
    count = len(NAMES) * HERTZ * SECONDS
    requests = [
        request
        for taught in learning(NAMES, count, 1)
        for request in ({"op": "predict", "model": taught["model"], "x": taught["x"]}, taught)
    ]
    nats = list(fleet.cluster.processes.values())
    groups = [[gateway.process], [worker.process], nats]
    reading_s = cost_s(groups, count, lambda: send(gateway, requests, 512, 2 * count / SECONDS))
    wal_bytes = sum(worker.by_shard("streamcl_shard_replay_bytes").values()) / count
    worker.kill()
    (worker,) = fleet.start("worker")
    with_replay_s, groups[1] = takeover_s(worker), [worker.process]
    checkpoint_s = cost_s(groups, len(checkpoints), lambda: send(gateway, checkpoints, window=1))
    worker.stop()
    (worker,) = fleet.start("worker")
    load_s, loaded_mb = takeover_s(worker), resident_mb(worker)
    with Fleet(folder / "empty", fleet.cluster, "empty", nats="shards = 2") as empty:
        worker_mb = resident_mb(*empty.start("worker"))
    return Costs(
        reading_s,
        checkpoint_s,
        wal_bytes,
        len(exported(gateway, NAMES[0], folder)),
        (loaded_mb - worker_mb) / len(checkpoints),
        worker_mb,
        load_s / len(checkpoints),
        max(0, with_replay_s - load_s) / count,
    )


def size(costs: Costs, interval_s: float) -> dict[str, str]:
    """The fleet with a checkpoint of each model this often."""
    config, readings = FleetConfig(), ROBOTS * HERTZ
    saves = ROBOTS / interval_s + ROBOTS / config.storage.snapshot_interval_s
    each = zip(costs.reading_s, costs.checkpoint_s, strict=True)
    gateway, worker, nats = (readings * reading + saves * save for reading, save in each)
    workers = math.ceil(worker / BUSY)
    shards = min(2 * workers, SHARDS_MAX)
    model_s = costs.load_s + interval_s * HERTZ * costs.replay_s
    stored_gb = ROBOTS * (1 + config.limits.snapshots) * costs.model_bytes / 1e9
    return {
        "Gateways": f"{math.ceil(gateway / BUSY)}",
        "Workers, and shards": f"{workers}, {shards}",
        "Memory of each worker": f"{costs.worker_mb + ROBOTS / workers * costs.model_mb:,.0f} MB",
        "Cores for NATS, over all its servers": f"{math.ceil(nats / BUSY)}",
        "Write-ahead log, before replication": f"{readings * costs.wal_bytes / 1e6:,.0f} MB/s",
        "Checkpoints and snapshots, likewise": f"{saves * costs.model_bytes / 1e6:,.0f} MB/s",
        "Stored, with all scheduled snapshots, likewise": f"{stored_gb:,.0f} GB",
        "Predictions back after a worker dies, at worst": (
            f"{config.nats.lease_s + ROBOTS / shards * model_s / (1 - BUSY):.0f} s"
        ),
    }


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        Cluster(Path(folder, "nats"), store="8GB") as cluster,
        Fleet(Path(folder), cluster, "streamcl", CONFIG, "shards = 2") as fleet,
    ):
        costs = measure(fleet, Path(folder))
    print("| CPU time | Gateway | Worker | NATS, three servers |\n|---|---|---|---|")
    print("| A reading |", *(f"{each * 1e6:,.0f} us |" for each in costs.reading_s))
    print("| A checkpoint |", *(f"{each * 1e3:,.1f} ms |" for each in costs.checkpoint_s))
    print(
        f"\nA reading adds {costs.wal_bytes:.0f} bytes to the write-ahead log. A model is "
        f"{costs.model_bytes / 1e6:.1f} MB stored and {costs.model_mb:.1f} MB in memory. It loads "
        f"in {costs.load_s * 1e3:.0f} ms, and replays a sample in {costs.replay_s * 1e6:.0f} us.\n"
    )
    default, sparing = size(costs, 60), size(costs, 240)
    print("| | A checkpoint every 60 s | Every 240 s |\n|---|---|---|")
    for name in default:
        print(f"| {name} | {default[name]} | {sparing[name]} |")


if __name__ == "__main__":
    main()
