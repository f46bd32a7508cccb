"""A message's fields, each named by its path: /imu.linear_acceleration.x."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from streamcl_adapters.bags.recording import Message

ARRAY_MAX = 4096  # A longer one, such as an image, is left out.
_SCALARS, _ARRAYS = (float, str, int, type(None)), (np.ndarray, list, tuple, bytes)
_RANGES = {"ranges": ("range_min", "range_max"), "range": ("min_range", "max_range")}


def fields_of(message: Message, kept: frozenset[str] | None = None) -> dict[str, Any] | str:
    """A message's fields, or why it cannot be decoded. `kept` limits those of bookkeeping."""
    fields: dict[str, Any] = {}
    try:
        _add_leaves(fields, [message.topic], [message.decode()], kept)
    except Exception as error:  # Whatever the decoder makes of bytes that it did not expect.
        undefined = f"its type {error} is not defined; give its .msg file with --msg-path"
        cause = undefined if isinstance(error, KeyError) else error
        return f"a message of {message.topic} cannot be read: {cause}"
    return fields


def range_limits(fields: Mapping[str, Any]) -> Iterator[tuple[str, tuple[float, float]]]:
    """By REP 117, a range finder gives -inf for too near, and +inf for nothing in range."""
    for path in fields:
        parent, _, name = path.rstrip("0123456789").removesuffix(".").rpartition(".")
        limits: list[Any] = [fields.get(f"{parent}.{limit}") for limit in _RANGES.get(name, ())]
        if limits and all(isinstance(limit, float) for limit in limits):
            yield path, (limits[0], limits[1])


def is_bookkeeping(path: str) -> bool:
    """True of what describes a reading rather than the world.

    >>> is_bookkeeping("/imu.header.frame_id"), is_bookkeeping("/imu.orientation.x")
    (True, False)
    """
    return any(
        part in ("header", "layout", "child_frame_id") or part.endswith("covariance")
        for part in path.split(".")[1:]
    )


def _add_leaves(
    fields: dict[str, Any], paths: Iterable[str], values: Iterable[Any], kept: frozenset[str] | None
) -> None:
    for path, value in zip(paths, values, strict=False):
        if not path:
            continue
        if isinstance(value, _SCALARS):
            fields[path] = value
        elif not isinstance(value, _ARRAYS):
            parts = _parts(value)
            _add_leaves(fields, _paths(path, tuple(parts), kept), parts.values(), kept)
        elif len(value) <= ARRAY_MAX:
            indices = range(1 << len(value).bit_length())  # Few lengths, so few are cached.
            items = value.tolist() if isinstance(value, np.ndarray) else value
            _add_leaves(fields, _paths(path, indices, kept), items, kept)


@lru_cache(4096)
def _paths(parent: str, keys: Sequence[object], kept: frozenset[str] | None) -> list[str]:
    """The path of each key, or "" if nothing at or under it is wanted."""
    paths = [f"{parent}.{key}" for key in keys]
    if kept is None:
        return paths
    wanted = {path[:at] for path in kept for at, mark in enumerate(f"{path}.") if mark == "."}
    return [path if path in wanted or not is_bookkeeping(path) else "" for path in paths]


def _parts(value: Any) -> dict[str, Any]:
    """Give a message's parts. Arrays beside a list of names, as in JointState, go by those."""
    form: type = type(value)
    parts = value if form is dict else {name: getattr(value, name) for name in _names(form)}
    names = parts.get("name")
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return parts
    for key, part in parts.items():
        if isinstance(part, np.ndarray) and len(part) == len(names):
            parts[key] = dict(zip(names, part.tolist(), strict=True))
    return {key: part for key, part in parts.items() if key != "name"}


@cache
def _names(form: type) -> list[str]:
    """Name a message type's fields, without its constants, which have defaults."""
    return [
        field.name
        for field in dataclasses.fields(form)
        if field.default is dataclasses.MISSING
        and field.name != "structure_needs_at_least_one_member"
    ]
