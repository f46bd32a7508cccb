"""What a payload of JSON or line protocol asks of the service, whether by MQTT or HTTP."""

import hashlib
import json
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cache, lru_cache
from typing import Any

from streamcl.client.session import Request
from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import BATCH_ROWS_MAX, DEFAULT_MODEL
from streamcl_adapters import line_protocol
from streamcl_adapters.line_protocol import SERIES_MAX, Point
from streamcl_adapters.tables.cells import NUMBER_BLANKS, Missing
from streamcl_adapters.tables.formats.records import flattened
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX
from streamcl_adapters.tables.header import matching
from streamcl_adapters.tables.numerals import plain_number
from streamcl_adapters.tables.roles import is_time_name
from streamcl_adapters.tables.times import Clock, looks_like_time

_BLANKS = NUMBER_BLANKS - {"none"}  # That one may be a class.
_RESERVED = ("id", "source", "task", "producer", "seq", "from", "to")
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?nan', re.IGNORECASE)
_PLACE = re.compile(r"\{([^{}]+)\}")
_FUTURE = re.compile(r"future\.\d+\.")  # A field of one lead's known inputs.

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Payloads:
    """The flags that say which of a record's fields are its label and its features."""

    targets: Sequence[str] | None = None
    """None stands for the field y, and an empty list for no label at all."""
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    missing: Sequence[str] = ()
    zone: tzinfo = UTC
    """Of the times that name none."""

    def __post_init__(self) -> None:
        self._missing = Missing(self.missing)
        self._parts = lru_cache(maxsize=64)(self._sort)
        self._series = lru_cache(SERIES_MAX)(self._name)

    @property
    def label_names(self) -> Sequence[str]:
        return ("y",) if self.targets is None else self.targets

    def request(self, point: Point, model: str = "", source: str | None = None) -> Request:
        """Raises BadInput if it asks nothing. `producer` and `seq` are passed on only together.

        `model` and `source` win over the point's own. They may hold {measurement} or a {tag}.

        >>> Payloads().request(Point({"imu": {"x": "0.5"}, "ts": 12, "y": "walk"}))
        {'op': 'learn', 'x': {'imu.x': 0.5}, 'y': 'walk', 'time': 12.0, 'model': 'default'}
        """
        names, tagged = self._series(point.measurement, point.tags, model, source)
        given = point.fields
        if isinstance(given, bytes):
            return {"op": "observe", "x": given, "detail": True, "durable": True, **names}
        if not isinstance(given, dict):
            raise BadInput(f"it is not a JSON object: {brief(given)}")
        given = tagged | given
        fields = given if point.measurement else flattened(given)
        if len(fields) > COLUMNS_MAX:
            raise BadInput(f"it has over {COLUMNS_MAX:,} fields")
        labels, times, inputs = self._parts(tuple(fields))
        x, missing = {}, self._missing.numbers
        for key, name in inputs:
            value = fields[key]
            if type(value) is float and value == value and value not in missing:
                x[name] = value
            elif key in self.keep or not (isinstance(value, str) and looks_like_time(value)):
                x[name] = self._value(value)
        y = self._label({key: fields[key] for key in labels})
        if self.targets is None and type(y) in (int, float) and x.keys() & {"x", "X"}:
            _warn_of_axes()
        if "id" in self.ignore and x:
            given.pop("id", None)
        request = self._asked(given, x, y)
        time = fields[times[0]] if times else None
        if request["op"] != "label" and point.time is not None:
            request["time"] = point.time
        if request["op"] != "label" and time is not None:
            try:
                request["time"] = self._seconds(times[0], time)
            except BadInput:
                if request["op"] == "observe":  # A sample needs its time only to be retracted.
                    raise
        for key in ("source", "task"):
            if given.get(key) is not None:
                request[key] = str(given[key])
        request |= names
        if None not in (given.get("producer"), given.get("seq")):
            seq: Any = given["seq"]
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
            if isinstance(future := given.get("future"), list) and dict in map(type, future):
                named["future"] = future
            return {"op": "observe", "x": x, "detail": True, "durable": True} | named
        if y is not None and given.get("id") is not None:
            return {"op": "label", "id": given["id"], "y": y}
        raise BadInput("it has no features, nor a label with an id or with from and to")

    def _name(
        self, measurement: str, tags: Sequence[tuple[str, str]], model: str, source: str | None
    ) -> tuple[Request, dict[str, str]]:
        """The names of the model and the source, and the tags that are read as fields."""
        named = dict(tags)

        def filled(place: re.Match[str]) -> str:
            if (text := (named | {"measurement": measurement}).get(place[1])) is None:
                raise BadInput(f"it has no tag {brief(place[1])}, which --model or --source uses")
            return text

        if measurement:
            model, source = _PLACE.sub(filled, model), source and _PLACE.sub(filled, source)
        wanted = (*self.label_names, *self.features, *self.keep, "task", "producer")
        tagged = {key: named[key] for name in wanted for key in matching(name, [*named])}
        ignored = {key for name in self.ignore for key in matching(name, [*named])}
        rest = "/".join(text for key, text in tags if key not in tagged and key not in ignored)
        names = {"model": model or measurement or DEFAULT_MODEL}
        if source := source or named.get("source") or rest:
            names["source"] = source
        return names, tagged

    def _sort(self, keys: Sequence[str]) -> tuple[list[str], list[str], list[tuple[str, str]]]:
        """The keys of the label and of times, and those of the features with their names."""

        def found(names: Sequence[str], among: Sequence[str]) -> list[str]:
            return [key for name in names for key in matching(name, among)]

        labels = found(self.label_names, keys)
        # A payload may be shaped like a request, with its features under "x".
        inner = [key for key in keys if key.startswith("x.")]
        rest = [key for key in keys if key not in labels and key not in _RESERVED]
        rest = [key for key in rest if not _FUTURE.match(key)]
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


def read_points(payload: bytes, ticks: float | None = None) -> list[Point]:
    """The records of line protocol, of a JSON array or object, or of an image."""
    if is_image(payload):
        return [Point(payload)]
    if not is_json(payload):
        _check_count(payload.rstrip().count(b"\n") + 1)
        return line_protocol.parse(payload, ticks)
    text = payload.rstrip(b"\0")  # C programs may send the string's end, and print NaN as nan.
    if b"nan" in text.lower():
        text = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", text)
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        raise BadInput(f"it is not JSON: {brief(payload)}") from None
    if not (isinstance(given, list) and any(isinstance(each, dict) for each in given)):
        return [Point(given)]
    _check_count(len(given))
    return [*map(Point, given)]


def _check_count(records: int) -> None:
    if records > BATCH_ROWS_MAX:
        raise OverLimit(f"it has over {BATCH_ROWS_MAX:,} records; send smaller batches")


def content_origin(request: Request) -> Request:
    """Take a request's `producer` and `seq`, and give an origin that any exact copy repeats."""
    digest = hashed(json.dumps(request, sort_keys=True))
    del request["producer"], request["seq"]
    return {"delivery": digest, "redelivered": True}


def kind_needed(request: Request) -> BadInput:
    """The service's refusal of that code, in the terms of an adapter's flags."""
    return Refused(
        f"the first label of {brief(request['model'])} is {brief(request.get('y'))}, which "
        "could be a class or an amount; pass --kind classifier or --kind regressor",
        "kind_needed",
    )


def hashed(name: str, content: bytes = b"") -> int:
    digest = hashlib.blake2b(name.encode() + b"\0" + content, digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def is_json(payload: bytes) -> bool:
    """Whether it begins as a JSON object or array does."""
    return payload.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")


def is_image(payload: bytes) -> bool:
    """Whether it is a whole PNG or JPEG file, as a camera publishes."""
    return payload.startswith((b"\x89PNG", b"\xff\xd8\xff"))


@cache
def _warn_of_axes() -> None:
    log.warning(
        "the field y is being learned as the label, beside a feature x; if they are axes, "
        "name the label with --target, or pass --no-target"
    )
