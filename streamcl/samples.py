"""The one reader of samples, for the library, the client and the service.

It decides what a user's values, inputs, labels and tables mean, and knows nothing of a model.
Arrays and data frames are recognised by their interfaces, so the client needs no numpy.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, Literal

from streamcl.errors import BadInput, BadSample, brief

Array = Any
"""A numpy array."""
Columns = dict[str, Array]
Form = Literal["number", "list", "mapping"]
"""The shape of an input or a label. Saved regressors hold these strings."""

NUMERIC_KINDS = ("f", "i", "u", "b")  # numpy's letters for floats, integers and booleans.
PLAIN_TYPES = frozenset({float, int, bool, str, type(None), bytes, list, dict})
"""What MessagePack carries unchanged, so that the service judges it as the library would."""
_TIME_KINDS = ("m", "M")
_MISSING_TYPES = ("NAType", "NaTType")  # pandas'.
_TEXT = (str, bytes, bytearray)


def unboxed(value: Any) -> Any:
    """A scalar of any library as Python's own, with None for missing. All else is unchanged.

    >>> unboxed(Decimal("2.5")), unboxed("low"), unboxed(1j)
    (2.5, 'low', 1j)
    """
    if type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, float):
        return float(value)
    if getattr(value, "ndim", None) == 0:
        if _is_masked(value):
            return None
        if getattr(value.dtype, "kind", None) in _TIME_KINDS:  # `item` would give an integer.
            return None if value != value else value
        if type(value := value.item()) in PLAIN_TYPES:
            return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Real | Decimal):
        try:
            return float(value)
        except (OverflowError, ValueError):
            return math.inf
    return None if type(value).__name__ in _MISSING_TYPES else value


def plain(value: Any, what: str, name: str) -> Any:
    """A feature's or a target's value as one of `PLAIN_TYPES`."""
    value = unboxed(value)
    if type(value) not in PLAIN_TYPES:
        raise _unusable(value, what, name)
    return value


def number(value: Any, what: str, name: str) -> float:
    """A feature's or a target's value as a finite float, or NaN if it is missing.

    >>> number(True, "feature", "on"), number(None, "feature", "on")
    (1.0, nan)
    """
    if type(value) is bool or (type(value) is int and value.bit_length() < 1000):
        return float(value)
    value = unboxed(value)
    if value is None:
        return math.nan
    if type(value) not in (float, int, bool):
        raise _unusable(value, what, name)
    try:
        if not math.isinf(value):
            return float(value)
    except OverflowError:
        pass
    raise BadSample(f"{what} {brief(name)} is infinite; send null for a missing reading")


def seconds(value: Any, what: str) -> float:
    """A timestamp, as a finite float."""
    value = unboxed(value)
    if type(value) in (float, int):
        with suppress(OverflowError):
            if math.isfinite(value):
                return float(value)
    raise BadSample(f"{what} is {brief(value)}; send a finite number, in seconds")


def form_of(values: Any) -> Form:
    if _is_mapping(values):
        return "mapping"
    if _is_sequence(values) or dimensions(values):
        return "list"
    return "mapping" if _is_record(values) else "number"


def named(values: Any, what: str) -> dict[str, Any]:
    """One sample's values by name. Position 0 of a sequence or an array is the name "0".

    >>> named((7, "low"), "x")
    {'0': 7, '1': 'low'}
    """
    if _is_mapping(values):
        result = {key if type(key) is str else str(key): value for key, value in values.items()}
        if len(result) < len(values):
            raise BadSample(f"two keys of {what} have the same name as text; rename one")
        return result
    if dimensions(values):
        values = as_array(values).ravel().tolist()
    elif _is_record(values):
        return {name: values[name] for name in values.dtype.names}
    if _is_sequence(values):
        return {str(position): value for position, value in enumerate(values)}
    fix = "send a mapping of names to values, or a list"
    if isinstance(values, bytes):
        fix += ", or make the model with the option 'encoder' if this is an image"
    raise BadSample(f"{what} is {brief(values)}; {fix}")


def plain_values(values: Any, what: str, each: str) -> dict[str, Any] | list[Any]:
    """One sample's features or targets: a dict if they came with names, else a list."""
    result = {name: plain(value, each, name) for name, value in named(values, what).items()}
    return result if form_of(values) == "mapping" else list(result.values())


def plain_label(y: Any) -> Any:
    """A class, a target, or a list or dict of targets. The model decides whether it fits."""
    if form_of(y) != "number":
        return plain_values(y, "y", "target")
    y = unboxed(y)
    if type(y) not in PLAIN_TYPES:
        fix = "a time as seconds" if _is_time(y) else "a number, a boolean or a string"
        raise BadSample(f"y is {brief(y)}, of type {type(y).__name__}; send {fix}")
    return y


def as_rows(values: Any, what: str) -> Sequence[Any]:
    """A batch as a sequence with an item for each sample."""
    if dimensions(values):
        values = as_array(values).tolist()
    if _is_sequence(values):
        return values  # type: ignore[no-any-return]
    refused = (*_TEXT, Mapping, set, frozenset)
    if hasattr(values, "ndim") or isinstance(values, refused) or not isinstance(values, Iterable):
        raise BadSample(f"{what} is {brief(values)}; send a list, an array or a data frame")
    return list(values)


def as_columns(table: Any, what: str) -> Columns | None:
    """The columns of a table or of an array with a row for each sample, else None."""
    if (keys := column_keys(table)) is not None:
        names = [str(key) for key in keys]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise BadSample(f"{what} has two columns named {brief(twice)}; rename one")
        return {name: as_array(table[key]) for name, key in zip(names, keys, strict=True)}
    if dimensions(table) >= 2:
        array = as_array(table)
        flat = array.reshape(len(array), math.prod(array.shape[1:]))
        return {str(position): column for position, column in enumerate(flat.T)}
    return None


def as_records(columns: Mapping[str, Iterable[Any]], rows: int) -> list[dict[str, Any]]:
    """Columns as a dict for each row.

    >>> as_records({"rpm": [900, 950]}, 2)
    [{'rpm': 900}, {'rpm': 950}]
    """
    cells = zip(*columns.values(), strict=True) if columns else repeat((), rows)
    return list(map(dict, map(zip, repeat(list(columns)), cells)))


def column_keys(table: Any) -> Any:
    """The names of the columns of an Arrow table, a data frame or a record array, else None."""
    if hasattr(type(table), "dtype"):
        return getattr(table.dtype, "names", None) if dimensions(table) else None
    if hasattr(type(table), "column_names"):
        index = index_columns(table.schema) if hasattr(table, "schema") else ()
        return [name for name in table.column_names if name not in index]
    return getattr(table, "columns", None)


def index_columns(schema: Any) -> set[str]:
    """The columns of an Arrow schema that store a pandas index, and so are no features."""
    listed = (schema.pandas_metadata or {}).get("index_columns", ())
    return {name for name in schema.names if name in listed or name.startswith("__index_level_")}


def as_array(values: Any) -> Array:
    """An array, a tensor or a column as a numpy array.

    The plain conversion would uncover masked values, turn some times into integers, and give the
    nulls of an Arrow dictionary column one of its values.
    """
    if hasattr(getattr(values, "type", None), "index_type"):
        values = values.cast(values.type.value_type)
    array = values.__array__()
    if array.dtype.kind in _TIME_KINDS:
        times, array = list(array.flat), array.astype(object)
        array.flat = times
    if _is_masked(values):
        is_numeric = array.dtype.kind in NUMERIC_KINDS
        array = array.astype(float if is_numeric else object)
        array[values.mask] = math.nan if is_numeric else None
    return array


def upright(image: Any) -> Any:
    """A Pillow image turned as its EXIF says, and in RGB unless it has over 8 bits a channel."""
    from PIL.ImageOps import exif_transpose

    image = exif_transpose(image)
    is_deep = image.mode.startswith(("I", "F"))  # `convert` would clip those at 255.
    return image if is_deep or image.mode == "RGB" else image.convert("RGB")


def dimensions(values: Any) -> int:
    """How many dimensions an array, a tensor or a column has. 0 for all else."""
    if not hasattr(values, "__array__"):
        return 0
    return int(values.ndim if hasattr(values, "ndim") else values.__array__().ndim)


def looks_misnamed(known: Any, unknown: Any, features: int) -> Any:
    """Whether a sample lacks most of a model's features, and has more unknown keys than known ones.

    A sparse sample does not, and nor does a whole one with extra keys. The counts may be arrays.

    >>> looks_misnamed(1, 2, 3), looks_misnamed(5, 1, 1000), looks_misnamed(3, 9, 3)
    (True, False, False)
    """
    return (unknown > known) & (2 * known < features)


def at_row(row: int, problem: object) -> str:
    return f"row {row}: {problem}"


@contextmanager
def in_row(row: int | None) -> Iterator[None]:
    """Name the row of a batch in a refusal."""
    try:
        yield
    except BadInput as error:
        raise (error if row is None else type(error)(at_row(row, error))) from None


def each_row(convert: Callable[[Any], Any], rows: Iterable[Any]) -> list[Any]:
    """Convert every row, and name the one that is refused."""
    converted: list[Any] = []
    try:
        for row in rows:
            converted.append(convert(row))
    except BadInput:
        with in_row(len(converted)):
            raise
    return converted


def _is_mapping(values: Any) -> bool:
    """A pandas Series counts as one."""
    return isinstance(values, Mapping) or (hasattr(values, "index") and hasattr(values, "items"))


def _is_sequence(values: Any) -> bool:
    return isinstance(values, Sequence) and not isinstance(values, _TEXT)


def _is_record(values: Any) -> bool:
    """Whether this is one row of a record array."""
    return getattr(values, "ndim", None) == 0 and bool(getattr(values.dtype, "names", None))


def _is_masked(values: Any) -> bool:
    return hasattr(values, "recordmask") and bool(values.recordmask.any())


def _is_time(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return isinstance(value, date | timedelta) or kind in _TIME_KINDS


def _unusable(value: Any, what: str, name: str) -> BadSample:
    problem = f"{what} {brief(name)} is {brief(value)}"
    if _is_time(value):
        return BadSample(f"{problem}; send a time as seconds")
    wanted = "a number, a boolean, a category string" if what == "feature" else "a number"
    return BadSample(f"{problem}, of type {type(value).__name__}; send {wanted} or null")
