"""deep-river's side of speed.py. It has a process of its own, because it needs an older river."""

import sys
from typing import Any

import torch
from deep_river.classification import Classifier
from river.preprocessing import StandardScaler

from benchmarks.papers.timing import CLASSES, FEATURES, WIDTH, microseconds


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = torch.nn.Linear(FEATURES, WIDTH)
        self.second = torch.nn.Linear(WIDTH, WIDTH)
        self.head = torch.nn.Linear(WIDTH, CLASSES)

    def forward(self, x: torch.Tensor) -> Any:
        return self.head(self.second(self.first(x).relu()).relu())


def peer() -> Any:
    return StandardScaler() | Classifier(Network(), "cross_entropy", "adam", lr=1e-3)


if __name__ == "__main__":
    print(microseconds(peer, int(sys.argv[1])))
