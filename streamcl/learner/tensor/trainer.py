"""The trainer takes the learning steps with torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from streamcl.learner.kernel.losses import LOGIT_DROP_MAX
from streamcl.learner.minibatch import Group
from streamcl.learner.posterior import Posterior
from streamcl.learner.tensor.closed_form import closed_form_step
from streamcl.learner.tensor.layers import Layers, Step, Tap
from streamcl.learner.tensor.networks import embedding_of, outputs_of
from streamcl.learner.tensor.variational import Gradients, free_energy_gradients, variational_step
from streamcl.learner.tensor.weights import Weights, usable_device
from streamcl.numerics.arrays import Floats
from streamcl.schema.options import Options


class Trainer:
    """A trainer steps with torch, even for a caller who has switched gradients off."""

    def __init__(self, options: Options, regression: bool) -> None:
        self.steps = 0
        self._options, self._regression = options, regression
        self._device = usable_device(options.device)

    @torch.inference_mode(False)
    def attach(self, posterior: Posterior) -> None:
        """View the posterior as tensors. Call this again after any change to it from outside."""
        self._weights = Weights(posterior, self._device)
        self._last_used: tuple[int, Layers] | None = None

    @torch.inference_mode(False)
    def embed(self, inputs: Floats, head: int, last_owner: int) -> Floats:
        """Run the convolutions on one row."""
        used = self._last_used
        if used is None or used[0] != head:  # Masking a closed task's weights is worth keeping.
            used = self._last_used = head, Layers(self._weights, head, last_owner, None)
        with torch.no_grad():
            embedding = embedding_of(self._options, used[1], self._tensor(inputs))
        return embedding[0].cpu().numpy()

    @torch.inference_mode(False)
    def step(self, groups: Sequence[Group]) -> None:
        options = self._options
        self.steps += 1
        seed = np.random.SeedSequence([options.seed, self.steps]).generate_state(1, np.uint64)
        step = Step(options, self._weights, torch.Generator(self._device).manual_seed(int(seed[0])))
        if options.update_rule.variational:
            variational_step(step, self.free_energy_gradients(step, groups), self.steps)
        else:
            draws = [self._draw(step, groups) for _ in range(options.draws)]
            loss = torch.stack([loss for loss, _ in draws]).mean()
            drop_max = float(loss.detach()) if self._regression else LOGIT_DROP_MAX
            closed_form_step(step, loss, [tap for _, taps in draws for tap in taps], drop_max)

    def write_back(self) -> None:
        """Bring the posterior's arrays up to date. Until then, only the device has the steps."""
        self._weights.write_back()

    def free_energy_gradients(self, step: Step, groups: Sequence[Group]) -> Gradients:
        """The gradient of Algorithm 1's loss, (l1 - l2) / M - l3, summed over the draws.

        A stream has no count of mini-batches, so M is `kl_samples` over this batch's size.
        """
        options = self._options
        rows = sum(group.fresh for group in groups) or sum(len(group.goals) for group in groups)
        kl_weight = options.beta * rows / options.kl_samples
        total: Gradients = {}
        for _ in range(options.draws):
            grads = free_energy_gradients(step, self._draw(step, groups)[0], kl_weight)
            total = {key: grad.add_(total[key]) for key, grad in grads.items()} if total else grads
        return total

    def _draw(self, step: Step, groups: Sequence[Group]) -> tuple[Tensor, list[tuple[Tap, int]]]:
        """The data's loss under new noise, and each use of a block with its count of fresh rows."""
        step.drawn.clear()
        losses, taps = [], []
        for group in groups:
            layers = Layers(step.weights, group.head, group.last_owner, step)
            outputs = outputs_of(self._options, layers, self._tensor(group.inputs))
            losses.append(self._data_loss(outputs, group))
            taps += [(tap, group.fresh) for tap in layers.taps]
        return torch.stack(losses).sum(), taps

    def _data_loss(self, outputs: Tensor, group: Group) -> Tensor:
        goals = self._tensor(group.goals)
        if self._regression:
            present = ~goals.isnan()
            return ((outputs - goals.nan_to_num()) * present).square().sum() / 2
        known = torch.from_numpy(np.flatnonzero(group.known)).to(self._device)
        return -(goals[:, known] * outputs[:, known].log_softmax(dim=1)).sum()

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array).to(self._device)
