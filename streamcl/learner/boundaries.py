"""What a boundary does to the network: PRN, VCL, and a new task's own parameters."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamcl.learner import memory
from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.learner import Learner
from streamcl.learner.posterior import Posterior

SHARES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
INHERITED_SAMPLES = 100  # What the last task's input statistics count for in a new task's.


def close(learner: Learner, task: int, held_out_score: Callable[[], float] | None) -> None:
    """Apply the model's snapshots. `held_out_score` is an accuracy, or the like for regression."""
    learner.finish_batch()
    snapshots, slot = learner.options.snapshots, learner.slot_of(task)
    if "prn" in snapshots and not learner.is_closed(slot):
        share = learner.options.keep_share
        _prune(learner, task, _least_share(learner, held_out_score) if held_out_score else share)
    if "vcl" in snapshots:
        learner.posterior.become_prior()
    learner.changed()


def add_slot(learner: Learner, like: int) -> None:
    """Give a new task its head, FiLM, scaling and correction."""
    learner.slots += 1
    learner.grow()
    inputs = learner.core.inputs
    for array in inputs:
        array[-1] = array[like]
    inputs.samples[-1] = np.minimum(inputs.samples[-1], INHERITED_SAMPLES)


def free_capacity(posterior: Posterior) -> float | None:
    """The free share of the fullest layer.

    The whole network's would hide a shortage: inputs that never occur keep their weights free.
    """
    if "owner" not in posterior.arrays or not posterior.body():
        return None
    return min(float((posterior.view("owner", name) == FREE).mean()) for name in posterior.body())


def _pruned(posterior: Posterior, name: str, share: float) -> NDArray[np.bool_]:
    """The free weights of a layer that are not in the top `share` by |mu| / sigma (equation 4)."""
    mu, sigma = posterior.view("mu", name), posterior.view("sigma", name)
    pruned: NDArray[np.bool_] = posterior.view("owner", name) == FREE
    ratios = abs(mu[pruned]) / np.maximum(sigma[pruned], 1e-30)
    best = np.argsort(-ratios, kind="stable")[: round(share * len(ratios))]
    chosen = np.ones(len(ratios), np.bool_)
    chosen[best[ratios[best] > 0]] = False
    pruned[pruned.copy()] = chosen
    return pruned


def _least_share(learner: Learner, score: Callable[[], float]) -> float:
    """The smallest share to keep that costs no more than `prune_drop`, before any tuning."""
    posterior = learner.posterior
    whole, enough = posterior.arrays["mu"].copy(), score() - (learner.options.prune_drop or 0)
    for share in SHARES:
        for name in posterior.body():
            posterior.view("mu", name)[_pruned(posterior, name, share)] = 0
        learner.changed()
        kept = score()
        posterior.arrays["mu"][:] = whole
        if kept >= enough:
            break
    return share


def _prune(learner: Learner, task: int, share: float) -> None:
    """BLLL-PRN: zero the rest, tune what is kept, freeze it, and free the rest again."""
    posterior, core, slot = learner.posterior, learner.core, learner.slot_of(task)
    pruned = {name: _pruned(posterior, name, share) for name in posterior.body()}
    for name, chosen in pruned.items():
        posterior.view("mu", name)[chosen] = posterior.view("sigma", name)[chosen] = 0
    learner.changed()

    rows, past = memory.held(core.memory), core.memory.samples
    rows = rows[past.task[rows] == task]
    learner.practise(slot, past.x[rows], past.y[rows], learner.options.prune_epochs, fresh=False)

    closing = int((core.network.last_owner != FREE).sum())
    for name, chosen in pruned.items():
        owner = posterior.view("owner", name)
        kept = (owner == FREE) & ~chosen
        owner[kept], posterior.view("sigma", name)[kept] = closing, 0
        posterior.restart(name, chosen)
    core.network.last_owner[slot] = closing
    memory.close_task(core.memory, task, learner.options.seed)
