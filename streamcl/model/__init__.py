"""A learner with its measures: everything that the library and the service do, without I/O."""

from streamcl.learner import State
from streamcl.learner.options import Options
from streamcl.model.model import Model, warm_up
from streamcl.model.served import Served
from streamcl.model.state import Snapshot

__all__ = ["Model", "Options", "Served", "Snapshot", "State", "warm_up"]
