"""A learner with its measures: everything that the library and the service do, without I/O."""

from streamcl.model.model import Model, warm_up
from streamcl.model.served import Served
from streamcl.model.state import Snapshot
from streamcl.numerics.arrays import State
from streamcl.schema.options import Options

__all__ = ["Model", "Options", "Served", "Snapshot", "State", "warm_up"]
