"""A message's fields, each named by its path: /imu.linear_acceleration.x."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from streamcl_adapters.bags.recording import Message

ARRAY_MAX = 4096  # A longer one, such as an image, is left out.
_RANGES = {"ranges": ("range_min", "range_max"), "range": ("min_range", "max_range")}


def fields_of(message: Message) -> dict[str, Any] | str:
    """Or why the message cannot be decoded."""
    try:
        return dict(_leaves(message.decode(), message.topic))
    except Exception as error:  # Whatever the decoder makes of bytes that it did not expect.
        undefined = f"its type {error} is not defined; give its .msg file with --msg-path"
        cause = undefined if isinstance(error, KeyError) else error
        return f"a message of {message.topic} cannot be read: {cause}"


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


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, float | str | int) or value is None:
        yield path, value
    elif isinstance(value, dict):
        yield from _parts(value, path)
    elif dataclasses.is_dataclass(value):
        form: type = type(value)
        yield from _parts({name: getattr(value, name) for name in _names(form)}, path)
    elif len(value) <= ARRAY_MAX:
        for at, item in enumerate(value.tolist() if hasattr(value, "tolist") else value):
            yield from _leaves(item, f"{path}.{at}")


def _parts(parts: dict[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    """Arrays that run beside a list of names, as in JointState, go by those: the order may vary."""
    names = parts.get("name")
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        names = []
    for key, part in parts.items():
        if names and hasattr(part, "tolist") and len(part) == len(names):
            part = dict(zip(names, part.tolist(), strict=True))
        if not (names and key == "name"):
            yield from _leaves(part, f"{path}.{key}")


@cache
def _names(form: type) -> list[str]:
    """Without the type's constants, which have defaults."""
    return [
        field.name
        for field in dataclasses.fields(form)
        if field.default is dataclasses.MISSING
        and field.name != "structure_needs_at_least_one_member"
    ]
