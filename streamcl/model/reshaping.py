"""Reshaping gives a model's learner other options, and retrains it if its arrays must change."""

from streamcl.errors import BadOption
from streamcl.learner import Learner, retrained
from streamcl.schema.options import Options

FIXED = {
    **dict.fromkeys(("snapshots", "task_heads", "film"), "it decides which weights a task learns"),
    **dict.fromkeys(("knots", "network"), "the samples that it holds are laid out for it"),
}
"""A learner's options that cannot change, each with the reason."""
_OF_PREDICTORS = {"hidden", "random_features", "seed", "rule", "scale", "width"}
_OF_ARRAYS = _OF_PREDICTORS | {"memory", "correction", "batch_size", "sampling", "device"}


def reshaped(learner: Learner, options: Options) -> Learner:
    """Give a learner whose state fits these options. It is this one if that fits already."""
    changed = options.differences(learner.options).keys()
    rebuilt = sorted(changed & _OF_PREDICTORS) if learner.samples else []
    if rebuilt and ("prn" in options.snapshots or not learner.options.memory):
        raise BadOption(
            f"option {rebuilt[0]!r} cannot change, as with 'prn' or memory=0 the model holds "
            "too few samples to learn from again; make a new model"
        )
    return retrained(learner, options) if changed & _OF_ARRAYS else learner
