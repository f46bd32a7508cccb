"""BLLL-PRN: at a boundary, freeze the weights that matter most to a task, and free the rest."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.posterior import Posterior

SHARES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)

Masks = dict[str, NDArray[np.bool_]]
"""For each layer of the body, which weights are pruned."""


def free_capacity(posterior: Posterior) -> float | None:
    """Find the free share of the fullest layer.

    The whole network's would hide a shortage: inputs that never occur keep their weights free.
    """
    if "owner" not in posterior.arrays or not posterior.body():
        return None
    return min(float((posterior.view("owner", name) == FREE).mean()) for name in posterior.body())


def least_share(posterior: Posterior, score: Callable[[], float], drop_max: float) -> float:
    """Find the least share to keep that lowers `score` by `drop_max` at most, before any tuning."""
    whole, enough = posterior.arrays["mu"].copy(), score() - drop_max
    for share in SHARES:
        for name in posterior.body():
            posterior.view("mu", name)[_mask(posterior, name, share)] = 0
        kept = score()
        posterior.arrays["mu"][:] = whole
        if kept >= enough:
            break
    return share


def prune_in_place(posterior: Posterior, share: float) -> Masks:
    """Zero all but `share` of the free weights, and hold them there while the rest are tuned."""
    masks = {name: _mask(posterior, name, share) for name in posterior.body()}
    for name, pruned in masks.items():
        posterior.view("mu", name)[pruned] = posterior.view("sigma", name)[pruned] = 0
    return masks


def freeze_in_place(posterior: Posterior, masks: Masks, owner: int) -> None:
    """Give `owner` the weights that were kept, and let the pruned ones start again."""
    for name, pruned in masks.items():
        owners = posterior.view("owner", name)
        kept = (owners == FREE) & ~pruned
        owners[kept], posterior.view("sigma", name)[kept] = owner, 0
        posterior.restart(name, pruned)


def _mask(posterior: Posterior, name: str, share: float) -> NDArray[np.bool_]:
    """Mark a layer's free weights that are not in the top `share` by |mu| / sigma (equation 4)."""
    mu, sigma = posterior.view("mu", name), posterior.view("sigma", name)
    pruned: NDArray[np.bool_] = posterior.view("owner", name) == FREE
    ratios = abs(mu[pruned]) / np.maximum(sigma[pruned], 1e-30)
    best = np.argsort(-ratios, kind="stable")[: round(share * len(ratios))]
    chosen = np.ones(len(ratios), np.bool_)
    chosen[best[ratios[best] > 0]] = False
    pruned[pruned.copy()] = chosen
    return pruned
