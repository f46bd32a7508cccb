"""Load from one raw socket, encoded beforehand, so that the sender takes little of the CPU."""

import time
from collections.abc import Iterable, Iterator

import msgspec
import zmq

from benchmarks.harness.service import Service, connected
from benchmarks.service.peers import XS, YS
from streamcl.client.session import Request


def learning(names: list[str], count: int, batch: int) -> Iterator[Request]:
    """`count` requests, for each model in turn."""
    for number in range(count):
        start = number * batch % len(XS)
        rows = slice(start, start + batch)
        taught = (
            {"x": XS[start], "y": YS[start]} if batch == 1 else {"xs": XS[rows], "ys": YS[rows]}
        )
        yield {"op": "learn", "model": names[number % len(names)], **taught}


def send(
    service: Service, requests: Iterable[Request], window: int, per_second: float | None = None
) -> float:
    """Keeps at most `window` unanswered. Returns the seconds that all of them took."""
    frames = [msgspec.msgpack.encode(request) for request in requests]
    with connected(zmq.DEALER, service.endpoint, sndhwm=0, rcvhwm=0) as socket:

        def receive() -> None:
            reply = msgspec.msgpack.decode(socket.recv())
            assert reply["ok"], reply

        began = time.perf_counter()
        for sent, frame in enumerate(frames):
            if per_second is not None:
                time.sleep(max(0, began + sent / per_second - time.perf_counter()))
            if sent >= window:
                receive()
            socket.send(frame)
        for _ in range(min(window, len(frames))):
            receive()
        return time.perf_counter() - began
