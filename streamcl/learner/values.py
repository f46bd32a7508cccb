"""Reading users' values and containers, for features and labels alike."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.errors import BadInput, BadSample, brief

NUMERIC_KINDS = "fiub"  # numpy's letters for floats, integers and booleans.
MISSING_TYPES = ("NoneType", "NAType", "NaTType")  # The last two are pandas'.


def scalar(value: Any) -> Any:
    """The value inside an array or a tensor that has no dimensions."""
    if getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic):
        return None if np.ma.is_masked(value) else value.item()
    return value


def number(value: object, what: str, name: str) -> float:
    """A finite float, or NaN for a missing value.

    >>> number(True, "feature", "on"), number(None, "feature", "on")
    (1.0, nan)
    """
    if type(value) is bool or (type(value) is int and value.bit_length() < 1000):
        return float(value)
    value = scalar(value)
    if type(value).__name__ in MISSING_TYPES:
        return math.nan
    if isinstance(value, np.datetime64 | np.timedelta64 | date | timedelta):
        if isinstance(value, np.generic) and np.isnat(value):
            return math.nan
        raise BadSample(f"{what} {brief(name)} is {brief(value)}; send a time as seconds")
    if isinstance(value, float | int | Real | Decimal | np.bool_):
        try:
            result = float(value)
        except (OverflowError, ValueError):
            result = math.inf
        if math.isinf(result):
            raise BadSample(f"{what} {brief(name)} is infinite; send null for a missing reading")
        return result
    wanted = "a number, a boolean, a category string" if what == "feature" else "a number"
    raise BadSample(
        f"{what} {brief(name)} is {brief(value)}, of type {type(value).__name__}; "
        f"send {wanted} or null"
    )


def named(values: Any, what: str) -> Mapping[str, Any]:
    """A mapping with string keys. Position 0 of a sequence or array is the name "0"."""
    if isinstance(values, Mapping) or (hasattr(values, "index") and hasattr(values, "items")):
        result = {key if type(key) is str else str(key): value for key, value in values.items()}
        if len(result) < len(values):
            raise BadSample(f"two keys of {what} have the same name as text; rename one")
        return result
    if isinstance(values, np.void) and values.dtype.names:
        return {name: values[name] for name in values.dtype.names}
    if hasattr(values, "__array__") and np.ndim(values):
        values = as_array(values).ravel().tolist()
    if isinstance(values, Sequence) and not isinstance(values, str | bytes | bytearray):
        return {str(position): value for position, value in enumerate(values)}
    raise BadSample(f"{what} is {brief(values)}; send a mapping of names to values, or a list")


def as_columns(table: Any, what: str) -> dict[str, NDArray[Any]] | None:
    """The columns of a data frame or of an array with a row for each sample, else None."""
    if (keys := column_keys(table)) is not None:
        names = [str(key) for key in keys]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise BadSample(f"{what} has two columns named {brief(twice)}; rename one")
        return {name: as_array(table[key]) for name, key in zip(names, keys, strict=True)}
    if hasattr(table, "__array__") and np.ndim(table) >= 2:
        array = as_array(table)
        flat = array.reshape(len(array), math.prod(array.shape[1:]))
        return {str(position): column for position, column in enumerate(flat.T)}
    return None


def column_keys(table: Any) -> Any:
    """The names of the columns of an Arrow table, a data frame or a record array, else None."""
    if isinstance(table, np.ndarray):
        return table.dtype.names
    return (
        table.column_names
        if hasattr(type(table), "column_names")
        else getattr(table, "columns", None)
    )


def as_array(values: Any) -> NDArray[Any]:
    """numpy's plain conversion would uncover masked values, and turn some times into integers."""
    array = np.asarray(values)
    if array.dtype.kind in "mM":
        array = np.fromiter(array.flat, object).reshape(array.shape)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        gap = math.nan if array.dtype.kind in NUMERIC_KINDS else None
        array = np.where(values.mask, np.array(gap), array)
    return array


def as_rows(values: Any, what: str) -> Sequence[Any]:
    """A list with an item for each sample."""
    if hasattr(values, "__array__") and np.ndim(values):
        return as_array(values).tolist()  # type: ignore[no-any-return]
    if isinstance(values, Sequence) and not isinstance(values, str | bytes | bytearray):
        return values
    raise BadSample(f"{what} is {brief(values)}; send a list, an array or a data frame")


def distinct(values: Sequence[Any]) -> tuple[list[int], NDArray[np.int64]]:
    """Where each distinct value first stands, and which of them each row holds.

    The loops are the interpreter's own. Values of different types are distinct, as 1 and True are.

    >>> distinct(["b", 1, "b", True])
    ([0, 1, 3], array([0, 1, 0, 2]))
    """
    keys = list(zip(map(type, values), values, strict=True))
    try:
        firsts = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
    except TypeError:  # The caller refuses what cannot be hashed, when it comes to it.
        return list(range(len(keys))), np.arange(len(keys))
    first_of_each = np.fromiter(map(firsts.__getitem__, keys), np.int64, len(keys))
    rows, codes = np.unique(first_of_each, return_inverse=True)
    return rows.tolist(), codes


def finite_column(column: NDArray[Any], what: str, name: str) -> NDArray[np.float64]:
    """A numeric column as float64, refusing infinity."""
    with np.errstate(over="ignore"):
        values = column.astype(np.float64, copy=False)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        with in_row(int(row)):
            number(values[row], what, name)
    return values


def natural(name: str) -> tuple[int, str, str]:
    """An order for names that puts "9" before "10", whatever their letter case."""
    return len(name), name.casefold(), name


@contextmanager
def in_row(row: int | None) -> Iterator[None]:
    """Name the row of a batch in a refusal."""
    try:
        yield
    except BadInput as error:
        raise (error if row is None else type(error)(f"row {row}: {error}")) from None
