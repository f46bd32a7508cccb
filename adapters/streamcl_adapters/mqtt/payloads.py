"""What a JSON payload asks of the service."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cache, cached_property, lru_cache
from typing import Any

from streamcl.client.session import Request
from streamcl.errors import BadInput, BadSample, brief
from streamcl_adapters.tables.cells import NUMBER_BLANKS, Missing
from streamcl_adapters.tables.formats.records import flattened
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX
from streamcl_adapters.tables.header import matching
from streamcl_adapters.tables.numerals import plain_number
from streamcl_adapters.tables.roles import is_time_name
from streamcl_adapters.tables.times import Clock, looks_like_time

PAYLOAD_BYTES_MAX = 4 << 20
_BLANKS = NUMBER_BLANKS - {"none"}  # That one may be a class.
_RESERVED = ("id", "source", "task", "producer", "seq", "from", "to")

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Payloads:
    targets: Sequence[str] | None = None
    """None stands for the field y, and an empty list for no label at all."""
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    missing: Sequence[str] = ()
    zone: tzinfo = UTC
    """Of the times that name none."""

    @property
    def label_names(self) -> Sequence[str]:
        return ("y",) if self.targets is None else self.targets

    def request(self, payload: bytes) -> Request:
        """Raises BadInput if it asks nothing. `producer` and `seq` are passed on only together.

        >>> Payloads().request(b'{"imu": {"x": "0.5"}, "ts": 12, "y": "walk"}')
        {'op': 'learn', 'x': {'imu.x': 0.5}, 'y': 'walk'}
        """
        if is_image(payload):
            return {"op": "observe", "x": payload, "detail": True, "durable": True}
        given, fields = _decoded(payload)
        labels, times, inputs = self._parts(tuple(fields))
        x = {
            name: self._value(fields[key])
            for key, name in inputs
            if key in self.keep or not (isinstance(v := fields[key], str) and looks_like_time(v))
        }
        y = self._label({key: fields[key] for key in labels})
        if self.targets is None and type(y) in (int, float) and x.keys() & {"x", "X"}:
            _warn_of_axes()
        if "id" in self.ignore and x:
            given.pop("id", None)
        request = self._asked(given, x, y)
        time = fields[times[0]] if times else None
        if request["op"] == "observe" and time is not None:
            request["time"] = self._seconds(times[0], time)
        request |= {
            key: str(given[key]) for key in ("source", "task") if given.get(key) is not None
        }
        if None not in (given.get("producer"), given.get("seq")):
            seq = given["seq"]
            if type(seq) not in (int, float) or not 0 <= seq < 2**63 or seq % 1:
                raise BadInput(f"seq is {brief(seq)}; number a producer's messages from 1")
            request |= {"producer": str(given["producer"]), "seq": int(seq)}
        return request

    def _asked(self, given: dict[str, Any], x: dict[str, Any], y: Any) -> Request:
        if y is not None and "from" in given and "to" in given:
            start, end = self._seconds("from", given["from"]), self._seconds("to", given["to"])
            return {"op": "label", "from": start, "to": end, "y": y}
        if "event_time" in given and y is None and x.keys() <= {"cap", "event_time"}:
            time = self._seconds("event_time", given["event_time"])
            return {"op": "label", "event_time": time, "cap": self._value(given.get("cap"))}
        if x and y is not None:
            return {"op": "learn", "x": x, "y": y}
        if x:
            named = {} if given.get("id") is None else {"id": given["id"]}
            return {"op": "observe", "x": x, "detail": True, "durable": True} | named
        if y is not None and given.get("id") is not None:
            return {"op": "label", "id": given["id"], "y": y}
        raise BadInput("it has no features, nor a label with an id or with from and to")

    @cached_property
    def _missing(self) -> Missing:
        return Missing(self.missing)

    @cached_property
    def _parts(self) -> Any:
        return lru_cache(maxsize=64)(self._sort)

    def _sort(self, keys: Sequence[str]) -> tuple[list[str], list[str], list[tuple[str, str]]]:
        """The keys of the label and of times, and those of the features with their names."""

        def found(names: Sequence[str], among: Sequence[str]) -> list[str]:
            return [key for name in names for key in matching(name, among)]

        labels = found(self.label_names, keys)
        # A payload may be shaped like a request, with its features under "x".
        inner = [key for key in keys if key.startswith("x.")]
        rest = [key for key in keys if key not in labels and key not in _RESERVED]
        times = [key for key in rest if is_time_name(key)]
        names = {key.removeprefix("x."): key for key in inner or rest}
        untimed = [name for name in names if names[name] not in times]
        chosen = found(self.features, [*names]) if self.features else untimed
        unwanted = {*labels, *(names[name] for name in found(self.ignore, [*names]))}
        inputs = {names[name]: name for name in [*chosen, *found(self.keep, [*names])]}
        return labels, times, [pair for pair in inputs.items() if pair[0] not in unwanted]

    def _value(self, value: object) -> Any:
        """Many devices send their numbers as text."""
        if isinstance(value, str):
            if self._missing.covers(value.strip()) or value.strip().lower() in _BLANKS:
                return None
            number = plain_number(value)
            value = value.strip() if number is None else number
        if isinstance(value, float) and math.isnan(value):
            return None
        return None if not isinstance(value, bool) and value in self._missing.numbers else value

    def _label(self, fields: dict[str, object]) -> Any:
        values = {key.removeprefix("y."): self._value(value) for key, value in fields.items()}
        if all(value is None for value in values.values()):
            return None
        return values if len(values) > 1 or len(self.label_names) > 1 else values.popitem()[1]

    def _seconds(self, name: str, time: object) -> float:
        if isinstance(time, bool) or not isinstance(time, str | int | float):
            raise BadSample(f"{brief(name)} is {brief(time)}, which is not a time")
        return Clock(name, [str(time)], day_first=None, zone=self.zone).seconds(str(time))


def is_image(payload: bytes) -> bool:
    """Whether it is a whole PNG or JPEG file, as a camera publishes."""
    return payload.startswith((b"\x89PNG", b"\xff\xd8\xff"))


@cache
def _warn_of_axes() -> None:
    log.warning(
        "the field y is being learned as the label, beside a feature x; if they are axes, "
        "name the label with --target, or pass --no-target"
    )


def _decoded(payload: bytes) -> tuple[dict[str, Any], dict[str, object]]:
    if len(payload) > PAYLOAD_BYTES_MAX:
        raise BadInput(f"it has over {PAYLOAD_BYTES_MAX >> 20} MiB")
    try:
        given = json.loads(payload.rstrip(b"\0"))  # C programs may send the string's end too.
        fields = flattened(given)
    except (ValueError, RecursionError):
        raise BadInput(f"it is not JSON: {brief(payload)}") from None
    if not isinstance(given, dict):
        raise BadInput(f"it is not a JSON object: {brief(given)}")
    if len(fields) > COLUMNS_MAX:
        raise BadInput(f"it has over {COLUMNS_MAX:,} fields")
    return given, fields
