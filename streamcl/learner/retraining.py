"""Retraining builds a learner again from the samples that it holds.

A new learner is taught them in their order. If they are all that was ever learned, that is exact.
Otherwise the old learner knows more, so each of its predictors is kept where it can be.
"""

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.kernel.arrays import Samples
from streamcl.learner.learner import Learner
from streamcl.numerics.arrays import Doubles, State
from streamcl.schema.options import Options

_LINEAR_PARTS, _HELD_PARTS = ("linear.", "blend.class_"), ("replay.", "latest.", "learned")


def retrained(
    learner: Learner,
    options: Options,
    dropped: NDArray[np.bool_] | None = None,
    ys: Doubles | None = None,
) -> Learner:
    """Build a learner like this one, and leave this one as it was.

    `dropped` is a mask over `learner.held()`, and `ys` are other labels for all those samples.
    `options` must give the same layout of features and heads.
    """
    held, before = learner.held(), learner.options
    dropped = np.zeros(len(held.y), bool) if dropped is None else dropped
    revised = held._replace(y=held.y if ys is None else ys, born=held.born - dropped.cumsum())
    changed = dropped | ~np.isclose(held.y, revised.y, 0, 0, equal_nan=True).all(axis=1)
    kept, learned = revised.rows(~dropped), learner.learned - int(dropped.sum())
    old = _restored(learner.state(), before, learner)
    if is_revised := bool(changed.any()):
        old.revise(held.rows(changed), revised.rows(changed & ~dropped))
    old.hold(kept, learned)

    # A network cannot unlearn, and a rehearsed one knows little that its buffer does not hold.
    is_exact = is_revised and len(kept.y) == learned
    relearns = is_revised and before.memory * before.rehearsals > 0
    keeps_network = _network_shape(options) == _network_shape(before) and (
        "prn" in options.snapshots or not (is_exact or relearns)
    )
    keeps_linear = _linear_shape(options) == _linear_shape(before) and not is_exact
    new = Learner(options, old.features, old.labels, old.heads)
    if not (keeps_network and keeps_linear) or relearns:
        _teach(new, kept)
    if keeps_linear and relearns and options.random_features and len(kept.y):
        # Wrong labels that were out of reach are still in the old sums.
        keeps_linear = old.linear_error(kept) <= new.linear_error(kept)
    joined = _restored(_joined(new, old, keeps_network, keeps_linear), options, learner)
    joined.hold(kept, learned)
    return joined


def _network_shape(options: Options) -> tuple[object, ...]:
    rule = options.update_rule
    return options.hidden, options.width, options.scale, options.film, rule.variational, rule.adam


def _linear_shape(options: Options) -> tuple[object, ...]:
    return options.random_features, options.seed, options.scale


def _restored(state: State, options: Options, like: Learner) -> Learner:
    return Learner.from_state(state, options, type(like.labels)(), like.heads)


def _teach(learner: Learner, samples: Samples) -> None:
    first = 0
    while first < len(samples.y):
        tasks = samples.task[first : first + learner.room()]
        task, count = int(tasks[0]), int((tasks == tasks[0]).cumprod().sum())
        rows = slice(first, first := first + count)
        learner.learn(task, samples.x[rows], samples.y[rows], True)
        learner.maintain(task)


def _joined(new: Learner, old: Learner, keeps_network: bool, keeps_linear: bool) -> State:
    """Give the new learner's state the old one's scores, and the predictors that are kept.

    The scalers, the blend, the corrector and the calibrator go with the network.
    """
    state, before = new.state(), old.state()
    arrays = state["arrays"]
    for key, array in before["arrays"].items():
        stays = keeps_linear if key.startswith(_LINEAR_PARTS) else keeps_network
        stays = key.startswith("scores.") or (stays and not key.startswith(_HELD_PARTS))
        if stays and key in arrays and arrays[key].shape == array.shape:
            arrays[key] = array
    if keeps_network:
        state |= {key: before[key] for key in ("practised", "steps")}
    if keeps_linear and before["linear"]:
        state["linear"] = before["linear"] | {"absorbed": new.learned, "start": 0}
    return state | {"merges": before["merges"]}
