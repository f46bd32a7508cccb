"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.grid import HEAD_ROWS, table_in
from streamcl_adapters.tables.formats.lines import COMMENT, Lines
from streamcl_adapters.tables.formats.rows import BLOCK_ROWS, Block, Record, Rows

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
    last = body[len(body) // 2 :]
    has_terminator = sum(text.endswith(";") for text in last) > 0.9 * len(last)
    records = _records(lines, separator, has_terminator and separator != ";")
    return table_in(records, len(head), rows, dict(enumerate(head, 1)) if separator == " " else {})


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


def _records(lines: Lines, separator: str, has_terminator: bool) -> Iterator[Record | None]:
    """A row may run over several lines, and uses those up only if it is sound."""
    while (texts := lines.head(BLOCK_ROWS, wait_s=0)) or not lines.has_ended:
        for _ in texts:
            text, line = lines.take(), lines.number
            if " -> " in text:
                text = SERIAL_TIME.sub(lambda found: found[1] + separator, text)
            if has_terminator:
                text = text.rstrip().removesuffix(";")
            if separator == " ":
                text = re.sub(r"^(#+|//|%) +", "#", text.replace("\t", " ").strip(" "))
            own: Iterator[str] = iter([text])
            if is_open := text.count('"') % 2 == 1 and not COMMENT.match(text):
                more = takewhile(lambda t: t is not None, map(lines.ahead, range(ROW_LINES_MAX)))
                own = (f"{each}\n" for each in chain(own, more))
            trims = '"' in text or separator == " "
            reader = csv.reader(own, delimiter=separator, skipinitialspace=trims, strict=is_open)
            try:
                cells: list[str] | str = next(reader) or [""]
            except csv.Error as error:
                cells = "a quote is not closed where its cell ends" if is_open else str(error)
            for _ in range(reader.line_num - 1 if isinstance(cells, list) else 0):
                lines.take()
            yield line, cells
            if is_open:
                break
        yield from [None] * lines.is_paused
