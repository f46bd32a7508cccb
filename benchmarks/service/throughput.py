"""Learning rates with the log synced, start-up and memory: python -m benchmarks.service.throughput

Each rate is the median of rounds in which the service and its yardstick take turns.
"""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import msgspec
import zmq

from benchmarks.harness.service import Service, connected
from benchmarks.service.peers import BATCH, XS, YS, echo, resident_mb, running
from streamcl import Classifier

ROUNDS = 7
WINDOW = 256


def batches(learner):
    for start in range(0, len(XS), BATCH):
        learner.learn_many(XS[start : start + BATCH], YS[start : start + BATCH])


def singles(client):
    for x, y in zip(XS, YS, strict=True):
        client.learn(x, y)


def pipelined(socket):
    """As many requests in flight as a `Client` has."""
    for sent, (x, y) in enumerate(zip(XS, YS, strict=True)):
        socket.send(msgspec.msgpack.encode({"op": "learn", "x": x, "y": y}))
        if sent >= WINDOW:
            socket.recv()
    for _ in range(WINDOW):
        socket.recv()


def rate(*steps):
    began = time.perf_counter()
    for step in steps:
        step()
    return len(XS) / (time.perf_counter() - began)


def compare(name, ours, peer_name, peer):
    rounds = [(ours(), peer()) for _ in range(ROUNDS + 1)][1:]
    our_rate, peer_rate = map(median, zip(*rounds, strict=True))
    share = our_rate / peer_rate
    print(
        f"| {name} | {our_rate:,.0f} | {peer_name} | {peer_rate:,.0f} | {share:.0%} |", flush=True
    )


def seconds_to_ready(service):
    service.stop()
    began = time.perf_counter()
    service.start()
    return time.perf_counter() - began


def main():
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        with (
            running(echo) as address,
            connected(zmq.DEALER, address) as bare,
            service.client() as client,
        ):
            library = Classifier()
            print(
                "| Through `Client` | Samples/s | Beside | Samples/s | Share |\n" + "|---" * 5 + "|"
            )
            compare(
                f"Batches of {BATCH}",
                lambda: rate(lambda: batches(client), client.flush),
                "`learn_many` in process",
                lambda: rate(lambda: batches(library)),
            )
            compare(
                "Single samples",
                lambda: rate(lambda: singles(client), client.flush),
                "a pipelined echo",
                lambda: rate(lambda: pipelined(bare)),
            )
        print(f"\nResident memory with that one model: {resident_mb(service):.0f} MB")
        print(f"Ready after {median(seconds_to_ready(service) for _ in range(3)):.1f} s")


if __name__ == "__main__":
    main()
