"""A model is all that the library and the service drive. It does no I/O."""

from streamcl.model.kinds import check_options, new_model, restored_model, warm_up, with_kind
from streamcl.model.model import Model, Snapshot
from streamcl.model.served import Served
from streamcl.numerics.arrays import State
from streamcl.schema.options import Options

__all__ = [
    "Model",
    "Options",
    "Served",
    "Snapshot",
    "State",
    "check_options",
    "new_model",
    "restored_model",
    "warm_up",
    "with_kind",
]
