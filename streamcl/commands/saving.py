"""This checks the files that a command is to write, and does `--save` and `--load`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streamcl.commands.terminal import say
from streamcl.errors import BadInput
from streamcl.suffixes import misleading_suffix

if TYPE_CHECKING:
    from streamcl.model import Model

Paths = Sequence[str | Path | None]


def check_output(path: Path | None, in_use: Paths) -> None:
    """`in_use` are files that the same command reads or writes."""
    if path is None:
        return
    if path.is_dir():
        raise BadInput(f"{path} is a folder; name a file to write")
    if not path.parent.is_dir():
        raise BadInput(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadInput(f"cannot write {path}: permission denied")
    if any(other and Path(other).resolve() == path.resolve() for other in in_use):
        raise BadInput(f"{path} would be overwritten while it is in use; choose another name")


def check_model_output(
    path: Path | None, in_use: Paths = (), may_replace: bool = True, is_onnx: bool = False
) -> None:
    if path is None:
        return
    if not is_onnx and (problem := misleading_suffix(path)):
        raise BadInput(problem)
    check_output(path, in_use)
    if path.exists() and not may_replace:
        raise BadInput(f"{path} exists; choose another name, or add --force")


def save_model(model: "Model", path: Path) -> None:
    from streamcl.storage.saved_model import write_model

    write_model(model, path)
    say(f"Saved the model to {path}. To serve it: streamcl import {path}")


def saved_model(path: Path, written_by: str) -> "Model":
    if not path.is_file():
        raise BadInput(f"there is no file {path}; `streamcl {written_by} --save` writes a model")
    from streamcl.service.recovery import read_model

    return read_model(path)
