"""Taking the learning steps with torch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamcl.learner.kernel.arrays import Floats
from streamcl.learner.kernel.outputs import LOGIT_DROP_MAX
from streamcl.learner.minibatch import Group
from streamcl.learner.options import Options
from streamcl.learner.posterior import Posterior
from streamcl.learner.tensor.closed_form import closed_form_step
from streamcl.learner.tensor.graphs import GraphRunner
from streamcl.learner.tensor.layers import Layers, Step, Tap
from streamcl.learner.tensor.networks import embedding_of, outputs_of
from streamcl.learner.tensor.variational import (
    Gradients,
    adam_corrections,
    free_energy_gradients,
    variational_step,
)
from streamcl.learner.tensor.weights import Weights, usable_device


class Rows(NamedTuple):
    """A `Group` as tensors."""

    head: int
    last_owner: int
    fresh: int
    inputs: Tensor
    goals: Tensor
    known: Tensor  # The numbers of the outputs that the head has met.

    @classmethod
    def of(cls, group: Group) -> "Rows":
        tensors = map(torch.from_numpy, (group.inputs, group.goals, np.flatnonzero(group.known)))
        return cls(group.head, group.last_owner, group.fresh, *tensors)

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.inputs, self.goals, self.known

    def with_tensors(self, tensors: Iterator[Tensor]) -> "Rows":
        return self._replace(inputs=next(tensors), goals=next(tensors), known=next(tensors))


class Trainer:
    """It leaves inference mode, so that a caller who has switched gradients off can still teach."""

    def __init__(self, options: Options, regression: bool) -> None:
        self.steps = 0
        self._options, self._regression = options, regression
        self._device = usable_device(options.device)
        self._random = torch.Generator(self._device)

    @torch.inference_mode(False)
    def attach(self, posterior: Posterior) -> None:
        """Call this again whenever the posterior's arrays were changed from outside."""
        self._weights = Weights(posterior, self._device)
        self._runner = GraphRunner(self._device, self._random)
        self._last_used: tuple[int, Layers] | None = None

    @torch.inference_mode(False)
    def embed(self, inputs: Floats, head: int, last_owner: int) -> Floats:
        """The convolutions' output for one row."""
        used = self._last_used
        if used is None or used[0] != head:  # Masking a closed task's weights is worth keeping.
            used = self._last_used = head, Layers(self._weights, head, last_owner, None)
        with torch.no_grad():
            row = torch.from_numpy(inputs).to(self._device)
            embedding = embedding_of(self._options, used[1], row)
        return embedding[0].cpu().numpy()

    @torch.inference_mode(False)
    def step(self, groups: Sequence[Group]) -> None:
        options = self._options
        self.steps += 1
        seed = np.random.SeedSequence([options.seed, self.steps]).generate_state(1, np.uint64)
        self._random.manual_seed(int(seed[0]))
        batch = [Rows.of(group) for group in groups]
        if options.update_rule.variational:
            self._variational_step(batch)
        else:
            moved = (each.to(self._device) for rows in batch for each in rows.tensors)
            self._closed_form_step([rows.with_tensors(moved) for rows in batch])

    def write_back(self) -> None:
        """Bring the posterior's arrays up to date. Until then, only the device has the steps."""
        self._weights.write_back()

    def free_energy_gradients(self, step: Step, batch: Sequence[Rows]) -> Gradients:
        """The gradient of Algorithm 1's loss, (l1 - l2) / M - l3, summed over the draws.

        A stream has no count of mini-batches, so M is `kl_samples` over this batch's size.
        """
        options = self._options
        count = sum(rows.fresh for rows in batch) or sum(len(rows.goals) for rows in batch)
        kl_weight = options.beta * count / options.kl_samples
        total: Gradients = {}
        for _ in range(options.draws):
            grads = free_energy_gradients(step, self._draw(step, batch)[0], kl_weight)
            total = {key: grad.add_(total[key]) for key, grad in grads.items()} if total else grads
        return total

    def _variational_step(self, batch: list[Rows]) -> None:
        def take(tensors: list[Tensor]) -> None:
            step, moved = Step(self._options, self._weights, self._random), iter(tensors[1:])
            grads = self.free_energy_gradients(step, [rows.with_tensors(moved) for rows in batch])
            variational_step(step, grads, tensors[0])

        tensors = [adam_corrections(self.steps), *(each for rows in batch for each in rows.tensors)]
        tasks = ((rows.head, rows.last_owner, rows.fresh) for rows in batch)
        self._runner.run(take, tensors, key=(self._options.rate, *tasks))

    def _closed_form_step(self, batch: list[Rows]) -> None:
        step = Step(self._options, self._weights, self._random)
        draws = [self._draw(step, batch) for _ in range(self._options.draws)]
        loss = torch.stack([loss for loss, _ in draws]).mean()
        drop_max = float(loss.detach()) if self._regression else LOGIT_DROP_MAX
        closed_form_step(step, loss, [tap for _, taps in draws for tap in taps], drop_max)

    def _draw(self, step: Step, batch: Sequence[Rows]) -> tuple[Tensor, list[tuple[Tap, int]]]:
        """The data's loss under new noise, and each use of a block with its count of fresh rows."""
        step.drawn.clear()
        losses, taps = [], []
        for rows in batch:
            layers = Layers(step.weights, rows.head, rows.last_owner, step)
            losses.append(self._data_loss(outputs_of(self._options, layers, rows.inputs), rows))
            taps += [(tap, rows.fresh) for tap in layers.taps]
        return torch.stack(losses).sum(), taps

    def _data_loss(self, outputs: Tensor, rows: Rows) -> Tensor:
        if self._regression:
            present = ~rows.goals.isnan()
            return ((outputs - rows.goals.nan_to_num()) * present).square().sum() / 2
        goals, logits = (each.index_select(1, rows.known) for each in (rows.goals, outputs))
        return -(goals * logits.log_softmax(dim=1)).sum()
