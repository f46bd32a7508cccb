"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.grid import HEAD_ROWS, Grid, Ragged
from streamcl_adapters.tables.formats.lines import COMMENT, Lines
from streamcl_adapters.tables.formats.rows import BLOCK_ROWS, BadRow, Block, Hints, Rows
from streamcl_adapters.tables.numerals import plain_number

ROW_LINES_MAX = 100  # A quote that stays open for longer spoils only the line that it began on.
SERIAL_TIME = re.compile(r"^(\d\d:\d\d:\d\d\.\d+) -> ")
"""Arduino's serial monitor puts this before each line."""
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"[^"]*(""[^"]*)*"(?![^\s,;|])')
_COMMENT_SPACE = re.compile(r"^\s*(#+|//|%)\s+")
_NUMBER_CELL = re.compile(r'(^|[,;|"\s])[-+]?\.?\d[\d.eE+-]*($|[,;|"\s])')
# Neither the comma of 1,5 nor the spaces of a label's words part any cells.
_COMMA_NUMBER = re.compile(r"(?<![^\s;|])[-+]?\d+,\d+([eE][-+]?\d+)?(?![^\s;|])")
_PHRASE = re.compile(r"(?m)(?<=[,;|\t])[^\W\d][^,;|\t\n]*|^[^\W\d][^,;|\t\n]*(?=[,;|\t].)")
_JUDGED_LINES = 30
_JUDGED_CHARACTERS = 20_000


def read(lines: Lines, hints: Hints) -> Rows:
    _await_sample(lines)
    head = lines.head(HEAD_ROWS)
    separator = hints.separator and _SPELLED.get(hints.separator, hints.separator)
    if head and (declared := _DECLARED.fullmatch(head[0])):
        separator, head = separator or declared[1], head[1:]
        lines.take(1)
    body = [text for text in head if text.strip(" \t,;|") and not COMMENT.match(text)]
    body = _QUOTED_CELL.sub("q", "\n".join(body)).splitlines()  # What is quoted may hold anything.
    separator = separator or _separator(body, [*hints.wanted, *hints.known[:1]])
    if len(separator) != 1 or separator in '"\r\n':
        raise BadInput(f"--separator is {brief(separator)}; give one character, tab or space")
    if separator != ",":
        lines.notes.append(f"Cells are separated by {_SEPARATORS.get(separator, repr(separator))}.")
    trims = _trims(body[len(body) // 2 :], separator)
    first = _split(lines, head, separator, trims)
    rows = Rows(name=lines.name, notes=lines.notes, passed=lines.passed)
    grid = Grid(first, rows, hints)

    def blocks() -> Iterator[Block | None]:
        yield grid.block(first)
        while (texts := lines.head(BLOCK_ROWS, wait_s=0)) or not lines.has_ended:
            yield from [grid.block(_split(lines, texts, separator, trims))] if texts else ()
            yield from [None] * lines.is_paused

    rows.blocks = blocks()
    return rows


def _await_sample(lines: Lines) -> None:
    """A log that has only just begun shows its layout with its first sample."""
    commas = 0
    for text in map(lines.ahead, range(HEAD_ROWS)):
        if text is None or (not COMMENT.match(text) and _NUMBER_CELL.search(text[:1000])):
            return
        if 0 < commas == (commas := text.count(",")):
            return


def _separator(body: Sequence[str], names: Sequence[str]) -> str:
    """Judged by the last lines, since a preamble may be laid out otherwise."""
    from clevercsv import Detector  # It is slow to import.

    count = min(_JUDGED_LINES, max(2, _JUDGED_CHARACTERS // max(map(len, [" ", *body]))))
    sample = "\n".join(map(_unpadded, body[-count:]))
    sample = _PHRASE.sub("q", _COMMA_NUMBER.sub("0", sample))
    possible = _beside(names, body) or [",", *_SEPARATORS]
    dialect = Detector().detect(sample, delimiters=possible, method="consistency")
    return (dialect and dialect.delimiter) or possible[0]


def _unpadded(text: str) -> str:
    return re.sub(r" *([ ,;|\t]) *", r"\1", SERIAL_TIME.sub("", text.strip(" ")))


def _beside(names: Sequence[str], body: Sequence[str]) -> list[str]:
    """The separators that set a named column apart, in a line about as wide as the last ones."""
    named = "|".join(re.escape(name) for name in names if plain_number(name) is None) or "(?!)"
    mention = re.compile(rf"(?i)(?<!\w)({named})( ?[(\[][^)\]]*[)\]])?(?!\w)")
    headers = [mention.sub("\0", _unpadded(text)) for text in body if mention.search(text)]
    last = list(map(_unpadded, body[-3:]))
    return [
        separator
        for separator in _SEPARATORS
        if (least := min((text.count(separator) for text in last), default=0))
        and any(
            "\0" in cells and len(cells) >= max(2, least)
            for cells in (text.split(separator) for text in headers)
        )
    ]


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


def _split(
    lines: Lines, texts: list[str], separator: str, trims: Sequence[Callable[[str], str]]
) -> Ragged:
    """Take these lines, and any more that a quoted cell runs on to."""
    start = lines.number + 1
    for trim in trims:
        texts = list(map(trim, texts))
    array = pa.array(texts, pa.string())
    cells = (
        pc.utf8_split_whitespace(array) if separator == " " else pc.split_pattern(array, separator)
    )
    if not any('"' in text for text in texts):
        lines.take(len(texts))
        return Ragged(range(start, lines.number + 1), cells, [])
    rows: dict[int, list[str]] = {}
    bad = []
    while (at := lines.number + 1 - start) < len(texts):
        lines.take(1)
        own = _quoted(texts[at], lines, separator) if '"' in texts[at] else cells[at].as_py()
        if own is None and not COMMENT.match(texts[at]):
            bad.append(BadRow(start + at, "a quote is not closed where its cell ends"))
        else:
            rows[start + at] = own or [texts[at]]
    return Ragged([*rows], pa.array(rows.values(), pa.list_(pa.string())), bad)


def _quoted(first: str, lines: Lines, separator: str) -> list[str] | None:
    """Read a row that may run over several lines, and use those up only if it is sound."""
    is_open = first.count('"') % 2 == 1

    def texts() -> Iterator[str]:
        yield first + "\n" * is_open
        for text in takewhile(
            lambda t: t is not None, map(lines.ahead, range(ROW_LINES_MAX * is_open))
        ):
            yield f"{text}\n"

    reader = csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=is_open)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    lines.take(reader.line_num - 1)
    return cells
