"""Replaying a repeated step as a CUDA graph, which launches all its kernels in one call."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

EAGER_CALLS = 8  # In a row, before a capture. They also let cuBLAS and cuDNN set themselves up.

_lock = threading.Lock()  # A process can capture only one graph at a time.


class Captured(NamedTuple):
    key: Hashable
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]


class GraphRunner:
    """Calls a function on a device. On a GPU, it keeps one graph: of the last call that repeated.

    A replay gives the bits that the call would. The function must change only tensors that outlive
    the runner, draw only from `random`, and never read a tensor's value on the host.
    """

    def __init__(self, device: torch.device, random: torch.Generator) -> None:
        self._device, self._random = device, random
        self._captured: Captured | None = None
        self._last_key: Hashable = None
        self._repeats = 0

    def run(
        self, function: Callable[[list[Tensor]], None], inputs: Sequence[Tensor], key: Hashable
    ) -> None:
        """`inputs` are on the host. `key` is all else that `function` depends on."""
        key = key, *(each.shape for each in inputs)
        self._repeats = self._repeats + 1 if key == self._last_key else 0
        self._last_key = key
        if self._captured and self._captured.key == key:
            for place, each in zip(self._captured.inputs, inputs, strict=True):
                place.copy_(each, non_blocking=True)
        else:
            moved = [each.to(self._device) for each in inputs]
            if self._device.type != "cuda" or self._repeats < EAGER_CALLS:
                function(moved)
                return
            self._captured = None  # Its memory is free for the next.
            self._captured = Captured(key, self._capture(function, moved), moved)
        with _lock, torch.cuda.device(self._device):
            self._captured.graph.replay()

    def _capture(
        self, function: Callable[[list[Tensor]], None], inputs: list[Tensor]
    ) -> torch.cuda.CUDAGraph:
        with _lock, torch.cuda.device(self._device):
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(self._random)
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                function(inputs)
        return graph
