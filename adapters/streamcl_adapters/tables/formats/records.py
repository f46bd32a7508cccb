"""Records that name their fields: JSON, and the name:value pairs of Arduino's serial plotter."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from streamcl_adapters.tables.formats.delimited import SERIAL_TIME
from streamcl_adapters.tables.formats.lines import Lines
from streamcl_adapters.tables.formats.rows import Block, Record, Rows

STARTS = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*(\{|$)|\[[-\d"][^\]]*,[^\]]*\],?\s*$)""")

# Numbers stay as they were written, and Arrow parses them a column at a time.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).raw_decode
_NESTED = (dict, list, tuple)
_FILLER = re.compile(r"(\s|,|\]|\[(?=\s*(\{|$)))*")
_OPENS = re.compile(r"[\s\[]*\{\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PAIR = re.compile(r"([^\W\d][\w.]*) ?[:=] ?([^\s,;:=]+)[\s,;]*")


def read_json(lines: Lines, rows: Rows) -> Iterator[Block | None]:
    rows.absent = ""
    return rows.in_blocks(r for text in lines for r in (_on_line(text, lines) if text else [None]))


def read_pairs(lines: Lines, rows: Rows, head: Sequence[str]) -> Iterator[Block | None] | None:
    """Read name:value pairs, or give None if most lines, or the last ones, are not such pairs."""
    fitting = [len(_pairs(text)) > 1 + bool(SERIAL_TIME.match(text)) for text in head[-20:]]
    if sum(fitting) <= len(fitting) / 2 or not any(fitting[-2:]):
        return None
    rows.absent = ""
    return rows.in_blocks(lines.records(lambda text: _pairs(text) or "it is not name:value pairs"))


def flattened(record: Collection[Any], prefix: str = "") -> dict[str, object]:
    """Nested maps and lists as one map, whose keys are paths.

    >>> flattened({"imu": {"acc": [1, 2]}, "on": True})
    {'imu.acc.0': 1, 'imu.acc.1': 2, 'on': True}
    """
    flat: dict[str, object] = {}
    for key, value in record.items() if isinstance(record, dict) else enumerate(record):
        if isinstance(value, _NESTED):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _pairs(text: str) -> dict[str, str]:
    *stamp, rest = SERIAL_TIME.split(text.strip())
    record = {"time": stamp[1]} if stamp else {}
    return {} if _PAIR.sub("", rest) else record | dict(_PAIR.findall(rest))


def _on_line(text: str, lines: Lines) -> Iterator[Record]:
    line, at = lines.number, 0
    try:
        while (filler := _FILLER.match(text, at)) and (at := filler.end()) < len(text):
            if _OPENS.fullmatch(text, at):
                line, text, at = lines.number, _indented(text[at:], lines), 0
            record, at = _decode(text, start := at)
            if not isinstance(record, dict | list):
                yield line, "it is not a JSON object"
                return
            cells = {k.strip(): "" if v is None else v for k, v in flattened(record).items()}
            if "\\u" in text[start:at] and _SURROGATE.search(json.dumps(cells, ensure_ascii=False)):
                yield line, "it is not valid Unicode"
            elif cells:
                yield line, cells
    except json.JSONDecodeError as error:
        yield line, f"it is not JSON ({error.msg.lower()}, column {error.colno})"
    except RecursionError:
        yield line, "it is nested too deeply"


def _indented(start: str, lines: Lines) -> str:
    """An object that is spread over lines, up to the line on which its braces balance."""
    parts, depth, size = [start], 1, 0
    while depth > 0 and (text := lines.ahead(0)) is not None:
        parts += lines.take(1)
        bare = re.sub(r'"(\\.|[^"\\])*"', "", text)
        depth += bare.count("{") - bare.count("}")
        if re.fullmatch(r"\s*\}\s*,?\s*\{\s*", bare) and depth == 1:  # The next one opens here.
            break
        lines.check_length(size := size + len(text) + 1, "an object")
    return "\n".join(parts)
