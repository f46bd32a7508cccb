"""Building Easy- and Hard-CHASY from HASYv2, as in section 4.1 of the FiLM paper's supplement."""

from functools import cache

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.papers.data import Folder, Images, Task
from benchmarks.papers.inside import last_hidden
from benchmarks.papers.methods import METHODS, PLAIN
from benchmarks.papers.sequences import Random
from streamcl import Classifier

NETWORK = {"network": "conv", "input_shape": (32, 32)}
CLASSES_MAX = 200
CLUSTERS_MAX = 20
CLUSTER_SIZE = 5  # On average, where there are too few classes for twenty clusters.
TASKS_MAX = 10
TRAIN_EACH = 16
EMBEDDING_EPOCHS = 2
EMBEDDED_EACH = 50


def easy_chasy(folder: Folder, random: Random) -> list[Task]:
    """Task i has each cluster's i-th most central symbol, so the tasks are alike."""
    images, clusters = _clustered(folder)
    ranks = [[each[rank] for each in clusters if rank < len(each)] for rank in range(TASKS_MAX)]
    return _tasks(images, ranks, random)


def hard_chasy(folder: Folder, random: Random) -> list[Task]:
    """Each task is one cluster, the largest first, so the tasks are hard and unlike."""
    images, clusters = _clustered(folder)
    return _tasks(images, sorted(clusters, key=len, reverse=True)[:TASKS_MAX], random)


@cache
def _clustered(folder: Folder) -> tuple[Images, list[list[int]]]:
    """The commonest symbols, and their classes in clusters, each from its centre outward."""
    _, train, test, _ = folder.read("hasy")
    ink, labels = 255 - np.concatenate([train.x, test.x]), np.concatenate([train.y, test.y])
    commonest = np.argsort(-np.bincount(labels), kind="stable")[:CLASSES_MAX]
    images = Images(ink, labels).of_classes(commonest.tolist())
    images = images.take(np.random.default_rng(0).permutation(len(images.y)))

    model = Classifier(**PLAIN | METHODS["vcl"] | NETWORK, kl_samples=len(images.y))
    for _ in range(EMBEDDING_EPOCHS):
        for part in images.parts():
            model.learn_many(part.rows, part.y)
    examples = (images.of_classes([label]).rows[:EMBEDDED_EACH] for label in np.unique(images.y))
    means = np.array([np.mean([last_hidden(model, x) for x in xs], axis=0) for xs in examples])

    count = min(CLUSTERS_MAX, len(means) // CLUSTER_SIZE)
    kmeans = KMeans(count, n_init=10, random_state=0).fit(means)
    outward = kmeans.transform(means).min(axis=1).argsort()
    return images, [outward[kmeans.labels_[outward] == each].tolist() for each in range(count)]


def _tasks(images: Images, groups: list[list[int]], random: Random) -> list[Task]:
    """Sixteen images of each class to train on, and equally many of each to test on."""
    tasks = []
    for classes in (group for group in groups if len(group) > 1):
        members = [random.permutation(np.flatnonzero(images.y == label)) for label in classes]
        table = np.stack([rows[: min(map(len, members))] for rows in members], axis=1)
        train, test = (images.take(part.ravel()) for part in np.split(table, [TRAIN_EACH]))
        tasks.append(Task("hasy", train, test).of_classes(classes))
    return tasks
