"""Reading models back from a state folder: a checkpoint, and then the write-ahead log since."""

import logging
from pathlib import Path

from streamcl.errors import BadFile, brief
from streamcl.migrations import FORMAT
from streamcl.model import Model
from streamcl.service.core.archives import unpack_model
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.replay import replay
from streamcl.storage.archive import load_state
from streamcl.storage.model_folder import ModelFolder, Stored, read_saved_model
from streamcl.storage.parts import CHECKPOINT_FORM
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
        model = replay(name, load_state(path, CHECKPOINT_FORM, FORMAT), 0, ()).model
    else:
        model = unpack_model(read_saved_model(path), str(path))[0]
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


def restore(folder: ModelFolder, stored: Stored) -> ModelEntry:
    """Rebuild what `read_folder` read, and make the folder ready for writing."""
    for warning in stored.warnings:
        log.warning("model %s: %s", brief(stored.name), warning)
    entry = _replayed(stored, folder.path)
    folder.tidy()
    folder.keep_snapshots(entry.metadata.snapshots.by_number)
    return entry


def _replayed(stored: Stored, path: Path) -> ModelEntry:
    try:
        return replay(
            stored.name, stored.checkpoint, stored.position, stored.records, stored.checkpoint_time
        )
    except Exception as error:
        raise ReplayFailed(
            f"it could not be rebuilt from {path} ({type(error).__name__}: {error}); mend the "
            "cause, or move that folder away, and restart"
        ) from error
