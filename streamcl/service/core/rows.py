"""A request's samples as rows, whether it holds one or a batch, as maps, lists or binary arrays."""

import base64
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.model.model import checked_times
from streamcl.samples import each_row
from streamcl.schema.limits import FEATURES_MAX
from streamcl.wire.requests import BATCH_ROWS_MAX, Id, Label, Learn, Observe, Predict, Request

DIMENSIONS_MAX = 8
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|[<>|=]?(b1|[iu][1248]|f[248])")


class RequestSamples(Struct, gc=False):
    """Columns of equal length. One that the request does not have is empty."""

    batch: bool
    xs: Any = ()
    ys: Sequence[Any] = ()
    ids: Sequence[Id] = ()
    times: Sequence[Any] = ()
    futures: Sequence[Any] = ()


def is_single(request: Learn) -> bool:
    """Whether it holds one whole sample, and no part of a batch."""
    has_sample = request.x is not None and request.y is not None
    return has_sample and request.xs is None and request.ys is None and request.times is None


def of_learn(request: Learn) -> RequestSamples:
    if is_single(request):
        return RequestSamples(False, [unpacked(request.x, "x")], [request.y])
    if request.xs is None and request.ys is None:
        _check_present(request, "x", "y")
    _check_batch(request, ("xs", "ys"), singles=("x", "y", "time"))
    taught = _batch(xs=inputs(request.xs, is_table=True), ys=_values(request.ys, "ys"))
    if request.times is not None:
        taught.times = checked_times(_values(request.times, "times"), len(taught.ys)) or ()
    return taught


def of_predict(request: Predict) -> RequestSamples:
    if request.xs is None and request.ids is None and request.times is None:
        _check_present(request, "x")
        ids = () if request.id is None else [request.id]
        return RequestSamples(False, [unpacked(request.x, "x")], ids=ids)
    _check_batch(request, ("xs",), singles=("x", "id"))
    xs = inputs(request.xs)
    asked = RequestSamples(True, xs) if request.ids is None else _batch(xs=xs, ids=request.ids)
    if request.times is not None:
        asked.times = checked_times(_values(request.times, "times"), len(xs)) or ()
    return asked


def of_observe(request: Observe, now: float) -> RequestSamples:
    if request.xs is None and request.times is None and request.futures is None:
        _check_present(request, "x")
        time = now if request.time is None else request.time
        return RequestSamples(False, [unpacked(request.x, "x")], times=[time])
    _check_batch(request, ("xs",), singles=("x", "time", "future"))
    if request.id is not None:
        raise BadInput("'id' is for a single reading; observe each one that needs an id by itself")
    xs = inputs(request.xs)
    times = [now] * len(xs) if request.times is None else _values(request.times, "times")
    known = {} if request.futures is None else {"futures": _values(request.futures, "futures")}
    return _batch(xs=xs, times=times, **known)


def span_of(request: Label) -> tuple[str | None, float, float, Any]:
    """Give the source, the start, the end and the label."""
    if request.start is None or request.end is None or request.y is None:
        raise BadInput("a label for a span needs 'from', 'to' and 'y'")
    if not (request.id is None and request.ids is None and request.ys is None):
        raise BadInput("a label is for a span or for ids; leave out 'id', 'ids' and 'ys'")
    return request.source, request.start, request.end, request.y


def event_of(request: Label) -> tuple[str | None, float, float | None]:
    """Give the source, the time and the cap."""
    if request.event_time is None:
        raise BadInput("'cap' is for the label of an event, which needs 'event_time'")
    others = request.id, request.ids, request.y, request.ys, request.start, request.end
    if any(field is not None for field in others):
        raise BadInput("an event's time is its label; leave out 'y', 'from', 'to' and any ids")
    return request.source, request.event_time, request.cap


def of_label(request: Label) -> RequestSamples:
    if request.id is None and request.ids is None and request.ys is None:
        raise BadInput("label needs 'id' and 'y', or 'ids' and 'ys', or 'from', 'to' and 'y'")
    if request.ids is None and request.ys is None:
        _check_present(request, "id", "y")
        assert request.id is not None
        return RequestSamples(False, ys=[request.y], ids=[request.id])
    _check_batch(request, ("ids", "ys"), singles=("id", "y"))
    return _batch(ids=request.ids, ys=_values(request.ys, "ys"))


def _check_present(request: Request, *names: str) -> None:
    for name in names:
        if getattr(request, name) is None:
            fields = " and ".join(map(repr, names))
            raise BadInput(f"{name!r} is missing or null; {request.op} needs {fields}")


def _check_batch(request: Request, names: tuple[str, ...], singles: tuple[str, ...]) -> None:
    for name in singles:
        if getattr(request, name) is not None:
            raise BadInput(f"{name!r} is for a single sample; in a batch, use '{name}s'")
    _check_present(request, *names)


def _batch(**columns: Any) -> RequestSamples:
    (first, rows), *rest = ((name, len(column)) for name, column in columns.items())
    for second, others in rest:
        if rows != others:
            raise BadInput(
                f"{first!r} has {rows} rows and {second!r} has {others}; give one of each a row"
            )
    return RequestSamples(True, **columns)


def inputs(xs: Any, is_table: bool = False) -> Any:
    """Read a batch's inputs. With `is_table`, a binary array may name its columns."""
    xs = _column(xs, "xs", is_table)
    if isinstance(xs, list):
        return each_row(partial(unpacked, name="x"), xs) if any(map(_is_array, xs)) else xs
    return xs


def _values(value: Any, name: str) -> list[Any]:
    column = _column(value, name)
    return column if isinstance(column, list) else list(column.tolist())


def _column(value: Any, name: str, is_table: bool = False) -> Any:
    column = unpacked(value, name, is_table)
    if not isinstance(column, list | np.ndarray):
        raise BadInput(f"{name!r} is {brief(value)}; it must be a list with an item for each row")
    if len(column) > BATCH_ROWS_MAX:
        raise OverLimit(
            f"{name!r} has {len(column):,} rows, and the limit is {BATCH_ROWS_MAX:,}; "
            "send smaller batches"
        )
    return column


def _is_array(value: Any) -> bool:
    """Whether it is a binary array. No feature's value is a list, so no map is taken for one."""
    return type(value) is dict and type(value.get("shape")) is list


def unpacked(value: Any, name: str, is_table: bool = False) -> Any:
    if not _is_array(value):
        return value
    try:
        if "columns" in value and not is_table:
            raise ValueError("only the 'xs' of a learn may name its columns")
        return _as_array(value)
    except ValueError as error:
        raise BadSample(f"{name!r} is not a usable binary array: {error}") from None


def _as_array(packed: dict[Any, Any]) -> NDArray[Any]:
    """Decode a binary array.

    >>> _as_array({"dtype": "uint8", "shape": [2, 2], "data": "AAECAw=="}).tolist()
    [[0, 1], [2, 3]]
    """
    if packed.keys() - {"columns"} != {"dtype", "shape", "data"}:
        raise ValueError(f"it has the fields {brief([*packed])}; give dtype, shape and data")
    name, shape, data = packed["dtype"], packed["shape"], packed["data"]
    if not isinstance(name, str) or not _DTYPE.fullmatch(name):
        raise ValueError(f"dtype is {brief(name)}; use a type of number, such as uint8 or float32")
    if not 0 < len(shape) <= DIMENSIONS_MAX or any(type(n) is not int or n < 0 for n in shape):
        raise ValueError(f"shape is {brief(shape)}; give 1 to {DIMENSIONS_MAX} whole sizes")
    if 0 in shape[1:]:
        raise ValueError(f"shape is {brief(shape)}; only the first size may be 0")
    if not isinstance(data, bytes | str):
        raise ValueError(f"data is {brief(data)}; give bytes, or in JSON base64 text")
    content = data if isinstance(data, bytes) else base64.b64decode(data, validate=True)
    dtype = np.dtype(name).newbyteorder(">" if name[0] == ">" else "<")
    if len(content) != (needed := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"data has {len(content)} bytes, and its shape needs {brief(needed)}")
    array = np.frombuffer(content, np.uint8 if dtype.kind == "b" else dtype).reshape(shape)
    array = array.astype(dtype.newbyteorder("="))
    return _with_columns(array, packed["columns"]) if "columns" in packed else array


def _with_columns(array: NDArray[Any], names: Any) -> NDArray[Any]:
    """Name the columns, in a record array that a model reads as it would a map for each row.

    >>> _with_columns(np.array([[900, 2]]), ["rpm", "gear"])["gear"].tolist()
    [2]
    """
    are_names = isinstance(names, list) and all(type(name) is str and name for name in names)
    if not (are_names and array.shape[1:] == (len(names),) == (len(set(names)),)):
        raise ValueError(f"columns is {brief(names)}; name each column of a table once")
    if len(names) > FEATURES_MAX:
        raise ValueError(f"it has {len(names):,} columns, and the limit is {FEATURES_MAX:,}")
    return array.view([(name, array.dtype) for name in names])[:, 0]
