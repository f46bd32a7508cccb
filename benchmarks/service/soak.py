"""20 producers teach 100 models: python -m benchmarks.service.soak [SAMPLES] [MODELS]

Checkpoints, snapshots, pending ids and observed readings come faster, and their limits are lower,
than by default, so that every buffer fills early in the run. The probes near their limit only after
a long stream, so each model begins as a copy of one that has learned a tenth of SAMPLES.
"""

import math
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.service import Service
from benchmarks.service.peers import XS, YS, disk_mb, resident_mb

PRODUCERS, BATCH, READINGS = 20, 50, 10
CONFIG = """
[defaults]
from = "base"
options = { observed_max = 200, probe_share = 0.1 }
[storage]
checkpoint_interval_s = 15
snapshot_interval_s = 20
[limits]
snapshots = 2
pending = 200
"""


def teach_round(clients, number):
    """Each client teaches one batch, and leaves two predictions and two readings unlabelled."""
    for place, client in enumerate(clients):
        start = (number * len(clients) + place) * BATCH % (len(XS) - BATCH)
        client.predict_many(XS[:2], ids=[f"{number}-{place}-{half}" for half in "ab"])
        client.observe_many(XS[start : start + 2])
        client.learn_many(XS[start : start + BATCH], YS[start : start + BATCH])


def teach_base(service, count):
    with service.client("base") as base:
        for _ in range(math.ceil(count / len(XS))):
            base.learn_many(XS, YS)
        return base.status().samples


def main(total=5_000_000, models=100):
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        service = stack.enter_context(Service(home, config=CONFIG))
        inherited = teach_base(service, total // 10)
        # Each model has two producers.
        clients = [
            stack.enter_context(
                service.client(f"robot-{n % models}", producer=f"p{n * PRODUCERS // (2 * models)}")
            )
            for n in range(2 * models)
        ]
        rounds = math.ceil(total / (READINGS * len(clients) * BATCH))
        print("| Samples | Seconds | Memory, MB | Disk, MB |\n|---|---|---|---|")
        began = time.perf_counter()
        for reading in range(READINGS):
            for number in range(reading * rounds, (reading + 1) * rounds):
                teach_round(clients, number)
            for client in clients:
                client.flush()
            learned = sum(model.samples - inherited for model in clients[0].models())
            assert learned == (reading + 1) * rounds * len(clients) * BATCH
            figures = (time.perf_counter() - began, resident_mb(service), disk_mb(service.state))
            print(f"| {learned:,} | {' | '.join(f'{f:.0f}' for f in figures)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
