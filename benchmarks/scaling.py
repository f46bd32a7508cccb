"""How each call grows at ten times the usual size of a job: python -m benchmarks.scaling

Each figure is the large job's over the usual one's, so 10 is in proportion. More sources or tasks
bring as many more rows. Times are of the CPU, and the memory is the most that Python held.
"""

import tracemalloc
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from benchmarks.accuracy.data import print_table
from streamcl import Classifier, Detector, Regressor, load

USUAL = {"features": 24, "classes": 20, "sources": 20, "tasks": 25, "leads": 24}
ROWS, ROWS_EACH, RUNS = 4000, 100, 2


def samples(rows, features=USUAL["features"], classes=4):
    random = np.random.default_rng(0)
    ys = random.integers(classes, size=rows)
    return random.normal(size=(classes, features))[ys] + random.normal(size=(rows, features)), ys


def wide(size):
    return Classifier(), [(*samples(ROWS, features=size), None)]


def many_classes(size):
    return Classifier(), [(*samples(ROWS, classes=size), None)]


def many_sources(size):
    return Classifier(), [(*samples(ROWS_EACH), str(source)) for source in range(size)]


def many_tasks(size):
    return Classifier(snapshots="film"), many_sources(size)[1]


def watched_features(size):
    return Detector(), wide(size)[1]


def watched_sources(size):
    return Detector(normal=ROWS_EACH // 2), many_sources(size)[1]


def many_leads(size):
    series = np.sin(np.arange(ROWS) / 4)[:, None] + samples(ROWS, 1)[0] / 10
    return Regressor(forecast="0", ahead=range(1, size + 1)), [(series, None, None)]


def learn(model, parts):
    for xs, ys, name in parts:
        if model.snapshots:
            model.boundary(name)
        model.learn_many(xs, ys, source=name)


def observe(model, parts):
    for xs, _, name in parts:
        model.observe_many(xs, source=name)


def assess(model, parts):
    for xs, _, name in parts:
        for x in xs[: len(xs) // 10]:
            model.assess_one(x, source=name)


def report(model, _):
    model.report()


def save_and_load(model, _):
    with TemporaryDirectory() as folder:
        model.save(f"{folder}/model.npz")
        load(f"{folder}/model.npz")


CALLS = learn, observe, assess, report, save_and_load
JOBS = {
    "Features": (wide, "features", CALLS),
    "Classes": (many_classes, "classes", CALLS),
    "Sources": (many_sources, "sources", CALLS),
    "Tasks": (many_tasks, "tasks", CALLS),
    "A detector's features": (watched_features, "features", CALLS[1:]),
    "A detector's sources": (watched_sources, "sources", CALLS[1:]),
    "Leads": (many_leads, "leads", CALLS[1:]),
}


def seconds(job, size, calls):
    (model, parts), times = job(size), [process_time()]
    for call in calls:
        call(model, parts)
        times.append(process_time())
    return np.diff(times)


def costs(job, size, calls):
    """Each call's seconds, and then the bytes of all."""
    least = np.min([seconds(job, size, calls) for _ in range(RUNS)], axis=0)
    tracemalloc.start()
    seconds(job, size, calls)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.append(least, peak)


def main():
    rows = []
    for name, (job, dimension, calls) in JOBS.items():
        usual, large = (costs(job, times * USUAL[dimension], calls) for times in (1, 10))
        blank = [""] * (len(CALLS) - len(calls))
        rows.append([name, *blank, *(f"{ratio:.1f}" for ratio in large / usual)])
    header = ["Ten times the", "Learn", "Observe", "Assess", "Report", "Save and load", "Memory"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
