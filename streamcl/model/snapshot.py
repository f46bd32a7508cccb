"""A model as it once was."""

from dataclasses import dataclass

from streamcl.learner.storing import State


@dataclass(frozen=True)
class Snapshot:
    name: str
    samples: int
    task: str
    retained: float | None
    """The retained accuracy or error at the time."""
    state: State
