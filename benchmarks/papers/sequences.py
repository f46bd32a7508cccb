"""The papers' sequences of tasks."""

import numpy as np

from benchmarks.papers.data import Folder, Images, Task, in_colour

Random = np.random.Generator

MIXED = ("facescrub", "mnist", "cifar100", "notmnist", "svhn", "cifar10", "gtsrb", "fashion")


def split_mnist(folder: Folder, random: Random) -> list[Task]:
    return _split(folder.read("mnist"), random.permutation(10).tolist(), 2)


def permuted_mnist(folder: Folder, random: Random) -> list[Task]:
    whole = folder.read("mnist")
    parts = whole.train, whole.test
    tasks = []
    for number in range(10):
        order = random.permutation(28 * 28)
        train, test = (Images(x.reshape(len(x), -1).take(order, axis=1), y) for x, y in parts)
        tasks.append(Task(f"permutation {number}", train, test))
    return tasks


def mnist_pairs(folder: Folder, random: Random) -> list[Task]:
    return _split(folder.read("mnist"), list(range(10)), 5)


def mnist_kmnist(folder: Folder, random: Random) -> list[Task]:
    return mnist_pairs(folder, random) + _split(folder.read("kmnist"), list(range(10)), 5)


def cifar(folder: Folder, random: Random) -> list[Task]:
    """Two classes of CIFAR-10 and twenty of CIFAR-100, in turn."""
    tens, hundreds = (
        _split(folder.read(f"cifar{classes}"), random.permutation(classes).tolist(), 5)
        for classes in (10, 100)
    )
    return [task for pair in zip(tens, hundreds, strict=True) for task in pair]


def mixed(folder: Folder, random: Random) -> list[Task]:
    """Those of the eight data sets that the folder has."""
    found = filter(None, map(folder.find, MIXED))
    return [Task(each.name, in_colour(each.train), in_colour(each.test)) for each in found]


def _split(whole: Task, classes: list[int], count: int) -> list[Task]:
    return [whole.of_classes(part.tolist()) for part in np.array_split(classes, count)]
