"""Models that began as copies of one base can be merged. `learner.merging` has the arithmetic."""

from collections.abc import Mapping
from typing import Any

from streamcl.errors import BadInput, brief
from streamcl.learner import ANCHORED_AT
from streamcl.model.forecaster import Forecaster
from streamcl.model.kinds import restored_model
from streamcl.model.model import Model
from streamcl.model.supervised import Supervised
from streamcl.numerics.arrays import State
from streamcl.schema.labels import RegressionTargets


def merged_state(base: State, copies: Mapping[str, State]) -> State:
    """The base, having learned what each of the copies has. The keys name them in a refusal."""
    if not copies:
        raise BadInput("there is no model to merge; give one or more copies of the base")
    merged = restored_model(base)
    if not isinstance(merged, Supervised | Forecaster):
        raise BadInput(
            f"{merged.kind}s cannot be merged, since each learns its own sources' normal"
        )
    _check_base(merged)
    merged.merge({name: _checked(name, restored_model(c), merged) for name, c in copies.items()})
    return merged.state()


def _check_base(base: Supervised | Forecaster) -> None:
    options, learned = base.options, base.learner.learned
    if not options.random_features:
        raise BadInput(
            "the base has no linear model, which is what adds up; make it with 'random_features' "
            "above 0"
        )
    if options.multi_head or options.update_rule.variational:
        raise BadInput("models with a head for each task or a variational rule cannot be merged")
    if learned < ANCHORED_AT:
        raise BadInput(
            f"the base has learned {learned} samples, so each copy went on to scale its inputs in "
            f"its own way; teach it {ANCHORED_AT} or more, besides probes, before copying it"
        )


def _checked(name: str, copy: Model, base: Supervised | Forecaster) -> Any:
    if not isinstance(copy, Supervised | Forecaster) or copy.kind != base.kind:
        raise BadInput(f"{name} is a {copy.kind}, but the base is a {base.kind}")
    options = base.options.as_dict()
    for option, value in copy.options.as_dict().items():
        if value != options[option] and option not in ("device", "encoder"):
            raise BadInput(
                f"{name} has {option}={brief(value)} and the base has {brief(options[option])}, "
                "so it did not begin as a copy of this base"
            )
    own, known = copy.labels, base.labels.names
    for label in known:
        if label not in own.names:
            raise BadInput(
                f"{name} lacks the base's {brief(label)}, so it has been relabelled or did not "
                "begin as a copy of this base"
            )
    if isinstance(own, RegressionTargets) and own.names != known:
        raise BadInput(
            f"{name} has targets that the base lacks; teach the base each target before copying it"
        )
    return copy
