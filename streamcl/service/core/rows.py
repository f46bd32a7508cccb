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
    return _read(request, ("x", "y"), ("time",))


def of_predict(request: Predict) -> RequestSamples:
    return _read(request, ("x",), ("id", "time"))


def of_observe(request: Observe, now: float) -> RequestSamples:
    if request.id is not None and request.xs is not None:
        raise BadInput("'id' is for a single reading; observe each one that needs an id by itself")
    seen = _read(request, ("x",), ("time", "future"))
    seen.times = seen.times or [now] * len(seen.xs)
    return seen


def of_label(request: Label) -> RequestSamples:
    if request.id is None and request.ids is None and request.ys is None:
        raise BadInput("label needs 'id' and 'y', or 'ids' and 'ys', or 'from', 'to' and 'y'")
    return _read(request, ("id", "y"))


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


def _read(
    request: Request, needed: tuple[str, ...], optional: tuple[str, ...] = ()
) -> RequestSamples:
    """Read these fields of one sample or, if any is given in the plural, those of a batch."""
    singles, columns = dict[str, Any](), dict[str, Any]()
    for name in (*needed, *optional):
        if (value := getattr(request, name, None)) is not None:
            singles[name + "s"] = [unpacked(value, name) if name == "x" else value]
        if (value := getattr(request, name + "s", None)) is not None:
            columns[name + "s"] = value
    if singles and columns:
        name = next(iter(singles))
        raise BadInput(f"{name[:-1]!r} is for a single sample; in a batch, use {name!r}")
    for name in needed:
        if name + "s" not in (columns or singles):
            plural = "s" if columns else ""
            fields = " and ".join(repr(each + plural) for each in needed)
            raise BadInput(f"{name + plural!r} is missing or null; {request.op} needs {fields}")
    if singles:
        return RequestSamples(False, **singles)
    first, is_table = needed[0] + "s", isinstance(request, Learn)
    for name, value in columns.items():
        columns[name] = inputs(value, is_table) if name == "xs" else _values(value, name)
        rows, others = len(columns[first]), len(columns[name])
        if name == "times" and not isinstance(request, Observe):  # The model checks a reading's.
            columns[name] = checked_times(columns[name], rows)
        elif rows != others:
            raise BadInput(
                f"{first!r} has {rows} rows and {name!r} has {others}; give one of each a row"
            )
    return RequestSamples(True, **columns)


def inputs(xs: Any, is_table: bool = False) -> Any:
    """Read a batch's inputs. With `is_table`, a binary array may name its columns."""
    xs = _column(xs, "xs", is_table)
    has_arrays = isinstance(xs, list) and any(map(_is_array, xs))
    return each_row(partial(unpacked, name="x"), xs) if has_arrays else xs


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
