"""`kill -9` at seeded moments, under a client that resends."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness.samples import SMALL, WINDOWED, fingerprint, samples, signals, taught
from benchmarks.harness.service import PATIENCE_S, Service
from streamcl import Classifier
from streamcl.model import restored_model
from streamcl.service.recovery import read_model

OPTIONS = {"snapshots": ["vcl", "film"]}
CORRECTED = SMALL | {"random_features": 32}
CONFIG = """
[storage]
checkpoint_interval_s = 0.2
snapshot_interval_s = 0.5
[memory]
idle_after_s = 0.02
"""


def teach_round(learner, number):
    """`learner` is a client or a model."""
    xs, ys = samples(300, seed=number)
    for row in range(50):
        learner.learn_many(xs[row : row + 1], ys[row : row + 1])
    learner.learn_many(xs[50:], ys[50:])
    learner.boundary(f"task-{number % 3}")


def observe_round(learner, number):
    """Raw readings from two sources, of which some get a label and one sensor sticks."""
    xs, ys = signals(200, seed=number)
    if number % 2 == 0:
        xs = [x | {"ay": 0.25} if number or row > 120 else x for row, x in enumerate(xs)]
    start, source = 200 * number, f"imu{number % 2}"
    for row in range(30):
        learner.observe(xs[row], time=start + row, source=source)
    learner.observe_many(xs[30:], times=range(start + 30, start + 200), source=source)
    learner.label_span(start=start, end=start + 99, y=ys[0], source=source)
    learner.learn_many(xs[:40], ys[:40], source="rig")


def correct_round(learner, number):
    """`learner` is a client or an estimator. Labels are corrected, and then the options."""
    (xs, ys), start = samples(90, seed=number), 30 * number
    learner.learn_many(xs[:30], ys[:30])
    learner.learn_many(xs[30:60], ys[:30], source="faulty")
    learner.observe_many(xs[60:], times=range(start, start + 30), source="arm")
    learner.label_span(start, start + 29, "idle", source="arm")
    assert learner.label_span(start, start + 19, "jammed", source="arm") == 20
    assert learner.retract(source="faulty") == 30
    assert learner.retract(start + 20, start + 29, source="arm") == 10
    learner.configure(hidden=[4 + number % 3], memory=50 + number % 2)


def survive(home, kills, seed):
    """Returns the samples taught, and whether each model is what it would have been unbroken."""
    moments, done = random.Random(seed), threading.Event()

    def teach():
        with (
            service.client(timeout_s=PATIENCE_S) as client,
            service.client("raw", timeout_s=PATIENCE_S) as raw,
            service.client("corrected", timeout_s=PATIENCE_S) as corrected,
        ):
            client.create("classifier", OPTIONS)
            raw.create(options=WINDOWED)
            corrected.create("classifier", CORRECTED)
            number = 0
            while not done.is_set():
                teach_round(client, number)
                observe_round(raw, number)
                correct_round(corrected, number)
                if number % 4 == 0:
                    client.checkpoint()
                    raw.export_model(home / "raw.npz")
                    raw.drop()
                    raw.import_model(home / "raw.npz")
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
    unbroken = {"default": taught(options=OPTIONS), "raw": taught(options=WINDOWED)}
    estimator = Classifier(**CORRECTED)
    for number in range(rounds):
        correct_round(estimator, number)
        teach_round(unbroken["default"], number)
        observe_round(unbroken["raw"], number)
    unbroken["corrected"] = restored_model(estimator.__getstate__()["model"])
    assert unbroken["raw"].report().suspects
    return sum(model.samples for model in unbroken.values()), all(
        fingerprint(read_model(service.state, name)) == fingerprint(model)
        for name, model in unbroken.items()
    )


def _kill_in_recovery(service, moments):
    begun = service.log().count("recovering")
    service.spawn()
    while service.log().count("recovering") == begun and service.process.poll() is None:
        time.sleep(0.001)
    time.sleep(moments.uniform(0, 0.03))
    service.kill()
