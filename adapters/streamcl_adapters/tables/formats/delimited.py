"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, takewhile

import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.grid import HEAD_ROWS, table_in
from streamcl_adapters.tables.formats.lines import COMMENT, Lines
from streamcl_adapters.tables.formats.rows import BLOCK_ROWS, BadRow, Block, Rows
from streamcl_adapters.tables.header import folded

ROW_LINES_MAX = 100  # A quote that stays open for longer spoils only the line that it began on.
SERIAL_TIME = re.compile(r"^(\d\d:\d\d:\d\d\.\d+) -> ")  # From Arduino's serial monitor.
_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"[^"]*(""[^"]*)*"(?![^\s,;|])')
_COMMENT_SPACE = re.compile(r"^\s*(#+|//|%)\s+")
_PADDING = re.compile(r"(?<=[,;|\t]) +| +(?=[ ,;|\t])")
_NUMBER_CELL = re.compile(r'(^|[,;|"\s])[-+]?\.?\d[\d.eE+-]*($|[,;|"\s])')
# Neither the comma of 1,5 nor the spaces of a label's words part any cells.
_COMMA_NUMBER = re.compile(r"(?<![^\s;|])[-+]?\d+,\d+([eE][-+]?\d+)?(?![^\s;|])")
_PHRASE = re.compile(r"(?m)(?<=[,;|\t])[^\W\d][^,;|\t\n]*|^[^\W\d][^,;|\t\n]*(?=[,;|\t].)")
_JUDGED_LINES = 30
_JUDGED_CHARACTERS = 20_000


def read(lines: Lines, rows: Rows) -> Iterator[Block | None]:
    _await_sample(lines)
    given = rows.options.separator
    if declared := _DECLARED.fullmatch(lines.ahead(0) or ""):
        given = given or declared[1]
        lines.take(1)
    head = lines.head(HEAD_ROWS)
    body = [text for text in head if text.strip(" \t,;|") and not COMMENT.match(text)]
    body = _QUOTED_CELL.sub("q", "\n".join(body)).splitlines()  # What is quoted may hold anything.
    separator = _SPELLED.get(given, given) if given else _separator(body, rows)
    if len(separator) != 1 or separator in '"\r\n':
        raise BadInput(f"--separator is {brief(separator)}; give one character, tab or space")
    if separator != ",":
        rows.notes.append(f"Cells are separated by {_SEPARATORS.get(separator, repr(separator))}.")
    return table_in(_parts(lines, head, separator, _trims(body[len(body) // 2 :], separator)), rows)


def _await_sample(lines: Lines) -> None:
    """A log that has only just begun shows its layout with its first sample."""
    commas = 0
    for text in map(lines.ahead, range(HEAD_ROWS)):
        if text is None or (not COMMENT.match(text) and _NUMBER_CELL.search(text[:1000])):
            return
        if 0 < commas == (commas := text.count(",")):
            return


def _separator(body: Sequence[str], rows: Rows) -> str:
    """Judged by the last lines, since a preamble may be laid out otherwise."""
    from clevercsv import Detector  # It is slow to import.

    count = min(_JUDGED_LINES, max(2, _JUDGED_CHARACTERS // max(map(len, [" ", *body]))))
    texts = [_PADDING.sub("", SERIAL_TIME.sub("", text.strip(" "))) for text in body]
    sample = _PHRASE.sub("q", _COMMA_NUMBER.sub("0", "\n".join(texts[-count:])))
    names = {folded(name) for name in (*rows.options.wanted, *rows.options.known[:1])}
    possible = [each for each in _SEPARATORS if _sets_apart(each, names, texts)] or [*_SEPARATORS]
    dialect = Detector().detect(sample, delimiters=possible, method="consistency")
    return (dialect and dialect.delimiter) or possible[0]


def _sets_apart(separator: str, names: set[str], texts: Sequence[str]) -> bool:
    """Whether it makes a cell of a column's name, in a line about as wide as the last ones."""
    least = min((text.count(separator) for text in texts[-3:]), default=0)
    headers = (text.split(separator) for text in texts if 0 < least <= text.count(separator) + 1)
    return any(len(cells) > 1 and not names.isdisjoint(map(folded, cells)) for cells in headers)


def _trims(body: Sequence[str], separator: str) -> list[Callable[[str], str]]:
    """What takes from a line all that a logger wrote around its cells."""
    trims: list[Callable[[str], str]] = []
    if any(map(SERIAL_TIME.match, body)):
        trims.append(lambda text: SERIAL_TIME.sub(lambda found: found[1] + separator, text))
    if separator != ";" and sum(text.endswith(";") for text in body) > 0.9 * len(body):
        trims.append(lambda text: text.rstrip().removesuffix(";"))
    if separator == " ":
        trims.append(lambda text: _COMMENT_SPACE.sub("#", text).replace("\t", " ").strip(" "))
    return trims


def _parts(
    lines: Lines, texts: list[str], separator: str, trims: Sequence[Callable[[str], str]]
) -> Iterator[Block | None]:
    while texts or not lines.has_ended:
        for trim in trims:
            texts = list(map(trim, texts))
        array, start = pa.array(texts, pa.string()), lines.number + 1
        if '"' in "".join(texts):
            yield _with_quotes(lines, texts, separator)
        elif lines.take(len(texts)):
            split = pc.split_pattern if separator != " " else None
            cells = split(array, separator) if split else pc.utf8_split_whitespace(array)
            yield Block(range(start, lines.number + 1), [cells])
        yield from [None] * lines.is_paused
        texts = lines.head(BLOCK_ROWS, wait_s=0)


def _with_quotes(lines: Lines, texts: list[str], separator: str) -> Block:
    """A row may run over several lines, and uses those up only if it is sound."""
    start, rows, bad = lines.number + 1, dict[int, list[str]](), []
    while (line := lines.number + 1) < start + len(texts):
        lines.take(1)
        text = texts[line - start]
        is_open = text.count('"') % 2 == 1
        more = takewhile(lambda t: t is not None, map(lines.ahead, range(ROW_LINES_MAX * is_open)))
        own = chain([text + "\n" * is_open], (f"{each}\n" for each in more))
        trims = '"' in text or separator == " "
        reader = csv.reader(own, delimiter=separator, skipinitialspace=trims, strict=is_open)
        try:
            rows[line] = next(reader) or [""]
            lines.take(reader.line_num - 1)
        except csv.Error:
            if COMMENT.match(text):
                rows[line] = [text]
            else:
                bad.append(BadRow(line, "a quote is not closed where its cell ends"))
    return Block([*rows], [pa.array(rows.values(), pa.list_(pa.string()))], bad)
