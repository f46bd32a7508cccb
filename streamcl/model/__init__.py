"""A learner with its measures: everything that the library and the service do, without I/O."""

from streamcl.learner.options import Options
from streamcl.learner.storing import State
from streamcl.model.model import Model
from streamcl.model.served import Served
from streamcl.model.snapshot import Snapshot
from streamcl.model.warming import warm_up

__all__ = ["Model", "Options", "Served", "Snapshot", "State", "warm_up"]
