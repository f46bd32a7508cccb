"""Finds the table in a grid that a person laid out: with titles, units and totals around it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput
from streamcl_adapters.tables.cells import BLANKS, NUMBER_BLANKS
from streamcl_adapters.tables.formats.lines import COMMENT
from streamcl_adapters.tables.formats.rows import BadRow, Block, Cells, Rows
from streamcl_adapters.tables.header import folded, matching
from streamcl_adapters.tables.numerals import mask, numbers_among, plain_number
from streamcl_adapters.tables.times import looks_like_time

HEAD_ROWS = 300  # The header must be among these.
_UNIT_ROWS_MAX = 3
_TOTAL = r"(grand |sub)?totals?|sum|summe|gesamt"
_SUMMARY = rf"{_TOTAL}|average|avg|mean|median|count|std|min(imum)?|max(imum)?"


class Row(NamedTuple):
    line: int
    cells: list[str]


class Ragged(NamedTuple):
    lines: Sequence[int]
    cells: Cells  # A list of text for each row, of any length.
    bad: list[BadRow]


def table_in(parts: Iterator[Ragged | None], rows: Rows) -> Iterator[Block | None]:
    """The first part shows the layout."""
    grid = Grid(head := next(parts, None), rows)
    return (part and grid.block(part) for part in chain([head], parts))


class Grid:
    """Gives `table` its names, and notes there what it found and what it passed over."""

    def __init__(self, head: Ragged | None, table: Rows) -> None:
        found = zip(head.lines, head.cells.to_pylist(), strict=True) if head else ()
        stripped = (Row(line, [cell.strip() for cell in cells]) for line, cells in found)
        if not (rows := [row for row in stripped if any(row.cells)]):
            raise BadInput(f"{table.name} is empty; it needs a row for each sample")
        self._table, self._note, self._options = table, table.notes.append, table.options
        self._numbers = numbers_among({cell for row in rows for cell in row.cells})
        bare = [row for row in rows if not _is_comment(row.cells)] or rows
        top, last = bare[0].line, bare[-1].cells
        # Under the header, a row as wide as the others may just begin like a comment.
        alike = [r for r in rows if r.line > top and len(r.cells) == len(last) and last[0]]
        plain = sorted({row.line: row for row in bare + alike}.values())
        body = [row.cells for row in plain[len(plain) // 2 :]]
        self._width = Counter(map(len, body)).most_common(1)[0][0]
        self._body = [cells for cells in body if len(cells) == self._width]
        self._filled = median(map(_filled, self._body))
        columns = list(zip(*self._body, strict=True))
        self._numeric = [at for at, cells in enumerate(columns) if self._is_numeric(cells[:40])]
        self._empty = {at for at, cells in enumerate(columns) if not any(cells)}
        self._texts = set(range(self._width)) - {*self._numeric, *self._empty}
        self._categories = {at for at in self._texts if len(set(columns[at])) <= len(body) / 2}
        distinct = {tuple(row.cells) for row in plain}
        self._counts = Counter(pair for cells in distinct for pair in enumerate(cells))
        firsts = Counter(next(filter(None, row.cells)) for row in plain)
        self._usual_firsts = {cell for cell, count in firsts.items() if count > 1}
        samples = [row for row in plain if self._is_sample(row.cells)]
        header = None if self._options.header is False else self._find_header(rows, samples)
        self._header = header.cells if header else []
        if header is None:
            self._without_header(plain, (samples or plain)[0])
        else:
            self._with_header(header, rows)

    def block(self, ragged: Ragged) -> Block:
        """The samples among these rows. Only a row that stands out is looked at singly."""
        flat, offsets = ragged.cells.values, ragged.cells.offsets.to_numpy()
        width, ends_blank = len(self._table.names), mask(flat.take(offsets[1:] - 1), "^$")
        lines, starts, widths = np.asarray(ragged.lines, int), offsets[:-1], np.diff(offsets)
        is_kept, bad = lines > self._above, [row for row in ragged.bad if row.line > self._above]
        firsts = pc.utf8_trim_whitespace(flat.take(starts))
        is_odd = mask(firsts, rf"(?i)^({COMMENT.pattern}|({_SUMMARY}):?$|$)")
        is_odd |= np.asarray(pc.is_in(firsts, pa.array(self._header[:1], pa.string())))
        is_odd |= (widths < self._needed) | (widths - ends_blank > width)
        for at in np.flatnonzero(is_odd & is_kept).tolist():
            cells = [cell.strip() for cell in ragged.cells[at].as_py()]
            if not any(cells):
                is_kept[at] = False
            elif self._is_remark(cells) or (cells == self._header and not cells[0][:1].isdigit()):
                is_kept[at] = False
                self._table.passed["repeated header" if cells == self._header else "comment"] += 1
            elif cause := self._fault(cells):
                is_kept[at] = False
                bad.append(BadRow(int(lines[at]), cause))
        starts, widths = starts[is_kept], widths[is_kept]
        columns = [flat.take(pa.array(starts + at, mask=widths <= at)) for at in range(width)]
        return Block(lines[is_kept].tolist(), columns, sorted(bad))

    def _fault(self, cells: Sequence[str]) -> str | None:
        """Among categories, only a total is a summary: max is a fine name for a mode."""
        width, first = len(self._table.names), next(filter(None, cells))
        is_whole = _filled(cells) >= min(map(_filled, self._body))
        words = _TOTAL if is_whole and cells.index(first) in self._categories else _SUMMARY
        if re.fullmatch(f"(?i)({words}):?", first) and first not in self._usual_firsts:
            return f"it begins with {first!r}, like a summary of other rows"
        if len(cells) < self._needed or any(cells[width:]):
            return f"the table has {width} columns, but it has {len(cells)}"
        return None

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """A comment among the samples. A whole row is one only if its first cell is not text."""
        is_row = len(cells) == self._width and _filled(cells) > 1 and 0 not in self._empty
        is_text = 0 in self._texts or re.fullmatch(r"#\S+", cells[0])
        return _is_comment(cells) and not (is_row and is_text)

    def _is_figure(self, cell: str) -> bool:
        return cell in self._numbers or looks_like_time(cell)

    def _is_numeric(self, cells: Sequence[str]) -> bool:
        cells = [cell for cell in cells if cell.lower() not in NUMBER_BLANKS]
        return sum(map(self._is_figure, cells)) > len(cells) / 2

    def _words(self, cells: Sequence[str]) -> list[str]:
        """What a row has in place of numbers and times."""
        own = [cells[at] for at in self._numeric if at < len(cells)]
        return [c for c in own if c.lower() not in NUMBER_BLANKS and not self._is_figure(c)]

    def _is_sample(self, cells: Sequence[str]) -> bool:
        figures = sum(self._is_figure(cells[at]) for at in self._numeric if at < len(cells))
        is_row = self._is_full(cells) and not self._is_remark(cells)
        return is_row and figures > len(self._words(cells))

    def _is_flawless(self, cells: Sequence[str]) -> bool:
        return not (self._words(cells) or any(cells[at] for at in self._empty if at < len(cells)))

    def _is_full(self, cells: Sequence[str]) -> bool:
        return _filled(cells) > self._filled / 2 and len(cells) >= self._filled - 1

    def _is_failed_sample(self, cells: Sequence[str]) -> bool:
        """Whether its categories are the usual ones, and its sensors all say ERR or nothing."""
        words = self._words(cells)
        is_usual = all(self._counts[at, cells[at]] > 1 for at in self._texts if at < len(cells))
        return is_usual and (not words or bool(self._texts and len(words) > 1 == len(set(words))))

    def _find_header(self, rows: list[Row], samples: list[Row]) -> Row | None:
        """A preamble's settings may look like samples, so it runs to the first flawless one."""
        wanted = {folded(name) for name in self._options.wanted if plain_number(name) is None} - {
            "last"
        }
        flawless = (row for row in samples if self._is_flawless(row.cells))
        end = rows.index(next(flawless, samples[0])) if samples else len(rows)
        ranks, section = {}, 0
        for at, row in enumerate(rows[: end + 1]):
            is_sample = row in samples
            is_comment = _is_comment(row.cells) and not is_sample
            names = _uncommented(row.cells) if is_comment else row.cells
            section += _filled(names) == 1 < self._filled and not is_comment
            named = [pair for pair in enumerate(names) if folded(pair[1]) in wanted]
            if is_comment:
                is_header = len(names) == self._width and (bool(named) or at + 1 == end)
                is_header |= len(names) == self._width - 1 and bool(named)
            elif is_sample:
                is_header = any(self._counts[pair] == 1 for pair in named)
                is_header |= row == samples[0] and bool(
                    self._options.header or self._is_numbering(names)
                )
            else:
                is_header = bool(self._options.header) or not self._is_failed_sample(names)
            if is_header and self._is_full(names):
                # Of rows that name about as many columns, the first: units come after names.
                count = _filled(names) if named else min(_filled(names), self._filled - 1)
                fit = len(names) == self._width, count, self._numbers.isdisjoint(names)
                ranks[bool(named), not is_comment, section, fit, -at] = Row(row.line, names)
        return ranks[max(ranks)] if ranks else None

    def _is_numbering(self, cells: Sequence[str]) -> bool:
        """True of the header that pandas gives to unnamed columns: 0, 1, 2..."""
        numbers = [cell for cell in cells if cell in self._numbers]
        return len(numbers) > 3 and numbers == [str(n) for n in range(len(numbers))]

    def _with_header(self, header: Row, rows: Sequence[Row]) -> None:
        names = [" ".join(name.split()) for name in header.cells]
        if len(names) == self._width - 1 and self._has_row_names():
            names.insert(0, "")
        self._table.names, self._above = names, header.line
        self._needed = max(at for at, name in enumerate(names) if name) + 1
        if header.line > rows[0].line:
            self._note(f"The header is on {self._table.unit} {header.line}.")
        if self._needed > self._width > 1:
            self._note(f"The rows have cells for the first {self._width} of {self._needed} names.")
            self._needed = self._width
        for line, cells in [row for row in rows if row.line > header.line][:-1][:_UNIT_ROWS_MAX]:
            if not self._is_units(cells):
                break
            self._above = line
            self._note(f"Skipped {self._table.unit} {line}, which looks like a row of units.")

    def _without_header(self, rows: Sequence[Row], first: Row) -> None:
        above = rows[: rows.index(first)]
        titles = [row for row in above if len(row.cells) != self._width or _filled(row.cells) < 2]
        self._above, self._needed = titles[-1].line if titles else 0, self._width
        for line, cells in titles[-1:]:
            if _filled(cells) > 1 and any(matching(name, cells) for name in self._options.wanted):
                raise BadInput(
                    f"the header on {self._table.unit} {line} of {self._table.name} has "
                    f"{_filled(cells)} names for {self._width - len(self._empty)} columns; "
                    "name each, or go by number"
                )
            self._note(f"The table begins after {self._table.unit} {line}.")
        self._table.names = list(self._options.names)
        if len(self._table.names) != self._width:
            self._table.names = [str(at) for at in range(self._width)]
            self._note(f"There is no header, so the columns are 0 to {self._width - 1}.")

    def _has_row_names(self) -> bool:
        """R writes no name over its row numbers, and a space parts a date from its time."""
        firsts = [cells[0] for cells in self._body]
        if self._width - 1 in self._empty or len(firsts) < 2:
            return False
        if all(map(looks_like_time, firsts + [cells[1] for cells in self._body])):
            return True
        start = int(firsts[0]) if firsts[0].isdecimal() else 0
        return firsts == [str(start + n) for n in range(len(firsts))]

    def _is_units(self, cells: Sequence[str]) -> bool:
        numeric = [cells[at] for at in self._numeric if at < len(cells)]
        if any(map(self._is_figure, numeric)) or _is_comment(cells):
            return False
        words = {(at, cell) for at, cell in enumerate(cells) if cell.lower() not in BLANKS}
        is_usual = any(at < self._width and row[at] == w for at, w in words for row in self._body)
        return not is_usual and any(cell.lower() not in BLANKS for cell in numeric)


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_comment(cells: Sequence[str]) -> bool:
    return COMMENT.match(cells[0]) is not None and cells[0].lower() not in BLANKS


def _uncommented(cells: list[str]) -> list[str]:
    return [COMMENT.sub("", cells[0], count=1).strip() or "#", *cells[1:]]
