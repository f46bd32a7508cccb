"""The parts of replies that both sides have a name for."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from streamcl.results import Kind

SnapshotReason = Literal["boundary", "schedule", "rollback"]
MERIT_TOLERANCE = 0.01  # A snapshot that is this near to the highest merit is as good.

DETAILS = ("ready", "uncertainty", "novelty", "lower", "upper", "suspect")
"""The fields of a Prediction that `"detail": true` adds to a reply."""
FLAGS = ("unknown", "wants_label")
"""Those that come with `detail`, and also without it whenever one is set."""
ALARM_FIELDS = ("ready", "anomaly", "alarm", "causes", "measured", "expected", "since")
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


class WantedSample(Struct, kw_only=True, frozen=True):
    """An observed sample that waits for the label that its model asked for."""

    id: str
    """To give to `label`."""
    source: str
    time: float
    """The reading's own. With a window, that of its last reading."""
    x: dict[str, float | str]
    """The features that it has, or its window's. Empty for an image."""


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
    merit: float | None = None
    """Higher for one that retained more, had forgotten less and had learned from more."""
    drift_accepted_samples: int = 0
    """As in its report."""
    outdated: bool = False
    """Whether an `accept_drift` lies between it and the present model."""


def best_snapshot(snapshots: Iterable[SnapshotInfo]) -> SnapshotInfo | None:
    """The last sound one of a list that is oldest first. None if none of them was scored."""
    scored = [
        (each.merit, each) for each in snapshots if each.merit is not None and not each.outdated
    ]
    least = max((merit for merit, _ in scored), default=0.0) - MERIT_TOLERANCE
    return next((each for merit, each in reversed(scored) if merit >= least), None)
