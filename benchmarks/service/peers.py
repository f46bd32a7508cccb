"""The other processes of the service's benchmarks, and what they measure them with."""

import multiprocessing
import os
import re
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import zmq

from benchmarks.harness.samples import samples
from streamcl import Client

FEATURES = 24
BATCH = 64
XS, YS = samples(200 * BATCH, features=FEATURES)


@contextmanager
def running(work, *arguments):
    """Run `work(say, *arguments)` in a process of its own, and yield the first thing it says."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=work, args=(theirs.send, *arguments))
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()


def echo(say):
    """The least that a pyzmq ROUTER can do: it blocks on one socket, and decodes nothing.

    `recv_multipart` and `send_multipart` would add several microseconds, which flatters us.
    """
    socket, more = zmq.Context().socket(zmq.ROUTER), int(zmq.SNDMORE)
    say(f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}")
    while True:
        peer, frame = socket.recv(), socket.recv()
        socket.send(peer, more)
        socket.send(frame)


def teacher(say, endpoint, batch, per_second):
    """Teach for ever: `per_second` requests a second, or with None as many as are taken."""
    client = Client(endpoint)
    say(client.ping())
    for number in paced(count(), per_second):
        start = number * batch % len(XS)
        if batch == 1:
            client.learn(XS[start], YS[start])
        else:
            client.learn_many(XS[start : start + batch], YS[start : start + batch])


def paced(items, per_second):
    due = time.perf_counter()
    for item in items:
        if per_second is not None:
            due = max(due + 1 / per_second, time.perf_counter())
            time.sleep(max(0, due - time.perf_counter()))
        yield item


def resident_mb(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024 / 1e6


def cpu_s(service):
    times = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")


def written_bytes(pid="self"):
    return int(re.search(r"\nwrite_bytes: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


def disk_mb(folder):
    sizes = {}  # By inode, since some files are links to others.
    for file in folder.glob("models/*/*"):
        with suppress(FileNotFoundError):
            status = file.stat()
            sizes[status.st_ino] = status.st_size
    return sum(sizes.values()) / 1e6
