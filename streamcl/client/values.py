"""Put a user's values on the wire. Arrays and data frames are known by shape, not by import."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from streamcl.errors import BadSample, brief
from streamcl.wire.codec import check_size

_INTEGERS = range(-(2**63), 2**64)  # What MessagePack can carry.


def as_x(x: Any) -> Any:
    """One input. An array of numbers goes as its bytes, and a data frame's row as a mapping."""
    if type(x) is dict:
        return x
    if hasattr(x, "to_dict"):
        return x.to_dict()
    is_array = hasattr(x, "__array_interface__") and hasattr(x, "dtype") and not hasattr(x, "mask")
    if is_array and x.ndim and x.dtype.kind in "biuf" and x.itemsize <= 8:
        return {"dtype": x.dtype.str, "shape": list(x.shape), "data": x.tobytes()}
    return x


def as_xs(xs: Any) -> Any:
    """A batch of inputs: a data frame, an array, or any iterable of inputs."""
    if hasattr(xs, "columns"):
        return _records(xs)
    if hasattr(xs, "tobytes"):
        return as_x(xs)
    return [as_x(x) for x in _rows(xs, "xs")]


def as_ys(ys: Any, name: str = "ys") -> Any:
    """A batch of labels, targets or ids."""
    if hasattr(ys, "columns"):
        return _records(ys)
    return ys.tolist() if hasattr(ys, "tolist") else list(_rows(ys, name))


def pack(request: dict[str, Any]) -> bytes:
    """Encode a request, or raise BadInput for one that the service could never be sent."""
    try:
        try:
            frame = _encode(request)
        except OverflowError:
            frame = _encode(_with_huge_as_float(request))
    except (OverflowError, UnicodeError, RecursionError) as error:
        raise BadSample(f"the request cannot be encoded ({error}); send plain values") from None
    check_size(frame)
    return frame


def _rows(batch: object, name: str) -> Iterable[Any]:
    if not isinstance(batch, Iterable) or isinstance(batch, Mapping | str | bytes):
        raise BadSample(f"{name} is {brief(batch)}; give a sequence with an item for each row")
    return batch


def _records(frame: Any) -> list[dict[Any, Any]]:
    columns = {name: frame[name].to_list() for name in frame.columns}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain(value: Any) -> object:
    """What to send in place of a value that MessagePack has no form for."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' ways to say "missing".
        return None
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "tolist") and type(plain := value.tolist()) is not type(value):
        return plain
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if hasattr(value, "__float__") and not isinstance(value, complex):
        return float(value)
    if isinstance(value, Iterable):
        return list(value)
    raise BadSample(f"{brief(value)} cannot be sent; use a number, a boolean, a string or None")


def _with_huge_as_float(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_huge_as_float(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_huge_as_float(item) for item in value]
    return float(value) if type(value) is int and value not in _INTEGERS else value


_encode = msgspec.msgpack.Encoder(enc_hook=_plain, decimal_format="number").encode
