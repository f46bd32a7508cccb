"""What the core asks to have stored for a model, in order. A journal entry is plain bytes."""

from msgspec import Struct

from streamcl.storage.archive import Tree


class SaveSnapshot(Struct):
    number: int
    state: Tree


class KeepSnapshots(Struct):
    """Every other snapshot may go."""

    numbers: set[int]


class SaveCheckpoint(Struct):
    position: int
    state: Tree
    keep_previous: bool
    required: bool
    """Whether a request waits for it. If not, the journal is enough to carry on with."""


class Erase(Struct):
    """Nothing of this name need be kept."""


Write = bytes | SaveSnapshot | KeepSnapshots | SaveCheckpoint | Erase
