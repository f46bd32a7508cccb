"""The journal's entries. Each holds all that its replay needs, whatever a clock or config said.

These are a stored format. Add a field only at the end and with a default, and rename no class.
"""

from typing import Any

import msgspec
from msgspec import Struct

from streamcl.results import Kind
from streamcl.service.core.settings import Limits
from streamcl.wire.refusals import Reply
from streamcl.wire.replies import SnapshotInfo
from streamcl.wire.requests import Id


class _Change(Struct, array_like=True, tag=True):
    pass


class Opened(_Change):
    """A new model with resolved options. With no kind, it waits for a label to decide."""

    kind: Kind | None
    options: dict[str, Any]


class Decided(_Change):
    """The kind of a model that had none. It keeps its tasks and all that it observed."""

    kind: Kind


class Copied(_Change):
    archive: bytes
    kind: Kind | None


class RolledBack(_Change):
    archive: bytes
    undo: SnapshotInfo


class Learned(_Change):
    frame: bytes


class Observed(_Change):
    frame: bytes


class Spanned(_Change):
    """A label for a span of time."""

    frame: bytes


class Labelled(_Change):
    frame: bytes
    served: list[bytes]


class Held(_Change):
    """Predictions that now wait for their labels."""

    ids: list[Id]
    served: list[bytes]


class Expired(_Change):
    before: float


class Bounded(_Change):
    task: str


class Shelved(_Change):
    snapshot: SnapshotInfo


class Frozen(_Change):
    frozen: bool


class Limited(_Change):
    limits: Limits


class Dropped(_Change):
    pass


AnyChange = (
    Opened
    | Decided
    | Copied
    | RolledBack
    | Learned
    | Observed
    | Spanned
    | Labelled
    | Held
    | Expired
    | Bounded
    | Shelved
    | Frozen
    | Limited
    | Dropped
)


class Turn(Struct, array_like=True):
    """A producer's number that was used up, with the reply if a repeat could not work it out."""

    producer: str
    seq: int
    reply: Reply | None


class Entry(Struct, array_like=True):
    time: float
    change: AnyChange | None
    turn: Turn | None


encode_entry = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(Entry).decode
