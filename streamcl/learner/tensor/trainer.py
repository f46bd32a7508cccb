"""Taking the learning steps with torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from streamcl.learner.groups import Group
from streamcl.learner.kernel.arrays import Floats
from streamcl.learner.kernel.outputs import LOGIT_DROP_MAX
from streamcl.learner.options import Options
from streamcl.learner.posterior import Posterior
from streamcl.learner.tensor.closed_form import closed_form_step
from streamcl.learner.tensor.divergence import divergence
from streamcl.learner.tensor.layers import Layers, Step, Tap
from streamcl.learner.tensor.networks import embedding_of, outputs_of
from streamcl.learner.tensor.variational import variational_step
from streamcl.learner.tensor.weights import Weights, usable_device


class Trainer:
    def __init__(self, options: Options, regression: bool) -> None:
        self.steps = 0
        self._options, self._regression = options, regression
        self._device = usable_device(options.device)

    def attach(self, posterior: Posterior) -> None:
        """Call this again whenever the posterior's arrays were changed from outside."""
        self._weights = Weights(posterior, self._device)
        self._last_used: tuple[int, Layers] | None = None

    def embed(self, inputs: Floats, slot: int, last_owner: int) -> Floats:
        """The convolutions' output for one row."""
        used = self._last_used
        if used is None or used[0] != slot:  # Masking a closed task's weights is worth keeping.
            used = self._last_used = slot, Layers(self._weights, slot, last_owner, None)
        with torch.no_grad():
            embedding = embedding_of(self._options, used[1], self._tensor(inputs))
        return embedding[0].cpu().numpy()

    def step(self, groups: Sequence[Group]) -> None:
        options = self._options
        self.steps += 1
        seed = np.random.SeedSequence([options.seed, self.steps]).generate_state(1, np.uint64)
        step = Step(options, self._weights, torch.Generator(self._device).manual_seed(int(seed[0])))
        with torch.enable_grad():
            loss, taps = self.objective(step, groups)
            if options.variational:
                variational_step(step, loss, self.steps)
            else:
                drop_max = float(loss.detach()) if self._regression else LOGIT_DROP_MAX
                closed_form_step(step, loss, taps, drop_max)
        self._weights.write_back()

    def objective(
        self, step: Step, groups: Sequence[Group]
    ) -> tuple[Tensor, list[tuple[Tap, int]]]:
        """The loss, and each use of a block with its number of fresh rows.

        For the variational rules it is Algorithm 1's, (l1 - l2) / M - l3, summed over the draws.
        A stream has no count of mini-batches, so M is `kl_samples` over this batch's size.
        """
        options, losses, taps = self._options, [], []
        rows = sum(group.fresh for group in groups) or sum(len(group.goals) for group in groups)
        for _ in range(options.draws):
            step.drawn.clear()
            for group in groups:
                layers = Layers(step.weights, group.slot, group.last_owner, step)
                outputs = outputs_of(options, layers, self._tensor(group.inputs))
                losses.append(self._data_loss(outputs, group))
                taps += [(tap, group.fresh) for tap in layers.taps]
            for name in step.mu if options.variational else ():
                if step.weights.blocks[name].role != "film":
                    losses.append(options.beta * rows / options.kl_samples * divergence(step, name))
        return torch.stack(losses).sum() / (1 if options.variational else options.draws), taps

    def _data_loss(self, outputs: Tensor, group: Group) -> Tensor:
        goals = self._tensor(group.goals)
        if self._regression:
            present = ~goals.isnan()
            return ((outputs - goals.nan_to_num()) * present).square().sum() / 2
        known = torch.from_numpy(np.flatnonzero(group.known)).to(self._device)
        return -(goals[:, known] * outputs[:, known].log_softmax(dim=1)).sum()

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array).to(self._device)
