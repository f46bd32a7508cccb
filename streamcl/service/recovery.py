"""Reading models back from a state folder: a checkpoint, and then the write-ahead log since."""

import logging
from pathlib import Path

from streamcl.errors import BadFile, brief
from streamcl.migrations import FORMAT
from streamcl.model import Model
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.replay import replay
from streamcl.storage.archive import load_state
from streamcl.storage.model_folder import ModelFolder, StoredModel, read_saved_model
from streamcl.storage.parts import CHECKPOINT_FORM
from streamcl.storage.saved_model import unpack_model
from streamcl.storage.state_folder import model_path, model_paths

_REMEDY = "mend the cause, or move {} away, and restart"

log = logging.getLogger(__name__)


def model_names(root: Path) -> list[str]:
    """The names in a state folder. This changes nothing, so its service may be running."""
    return sorted(read_folder(ModelFolder(path), root).name for path in model_paths(root))


def read_model(path: Path, name: str = "default") -> Model:
    """Read a model from a state folder, a checkpoint or a snapshot, changing nothing."""
    if path.is_dir():
        folder, model = model_path(path, name), None
        if folder in model_paths(path):
            model = replay(read_folder(ModelFolder(folder), path), _REMEDY.format(folder)).model
    elif path.name.startswith("checkpoint-"):
        stored = StoredModel(name, load_state(path, CHECKPOINT_FORM, FORMAT), None, 0, [])
        model = replay(stored, f"restore {path} from a backup").model
    else:
        model = unpack_model(read_saved_model(path), str(path))[0]
    if model is None:
        raise BadFile(f"{path} holds no model {brief(name)}")
    return model


def read_folder(folder: ModelFolder, root: Path) -> StoredModel:
    try:
        stored = folder.read()
    except BadFile as error:
        raise BadFile(
            f"{error}. Restore {folder.path} from a backup, or move it away to do without it"
        ) from None
    if folder.path != (home := model_path(root, stored.name)):
        raise BadFile(f"{folder.path} holds model {brief(stored.name)}, which belongs in {home}")
    return stored


def restore(folder: ModelFolder, stored: StoredModel) -> ModelEntry:
    """Rebuild what `read_folder` read, and make the folder ready for writing."""
    for warning in stored.warnings:
        log.warning("model %s: %s", brief(stored.name), warning)
    entry = replay(stored, _REMEDY.format(folder.path))
    folder.tidy()
    folder.keep_snapshots(entry.metadata.snapshots.by_number)
    return entry
