"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.grid import HEAD_ROWS, Grid
from streamcl_adapters.tables.formats.lines import COMMENT, Lines
from streamcl_adapters.tables.formats.rows import BadRow, Hints, Item, Row, Rows
from streamcl_adapters.tables.header import folded
from streamcl_adapters.tables.numerals import is_number

ROW_LINES_MAX = 100  # A quote that stays open for longer spoils only the line that it began on.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_UNSPLIT = re.compile(r"[,;|\t]|^[-+.\d]+ +[^:]+$|^[^\d\s]+ +[-+.\d]+$")
_COMMENT_SPACE = re.compile(r"^\s*(#+|//|%)\s+")
_JUDGED_LINES = 40
_JUDGED_CELLS = 30


def read(lines: Lines, hints: Hints) -> Rows:
    _await_sample(lines)
    head = lines.head(HEAD_ROWS)
    separator = hints.separator and _SPELLED.get(hints.separator, hints.separator)
    if head and (declared := _DECLARED.fullmatch(head[0])):
        separator, head = separator or declared[1], head[1:]
        lines.skip(1)
    separator = separator or _separator(head, hints.wanted)
    if len(separator) != 1 or separator in '"\r\n':
        raise BadInput(f"--separator is {brief(separator)}; give one character, tab or space")
    if separator != ",":
        lines.notes.append(f"Cells are separated by {_SEPARATORS.get(separator, repr(separator))}.")
    taken = list(_items(lines, separator, until=lines.number + len(head)))
    grid = Grid([item for item in taken if isinstance(item, Row)], lines.name, hints)
    lines.notes += grid.notes

    def body() -> Iterator[Item]:
        yield from (item for item in taken if item and item.line > grid.last_above)
        yield from _items(lines, separator)

    return Rows(name=lines.name, names=grid.names, items=grid.samples(body()), notes=lines.notes)


def _await_sample(lines: Lines) -> None:
    """A log that has only just begun shows its layout with its first sample."""
    for at in range(HEAD_ROWS):
        line = lines.ahead(at)
        if line is None:
            return
        if not COMMENT.match(line) and any(map(is_number, re.split(r'[,;|"\s]+', line[:1000])[:9])):
            return
        if at and line and line.count(",") == (lines.ahead(at - 1) or "").count(",") > 0:
            return


def _items(lines: Lines, separator: str, until: int | None = None) -> Iterator[Item]:
    if until is not None and lines.number >= until:
        return
    for text in lines:
        if text is None:
            yield None
            continue
        line = lines.number
        if separator == " ":
            text = _COMMENT_SPACE.sub("#", text).replace("\t", " ").strip(" ")
        if '"' not in text:
            yield Row(line, _unquoted(text, separator))
        elif (cells := _quoted(text, lines, separator)) is not None:
            yield Row(line, cells)
        elif not COMMENT.match(text):
            yield BadRow(line, "a quote is not closed where its cell ends")
        if until is not None and lines.number >= until:
            return


def _unquoted(text: str, separator: str) -> list[str]:
    return text.split(separator) if separator != " " else text.split() or [""]


def _quoted(first: str, lines: Lines, separator: str) -> list[str] | None:
    """Read a row that may run over several lines, and use those up only if it is sound."""
    more = 0

    def texts() -> Iterator[str]:
        nonlocal more
        yield f"{first}\n"
        while more < ROW_LINES_MAX and (text := lines.ahead(more)) is not None:
            more += 1
            yield f"{text}\n"

    try:
        cells = next(csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        # Text after a closing quote, as in "a" ,1, is harmless. An open quote is not.
        return None if first.count('"') % 2 else _leniently(first, separator)
    lines.skip(more)
    return cells


def _leniently(text: str, separator: str) -> list[str] | None:
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return None


def _separator(head: Sequence[str], wanted: Sequence[str]) -> str:
    """The one that gives rows of one width, whose cells need no more splitting.

    >>> _separator(["1,5;2,5;a"] * 3, []), _separator(["1,5 2,5 a"] * 3, [])
    (';', ' ')
    >>> _separator(["2024-01-01 10:00, 2, a"] * 3, [])
    ','
    """
    texts = [text for text in head if text.strip(" \t,;|")]
    body = [text for text in texts if not COMMENT.match(text)][-_JUDGED_LINES:]
    names = {folded(name) for name in wanted if not is_number(name)}

    def merit(separator: str) -> tuple[bool, bool, float]:
        # What is quoted may hold anything, and a quoted cell may run over several lines.
        inside = f"[^{re.escape(separator)}\n]"
        joined = re.sub(f'(?<!{inside})"[^"]*(""[^"]*)*"(?!{inside})', "q", "\n".join(body))
        rows = [_unquoted(re.sub(r'"[^"]*"', "q", text), separator) for text in joined.split("\n")]
        width, count = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0]
        cells = [c.strip() for row in rows if len(row) == width for c in row[:_JUDGED_CELLS]]
        tidy = sum(is_number(cell) or not _UNSPLIT.search(cell) for cell in cells) / len(cells)
        top = (_unquoted(text, separator) for text in texts)
        headers = {
            len(row)
            for row in top
            if names and not any(map(is_number, row[-2:]))
            if len(row) >= width - 1 and not names.isdisjoint(map(folded, row))
        }
        if width in headers:  # Each column has its name, so no cell is really several.
            tidy = 1.0
        return width > 1, bool(headers), round(tidy * count / len(rows[len(rows) // 2 :]), 1)

    best = max(_SEPARATORS, key=merit) if body else ","
    return best if body and merit(best)[0] else ","
