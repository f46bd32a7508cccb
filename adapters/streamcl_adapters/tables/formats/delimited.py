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

ROW_LINES_MAX = 100  # A quote that stays open for longer spoils only the line that it began on.
SERIAL_TIME = re.compile(r"^(\d\d:\d\d:\d\d\.\d+) -> ")  # From Arduino's serial monitor.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"[^"]*(""[^"]*)*"(?![^\s,;|])')
_COMMA_NUMBER = re.compile(r"(?<![^\s;|])[-+]?\d+,\d+([eE][-+]?\d+)?(?![^\s;|])")
_NUMBER_CELL = re.compile(r'(^|[,;|"\s])[-+]?\.?\d[\d.eE+-]*($|[,;|"\s])')


def read(lines: Lines, rows: Rows) -> Iterator[Block | None]:
    _await_sample(lines)
    head, given = lines.head(HEAD_ROWS), rows.options.separator
    body = [text for text in head if text.strip(" \t,;|") and not COMMENT.match(text)]
    body = _QUOTED_CELL.sub("q", "\n".join(body)).splitlines()  # What is quoted may hold anything.
    separator = _SPELLED.get(given, given) if given else _separator(body)
    if len(separator) != 1 or separator in '"\r\n':
        raise BadInput(f"--separator is {brief(separator)}; give one character, tab or space")
    if separator != ",":
        rows.notes.append(f"Cells are separated by {_SEPARATORS.get(separator, repr(separator))}.")
    parts = _parts(lines, head, separator, [*_trims(body[len(body) // 2 :], separator)])
    return table_in(parts, rows, dict(enumerate(head, 1)) if separator == " " else {})


def _await_sample(lines: Lines) -> None:
    """A log that has only just begun shows its layout with its first sample."""
    commas = 0
    for text in map(lines.ahead, range(HEAD_ROWS)):
        if text is None or (not COMMENT.match(text) and _NUMBER_CELL.search(text[:1000])):
            return
        if 0 < commas == (commas := text.count(",")):
            return


def _separator(body: Sequence[str]) -> str:
    """Of those that part most of the last lines, the one that parts the most lines in all.

    So the header settles it. Spaces are also common within cells, and count only if no other does.
    """
    texts = [_COMMA_NUMBER.sub("0", SERIAL_TIME.sub("", t[:1000]).strip(" ;")) for t in body]
    last = texts[len(texts) // 2 :][-30:]
    usual = [each for each in _SEPARATORS if sum(each in text for text in last) > len(last) / 2]
    counts = {each: sum(each in text for text in texts) * (each != " ") for each in usual}
    return max(counts, key=counts.__getitem__, default=",")


def _trims(body: Sequence[str], separator: str) -> Iterator[Callable[[str], str]]:
    """What takes from a line all that a logger wrote around its cells."""
    if any(map(SERIAL_TIME.match, body)):
        yield lambda text: SERIAL_TIME.sub(lambda found: found[1] + separator, text)
    if separator != ";" and sum(text.endswith(";") for text in body) > 0.9 * len(body):
        yield lambda text: text.rstrip().removesuffix(";")
    if separator == " ":
        yield lambda text: re.sub(r"^(#+|//|%) +", "#", text.replace("\t", " ").strip(" "))


def _parts(
    lines: Lines, texts: list[str], separator: str, trims: Sequence[Callable[[str], str]]
) -> Iterator[Block | None]:
    """Arrow splits the lines that have no quote, at several times the speed of the csv module."""
    while texts or not lines.has_ended:
        for trim in trims:
            texts = list(map(trim, texts))
        if '"' in "".join(texts):
            yield _with_quotes(lines, texts, separator)
        elif lines.take(len(texts)):
            numbers = range(lines.number + 1 - len(texts), lines.number + 1)
            pattern = " +" if separator == " " else separator
            split = pc.split_pattern_regex if separator == " " else pc.split_pattern
            yield Block(numbers, [split(pa.array(texts), pattern)])
        yield from [None] * lines.is_paused
        texts = lines.head(BLOCK_ROWS, wait_s=0)


def _with_quotes(lines: Lines, texts: list[str], separator: str) -> Block:
    """A row may run over several lines, and uses those up only if it is sound."""
    start, rows, bad = lines.number + 1, dict[int, list[str]](), []
    while (line := lines.number + 1) < start + len(texts):
        lines.take(1)
        text = texts[line - start]
        is_open = text.count('"') % 2 == 1 and not COMMENT.match(text)
        more = takewhile(lambda t: t is not None, map(lines.ahead, range(ROW_LINES_MAX * is_open)))
        own = chain([text + "\n" * is_open], (f"{each}\n" for each in more))
        trims = '"' in text or separator == " "
        reader = csv.reader(own, delimiter=separator, skipinitialspace=trims, strict=is_open)
        try:
            rows[line] = next(reader) or [""]
            lines.take(reader.line_num - 1)
        except csv.Error:
            bad.append(BadRow(line, "a quote is not closed where its cell ends"))
    return Block([*rows], [pa.array(rows.values(), pa.list_(pa.string()))], bad)
