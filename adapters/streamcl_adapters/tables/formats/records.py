"""Records that name their fields: JSON, and the name:value pairs of Arduino's serial plotter."""

import json
import re
from collections.abc import Iterator, Sequence

from streamcl.errors import BadInput
from streamcl_adapters.tables.formats.delimited import SERIAL_TIME
from streamcl_adapters.tables.formats.lines import LINE_CHARACTERS_MAX, Lines
from streamcl_adapters.tables.formats.rows import (
    BadRow,
    Columns,
    Item,
    Rows,
    flattened,
    in_blocks,
    text_of,
)

STARTS = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*(\{|$)|\[[-\d"][^\]]*,[^\]]*\],?\s*$)""")

# Numbers stay as they were written, and Arrow parses them a column at a time.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).raw_decode
_FILLER = re.compile(r"(\s|,|\]|\[(?=\s*(\{|$)))*")
_OPENS = re.compile(r"[\s\[]*\{\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PAIR = re.compile(r"([^\W\d][\w.]*) ?[:=] ?([^\s,;:=]+)[\s,;]*")


def read_json(lines: Lines) -> Rows:
    columns = Columns()
    items = (
        i for text in lines for i in ([None] if text is None else _on_line(text, lines, columns))
    )
    return Rows(name=lines.name, names=columns.names, blocks=in_blocks(items), absent="")


def read_pairs(lines: Lines, head: Sequence[str]) -> Rows | None:
    """None unless most lines are several pairs, and the others are no table under a preamble."""
    fitting = [len(_pairs(text)) > 1 + bool(SERIAL_TIME.match(text)) for text in head]
    if sum(fitting) <= len(head) / 2 or not any(fitting[-2:]):
        return None
    columns = Columns()

    def item(text: str) -> Item:
        record, line = _pairs(text), lines.number
        return columns.row(line, record) if record else BadRow(line, "it is not name:value pairs")

    items = (None if text is None else item(text) for text in lines)
    return Rows(name=lines.name, names=columns.names, blocks=in_blocks(items), absent="")


def _pairs(text: str) -> dict[str, str]:
    *stamp, rest = SERIAL_TIME.split(text.strip())
    record = {"time": stamp[1]} if stamp else {}
    return {} if _PAIR.sub("", rest) else record | dict(_PAIR.findall(rest))


def _on_line(text: str, lines: Lines, columns: Columns) -> Iterator[Item]:
    line, at = lines.number, 0
    while (filler := _FILLER.match(text, at)) and (at := filler.end()) < len(text):
        if _OPENS.fullmatch(text, at):
            line, text, at = lines.number, _indented(text[at:], lines), 0
        try:
            record, at = _decode(text, at)
            cells = {key.strip(): text_of(value) for key, value in flattened(record).items()}
            cause = None if isinstance(record, dict | list) else "it is not a JSON object"
        except json.JSONDecodeError as error:
            cause = f"it is not JSON ({error.msg.lower()}, column {error.colno})"
        except RecursionError:
            cause = "it is nested too deeply"
        if cause:
            yield BadRow(line, cause)
            return
        if "\\u" in text and _SURROGATE.search("".join([*cells, *cells.values()])):
            yield BadRow(line, "it is not valid Unicode")
        elif cells:
            yield columns.row(line, cells)


def _indented(start: str, lines: Lines) -> str:
    """An object that is spread over lines, up to the line on which its braces balance."""
    parts, depth, size = [start], 1, 0
    while depth > 0 and (text := lines.ahead(0)) is not None:
        parts += lines.take(1)
        bare = re.sub(r'"(\\.|[^"\\])*"', "", text)
        depth += bare.count("{") - bare.count("}")
        if re.fullmatch(r"\s*\}\s*,?\s*\{\s*", bare) and depth == 1:  # The next one opens here.
            break
        if (size := size + len(text) + 1) > LINE_CHARACTERS_MAX:
            raise BadInput(
                f"{lines.name} has an object of over {LINE_CHARACTERS_MAX >> 20} MiB; "
                "put each sample on a line of its own"
            )
    return "\n".join(parts)
