"""streamcl, parts of it, and its peers at their defaults.

docs/benchmarks.md says how to install deep-river and Vowpal Wabbit.
"""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np
from river import base, dummy, ensemble, forest, linear_model, neighbors
from river.preprocessing import StandardScaler

import streamcl  # Its estimators load on first use, since deep-river's process cannot load them.
from benchmarks.accuracy.data import Stream

Maker = Callable[[Stream, int], Any]


def ours(**options: Any) -> Maker:
    def make(stream: Stream, seed: int) -> Any:
        kind = streamcl.Classifier if stream.classes else streamcl.Regressor
        return kind(seed=seed, **options)

    return make


class Wabbit(base.Classifier):
    """Vowpal Wabbit's one-against-all logistic learner."""

    def __init__(self, classes: int) -> None:
        import vowpalwabbit

        self.classes = classes
        self._learner = vowpalwabbit.Workspace(oaa=classes, loss_function="logistic", quiet=True)

    def learn_one(self, x: dict[str, float], y: int) -> None:
        self._learner.learn(str(y + 1) + self._features(x))

    def predict_one(self, x: dict[str, float]) -> int:
        return self._learner.predict(self._features(x)) - 1

    def _features(self, x: dict[str, float]) -> str:
        return " |" + "".join(f" {place}:{value:g}" for place, value in enumerate(x.values()))


class RefittedTrees:
    """20 extra trees, fitted again every 100 labels on a reservoir of 5000 samples."""

    def __init__(self, stream: Stream, seed: int) -> None:
        from sklearn.ensemble import ExtraTreesClassifier

        self._forest, self._random = ExtraTreesClassifier(20, random_state=seed), Random(seed)
        self._xs, self._ys = np.zeros((5000, len(stream.xs[0])), np.float32), np.zeros(5000, int)
        self._seen, self._trees = 0, []

    def learn_one(self, x: dict[str, float], y: int) -> None:
        at = self._seen if self._seen < len(self._ys) else self._random.randint(0, self._seen)
        if at < len(self._ys):
            self._xs[at], self._ys[at] = list(x.values()), y
        self._seen += 1
        if self._seen % 100 == 0:
            self._forest.fit(self._xs[: self._seen], self._ys[: self._seen])
            self._trees = [each.tree_ for each in self._forest.estimators_]

    def predict_one(self, x: dict[str, float]) -> int | None:
        """By the trees themselves, since the forest's checks take ten times as long."""
        row = np.array([list(x.values())], np.float32)
        votes = sum(tree.predict(row) for tree in self._trees)
        return self._forest.classes_[np.argmax(votes)] if self._trees else None


def deep_river(features: int, classes: int, seed: int = 0) -> Any:
    """deep-river with the layers that streamcl has by default."""
    import torch
    from deep_river.classification import Classifier as DeepClassifier
    from torch.nn import Linear, ReLU, Sequential

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    body = Linear(features, 64), ReLU(), Linear(64, 64), ReLU()
    network = Sequential(*body, Linear(64, classes))
    return StandardScaler() | DeepClassifier(network, "cross_entropy", "adam", lr=0.001)


CLASSIFIERS: dict[str, Maker] = {
    "streamcl": ours(),
    "refitted-trees": RefittedTrees,
    "adaptive-forest": lambda _, seed: forest.ARFClassifier(seed=seed),
    "random-patches": lambda _, seed: ensemble.SRPClassifier(seed=seed),
    "mondrian-forest": lambda _, seed: StandardScaler() | forest.AMFClassifier(seed=seed),
    "neighbours": lambda *_: StandardScaler() | neighbors.KNNClassifier(),
    "deep-river": lambda stream, seed: deep_river(len(stream.xs[0]), stream.classes, seed),
    "vowpal-wabbit": lambda stream, _: StandardScaler() | Wabbit(stream.classes),
    "last-label": lambda *_: dummy.NoChangeClassifier(),
}
REGRESSORS: dict[str, Maker] = {
    "streamcl": ours(),
    "adaptive-forest": lambda _, seed: StandardScaler() | forest.ARFRegressor(seed=seed),
    "mondrian-forest": lambda _, seed: StandardScaler() | forest.AMFRegressor(seed=seed),
    "neighbours": lambda *_: StandardScaler() | neighbors.KNNRegressor(),
    "linear": lambda *_: StandardScaler() | linear_model.LinearRegression(),
}
ABLATIONS: dict[str, Maker] = {
    "SGD": ours(rule="sgd", memory=0, knots=0),
    "The sigma-scaled step": ours(memory=0, knots=0, random_features=0),
    "+ knots": ours(memory=0, random_features=0),
    "+ the linear model": ours(memory=0, correction=False),
    "+ rehearsal": ours(correction=False),
    "+ the correction (the default)": ours(),
    "The default, with `memory=0`": ours(memory=0),
    "The default, with SGD's step": ours(rule="sgd", random_features=512),
    "The default, without the linear model": ours(random_features=0),
    "The default, without knots": ours(knots=0),
}
