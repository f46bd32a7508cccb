"""JSON Lines, and a JSON array of objects, with nested fields named by their paths."""

import json
import re
from collections.abc import Iterator

from streamcl.errors import BadInput
from streamcl_adapters.tables.formats.lines import COMMENT, LINE_CHARACTERS_MAX, Lines
from streamcl_adapters.tables.formats.rows import BadRow, Columns, Item, Rows, flattened, text_of

STARTS = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*(\{|$)|\[[-\d"][^\]]*,[^\]]*\],?\s*$)""")

# Numbers stay as they were written, to be read as any other cell is.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).raw_decode
_BETWEEN = re.compile(r"(\s|,|\]|\[(?=\s*(\{|$)))*")
_OPENS = re.compile(r"[\s\[]*\{\s*")


def read(lines: Lines) -> Rows:
    columns = Columns()
    items = _items(lines, columns)
    return Rows(name=lines.name, names=columns.names, items=items, notes=lines.notes, absent="")


def _items(lines: Lines, columns: Columns) -> Iterator[Item]:
    for text in lines:
        if text is None:
            yield None
        elif not COMMENT.match(text):
            yield from _on_line(text, lines, columns)


def _on_line(text: str, lines: Lines, columns: Columns) -> Iterator[Item]:
    line, at = lines.number, 0
    while (at := _past_filler(text, at)) < len(text):
        if _OPENS.fullmatch(text, at):
            line = lines.number
            text, at = _indented(text[at:], lines), 0
        try:
            record, at = _decode(text, at)
            cells = {key.strip(): text_of(value) for key, value in flattened(record).items()}
        except json.JSONDecodeError as error:
            yield BadRow(line, f"it is not JSON ({error.msg.lower()}, column {error.colno})")
            return
        except RecursionError:
            yield BadRow(line, "it is nested too deeply")
            return
        if not isinstance(record, dict | list):
            yield BadRow(line, "it is not a JSON object")
            return
        if cells:
            yield columns.row(line, cells)


def _past_filler(text: str, at: int) -> int:
    return filler.end() if (filler := _BETWEEN.match(text, at)) else at


def _indented(start: str, lines: Lines) -> str:
    """An object that is spread over lines, up to the line on which its braces balance."""
    parts, depth, size = [start], 1, 0
    while depth > 0 and (text := lines.ahead(0)) is not None:
        lines.skip(1)
        parts.append(text)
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
