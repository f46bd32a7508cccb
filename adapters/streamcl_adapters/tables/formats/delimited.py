"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import csv

from streamcl import interrupts
from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.grid import HEAD_ROWS, table_in
from streamcl_adapters.tables.formats.lines import BLOCK_CHARACTERS_MAX, COMMENT, Lines
from streamcl_adapters.tables.formats.rows import BLOCK_ROWS, COLUMNS_MAX, BadRow, Block, Rows

ROW_LINES_MAX = 100  # A quote that stays open for longer spoils only the line that it began on.
SERIAL_TIME = re.compile(r"^(\d\d:\d\d:\d\d\.\d+) -> ")  # From Arduino's serial monitor.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_STAND_IN = "\x1f"  # For a separator that is not ASCII, which Arrow does not take.
_QUOTED = r'"[^"]*(?:""[^"]*)*"(?!")'
_QUOTED_CELL = re.compile(rf"(?<![^\s,;|]){_QUOTED}(?![^\s,;|])")
_COMMA_NUMBER = re.compile(r"(?<![^\s;|])[-+]?\d+,\d+([eE][-+]?\d+)?(?![^\s;|])")
_NUMBER_CELL = re.compile(r'(^|[,;|"\s])[-+]?\.?\d[\d.eE+-]*($|[,;|"\s])')

_Texts = dict[int, str]  # Rows, by the line on which each begins.

pa.enable_signal_handlers(False)  # Those of its CSV reader now and then lose a Ctrl-C.


def read(lines: Lines, rows: Rows) -> Iterator[Block | None]:
    _await_sample(lines)
    rows.is_localised = True
    head, given = lines.head(HEAD_ROWS), rows.options.separator
    body = [text for text in head if text.strip(" \t,;|") and not COMMENT.match(text)]
    body = _QUOTED_CELL.sub("q", "\n".join(body)).splitlines()  # What is quoted may hold anything.
    separator = _SPELLED.get(given, given) if given else _separator(body)
    if len(separator) != 1 or separator in '"\r\n':
        raise BadInput(f"--separator is {brief(separator)}; give one character, tab or space")
    if separator != ",":
        rows.notes.append(f"Cells are separated by {_SEPARATORS.get(separator, repr(separator))}.")
    trims = [*_trims(body[len(body) // 2 :], separator)]
    parts = _parts(lines, head, separator if separator.isascii() else _STAND_IN, trims)
    return table_in(parts, rows, dict(enumerate(head, 1)) if separator == " " else {})


def _await_sample(lines: Lines) -> None:
    """Wait for the first sample of a log that has only just begun, since it shows the layout."""
    commas = 0
    for text in map(lines.ahead, range(HEAD_ROWS)):
        if text is None or (not COMMENT.match(text) and _NUMBER_CELL.search(text[:1000])):
            return
        if 0 < commas == (commas := text.count(",")):
            return


def _separator(body: Sequence[str]) -> str:
    """Choose, of the separators in most of the last lines, that which is in the most lines.

    So the header settles it. Spaces are also common within cells, and count only if no other does.
    """
    texts = [_COMMA_NUMBER.sub("0", SERIAL_TIME.sub("", t[:1000]).strip(" ;")) for t in body]
    last = texts[len(texts) // 2 :][-30:]
    usual = [each for each in _SEPARATORS if sum(each in text for text in last) > len(last) / 2]
    counts = {each: sum(each in text for text in texts) * (each != " ") for each in usual}
    return max(counts, key=counts.__getitem__, default=",")


def _trims(body: Sequence[str], separator: str) -> Iterator[Callable[[str], str]]:
    """Give the functions that take from a line what a logger wrote around its cells."""
    if any(map(SERIAL_TIME.match, body)):
        yield lambda text: SERIAL_TIME.sub(lambda found: found[1] + separator, text)
    if separator != ";" and sum(text.endswith(";") for text in body) > 0.9 * len(body):
        yield lambda text: text.rstrip().removesuffix(";")
    if separator == " ":
        yield lambda text: re.sub(r"^(#+|//|%) +", "#", text.replace("\t", " ").strip(" "))
    if not separator.isascii():
        yield lambda text: text.replace(separator, _STAND_IN)


def _parts(
    lines: Lines, texts: list[str], separator: str, trims: Sequence[Callable[[str], str]]
) -> Iterator[list[Block] | None]:
    """Split the text into cells, a part at a time. `texts` are the lines of the first part."""
    while texts or not lines.has_ended:
        for trim in trims:
            texts = list(map(trim, texts))
        if texts:
            rows, bad = _take_rows(lines, texts, separator)
            width = _QUOTED_CELL.sub("", texts[len(texts) // 2]).count(separator) + 1
            yield [*_split(rows, separator, min(width, COLUMNS_MAX)), Block([], [], bad)]
        yield from [None] * lines.is_paused
        texts = lines.head(BLOCK_ROWS, wait_s=0, characters=BLOCK_CHARACTERS_MAX)


def _take_rows(lines: Lines, texts: list[str], separator: str) -> tuple[_Texts, list[BadRow]]:
    """Take the next lines as rows in which no quote stays open, since it would swallow the rest."""
    start, mark, bad = lines.number + 1, re.escape(separator), list[BadRow]()
    rows, count = dict(enumerate(texts, start)), len(texts)
    is_closed = re.compile(rf'(?> *+(?:{_QUOTED}|(?!"))[^{mark}]*+{mark}?)*').fullmatch
    padded = re.compile(rf"{mark} *+({_QUOTED})?")
    for line in [line for line in rows if '"' in rows[line] or separator == " "]:
        if (text := rows.get(line)) is None:
            continue
        if text.count('"') % 2 and not COMMENT.match(text):
            own = _quoted_lines(text, map(lines.ahead, itertools.count(line - start + 1)), mark)
            if not own:
                bad.append(BadRow(line, "a quote is not closed where its cell ends"))
            for later in range(line + 1, line + len(own)):
                rows.pop(later, None)
            text, count = "\n".join(own), max(count, line - start + len(own))
        elif '"' in text and not is_closed(text):
            text += '"'
        if f"{separator} " in separator + text:  # Arrow sees a quote only at a cell's very start.
            text = padded.sub(lambda found: separator + (found[1] or ""), separator + text)[1:]
        rows[line] = text
    lines.take(count)
    return rows, bad


def _quoted_lines(first: str, later: Iterator[str | None], mark: str) -> list[str]:
    """Give the lines of a row with an odd quote, up to its close, or none if it is stray."""
    is_sound = re.compile(rf'(?> *+(?:{_QUOTED}|(?!")[^{mark}]*+)(?:{mark}|\Z))*').fullmatch
    own = [first]
    while not is_sound(text := "\n".join(own)):
        if len(own) > ROW_LINES_MAX or not is_sound(f'{text}"') or (more := next(later)) is None:
            return []
        own.append(more)
    return own


def _split(rows: _Texts, separator: str, width: int) -> Iterator[Block]:
    """Give a block for each width of row, since Arrow reads one at a time. `width` is the usual."""
    if width > COLUMNS_MAX:
        yield Block([], [], [BadRow(line, f"it has over {COLUMNS_MAX:,} columns") for line in rows])
        return
    lines, others, names = [*rows], defaultdict[int, _Texts](dict), [*map(str, range(width))]

    def set_aside(row: Any) -> str:
        line = lines[row.number - 1]
        others[row.actual_columns][line] = rows.pop(line)
        return "skip"

    text, types = "\n".join([*rows.values(), ""]).encode(), dict.fromkeys(names, pa.string())
    reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names)
    parsing = csv.ParseOptions(delimiter=separator, invalid_row_handler=set_aside)
    parsing.newlines_in_values, parsing.ignore_empty_lines = True, False
    converting = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    with interrupts.deferred():  # Arrow would turn a Ctrl-C in `set_aside` into a parsing error.
        table = csv.read_csv(pa.BufferReader(text), reading, parsing, converting)
    if rows:
        yield Block([*rows], table.to_batches()[0].columns)
    for own_width, own in others.items():
        yield from _split(own, separator, own_width)
