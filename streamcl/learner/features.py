"""Names that have moved to `streamcl.learner.schema`."""

from streamcl.learner.schema import UNSEEN, Entry, Features
from streamcl.learner.schema import SampleEncoder as Reader

__all__ = ["UNSEEN", "Entry", "Features", "Reader"]
