"""The posterior as tensors."""

from typing import NamedTuple

import torch
from torch import Tensor

from streamcl.errors import BadOption
from streamcl.learner.posterior import Posterior


def usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # Each backend raises its own kind.
        cause = str(error).partition("\n")[0][:200]
        raise BadOption(f"option 'device' cannot be {name!r}: {cause}") from None
    if device.type == "cuda":
        # Recovery replays the log, so the same samples must give the same weights. cuDNN's
        # quickest convolutions add in any order, and its benchmark may choose others each run.
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False
    return device


class RunningPrior(NamedTuple):
    """VCL's prior for one block. Its means are the anchors."""

    precision: Tensor
    unset: Tensor | None  # The weights that still have their first prior, if there are any.


class Weights:
    """Views of the posterior's arrays on the CPU, and copies of them on any other device."""

    def __init__(self, posterior: Posterior, device: torch.device) -> None:
        self.blocks = posterior.blocks
        self._homes = {name: torch.from_numpy(array) for name, array in posterior.arrays.items()}
        self._flat = {name: home.to(device) for name, home in self._homes.items()}
        self._sigma0 = posterior.options.sigma0
        self._views: dict[tuple[str, str], Tensor] = {}
        self._priors: dict[str, RunningPrior | None] = {}

    def has(self, field: str) -> bool:
        return field in self._flat

    def view(self, field: str, name: str) -> Tensor:
        if (field, name) not in self._views:
            block = self.blocks[name]
            padded = self._flat[field][block.at : block.end].view(block.rows, block.stride)
            self._views[field, name] = padded[:, : block.units]
        return self._views[field, name]

    def running_prior(self, name: str) -> RunningPrior | None:
        """Give the block's prior, or None until a "vcl" boundary has set one."""
        if self.has("prior") and name not in self._priors:
            sigma = self._sigma0 * self.view("prior", name)
            unset = sigma == 0
            prior = RunningPrior(sigma**-2, unset if unset.any() else None)
            self._priors[name] = None if unset.all() else prior
        return self._priors.get(name)

    def write_back(self) -> None:
        """Bring the arrays up to date. The kernel predicts from them, and they are saved."""
        for name, flat in self._flat.items():
            if flat is not self._homes[name] and name not in ("anchor", "prior", "owner"):
                self._homes[name].copy_(flat)
