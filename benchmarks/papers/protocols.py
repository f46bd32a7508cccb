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

    def settings_for(self, method: str) -> Settings:
        own = METHODS[method]
        return PLAIN | self.settings | self.by_rule.get(own["rule"], {}) | own


@dataclass(frozen=True)
class Protocol:
    tasks: Callable[[Folder, sequences.Random], list[Task]]
    methods: tuple[str, ...]
    full: Size
    reduced: Size


_SMALL: Settings = {"hidden": (100, 100)}
_WIDE: Settings = {"hidden": (256, 256)}
_COLOUR: Settings = {"input_shape": (32, 32, 3), "keep_share": 0.2}
_RESNET = Size(50, _COLOUR | {"network": "resnet18"})
_CHASY = Size(1000, chasy.NETWORK), Size(30, chasy.NETWORK, test_rows=200)

PROTOCOLS = {
    "split-mnist": Protocol(
        sequences.split_mnist,
        BLLL,
        Size(50, {"hidden": (660, 660, 660), "keep_share": 0.5}),
        Size(3, _WIDE | {"keep_share": 0.5}),
    ),
    "permuted-mnist": Protocol(
        sequences.permuted_mnist,
        BLLL,
        Size(50, _SMALL | {"keep_share": 0.2}),
        Size(2, _SMALL | {"keep_share": 0.2}, 20_000),
    ),
    "mnist-pairs": Protocol(sequences.mnist_pairs, ("vcl",), Size(50, _WIDE), Size(3, _WIDE)),
    "mnist-kmnist": Protocol(sequences.mnist_kmnist, FILM, Size(50, _WIDE), Size(20, _SMALL, 1600)),
    "cifar": Protocol(
        sequences.cifar,
        BLLL,
        _RESNET,
        Size(3, _COLOUR | {"network": "resnet18", "width": 8}, 200, 100),
    ),
    "mixed": Protocol(
        sequences.mixed, BLLL, _RESNET, Size(3, _COLOUR | {"network": "conv"}, 1000, 300)
    ),
    "easy-chasy": Protocol(chasy.easy_chasy, FILM, *_CHASY),
    "hard-chasy": Protocol(chasy.hard_chasy, FILM, *_CHASY),
}
