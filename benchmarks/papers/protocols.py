"""Each protocol at the paper's size, and at a size that one core finishes in minutes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.papers import chasy, sequences
from benchmarks.papers.data import Folder, Task
from benchmarks.papers.methods import BLLL, FILM, METHODS, PLAIN, Settings


@dataclass(frozen=True)
class Size:
    epochs: int
    settings: Settings
    train_rows: int | None = None
    test_rows: int | None = None
    """With `train_rows`, the most for each task."""
    by_rule: dict[str, Settings] = field(default_factory=dict)
    """What `--validate` chose."""
    plateaus: bool = False
    """The BLLL paper's schedule: hold validation rows out, and cut the rate on their plateaus."""
    later_rate: float = 1.0
    """The share of the rate at which torch learns each task after the first."""

    def settings_for(self, method: str) -> Settings:
        own = METHODS[method]
        return PLAIN | self.settings | own | self.by_rule.get(own["rule"], {})


@dataclass(frozen=True)
class Protocol:
    tasks: Callable[[Folder, sequences.Random], list[Task]]
    methods: tuple[str, ...]
    full: Size
    reduced: Size


_SMALL: Settings = {"hidden": (100, 100)}
_WIDE: Settings = {"hidden": (256, 256)}
# With ten heads, this has 0.1M weights.
_ONE_LAYER: Settings = {"hidden": (112,), "scale": True, "knots": 0, "keep_share": 0.2}
_ONE_WIDE_LAYER: Settings = {"hidden": (1200,), "scale": True, "knots": 0, "keep_share": 0.5}
_COLOUR: Settings = {"input_shape": (32, 32, 3), "keep_share": 0.2, "scale": True}
_RESNET = Size(50, _COLOUR | {"network": "resnet18"}, plateaus=True)
_CONV = _COLOUR | {"network": "conv"}

# The papers' rates and KL weights need far more steps than a reduced run takes.
_REG: Settings = {"rate": 0.1, "gain": 10}
_BAYES: Settings = {"rate": 0.03, "gain": 0.25}
_FOR_MNIST = {"reg": _REG, "bayes": _BAYES, "bbb": {"rate": 0.002, "beta": 0.02}}
# SGD at 0.01, with the weights that the BLLL authors' later code gives the data, 0.05, and the KL,
# 0.001. Plain SGD gets the same first step: that rate times sigma.
_FOR_FULL_MNIST = _FOR_MNIST | {
    "bbb-reg": {"rate": 0.0005, "beta": 0.02},
    "sgd": {"rate": 0.000025, "batch_size": 64},
}
# That code multiplies the rate by sigma, about a twentieth, only after the first task.
_FOR_FULL_SPLIT = _FOR_MNIST | {
    "bbb-reg": {"rate": 0.01, "beta": 0.02},
    "sgd": {"rate": 0.0005, "batch_size": 64},
}
_FOR_SHORT_PERMUTED = _FOR_MNIST | {
    "bbb-reg": {"rate": 0.005, "beta": 0.02},
    "sgd": {"rate": 0.00025, "batch_size": 64},
}
_FOR_COLOUR: dict[str, Settings] = {
    "reg": {"rate": 0.03, "gain": 1},
    "bayes": _BAYES,
    "sgd": {"rate": 0.003},
    "bbb-reg": {"rate": 0.03, "beta": 0.02},
    "bbb": {"beta": 0.02, "sigma0": 0.01, "batch_size": 32},
}
_FOR_PAIRS = {"reg": _REG, "bbb": {"beta": 0.1, "sigma0": 0.01}}
_FOR_FILM = {"reg": _REG, "bbb": {"rate": 0.003, "beta": 0.2, "sigma0": 0.01}}
_CHASY = Size(1000, chasy.NETWORK), Size(50, chasy.NETWORK, None, 200, _FOR_FILM)

PROTOCOLS = {
    "split-mnist": Protocol(
        sequences.split_mnist,
        BLLL,
        Size(50, _ONE_WIDE_LAYER, by_rule=_FOR_FULL_SPLIT, plateaus=True, later_rate=0.05),
        Size(4, _WIDE | {"keep_share": 0.5}, by_rule=_FOR_MNIST),
    ),
    "permuted-mnist": Protocol(
        sequences.permuted_mnist,
        BLLL,
        Size(50, _ONE_LAYER, by_rule=_FOR_FULL_MNIST, plateaus=True),
        Size(5, _ONE_LAYER, by_rule=_FOR_SHORT_PERMUTED, plateaus=True),
    ),
    "mnist-pairs": Protocol(
        sequences.mnist_pairs,
        ("vcl", "reg", "reg-vcl", "reg-film"),
        Size(50, _WIDE),
        Size(2, _SMALL, by_rule=_FOR_PAIRS),
    ),
    "mnist-kmnist": Protocol(
        sequences.mnist_kmnist,
        FILM,
        Size(50, _WIDE, by_rule={"bbb": {"sigma0": 0.01}}),
        Size(10, _SMALL, 1600, by_rule=_FOR_FILM),
    ),
    "cifar": Protocol(sequences.cifar, BLLL, _RESNET, Size(2, _CONV, 400, 100, _FOR_COLOUR)),
    "mixed": Protocol(sequences.mixed, BLLL, _RESNET, Size(2, _CONV, 800, 300, _FOR_COLOUR)),
    "easy-chasy": Protocol(chasy.easy_chasy, FILM, *_CHASY),
    "hard-chasy": Protocol(chasy.hard_chasy, FILM, *_CHASY),
}
