"""Robots that teach and predict through a gateway while parts of their fleet fail."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.harness.fleet import await_even_shares
from benchmarks.harness.samples import fingerprint, samples
from benchmarks.harness.service import PATIENCE_S, eventually
from streamcl.storage.saved_model import unpack_model

SAMPLES_PER_ROUND = 60


def teach_round(client, robot, number):
    xs, ys = samples(SAMPLES_PER_ROUND, seed=1000 * robot + number)
    for row in range(20):
        client.learn(xs[row], ys[row])
    client.learn_many(xs[20:], ys[20:])
    if number % 50 == 5:
        client.boundary(f"task-{number // 50 % 3}")


def exported(service, name, folder):
    """The model as a file."""
    with service.client(name) as client:
        client.export_model(folder / "exported.npz")
    return (folder / "exported.npz").read_bytes()


def fingerprint_of(archive):
    return fingerprint(unpack_model(archive, "an export")[0])


class Robots:
    """Each has a client that teaches, and another that predicts twenty times a second."""

    def __init__(self, gateway, names, options, pause_s):
        self.rounds = dict.fromkeys(names, 0)
        self._gateway, self._options, self._pause_s = gateway, options, pause_s
        self._answered_at = dict.fromkeys(names, time.monotonic())
        self._waits_s = Counter()
        self._done = threading.Event()
        self._jobs = []

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(2 * len(self.rounds)) as pool:
            for robot, name in enumerate(self.rounds):
                self._jobs += [pool.submit(self._teach, robot, name), pool.submit(self._ask, name)]
            try:
                self.await_progress()
                yield self
            finally:
                self._done.set()
        for job in self._jobs:
            job.result()

    def await_progress(self):
        """Wait until every robot has taught more and had a prediction. Returns the longest that
        any has waited for a prediction, and for an acknowledgement, since the last call."""
        began, rounds = time.monotonic(), dict(self.rounds)

        def has_progressed():
            for job in self._jobs:
                if job.done():
                    job.result()
            return all(
                self.rounds[name] > rounds[name] + 1 and self._answered_at[name] > began
                for name in rounds
            )

        eventually(has_progressed, PATIENCE_S)
        waits_s, self._waits_s = self._waits_s, Counter()
        return waits_s

    def differing(self, single, folder):
        """Teach a single node the same, and name the models that then differ from the fleet's."""
        for robot, (name, rounds) in enumerate(self.rounds.items()):
            with single.client(name) as client:
                client.create("classifier", self._options)
                for number in range(rounds):
                    teach_round(client, robot, number)
        return [
            name
            for name in self.rounds
            if fingerprint_of(exported(self._gateway, name, folder))
            != fingerprint_of(exported(single, name, folder))
        ]

    def _teach(self, robot, name):
        with self._gateway.client(name, timeout_s=PATIENCE_S) as client:
            client.create("classifier", self._options)
            while not self._done.wait(self._pause_s):
                began = time.monotonic()
                teach_round(client, robot, self.rounds[name])
                client.flush()
                self._note("acknowledgement", began)
                self.rounds[name] += 1

    def _ask(self, name):
        (x,), _ = samples(1)
        with self._gateway.client(name, timeout_s=PATIENCE_S) as client:
            while not self._done.wait(0.05):
                began = time.monotonic()
                client.predict(x)
                self._note("prediction", began)
                self._answered_at[name] = time.monotonic()

    def _note(self, what, began):
        self._waits_s[what] = max(self._waits_s[what], time.monotonic() - began)


def failures(fleet, workers, shards):
    """Makes each failure happen, and yields its name once the fleet has taken it in.

    There are three `workers` at first. The list is kept up to date.
    """
    workers.pop().kill()
    await_even_shares(workers, shards)
    yield "Kill a worker"

    workers[0].pause()
    await_even_shares(workers[1:], shards)
    yield "Pause a worker past its lease"

    workers[0].resume()
    eventually(lambda: "is lost" in workers[0].log(), PATIENCE_S)
    await_even_shares(workers, shards)
    yield "Resume it"

    workers += fleet.start("worker")
    await_even_shares(workers, shards)
    yield "Add a worker"

    fleet.cluster.kill(fleet.cluster.leader(f"{fleet.name}-journal-0"))
    yield "Kill the leader of a write-ahead log's stream"

    assert workers.pop(0).stop() == 0
    await_even_shares(workers, shards)
    yield "Stop a worker, with that server still down"
