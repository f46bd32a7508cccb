"""What each of many models costs, loaded and idle: python -m benchmarks.service.models [MODELS]

Each is a default classifier of 24 features whose rehearsal memory is full.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness.service import Service, eventually
from benchmarks.service.peers import XS, YS, disk_mb, resident_mb

SAMPLES = 6400
WOKEN = 100
CONFIG = "[storage]\nsnapshot_interval_s = 0\n[memory]\nidle_after_s = {}\n"


def ask(service, **request):
    reply = service.ask(request)
    assert reply["ok"], reply
    return reply


def settled_mb(service):
    time.sleep(2)  # For the dashboard's history, and for freed memory to go back to the system.
    return resident_mb(service)


def populate(service, names):
    """Copies that then learn for themselves, so that no two share a page."""
    for name in names:
        with service.client(name) as client:
            client.create(copy_of="base")
            client.learn_many(XS[-300:], YS[-300:])
            client.checkpoint()
            client.status()


def predict_ms(service, names):
    """The median time of the prediction that wakes a model, and of the next."""
    times = []
    for name in names:
        with service.client(name) as client:
            client.ping()
            for _ in range(2):
                began = time.perf_counter()
                client.predict(XS[0])
                times.append(time.perf_counter() - began)
    return 1000 * np.median(np.reshape(times, (-1, 2)), axis=0)


def restart(service, idle_after_s):
    service.stop()
    service.config.write_text(CONFIG.format(idle_after_s))
    began = time.perf_counter()
    service.start()
    return time.perf_counter() - began


def await_idle(service):
    eventually(lambda: all(each["idle"] for each in ask(service, op="models")["models"]), 600)


def main(count):
    names = [f"robot-{number}" for number in range(count - 1)]
    with TemporaryDirectory() as home, Service(Path(home), config=CONFIG.format(0)) as service:
        empty = settled_mb(service)

        def report(state):
            total = settled_mb(service)
            print(f"| {state} | {total:,.0f} | {1000 * (total - empty) / count:,.0f} |", flush=True)

        print(f"| {count} models | The process, MB | Each model, kB |\n|---|---|---|")
        print(f"| None yet | {empty:,.0f} | |")
        with service.client("base") as client:
            client.learn_many(XS[:SAMPLES], YS[:SAMPLES])
        populate(service, names)
        report("Loaded")
        ready_s = restart(service, idle_after_s=10)
        await_idle(service)
        for name in names:
            ask(service, op="predict", model=name, x=XS[0])
        await_idle(service)
        report("Idle, after each was used")
        woken_ms, loaded_ms = predict_ms(service, names[:WOKEN])
        print(f"\nDisk for each model: {disk_mb(service.state) / count:.1f} MB")
        print(
            f"A predict takes {woken_ms:.1f} ms if it wakes its model, and else {loaded_ms:.2f} ms"
        )
        print(f"A restart is ready after {ready_s:.0f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
