"""Rollback, as the library and the service both do it, wherever they keep their snapshots."""

from collections.abc import Mapping
from typing import TypeVar

from streamcl.errors import UnknownSnapshot, brief
from streamcl.model import Model, Snapshot

T = TypeVar("T")


def find_snapshot(by_name: Mapping[str, T], name: str) -> T:
    """Look a snapshot up among those that are kept, which are listed oldest first."""
    if not isinstance(name, str) or name not in by_name:
        newest = ", ".join(map(brief, [*by_name][-5:]))
        known = f"the newest are {newest}" if newest else "this model has none yet"
        raise UnknownSnapshot(f"there is no snapshot {brief(name)}; {known}")
    return by_name[name]


def undo_snapshot(model: Model) -> Snapshot:
    """Take the snapshot that undoes the change which is about to be made."""
    return model.snapshot(f"undo@{model.samples}")
