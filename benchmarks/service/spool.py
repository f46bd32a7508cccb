"""What a spool costs, with 24 features: python -m benchmarks.service.spool [SAMPLES]"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.harness.samples import samples
from benchmarks.harness.service import Service
from benchmarks.service.peers import written_bytes
from streamcl import Client


def main(count):
    logging.disable(logging.WARNING)
    xs, ys = samples(count, features=24)
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        spool = Path(home) / "spool"
        with Client(f"ipc://{home}/nobody", spool=spool) as client:
            began, before = perf_counter(), written_bytes()
            for x, y in zip(xs, ys, strict=True):
                client.learn(x, y)
            learn_us = (perf_counter() - began) / count * 1e6
            written = (written_bytes() - before) / count
        held = sum(path.stat().st_size for path in spool.iterdir()) / count
        with service.client(spool=spool) as client:
            began = perf_counter()
            client.flush()
            rate = count / (perf_counter() - began)
            assert client.status().samples == count
    print(f"offline learn: {learn_us:.0f} us, {written:.0f} bytes written, {held:.0f} bytes held")
    print(f"delivered afterwards: {rate:,.0f} samples/s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
