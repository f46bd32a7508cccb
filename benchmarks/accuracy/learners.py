"""streamcl, parts of it, and its peers at their defaults.

docs/accuracy.md says how to install deep-river and Vowpal Wabbit.
"""

from collections.abc import Callable
from typing import Any

from river import base, dummy, ensemble, forest, linear_model, neighbors
from river.preprocessing import StandardScaler

from benchmarks.accuracy.data import Stream
from streamcl import Classifier, Regressor

Maker = Callable[[Stream, int], Any]


def ours(**options: Any) -> Maker:
    return lambda stream, seed: (Classifier if stream.classes else Regressor)(seed=seed, **options)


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


def _deep_river(stream: Stream, seed: int) -> Any:
    import torch
    from deep_river.classification import Classifier as DeepClassifier
    from torch.nn import Linear, ReLU, Sequential

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    body = Linear(len(stream.xs[0]), 64), ReLU(), Linear(64, 64), ReLU()
    network = Sequential(*body, Linear(64, stream.classes))
    return StandardScaler() | DeepClassifier(network, "cross_entropy", "adam", lr=0.001)


CLASSIFIERS: dict[str, Maker] = {
    "streamcl": ours(),
    "adaptive-forest": lambda _, seed: forest.ARFClassifier(seed=seed),
    "random-patches": lambda _, seed: ensemble.SRPClassifier(seed=seed),
    "mondrian-forest": lambda _, seed: StandardScaler() | forest.AMFClassifier(seed=seed),
    "neighbours": lambda *_: StandardScaler() | neighbors.KNNClassifier(),
    "deep-river": _deep_river,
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
    "sigma-scaled step": ours(memory=0, knots=0),
    "+ knots": ours(memory=0),
    "+ rehearsal": ours(correction=False),
    "+ correction (the default)": ours(),
    "the default, with SGD's step": ours(rule="sgd"),
    "the default, without rehearsal": ours(rehearsals=0),
    "the default, without knots": ours(knots=0),
}
