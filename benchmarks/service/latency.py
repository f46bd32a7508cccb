"""A predict's round trip beside a bare pyzmq echo's: python -m benchmarks.service.latency

The echo, a raw socket and `Client` take turns in short rounds, so that all meet the same noise.
The echo and the raw socket send the same request, ready encoded, and wait for the reply's bytes.
`Client` also encodes, decodes and builds a Prediction. Under load the echo shares the two cores
with the same teaching, but its own thread has nothing else to do.
"""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import zmq

from benchmarks.harness.service import Service, connected
from benchmarks.service.peers import BATCH, XS, YS, echo, paced, running, teacher

CALLS = 100
CONFIG = "[storage]\ncheckpoint_interval_s = 1\n"
# A name, predictions a second, and the teacher's batch size and requests a second. The load
# only rises, because a flat-out teacher leaves a backlog that the next case would inherit.
CASES = (
    ("back to back, idle", None, None),
    ("1 kHz, idle", 1000, None),
    ("back to back, taught at 1 kHz", None, (1, 1000)),
    ("1 kHz, taught at 1 kHz", 1000, (1, 1000)),
    ("back to back, taught flat out", None, (BATCH, None)),
    ("1 kHz, taught flat out", 1000, (BATCH, None)),
)
FRAMES = [msgspec.msgpack.encode({"op": "predict", "x": x}) for x in XS[:CALLS]]


def over(socket):
    def call(row):
        socket.send(FRAMES[row])
        socket.recv()

    return call


def round_trips_us(calls, per_second, rounds):
    """The median and the 99th percentile of each call."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for call, taken in zip(calls, times, strict=True):
            for row in paced(range(CALLS), per_second):
                began = time.perf_counter()
                call(row)
                taken.append(time.perf_counter() - began)
    return 1e6 * np.percentile(times, [50, 99], axis=1).T


def main(rounds):
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        service = stack.enter_context(Service(home, config=CONFIG))
        client = stack.enter_context(service.client())
        client.learn_many(XS, YS)
        client.flush()
        endpoints = (stack.enter_context(running(echo)), service.endpoint)
        calls = [over(stack.enter_context(connected(zmq.DEALER, each))) for each in endpoints]
        calls.append(lambda row: client.predict(XS[row]))
        print(
            "| Predictions | Echo, us | Raw socket, us | `Client`, us | Raw / echo "
            "| `Client` / echo | Learned/s |\n" + "|---" * 7 + "|"
        )
        for name, per_second, teaching in CASES:
            with ExitStack() as load:
                if teaching is not None:
                    load.enter_context(running(teacher, service.endpoint, *teaching))
                before, began = client.models()[0].samples, time.perf_counter()
                times = round_trips_us(calls, per_second, rounds)
                learned = client.models()[0].samples - before
                rate = learned / (time.perf_counter() - began)
            cells = [f"{median:.0f} / {p99:.0f}" for median, p99 in times]
            cells += [f"{median:.2f} / {p99:.1f}" for median, p99 in times[1:] / times[0]]
            print(f"| {name} | {' | '.join(cells)} | {rate:,.0f} |", flush=True)
    print("\nEach cell is the median / the 99th percentile.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="each takes about 1.3 s")
    main(parser.parse_args().rounds)
