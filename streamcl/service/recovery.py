"""Reading models back from a state folder: a checkpoint, and then the journal since."""

import logging
from pathlib import Path

from streamcl.errors import BadFile, brief
from streamcl.model import Model
from streamcl.service.core.archives import unpack_model
from streamcl.service.core.replay import replay
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import finish
from streamcl.storage.archive import load_state
from streamcl.storage.model_folder import CHECKPOINT_FORM, CHECKPOINT_VERSION, ModelFolder, Stored
from streamcl.storage.state_folder import model_path, model_paths

log = logging.getLogger(__name__)


class ReplayFailed(BadFile):
    """A model's files are sound, and yet it cannot be rebuilt from them."""


def model_names(root: Path) -> list[str]:
    """The names in a state folder. This changes nothing, so its service may be running."""
    return sorted(read_folder(ModelFolder(path), root).name for path in model_paths(root))


def read_model(path: Path, name: str = "default") -> Model:
    """Read a model from a state folder, a checkpoint or a snapshot, changing nothing."""
    if path.is_dir():
        folder = model_path(path, name)
        is_there = folder in model_paths(path)
        model = (
            _replayed(read_folder(ModelFolder(folder), path), folder).model if is_there else None
        )
    elif path.name.startswith("checkpoint-"):
        state = load_state(path, CHECKPOINT_FORM, CHECKPOINT_VERSION)[1]
        model = Slot.from_checkpoint(name, 0, state).model
    else:
        model = unpack_model(path.read_bytes(), str(path))[0]
    if model is None:
        raise BadFile(f"{path} holds no model {brief(name)}")
    return model


def read_folder(folder: ModelFolder, root: Path) -> Stored:
    try:
        stored = folder.read()
    except BadFile as error:
        raise BadFile(
            f"{error}. Restore {folder.path} from a backup, or move it away to do without it"
        ) from None
    if folder.path != (home := model_path(root, stored.name)):
        raise BadFile(f"{folder.path} holds model {brief(stored.name)}, which belongs in {home}")
    return stored


def restore(folder: ModelFolder, stored: Stored) -> Slot:
    """Rebuild what `read_folder` read, and make the folder ready for writing."""
    for warning in stored.warnings:
        log.warning("model %s: %s", brief(stored.name), warning)
    slot = _replayed(stored, folder.path)
    slot.checkpoint_time = stored.checkpoint_time
    folder.tidy()
    folder.keep_snapshots(slot.books.shelf.by_number)
    return slot


def _replayed(stored: Stored, path: Path) -> Slot:
    try:
        slot = replay(stored.name, stored.checkpoint, stored.position, stored.entries)
        slot.is_report_stale = True
        finish(slot.refresh_report())
    except Exception as error:
        raise ReplayFailed(
            f"it could not be rebuilt from {path} ({type(error).__name__}: {error}); mend the "
            "cause, or move that folder away, and restart"
        ) from error
    return slot
