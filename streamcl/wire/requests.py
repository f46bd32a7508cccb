"""Every request. A field's description completes the sentence "it must be ..." in a refusal.

Tags and field names are the protocol, and a stored format too: the write-ahead log holds frames.
"""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from streamcl.results import Kind

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"
DEFAULT_MODEL = "default"

MESSAGE_BYTES_MAX = 16 * 2**20
BATCH_ROWS_MAX = 100_000
WANTED_MAX = 1000
NAME_CHARACTERS_MAX = 128
REF_BYTES_MAX = 1024
REF_DEPTH_MAX = 8
MERGED_MAX = 100  # Models in one request. They are all in memory at once.
PIECE_BYTES = 2**20
"""How much of a model goes in one message."""

Role = Literal["predict", "teach", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that the ones before it may."""

_TEXT = f"a string of 1 to {NAME_CHARACTERS_MAX} characters"
_Text = Annotated[str, Meta(min_length=1, max_length=NAME_CHARACTERS_MAX)]
_Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]

Id = _Text | _Integer
Name = Annotated[_Text, Meta(description=_TEXT)]
OptionalName = Annotated[_Text | None, Meta(description=_TEXT)]
OptionalId = Annotated[Id | None, Meta(description=f"{_TEXT}, or a 64-bit integer")]
Ids = Annotated[list[Id] | None, Meta(description=f"a list of ids, each {_TEXT} or an integer")]
Class = Annotated[bool | int | str, Meta(description="a string, an integer or a boolean")]
Flag = Annotated[bool, Meta(description="true or false")]
OptionalKind = Annotated[
    Kind | None, Meta(description='"classifier" or "regressor", or "detector"')
]
Seq = Annotated[
    Annotated[int, Meta(ge=1, le=2**63 - 2)] | None, Meta(description="an integer from 1 up")
]
Token = Annotated[_Integer | None, Meta(description="a 64-bit integer")]
Time = Annotated[
    Annotated[float, Meta(ge=-1e300, le=1e300)] | None, Meta(description="a number, in seconds")
]
Cursor = Annotated[
    Annotated[str, Meta(min_length=1, max_length=256)] | None,
    Meta(description="a string of 1 to 256 characters"),
]
Offset = Annotated[int, Meta(ge=0, le=2**62, description="a count of bytes, from 0 up")]


class Request(Struct, tag_field="op", forbid_unknown_fields=True, kw_only=True):
    """What every request may carry."""

    model: Name = ""  # Decoding replaces this with the topic, or else with the default.
    ref: Any = None

    @property
    def op(self) -> str:
        return str(self.__struct_config__.tag)


class Origin(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The message that a bridge made a request from, by which a repeat of it is known."""

    delivery: Token = None
    """A hash of the message and of the broker's number for it."""
    redelivered: bool = False
    device: Token = None
    """A hash of the name of the device that numbered the message `seq`."""
    seq: _Integer = 0
    digest: _Integer = 0


class Change(Request, kw_only=True):
    """A request that changes a model, which a sequence number makes idempotent."""

    producer: OptionalName = None
    seq: Seq = None
    allow_gap: Flag = False
    instance: Token = None
    takeover: Flag = False
    digest: Token = None
    cursor: Cursor = None
    generation: Token = None
    origin: Annotated[Origin | None, Meta(description="an object, as a bridge sends")] = None


class Predict(Request, tag="predict", kw_only=True):
    x: Any = None
    xs: Any = None
    id: OptionalId = None
    ids: Ids = None
    times: Any = None
    detail: Flag = False
    task: OptionalName = None
    source: OptionalName = None
    kind: OptionalKind = None


class Learn(Change, tag="learn", kw_only=True):
    x: Any = None
    y: Any = None
    time: Time = None
    xs: Any = None
    ys: Any = None
    times: Any = None
    task: OptionalName = None
    source: OptionalName = None
    kind: OptionalKind = None


class Observe(Change, tag="observe", kw_only=True):
    x: Any = None
    time: Time = None
    id: OptionalId = None
    xs: Any = None
    times: Any = None
    stamped: Flag = False
    future: Any = None
    futures: Any = None
    detail: Flag = False
    durable: Flag = False
    task: OptionalName = None
    source: OptionalName = None
    kind: OptionalKind = None


class Label(Change, tag="label", kw_only=True, rename={"start": "from", "end": "to"}):
    id: OptionalId = None
    y: Any = None
    ids: Ids = None
    ys: Any = None
    start: Time = None
    end: Time = None
    event_time: Time = None
    cap: Time = None
    task: OptionalName = None  # Allowed, but the task in which it was served is what counts.
    source: OptionalName = None
    kind: OptionalKind = None


class Boundary(Change, tag="boundary", kw_only=True):
    task: Name
    kind: OptionalKind = None


class Create(Change, tag="create", kw_only=True, rename={"copy_of": "from"}):
    kind: OptionalKind = None
    options: Annotated[dict[str, Any] | None, Meta(description="a map of options")] = None
    copy_of: OptionalName = None


class Merge(Change, tag="merge", kw_only=True):
    models: Annotated[
        list[_Text],
        Meta(min_length=1, max_length=MERGED_MAX, description=f"a list of 1 to {MERGED_MAX} names"),
    ]
    base: Name


class Rollback(Change, tag="rollback", kw_only=True):
    to: Annotated[str, Meta(description='the name of a snapshot, as "snapshots" lists it')]


class Accept(Change, tag="accept", kw_only=True):
    source: OptionalName = None
    forget: Flag = False


class AcceptDrift(Change, tag="accept_drift", kw_only=True):
    pass


class Rename(Change, tag="rename", kw_only=True, rename={"old": "from", "new": "to"}):
    old: Class
    new: Class


class Configure(Change, tag="configure", kw_only=True):
    options: Annotated[dict[str, Any], Meta(description="a map of options")]


class Retract(Change, tag="retract", kw_only=True, rename={"start": "from", "end": "to"}):
    source: OptionalName = None
    start: Time = None
    end: Time = None
    fed: Flag = False


class Freeze(Change, tag="freeze", kw_only=True):
    frozen: Flag = True
    discard: Flag = False


class NameTarget(Change, tag="name_target", kw_only=True):
    target: Name


class Drop(Change, tag="drop", kw_only=True):
    pass


class Checkpoint(Change, tag="checkpoint", kw_only=True):
    pass


class Import(Change, tag="import", kw_only=True):
    transfer: Name


class Upload(Request, tag="upload", kw_only=True):
    transfer: Name
    offset: Offset = 0
    data: Annotated[bytes, Meta(description="bytes, or in JSON base64 text")]


class Export(Request, tag="export", kw_only=True):
    format: Annotated[Literal["npz", "onnx"], Meta(description='"npz" or "onnx"')] = "npz"
    task: OptionalName = None
    transfer: OptionalName = None
    offset: Offset = 0


class Status(Request, tag="status", kw_only=True):
    producer: OptionalName = None


class Wanted(Request, tag="wanted", kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=WANTED_MAX, description=f"1 to {WANTED_MAX:,}")] = 100


class Snapshots(Request, tag="snapshots", kw_only=True):
    pass


class Models(Request, tag="models", kw_only=True):
    pass


class Ping(Request, tag="ping", kw_only=True):
    pass


class Invalid(Change, tag="invalid", kw_only=True):
    """What could be read of a request that is refused: enough to reply, and to use up its seq."""

    code: str
    message: str
    meant: type[Request] | None = None


OPS: dict[str, type[Request]] = {
    str(form.__struct_config__.tag): form
    for form in (*Change.__subclasses__(), *Request.__subclasses__())
    if form not in (Change, Invalid)
}
"""Every request that a client may send, by its `op`."""
