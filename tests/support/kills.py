"""`kill -9` at seeded moments, under a client that resends."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from streamcl.service.recovery import read_model
from tests.support.samples import fingerprint, samples, taught
from tests.support.service import PATIENCE_S, Service

OPTIONS = {"snapshots": ["vcl", "film"]}
CONFIG = "[storage]\ncheckpoint_interval_s = 0.2\nsnapshot_interval_s = 0.5\n"


def teach_round(learner, number):
    """`learner` is a client or a model."""
    xs, ys = samples(300, seed=number)
    for row in range(50):
        learner.learn_many(xs[row : row + 1], ys[row : row + 1])
    learner.learn_many(xs[50:], ys[50:])
    learner.boundary(f"task-{number % 3}")


def survive(home, kills, seed):
    """Returns the samples taught, and whether the model is what it would have been unbroken."""
    moments, done = random.Random(seed), threading.Event()

    def teach():
        with service.client(timeout_s=PATIENCE_S) as client:
            client.create("classifier", OPTIONS)
            number = 0
            while not done.is_set():
                teach_round(client, number)
                if number % 4 == 0:
                    client.checkpoint()
                number += 1
            return number

    with Service(home, config=CONFIG) as service, ThreadPoolExecutor(1) as pool:
        teaching = pool.submit(teach)
        try:
            while kills:
                time.sleep(moments.uniform(0.2, 0.7))
                service.kill()
                kills -= 1
                if kills % 3 == 1:
                    _kill_in_recovery(service, moments)
                    kills -= 1
                service.start()
        finally:
            done.set()
        rounds = teaching.result()
    unbroken = taught(options=OPTIONS)
    for number in range(rounds):
        teach_round(unbroken, number)
    return unbroken.samples, fingerprint(read_model(service.state)) == fingerprint(unbroken)


def _kill_in_recovery(service, moments):
    begun = service.log().count("recovering")
    service.spawn()
    while service.log().count("recovering") == begun and service.process.poll() is None:
        time.sleep(0.001)
    time.sleep(moments.uniform(0, 0.03))
    service.kill()
