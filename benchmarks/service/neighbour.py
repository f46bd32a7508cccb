"""Predictions beside another model's full backlog: python -m benchmarks.service.neighbour [ROUNDS]

That model observes at 10 Hz and gets a label each second. It is checkpointed every 2 s and has a
snapshot every 5 s, which is far more often than by default.
"""

import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import zmq

from benchmarks.harness.service import Service, connected
from benchmarks.service.latency import over, round_trips_us
from benchmarks.service.peers import XS, YS, echo, paced, running
from benchmarks.service.writes import HZ, backlog_batches
from streamcl import Client

CONFIG = "[storage]\ncheckpoint_interval_s = 2\nsnapshot_interval_s = 5\n"


def observer(say, endpoint):
    client = Client(endpoint, "observer", timeout_s=300)
    client.learn_many(XS[:6000], YS[:6000])
    for xs, times in backlog_batches():
        client.observe_many(xs, times=times)
    say(client.checkpoint())
    for number in paced(count(), HZ):
        client.observe(XS[number % len(XS)], time=number / HZ)
        if number % HZ == 0:
            client.label_span(number / HZ, number / HZ, YS[number % len(YS)])


def main(rounds):
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        service = stack.enter_context(Service(home, config=CONFIG))
        with service.client() as client:
            client.learn_many(XS[:6000], YS[:6000])
        stack.enter_context(running(observer, service.endpoint))
        endpoints = (stack.enter_context(running(echo)), service.endpoint)
        calls = [over(stack.enter_context(connected(zmq.DEALER, each))) for each in endpoints]
        times = round_trips_us(calls, per_second=500, rounds=rounds)
    for name, (median, p99) in zip(("A bare echo", "A prediction"), times, strict=True):
        print(f"{name}: median {median:.0f} us, 99th percentile {p99:.0f} us")
    print("Their ratios: {:.1f} and {:.1f}".format(*times[1] / times[0]))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
