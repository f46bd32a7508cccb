"""Checks where a result is to go, before the work that would be lost."""

import os
from collections.abc import Sequence
from pathlib import Path

from streamcl.errors import BadInput


def check_output(path: Path | None, others: Sequence[str | Path | None]) -> None:
    """`others` are files that the same command reads or writes."""
    if path is None:
        return
    if path.is_dir():
        raise BadInput(f"{path} is a folder; name a file to write")
    if not path.parent.is_dir():
        raise BadInput(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadInput(f"cannot write {path}: permission denied")
    if any(other and Path(other).resolve() == path.resolve() for other in others):
        raise BadInput(f"{path} would be overwritten while it is in use; choose another name")
