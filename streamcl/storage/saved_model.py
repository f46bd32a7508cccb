"""A saved model: the file that the library's `save` and the commands' `--save` write."""

from pathlib import Path

from streamcl.migrations import FORMAT
from streamcl.model import Model, State
from streamcl.storage.archive import MODEL_FORM, save_state


def state_with_snapshots(model: Model) -> State:
    return model.state() | {"snapshots": [snapshot._asdict() for snapshot in model.snapshots]}


def write_model(model: Model, path: Path) -> None:
    state = state_with_snapshots(model)
    Model.from_state(state)  # A good file is never replaced by one that would not load.
    save_state(path, MODEL_FORM, FORMAT, state)
