"""A message's fields, each named by its path: /imu.linear_acceleration.x."""

import dataclasses
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

from streamcl.errors import BadSample
from streamcl_adapters.bags.recording import Message
from streamcl_adapters.tables.formats.rows import text_of

ARRAY_MAX = 4096  # A longer one, such as an image, is left out.


def fields_of(message: Message) -> dict[str, str]:
    """Raises BadSample if the message cannot be decoded."""
    try:
        return dict(_leaves(message.decode(), message.topic))
    except Exception as error:  # Whatever the decoder makes of bytes that it did not expect.
        cause = f"its type {error} is not defined" if isinstance(error, KeyError) else error
        raise BadSample(f"a message of {message.topic} cannot be read: {cause}") from None


def is_bookkeeping(path: str) -> bool:
    """True of what describes a reading rather than the world.

    >>> is_bookkeeping("/imu.header.frame_id"), is_bookkeeping("/imu.orientation.x")
    (True, False)
    """
    return any(
        part in ("header", "layout", "child_frame_id") or part.endswith("covariance")
        for part in path.split(".")[1:]
    )


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, float):
        # Range finders give infinity when nothing is in range.
        yield path, repr(value) if math.isfinite(value) else ""
    elif isinstance(value, dict):
        yield from _parts(value, path)
    elif dataclasses.is_dataclass(value):
        form: type = type(value)
        yield from _parts({name: getattr(value, name) for name in _names(form)}, path)
    elif isinstance(value, str | int) or value is None:
        yield path, text_of(value)
    elif len(value) <= ARRAY_MAX:
        for at, item in enumerate(value.tolist() if hasattr(value, "tolist") else value):
            yield from _leaves(item, f"{path}.{at}")


def _parts(parts: dict[str, Any], path: str) -> Iterator[tuple[str, str]]:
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
