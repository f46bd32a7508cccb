"""From a frame to a request, and from a reply to a frame, in JSON or MessagePack.

A well-formed request takes one typed pass. Only one that fails it is read again, loosely, to
accept JSON's non-standard NaN or else to say exactly what is wrong.
"""

import difflib
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, reduce
from operator import or_
from typing import Any, TypeVar, get_args

import msgspec

from streamcl.errors import BadInput, OverLimit, brief
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.requests import (
    DEFAULT_MODEL,
    MESSAGE_BYTES_MAX,
    OPS,
    REF_BYTES_MAX,
    REF_DEPTH_MAX,
    Change,
    Invalid,
    Request,
)

# The first byte of a MessagePack map or array. None of these can begin a JSON text.
_PACKED_STARTS = frozenset(bytes([byte]) for byte in (*range(0x80, 0xA0), *range(0xDC, 0xE0)))
_UNDECODABLE = (ValueError, OverflowError, MemoryError, msgspec.DecodeError)

R = TypeVar("R", bound=Request)

_ANY_REQUEST: Any = reduce(or_, OPS.values())
_decode_packed = msgspec.msgpack.Decoder(_ANY_REQUEST).decode
_decode_json = msgspec.json.Decoder(_ANY_REQUEST).decode
_skim_packed = msgspec.msgpack.Decoder(msgspec.Raw).decode


def is_packed(frame: bytes) -> bool:
    """Whether the frame is MessagePack. All else, garbage included, is answered in JSON."""
    return frame[:1] in _PACKED_STARTS


def decode(frame: bytes, default_model: str = DEFAULT_MODEL) -> Request:
    """Read a request. This never raises: a frame that cannot be used gives an `Invalid`.

    >>> decode(b'{"op": "predict", "x": [1, NaN]}').x
    [1, None]
    >>> decode(b'{"op": "status", "modle": "arm"}').message
    "status has no field 'modle'; did you mean 'model'?"
    """
    request: Request
    try:
        if frame[:1] in _PACKED_STARTS:
            _skim_packed(frame)  # Else five bytes could claim, and allocate, 2^32 items.
            request = _decode_packed(frame)
        else:
            request = _decode_json(frame)
        if len(frame) > MESSAGE_BYTES_MAX or not _can_echo(request.ref):
            request = _decode_loosely(frame)
    except (*_UNDECODABLE, RecursionError):
        request = _decode_loosely(frame)
    request.model = request.model or default_model
    return request


def decode_as(form: type[R], frame: bytes) -> R:
    """Read a frame that was accepted before, as this kind of request."""
    request = decode(frame)
    if not isinstance(request, form):
        raise TypeError(f"expected {form.__name__}, and the frame holds {brief(request)}")
    return request


def encode(reply: Reply, packed: bool) -> bytes:
    """Write a reply in the encoding that its request came in."""
    return msgspec.msgpack.encode(reply) if packed else msgspec.json.encode(reply)


def _decode_loosely(frame: bytes) -> Request:
    fields: dict[Any, Any] = {}
    try:
        fields = read_map(frame)
        check_size(frame)
        return _as_request(fields)
    except BadInput as error:
        return _salvage(fields, error)


def check_size(frame: bytes) -> None:
    """Refuse a frame that is over the protocol's limit."""
    if len(frame) > MESSAGE_BYTES_MAX:
        raise OverLimit(
            f"the message has {len(frame):,} bytes, and the limit is {MESSAGE_BYTES_MAX:,}; "
            "send smaller batches"
        )


def read_map(frame: bytes) -> dict[Any, Any]:
    """Read a frame's fields, whatever they are."""
    try:
        if is_packed(frame):
            _skim_packed(frame)
            value = msgspec.msgpack.decode(frame)
        else:
            value = json.loads(frame.decode("utf-8-sig"), parse_constant=_read_constant)
            msgspec.json.encode(value)  # Refuses half a surrogate pair, which json lets through.
    except RecursionError:
        raise OverLimit("the message is nested too deeply; send features as a flat map") from None
    except _UNDECODABLE as error:
        raise Refused(
            f"the message {brief(frame[:80])} is neither JSON nor MessagePack ({error}); "
            'send one object, such as {"op": "ping"}',
            "bad_frame",
        ) from None
    if not isinstance(value, dict):
        raise Refused(
            f'the message is {brief(value)}; send an object, such as {{"op": "ping"}}', "bad_frame"
        )
    return value


def _read_constant(text: str) -> float | None:
    return None if text == "NaN" else float(text)


def _as_request(fields: dict[Any, Any]) -> Request:
    op = fields.get("op")
    form = _form_of(op)
    if form is None:
        raise BadInput(f"'op' is {brief(op)}; {_suggestion(op, OPS, 'use one of')}")
    known = _fields_of(form)
    for name, value in fields.items():
        if name != "op" and name not in known:
            fix = _suggestion(name, known, "its fields are")
            raise BadInput(f"{op} has no field {brief(name)}; {fix}")
        if name != "op" and not _fits(value, known[name]):
            raise BadInput(f"{name!r} is {brief(value)}; it must be {_wanted(known[name])}")
    for name, field in known.items():
        if field.required and name not in fields:
            raise BadInput(f"{op} needs the field {name!r}: {_wanted(field)}")
    if not _can_echo(fields.get("ref")):
        raise OverLimit(
            f"'ref' is {brief(fields['ref'])}; keep it within {REF_BYTES_MAX} bytes and "
            f"{REF_DEPTH_MAX} levels"
        )
    given = [(known[name], value) for name, value in fields.items() if name != "op"]
    return form(**{field.name: msgspec.convert(value, field.type) for field, value in given})


def _salvage(fields: dict[Any, Any], error: BadInput) -> Invalid:
    invalid = Invalid(code=error.code, message=str(error), meant=_form_of(fields.get("op")))
    if _can_echo(fields.get("ref")):
        invalid.ref = fields.get("ref")
    shared = _fields_of(Change)
    usable = {name for name in shared if name in fields and _fits(fields[name], shared[name])}
    if "model" in fields and "model" not in usable:  # Numbers count for a model, and it names none.
        return invalid
    invalid.model = fields.get("model", "")
    if {"producer", "seq"} <= usable and issubclass(invalid.meant or Change, Change):
        for name in usable - {"model", "ref"}:
            setattr(invalid, name, msgspec.convert(fields[name], shared[name].type))
    return invalid


def _form_of(op: object) -> type[Request] | None:
    return OPS.get(op) if isinstance(op, str) else None


@cache
def _fields_of(form: type[Request]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(form)}


def _fits(value: object, field: msgspec.structs.FieldInfo) -> bool:
    with suppress(msgspec.ValidationError):
        msgspec.convert(value, field.type)
        return True
    return False


def _wanted(field: msgspec.structs.FieldInfo) -> str:
    return str(get_args(field.type)[-1].description)


def _suggestion(word: object, choices: Iterable[str], lead: str) -> str:
    close = difflib.get_close_matches(word[:32], choices, n=1) if isinstance(word, str) else []
    return f"did you mean {close[0]!r}?" if close else f"{lead} {', '.join(sorted(choices))}"


def _can_echo(ref: object) -> bool:
    """A `ref` is held until the reply is sent, so it must be small."""
    if ref is None or (type(ref) is int and ref.bit_length() <= 64):
        return True
    return _is_shallow(ref, REF_DEPTH_MAX) and len(repr(ref).encode()) <= REF_BYTES_MAX


def _is_shallow(value: object, depth: int) -> bool:
    if isinstance(value, msgspec.msgpack.Ext):
        return False
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if not isinstance(value, list | tuple):
        return True
    return depth > 0 and all(_is_shallow(item, depth - 1) for item in value)
