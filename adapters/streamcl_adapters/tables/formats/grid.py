"""Finds the table in a grid that a person laid out: with titles, units and totals around it.

The later half of the first rows shows which columns hold figures, which are numbers or times. A
sample has figures there, and the header is the row above the samples that best names the columns.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, dropwhile
from statistics import median, mode

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from streamcl.errors import BadInput
from streamcl_adapters.tables.cells import BLANKS, NUMBER_BLANKS
from streamcl_adapters.tables.formats.lines import COMMENT
from streamcl_adapters.tables.formats.rows import BadRow, Block, Rows, texts_of
from streamcl_adapters.tables.header import all_matching, folded
from streamcl_adapters.tables.numerals import is_number, plain_number
from streamcl_adapters.tables.times import looks_like_time

HEAD_ROWS = 300  # The header must be among these.
_TOTAL = r"(grand |sub)?totals?|sum|summe|gesamt"
_STATISTIC = rf"{_TOTAL}|average|avg|mean|median|count|std|min(imum)?|max(imum)?"
_ODD_START = rf"(?i)^({COMMENT.pattern}|({_STATISTIC}):?$|$)"


def table_in(
    parts: Iterator[list[Block] | None], table: Rows, aligned: Mapping[int, str]
) -> Iterator[Block | None]:
    """Find the table in the first part, and give each part's samples.

    A part has a block for each width of row. If spaces align the cells, `aligned` has the lines.
    """
    head = next(parts, None) or []
    every = chain.from_iterable(_rows_of(block, np.arange(len(block.lines))) for block in head)
    if not (rows := {line: cells for line, cells in sorted(every) if any(cells)}):
        for line, cause in chain.from_iterable(block.bad for block in head):
            raise BadInput(f"cannot read {table.unit} {line} of {table.name}: {cause}")
        raise BadInput(f"{table.name} is empty; it needs a row for each sample")
    grid = Grid(rows, table, aligned)
    return (grid.block(part) if part else None for part in chain([head], parts))


class Grid:
    """A grid is the layout of a table's first rows. It gives `table` its names and notes."""

    def __init__(self, rows: dict[int, list[str]], table: Rows, aligned: Mapping[int, str]) -> None:
        self._rows, self._table, self._note = rows, table, table.notes.append
        body = [*dropwhile(_is_comment, rows.values())] or [*rows.values()]
        body = body[len(body) // 2 :]
        if sum(map(_is_comment, body)) <= len(body) / 2:  # Else a first column begins like them.
            body = [cells for cells in body if not _is_comment(cells)]
        self._needed = self._width = mode(map(len, body))
        self._columns = list(zip(*(row for row in body if len(row) == self._width), strict=True))
        self._kinds = [mode([*filter(None, map(_kind, own[:40]))] or [""]) for own in self._columns]
        self._filled = median(map(_filled, body))
        # A preamble's settings may look like samples, so it runs to the first that has no misfit.
        samples = filter(lambda line: self._is_sample(rows[line]), rows)
        earliest = next(samples, 0)
        fitting = (n for n in chain([earliest], samples) if not (n and self._misfits(rows[n])))
        first = next(fitting, earliest)
        self._above, self._header = self._find_header(first)
        if self._header:
            self._with_header(aligned)
        else:
            self._without_header(earliest)

    def block(self, part: Sequence[Block]) -> Block:
        """The samples of a part, in their order."""
        bad = [row for block in part for row in block.bad if row.line > self._above]
        blocks = [self._samples(block, bad) for block in part if block.lines] or [Block([], [])]
        columns = [[block.column(at) for block in blocks] for at in range(len(self._table.names))]
        if len(blocks) == 1:
            return Block(blocks[0].lines, [own for (own,) in columns], sorted(bad))
        order = np.argsort(lines := [line for block in blocks for line in block.lines])
        return Block(sorted(lines), [pa.concat_arrays(c).take(order) for c in columns], sorted(bad))

    def _samples(self, block: Block, bad: list[BadRow]) -> Block:
        """Drop the rows that are no samples. Only a row that stands out is looked at singly."""
        width, lines = len(self._table.names), np.array(block.lines)
        firsts = texts_of(pc.coalesce(*block.columns))
        is_odd = np.array(pc.match_substring_regex(firsts, _ODD_START))
        is_odd |= np.array(pc.equal(firsts, next(filter(None, self._header), "")))
        is_odd |= len(block.columns) < self._needed
        for surplus in block.columns[width:]:
            is_odd |= np.array(surplus.is_valid())
        dropped = {*lines[lines <= self._above].tolist()}
        for line, cells in _rows_of(block, np.flatnonzero(is_odd & (lines > self._above))):
            if self._is_remark(cells) or (cells == self._header and not cells[0][:1].isdigit()):
                self._table.passed["repeated header" if cells == self._header else "comment"] += 1
            elif any(cells):
                if not (cause := self._fault(cells)):
                    continue
                bad.append(BadRow(line, cause))
            dropped.add(line)
        if not dropped:
            return block
        is_kept = ~np.isin(lines, [*dropped])
        return Block(lines[is_kept].tolist(), [c.filter(is_kept) for c in block.columns[:width]])

    def _fault(self, cells: Sequence[str]) -> str | None:
        at = cells.index(first := next(filter(None, cells)))
        # Among categories, only a total is a summary: max is a fine name for a mode.
        is_category = self._kinds[at : at + 1] == ["word"] and _filled(cells) >= self._filled
        is_summary = re.fullmatch(f"(?i)({_TOTAL if is_category else _STATISTIC}):?", first)
        if is_summary and not (is_category and self._columns[at].count(first) > 1):
            return f"it begins with {first!r}, like a summary of other rows"
        if any(cells[(width := len(self._table.names)) :]) or len(cells) < self._needed:
            return f"the table has {width} columns, but it has {len(cells)}"
        return None

    def _count(self, cells: Sequence[str], kind: str, usual: str = "figure") -> int:
        """How many of a row's cells are of one kind, in the columns of the `usual` kind."""
        pairs = zip(cells, self._kinds, strict=False)
        return sum(own == usual and _kind(cell) == kind for cell, own in pairs)

    def _misfits(self, cells: Sequence[str]) -> int:
        """How many words a row has where most rows have figures or nothing."""
        return self._count(cells, "word") + self._count(cells, "word", usual="")

    def _is_full(self, cells: Sequence[str]) -> bool:
        return _filled(cells) > self._filled / 2 and len(cells) >= self._filled - 1

    def _is_sample(self, cells: Sequence[str]) -> bool:
        has_figures = self._count(cells, "figure") > self._count(cells, "word")
        return has_figures and self._is_full(cells) and not self._is_remark(cells)

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """Tell a comment from a sample whose first cell is text that begins like one."""
        is_row = len(cells) == self._width and _filled(cells) > 1 and self._kinds[0] == "word"
        return _is_comment(cells) and not is_row

    def _is_usual(self, cells: Sequence[str]) -> bool:
        """Whether it shares a word with a later row, as a sample may and a header does not."""
        pairs = zip(cells, self._columns, strict=False)
        return any(_kind(cell) == "word" and own.count(cell) > 1 for cell, own in pairs)

    def _find_header(self, first: int) -> tuple[int, list[str]]:
        options, ranks = self._table.options, {}
        wanted = {folded(name) for name in options.wanted if plain_number(name) is None} - {"last"}
        above = [line for line in self._rows if line <= first or not first]
        for line in () if options.header is False else above:
            names = self._rows[line]
            if is_comment := _is_comment(names) and line != first:
                names = [COMMENT.sub("", names[0], count=1).strip() or "#", *names[1:]]
            is_named = not (wanted.isdisjoint(map(folded, names)) or self._is_usual(names))
            fits, numbers = abs(len(names) - self._width) <= 1, _figures(names)
            if is_comment:
                is_header = (
                    fits if is_named else len(names) == self._width and [line] == above[-2:-1]
                )
            elif self._is_sample(names):  # Names may be wavelengths, or pandas' 0, 1, 2...
                is_numbering = len(numbers) > 3 and names[: len(numbers)] == _numbered(len(numbers))
                is_header = is_named or is_numbering
            else:
                is_header = is_named or not self._is_usual(names)
            if (is_header or (options.header and not is_comment)) and self._is_full(names):
                rank = is_named, not is_comment, not numbers, fits, _filled(names) * bool(first)
                ranks[*rank, -line] = line, names
        return ranks[max(ranks)] if ranks else (0, [])

    def _with_header(self, aligned: Mapping[int, str]) -> None:
        self._table.names = names = [" ".join(name.split()) for name in self._header]
        unit = self._table.unit
        if len({*filter(None, names)}) < _filled(names):
            names[:] = self._joined(-1, aligned) or self._joined(1, aligned) or names
        if len(names) == self._width - 1 and any(self._columns[-1]) and self._has_row_names():
            names.insert(0, "")
        self._needed = max(at for at, name in enumerate(names) if name) + 1
        if self._above > min(self._rows):
            self._note(f"The header is on {unit} {self._above}.")
        if self._needed > self._width > 1:
            self._note(f"The rows have cells for the first {self._width} of {self._needed} names.")
            self._needed = self._width
        for line in [line for line in self._rows if line > self._above][:-1][:3]:
            cells = self._rows[line]
            is_units = self._count(cells, "word") or {*"".join(cells)} <= {*"-=:"}
            if not is_units or self._count(cells, "figure") or self._is_usual(cells):
                break
            self._above = line
            self._note(f"Skipped {unit} {line}, which looks like a row of units.")

    def _joined(self, offset: int, aligned: Mapping[int, str]) -> list[str]:
        """The names with the words of the row above or below, which tell repeated ones apart."""
        other = self._rows.get(line := self._above + offset, [])
        if _filled(other) < 2 or _figures(other) or self._is_usual(other):
            return []
        other = _words_over(aligned[self._above], aligned[line]) if aligned else other
        pairs = (
            zip(self._table.names, other, strict=False) if len(other) == len(self._header) else ()
        )
        return [" ".join(pair[::offset]).strip() for pair in pairs]

    def _without_header(self, first: int) -> None:
        table, width = self._table, self._width
        for line, cells in self._rows.items():
            if line < first and (len(cells) != width or _filled(cells) < 2):
                self._above = line
                if _filled(cells) > 1 and all_matching(table.options.wanted, cells):
                    raise BadInput(
                        f"the header on {table.unit} {line} of {table.name} has {_filled(cells)} "
                        f"names for {_filled(self._kinds)} columns; name each, or go by number"
                    )
        if self._above:
            self._note(f"The table begins after {table.unit} {self._above}.")
        table.names = list(table.options.names)
        if len(table.names) != width:
            table.names = _numbered(width)
            self._note(f"There is no header, so the columns are 0 to {width - 1}.")

    def _has_row_names(self) -> bool:
        """Tell whether the first column is R's row numbers, or a date split from its time."""
        firsts, seconds = self._columns[:2]
        start = int(firsts[0]) if firsts[0].isdecimal() else 0
        is_count = len(firsts) > 1 and firsts == tuple(str(start + n) for n in range(len(firsts)))
        return is_count or all(map(looks_like_time, firsts + seconds))


def _rows_of(block: Block, rows: NDArray[np.intp]) -> Iterator[tuple[int, list[str]]]:
    """The line and the stripped cells of each of these rows."""
    columns = [column.take(rows).to_pylist() for column in block.columns] if len(rows) else []
    for row, *cells in zip(rows.tolist(), *columns, strict=True):
        yield block.lines[row], [(cell or "").strip() for cell in cells]


def _kind(cell: str) -> str:
    if cell.lower() in NUMBER_BLANKS:
        return ""
    return "figure" if is_number(cell) or looks_like_time(cell) else "word"


def _figures(cells: Sequence[str]) -> set[str]:
    return {cell for cell in cells if _kind(cell) == "figure"}


def _words_over(lower: str, upper: str) -> list[str]:
    """What stands over each word of a line."""
    words, spans = [*re.finditer(r"\S+", upper)], (w.span() for w in re.finditer(r"\S+", lower))
    return [" ".join(w[0] for w in words if w.start() < b and w.end() > a) for a, b in spans]


def _numbered(count: int) -> list[str]:
    return list(map(str, range(count)))


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_comment(cells: Sequence[str]) -> bool:
    return COMMENT.match(cells[0]) is not None and cells[0].lower() not in BLANKS
