"""The posterior as tensors."""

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
    return device


class Weights:
    """Views of the posterior's arrays on the CPU, and copies of them on any other device."""

    def __init__(self, posterior: Posterior, device: torch.device) -> None:
        self.blocks = posterior.blocks
        self._homes = {name: torch.from_numpy(array) for name, array in posterior.arrays.items()}
        self._flat = {name: home.to(device) for name, home in self._homes.items()}

    def has(self, field: str) -> bool:
        return field in self._flat

    def view(self, field: str, name: str) -> Tensor:
        block = self.blocks[name]
        return self._flat[field][block.at : block.end].view(block.rows, block.stride)[
            :, : block.units
        ]

    def write_back(self) -> None:
        """Bring the arrays up to date. The kernel predicts from them, and they are what is saved."""
        for name, flat in self._flat.items():
            if flat is not self._homes[name] and name not in ("anchor", "prior", "owner"):
                self._homes[name].copy_(flat)
