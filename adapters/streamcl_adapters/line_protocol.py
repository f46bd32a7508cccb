"""A parser of InfluxDB's line protocol: `measurement,tag=text field=1.5,label="on" timestamp`."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.times import epoch_ticks

PRECISIONS = {"ns": 1e9, "n": 1e9, "us": 1e6, "u": 1e6, "ms": 1e3, "s": 1.0}
"""A timestamp's ticks in a second."""
SERIES_MAX = 4096  # Whose tags are cached, since many machines' lines come in turn.

_START = re.compile(rb'\s*+(#.*\s*+)*+(?!["{\[])(\\.|\S)++ ++(\\.|[^\s=])++=')
_PROTECTED = re.compile(r'="((?:[^"\\]++|\\.)*+)("?)|\\([ ,=])')  # A string, or an escape.
_ESCAPE = re.compile(r'\\(["\\])')
# While a line is split, surrogates stand for its protected separators. UTF-8 text has none.
_MASK = str.maketrans(" ,=", "\ud800\ud801\ud802")
_UNMASK = {masked: plain for plain, masked in _MASK.items()}
_BOOLEANS = dict.fromkeys(["t", "T", "true", "True", "TRUE"], True)
_BOOLEANS |= dict.fromkeys(["f", "F", "false", "False", "FALSE"], False)


class Point(NamedTuple):
    """One record of a message. One that came as JSON has only its fields."""

    fields: Any
    measurement: str = ""
    tags: tuple[tuple[str, str], ...] = ()
    """In order of their keys."""
    time: float | None = None
    """In seconds."""


def is_line_protocol(payload: bytes) -> bool:
    return _START.match(payload) is not None


def parse(payload: bytes, ticks: float | None = None) -> list[Point]:
    r"""Read every line, or raise BadInput. With no `ticks`, a recent timestamp shows its own unit.

    >>> parse(rb'pump,at=hall\ B rpm=12i,y="a, b" 1700000000500')[0][:]
    ({'rpm': 12, 'y': 'a, b'}, 'pump', (('at', 'hall B'),), 1700000000.5)
    """
    points = []
    for number, line in enumerate(payload.rstrip(b"\0").split(b"\n"), start=1):
        try:
            if (text := line.decode().lstrip("\ufeff").strip()) and text[0] != "#":
                points.append(_point(text, ticks))
        except (ValueError, IndexError, OverflowError):
            raise BadInput(
                f"line {number} is {brief(line.decode(errors='replace'))}; write line protocol in "
                'UTF-8, as in: pump,site=a rpm=1200,state="worn" 1700000000'
            ) from None
    return points


def _point(line: str, ticks: float | None) -> Point:
    series, fields, *rest = filter(None, _PROTECTED.sub(_masked, line).split(" "))
    words = fields.replace("=", ",").split(",")
    if len(rest) > 1 or len(words) != 2 * fields.count("="):
        raise ValueError
    values = [
        float(word) if word[-1] <= "9" and word[0] != '"' else _value(word) for word in words[1::2]
    ]
    time = None
    if rest:
        stamp = int(rest[0])
        time = stamp / (ticks or epoch_ticks(stamp) or PRECISIONS["ns"])
    named = dict(zip(_keys(",".join(words[::2])), values, strict=True))
    return Point(named, *_series(series), time)


def _masked(found: re.Match[str]) -> str:
    text, closing, escaped = found.groups()
    return escaped.translate(_MASK) if escaped else f'="{text.translate(_MASK)}{closing}'


@lru_cache(maxsize=64)
def _keys(joined: str) -> list[str]:
    if "" in (keys := joined.split(",")):
        raise ValueError
    return [key.translate(_UNMASK) for key in keys]


@lru_cache(SERIES_MAX)
def _series(series: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    measurement, *pairs = series.split(",")
    tags = dict([part.translate(_UNMASK) for part in pair.split("=", 1)] for pair in pairs)
    if not measurement:
        raise ValueError
    return measurement.translate(_UNMASK), tuple(sorted(tags.items()))


def _value(word: str) -> bool | int | float | str:
    if word[0] == word[1:][-1:] == '"':
        text = word[1:-1].translate(_UNMASK)
        return _ESCAPE.sub(r"\1", text) if "\\" in text else text
    if word in _BOOLEANS:
        return _BOOLEANS[word]
    return int(word[:-1]) if word[-1] in "iu" else float(word)
