"""The parts of replies that both sides have a name for."""

from typing import Literal

from msgspec import Struct

from streamcl.results import Kind

SnapshotReason = Literal["boundary", "schedule", "rollback"]

DETAILS = ("ready", "uncertainty", "novelty", "lower", "upper", "suspect")
"""The fields of a Prediction that `"detail": true` adds to a reply."""
FLAGS = ("unknown", "wants_label")
"""Those that come with `detail`, and also without it whenever one is set."""
ALARM_FIELDS = ("ready", "anomaly", "alarm", "causes")
"""Those that every reply of a detector has, and any other model's if it has an `anomaly`."""


class ModelInfo(Struct, kw_only=True, frozen=True):
    """One model of a service."""

    name: str
    kind: Kind | None = None
    """None until the first label decides it."""
    samples: int = 0
    task: str = "default"
    frozen: bool = False
    pending: int = 0
    """Predictions that wait for a label."""
    idle: bool = False
    """Whether it has left memory until its next request."""
    problem: str | None = None
    """Why the model is not learning, if something is wrong."""


class SnapshotInfo(Struct, kw_only=True, frozen=True):
    """A state that a model can be rolled back to."""

    name: str
    reason: SnapshotReason
    time: float
    """Unix time, in seconds."""
    samples: int
    task: str
    retained: float | None
    """The retained accuracy then, or for a regressor the retained error."""
