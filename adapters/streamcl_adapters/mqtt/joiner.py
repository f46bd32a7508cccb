"""Joins the bare values that a device publishes, one on each topic, into readings."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamcl.client.session import Request
from streamcl.errors import BadInput, OverLimit, brief
from streamcl_adapters.line_protocol import is_line_protocol
from streamcl_adapters.mqtt.routes import Route
from streamcl_adapters.payloads import hashed, is_image, is_json
from streamcl_adapters.tables.header import matching

DEVICES_MAX = 10_000  # Past it the values of the quietest are forgotten.
FIELDS_MAX = 1000  # For each device. Further topics are skipped.
VALUE_BYTES_MAX = 128

Value = bool | int | float | str | None
_Key = tuple[str, str | None]  # A device's model and source.


class Reading(NamedTuple):
    route: Route
    """That of its last value."""
    values: dict[str, Value]
    origin: Request
    """It is made from those of its values, so the service knows it if it is joined again."""


def is_bare(payload: bytes) -> bool:
    return not (is_json(payload) or is_image(payload) or is_line_protocol(payload))


def bare_value(payload: bytes) -> Value:
    """
    >>> [bare_value(payload) for payload in (b"21.5", b"ON", b'"low"', b"true", b"")]
    [21.5, 'ON', 'low', True, None]
    """
    text = payload.rstrip(b"\0").decode(errors="surrogateescape").strip()
    if len(payload) > VALUE_BYTES_MAX or not text.isprintable():
        raise BadInput(f"it is not JSON, nor one short value: {brief(payload)}")
    try:
        value: Value = json.loads(text)
    except ValueError:
        return text or None
    return value


@dataclass
class _Device:
    route: Route
    values: dict[str, Value] = field(default_factory=dict)
    fresh: set[str] = field(default_factory=set)
    """The fields that have come since its last reading."""
    origin: Request = field(default_factory=dict)


class Joiner:
    """A reading ends when one of its topics repeats, or when the device is quiet for `quiet_s`.

    It holds each topic's latest value. A label is used once, unless `holds_label`.
    """

    def __init__(self, targets: Sequence[str], quiet_s: float, holds_label: bool) -> None:
        if not 0 < quiet_s < math.inf:
            raise BadInput(f"--join is {quiet_s:g}; give a number of seconds above 0")
        self._used_once = () if holds_label else targets
        self._quiet_s = quiet_s
        self._devices: dict[_Key, _Device] = {}  # The quietest first.
        self._heard_at: dict[_Key, float] = {}  # Of those with fresh fields.
        self._changed: set[_Key] = set()

    def __len__(self) -> int:
        """How many readings are open."""
        return len(self._heard_at)

    def add(self, route: Route, value: Value, now: float, origin: Request) -> list[Reading]:
        """Returns the readings that this value ends, which it is no part of."""
        key, device = self._device(route)
        ended = [self._end(key)] if route.field in device.fresh else []
        if device.fresh:
            marks = f"{device.origin['delivery']} {origin['delivery']}"
            origin = device.origin | {"delivery": hashed(marks)}
        device.origin = origin
        device.route, device.values[route.field] = route, value
        device.fresh.add(route.field)
        self._changed.add(key)
        self._heard_at.pop(key, None)
        self._heard_at[key] = now
        if len(self._heard_at) >= DEVICES_MAX:
            ended.append(self._end(next(iter(self._heard_at))))
        return ended

    def add_retained(self, route: Route, value: Value) -> None:
        """It may be old, so it begins no reading, and is no label unless labels hold."""
        if not self._labels([route.field]):
            self._device(route)[1].values.setdefault(route.field, value)

    def ended(self, now: float) -> Iterator[Reading]:
        """The readings of the devices that have gone quiet."""
        while self._heard_at:
            key, heard_at = next(iter(self._heard_at.items()))
            if now - heard_at < self._quiet_s:
                return
            yield self._end(key)

    def take_changes(self) -> dict[str, str | None]:
        """The open reading, or None, of each device that has changed. The text is stored."""
        changed, self._changed = self._changed, set()
        return {json.dumps(key): self._text(key) for key in changed}

    def restore(self, texts: Iterable[str]) -> None:
        """Open the readings that an earlier run left. It may yet have delivered them."""
        for route, values, fresh, origin in map(json.loads, texts):
            key, device = self._device(Route(*route))
            device.values, device.fresh, self._heard_at[key] = values, {*fresh}, 0.0
            device.origin = origin | {"redelivered": True}

    def _text(self, key: _Key) -> str | None:
        if key not in self._heard_at:
            return None
        device = self._devices[key]
        return json.dumps([device.route, device.values, [*device.fresh], device.origin])

    def _device(self, route: Route) -> tuple[_Key, _Device]:
        key = route.model, route.source
        device = self._devices[key] = self._devices.pop(key, _Device(route))
        if len(self._devices) > DEVICES_MAX:
            del self._devices[next(each for each in self._devices if each not in self._heard_at)]
        if route.field not in device.values and len(device.values) >= FIELDS_MAX:
            raise OverLimit(f"its device has {FIELDS_MAX:,} topics already")
        return key, device

    def _end(self, key: _Key) -> Reading:
        device = self._devices[key]
        reading = Reading(device.route, dict(device.values), device.origin)
        for name in self._labels([*device.values]):
            del device.values[name]
        device.fresh.clear()
        del self._heard_at[key]
        self._changed.add(key)
        return reading

    def _labels(self, fields: list[str]) -> set[str]:
        return {name for target in self._used_once for name in matching(target, fields)}
