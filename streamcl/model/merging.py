"""Merging models that began as copies of one base. `learner.merging` has the arithmetic."""

from collections.abc import Mapping

from streamcl.errors import BadInput, brief
from streamcl.learner.linear_model import ANCHORED_AT
from streamcl.measures.drift import DriftMonitor
from streamcl.measures.peaks import Peaks
from streamcl.model.state import Components
from streamcl.numerics.arrays import State
from streamcl.schema.labels import RegressionTargets
from streamcl.schema.limits import TASKS_MAX, require_within


def merged_state(base: State, copies: Mapping[str, State]) -> State:
    """The base, having learned what each of the copies has. The keys name them in a refusal."""
    if not copies:
        raise BadInput("there is no model to merge; give one or more copies of the base")
    merged = Components.from_state(base)
    _check_base(merged)
    parts = {name: Components.from_state(state) for name, state in copies.items()}
    for name, copy in parts.items():
        _check_copy(name, copy, merged)
    for copy in parts.values():
        _grow_to_hold(merged, copy)
    tasks = merged.tasks.names
    merged.learner.merge(
        [(name, c.learner, [*map(tasks.index, c.tasks.names)]) for name, c in parts.items()]
    )
    merged.forget_sources()
    merged.drift, merged.probes.peaks = DriftMonitor(), Peaks()
    merged.novelty.renew()
    return merged.state()


def _check_base(base: Components) -> None:
    options, learned = base.learner.options, base.learner.learned
    if base.kind == "detector":
        raise BadInput("detectors cannot be merged, since each learns its own sources' normal")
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


def _check_copy(name: str, copy: Components, base: Components) -> None:
    if copy.kind != base.kind:
        raise BadInput(f"{name} is a {copy.kind}, but the base is a {base.kind}")
    options = base.learner.options.as_dict()
    for option, value in copy.learner.options.as_dict().items():
        if value != options[option] and option not in ("device", "encoder"):
            raise BadInput(
                f"{name} has {option}={brief(value)} and the base has {brief(options[option])}, "
                "so it did not begin as a copy of this base"
            )
    own, known = copy.learner.labels, base.learner.labels.names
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


def _grow_to_hold(merged: Components, copy: Components) -> None:
    preprocessor, labels, tasks = merged.preprocessor, merged.learner.labels, merged.tasks
    for added in copy.preprocessor.channels.additions:
        known = preprocessor.channels
        new = [
            (name, category)
            for name, category in added
            if (
                name not in known.numeric
                if category is None
                else (name, category) not in known.categories
            )
        ]
        if new:
            preprocessor.grow(new, None)
    # True is not 1 here, so that `add` refuses the mixture.
    typed = {(type(label), label) for label in labels.names}
    if new_labels := [y for y in copy.learner.labels.names if (type(y), y) not in typed]:
        preprocessor.grow(None, new_labels)
    merged.learner.check_size(merged.learner.features, labels)
    for name, taught in zip(copy.tasks.names, copy.tasks.taught, strict=True):
        if name not in tasks.names:
            require_within(len(tasks.names) + 1, TASKS_MAX, "tasks", "merge fewer models")
            tasks.names.append(name)
            tasks.taught.append(False)
        tasks.taught[tasks.names.index(name)] |= taught
