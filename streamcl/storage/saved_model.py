"""A saved model is the file that `save` writes. The service copies and moves models as those."""

from pathlib import Path

from streamcl import migrations
from streamcl.errors import BadFile
from streamcl.migrations import FORMAT
from streamcl.model import Model, State, restored_model
from streamcl.results import Kind
from streamcl.storage.archive import MODEL_FORM, pack_state, save_state, unpack_state

_UNDECIDED = "kind_undecided"  # The library ignores this, and opens such a file as a classifier.


def state_with_snapshots(model: Model) -> State:
    return model.state() | {"snapshots": [snapshot._asdict() for snapshot in model.snapshots]}


def write_model(model: Model, path: Path) -> None:
    state = state_with_snapshots(model)
    restored_model(state)  # A good file is never replaced by one that would not load.
    save_state(path, MODEL_FORM, FORMAT, state)


def pack_model(state: State, kind: Kind | None) -> bytes:
    """Encode a saved model. `kind` is None while it waits for its first label to decide."""
    return pack_state(MODEL_FORM, FORMAT, state if kind else state | {_UNDECIDED: True})


def unpack_model(archive: bytes, origin: str) -> tuple[Model, Kind | None]:
    """Undo `pack_model`, or raise BadFile. `origin` says in messages where the bytes came from."""
    version, state = unpack_state(archive, MODEL_FORM, FORMAT, origin)
    try:
        model = restored_model(migrations.model(state, version))
    except BadFile as error:
        raise BadFile(f"{origin}: {error}") from None
    return model, None if state.get(_UNDECIDED) and not model.samples else model.kind
