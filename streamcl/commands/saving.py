"""`--save`: keeps the model that a command has made."""

from pathlib import Path

from streamcl.commands.terminal import say
from streamcl.model import Model
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, save_state


def save_model(model: Model, path: Path) -> None:
    snapshots = [snapshot._asdict() for snapshot in model.snapshots]
    save_state(path, MODEL_FORM, MODEL_VERSION, model.state() | {"snapshots": snapshots})
    say(f"Saved the model to {path}. To serve it: streamcl import {path}")
