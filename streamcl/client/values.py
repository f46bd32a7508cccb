"""Serialising requests. `streamcl.samples` reads the samples; this chooses their wire form.

A value that MessagePack carries unchanged is left for the service to check. Any other is converted
or refused here, by the reader that the library uses.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from streamcl import samples
from streamcl.errors import BadSample, brief
from streamcl.wire.codec import check_size

_INTEGERS = range(-(2**63), 2**64)  # What MessagePack can carry.
_are_plain = samples.PLAIN_TYPES.issuperset
_are_scalar = (samples.PLAIN_TYPES - {list, dict}).issuperset


def as_x(x: Any) -> Any:
    """One input: a map, a list, a binary array, or the bytes of an image file."""
    if type(x) is dict:
        if _are_plain(map(type, x.values())) and _are_plain(map(type, x)):
            return x
    elif type(x) in (list, tuple):
        if _are_plain(map(type, x)):
            return x
    elif image := _as_image(x):
        return image
    elif not hasattr(x, "items") and (binary := _as_binary(x)):
        return binary
    return samples.plain_values(x, "x", "feature")


def as_xs(xs: Any) -> Any:
    """A batch of inputs: a list of them, or one binary array."""
    if samples.column_keys(xs) is not None:
        return _as_records(xs, "xs", "feature")
    if samples.dimensions(xs) >= 2 and (binary := _as_binary(xs)):
        return binary
    return samples.each_row(as_x, samples.as_rows(xs, "xs"))


def as_y(y: Any) -> Any:
    """One label. On the wire a null one is an absent field, so it is refused here."""
    if (y := _plain_label(y)) is None:
        raise BadSample("y is None, which holds no value; leave the sample out")
    return y


def check_matched(xs: Any, others: Sequence[Any], name: str) -> None:
    """Refuse columns of unequal length with the library's code, which is not the wire's."""
    if (rows := row_count(xs)) != len(others):
        raise BadSample(f"xs has {rows} rows but {name} has {len(others)}; match them up")


def row_count(xs: Any) -> int:
    """Of what `as_xs` gave."""
    return int(xs["shape"][0]) if isinstance(xs, dict) else len(xs)


def as_ys(ys: Any, is_classifier: Callable[[], bool]) -> Sequence[Any]:
    """A batch of labels.

    A table of one column holds classes for a classifier, and for a regressor a target that keeps
    its name or its position. `is_classifier` is asked only if the values could be either.
    """
    columns = samples.as_columns(ys, "ys") or {}
    if len(columns) == 1:
        labels = _as_labels(*columns.values())
        if str in map(type, labels) or (all(map(_is_whole, labels)) and is_classifier()):
            return labels
    if samples.column_keys(ys) is None:
        return _as_labels(ys)
    return _as_records(ys, "ys", "target")


def as_ids(ids: Any) -> list[Any]:
    return list(samples.as_rows(ids, "ids"))


def as_time(time: Any, what: str = "time") -> Any:
    time = samples.unboxed(time)
    return time if type(time) in samples.PLAIN_TYPES else samples.seconds(time, what)


def as_times(times: Any) -> list[Any]:
    return _plain_column(as_time, samples.as_rows(times, "times"))


def as_future(future: Any) -> list[Any] | None:
    rows = None if future is None else samples.as_rows(future, "future")
    return None if rows is None else [samples.plain_values(x, "future", "input") for x in rows]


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


def _as_image(x: Any) -> Any:
    """An image file's bytes, or the pixels of a Pillow image. None for all else."""
    if isinstance(x, os.PathLike):
        return Path(x).read_bytes()
    if isinstance(x, bytes | bytearray | memoryview):
        return bytes(x)
    if hasattr(x, "getbands"):
        array = samples.upright(x).__array_interface__
        return {"dtype": array["typestr"], "shape": array["shape"], "data": array["data"]}
    return None


def _as_binary(values: Any) -> dict[str, Any] | None:
    """None for all but an array of numbers that the protocol has a type for."""
    if samples.dimensions(values):
        array = samples.as_array(values)
        dtype = array.dtype
        if array.size and dtype.kind in samples.NUMERIC_KINDS and dtype.itemsize <= 8:
            return {"dtype": dtype.str, "shape": array.shape, "data": array.tobytes()}
    return None


def _as_records(table: Any, what: str, each: str) -> list[dict[str, Any]]:
    columns = {
        name: _plain_column(partial(samples.plain, what=each, name=name), column.tolist())
        for name, column in (samples.as_columns(table, what) or {}).items()
    }
    return samples.as_records(columns, len(table))


def _plain_label(y: Any) -> Any:
    return y if type(y) in (str, float, int) else samples.plain_label(y)


def _as_labels(ys: Any) -> list[Any]:
    rows = samples.as_rows(ys, "ys")
    if set(map(type, rows)) == {list} and _are_scalar(map(type, chain.from_iterable(rows))):
        return list(rows)
    return _plain_column(_plain_label, rows)


def _is_whole(label: Any) -> bool:
    return isinstance(label, int) or (type(label) is float and label.is_integer())


def _plain_column(convert: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    return list(values) if _are_scalar(map(type, values)) else samples.each_row(convert, values)


def _encodable(value: Any) -> object:
    """What to send for an id, a name or an option that MessagePack has no form for."""
    if isinstance(value, Mapping):
        return dict(value)
    if type(scalar := samples.unboxed(value)) in samples.PLAIN_TYPES:
        return scalar
    if isinstance(value, Sequence) or samples.dimensions(value):
        return list(samples.as_rows(value, "a list"))
    raise BadSample(f"{brief(value)} cannot be sent; use a number, a boolean, a string or None")


def _with_huge_as_float(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_huge_as_float(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_huge_as_float(item) for item in value]
    return float(value) if type(value) is int and value not in _INTEGERS else value


_encode = msgspec.msgpack.Encoder(enc_hook=_encodable, decimal_format="number").encode
