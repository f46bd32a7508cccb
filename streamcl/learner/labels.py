"""Names that have moved to `streamcl.learner.schema`."""

from streamcl.learner.schema import Classes
from streamcl.learner.schema import RegressionTargets as Targets

__all__ = ["Classes", "Targets"]
