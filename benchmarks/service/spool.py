"""What a spool costs, with 24 features: python -m benchmarks.service.spool"""

import logging
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.harness.samples import samples
from benchmarks.harness.service import Service
from streamcl import Client

COUNT = 10_000


def written_bytes():
    return int(re.search(r"^write_bytes: (\d+)", Path("/proc/self/io").read_text(), re.M)[1])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    xs, ys = samples(COUNT, features=24)
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        spool = Path(home) / "spool"
        with Client(f"ipc://{home}/nobody", spool=spool) as client:
            began, before = perf_counter(), written_bytes()
            for x, y in zip(xs, ys, strict=True):
                client.learn(x, y)
            learn_us = (perf_counter() - began) / COUNT * 1e6
            written = (written_bytes() - before) / COUNT
        held = sum(path.stat().st_size for path in spool.iterdir()) / COUNT
        with service.client(spool=spool) as client:
            began = perf_counter()
            client.flush()
            rate = COUNT / (perf_counter() - began)
            assert client.status().samples == COUNT
    print(f"offline learn: {learn_us:.0f} us, {written:.0f} bytes written, {held:.0f} bytes held")
    print(f"delivered afterwards: {rate:,.0f} samples/s")
