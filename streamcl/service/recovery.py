"""Reading models back from a state folder: a checkpoint, and then the journal since."""

import logging
from collections.abc import Iterator
from pathlib import Path

from streamcl.errors import BadFile, brief
from streamcl.model import Model
from streamcl.service.core.opening import unpack_model
from streamcl.service.core.replay import replay
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import finish
from streamcl.service.store import Store
from streamcl.storage.archive import load_state
from streamcl.storage.model_folder import CHECKPOINT_FORM, CHECKPOINT_VERSION, ModelFolder, Stored
from streamcl.storage.state_folder import model_path, model_paths

log = logging.getLogger(__name__)


class ReplayFailed(BadFile):
    """A model's files are sound, and yet it cannot be rebuilt from them."""


def recover_all(store: Store) -> Iterator[tuple[str, Slot | ReplayFailed]]:
    """Each model of the folder in turn. Damage that cannot be made good raises BadFile."""
    for path in model_paths(store.root):
        folder = ModelFolder(path)
        stored = _read(folder, store.root)
        if stored.position == 0 and not stored.entries:
            log.warning("model %s: nothing of it was ever stored whole", brief(stored.name))
            folder.erase()
            continue
        store.adopt(stored.name, folder)
        try:
            yield stored.name, _restore(folder, stored)
        except ReplayFailed as error:
            yield stored.name, error


def reload(store: Store, name: str) -> Slot:
    """After a failure, go back to what is known to be durable."""
    folder = store.folder(name)
    if not folder.path.exists():
        folder.begin(name)
    folder.rewind()
    return _restore(folder, _read(folder, store.root))


def model_names(root: Path) -> list[str]:
    """The names in a state folder. This changes nothing, so its service may be running."""
    return sorted(_read(ModelFolder(path), root).name for path in model_paths(root))


def read_model(path: Path, name: str = "default") -> Model:
    """Read a model from a state folder, a checkpoint or a snapshot, changing nothing."""
    if path.is_dir():
        folder = model_path(path, name)
        is_there = folder in model_paths(path)
        model = _replayed(_read(ModelFolder(folder), path), folder).model if is_there else None
    elif path.name.startswith("checkpoint-"):
        state = load_state(path, CHECKPOINT_FORM, CHECKPOINT_VERSION)[1]
        model = Slot.from_checkpoint(name, 0, state).model
    else:
        model = unpack_model(path.read_bytes(), str(path))
    if model is None:
        raise BadFile(f"{path} holds no model {brief(name)}")
    return model


def _read(folder: ModelFolder, root: Path) -> Stored:
    try:
        stored = folder.read()
    except BadFile as error:
        raise BadFile(
            f"{error}. Restore {folder.path} from a backup, or move it away to do without it"
        ) from None
    if folder.path != (home := model_path(root, stored.name)):
        raise BadFile(f"{folder.path} holds model {brief(stored.name)}, which belongs in {home}")
    return stored


def _restore(folder: ModelFolder, stored: Stored) -> Slot:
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
