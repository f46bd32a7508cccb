"""Finds the table in a grid that a person laid out: with titles, units and totals around it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput
from streamcl_adapters.tables.cells import BLANKS, NUMBER_BLANKS
from streamcl_adapters.tables.formats.lines import COMMENT
from streamcl_adapters.tables.formats.rows import BadRow, Block, Rows
from streamcl_adapters.tables.header import all_matching, folded
from streamcl_adapters.tables.numerals import mask, numbers_among, plain_number
from streamcl_adapters.tables.times import looks_like_time

HEAD_ROWS = 300  # The header must be among these.
_UNIT_ROWS_MAX = 3
_TOTAL = r"(grand |sub)?totals?|sum|summe|gesamt"
_SUMMARY = rf"{_TOTAL}|average|avg|mean|median|count|std|min(imum)?|max(imum)?"

ByLine = dict[int, list[str]]
Readings = tuple[int, list[str]]


def table_in(parts: Iterator[Block | None], table: Rows) -> Iterator[Block | None]:
    """A part's one column has a list of cells for each row. The first part shows the layout."""
    head = next(parts, None) or Block([], [])
    stripped = ([cell.strip() for cell in cells] for cells in head.column(0).to_pylist())
    rows = {line: cells for line, cells in zip(head.lines, stripped, strict=True) if any(cells)}
    if not rows:
        raise BadInput(f"{table.name} is empty; it needs a row for each sample")
    grid = Grid(rows, table)
    return (part and grid.block(part) for part in chain([head], parts))


class Grid:
    """Gives `table` its names, and notes there what it found and what it passed over."""

    def __init__(self, rows: ByLine, table: Rows) -> None:
        self._table, self._note, self._unit = table, table.notes.append, table.unit
        cells = set(chain.from_iterable(rows.values()))
        self._numbers = numbers_among(cells)
        self._figures = self._numbers | set(filter(looks_like_time, cells - self._numbers))
        bare = [line for line in rows if not _is_comment(rows[line])] or [*rows]
        # Under the header, a row as wide as the others may just begin like a comment.
        last = rows[bare[-1]]
        alike = [n for n in rows if n > bare[0] and len(rows[n]) == len(last) and last[0]]
        plain = {line: rows[line] for line in sorted({*bare, *alike})}
        body = [*plain.values()][len(plain) // 2 :]
        self._width = Counter(map(len, body)).most_common(1)[0][0]
        self._body = [cells for cells in body if len(cells) == self._width]
        self._filled = median(map(_filled, self._body))
        columns = list(zip(*self._body, strict=True))
        self._numeric = [at for at, cells in enumerate(columns) if self._is_numeric(cells[:40])]
        self._empty = {at for at, cells in enumerate(columns) if not any(cells)}
        self._texts = set(range(self._width)) - {*self._numeric, *self._empty}
        self._categories = {at for at in self._texts if len(set(columns[at])) <= len(body) / 2}
        self._distinct = set(map(tuple, plain.values()))
        self._firsts = Counter(next(filter(None, cells)) for cells in plain.values())
        samples = [line for line in plain if self._is_sample(plain[line])]
        found = None if table.options.header is False else self._find_header(rows, samples)
        self._above, self._header = found or (0, [])
        if found:
            self._with_header(rows)
        else:
            self._without_header({n: plain[n] for n in plain if n < min(samples, default=0)})

    def block(self, part: Block) -> Block:
        """The samples among these rows. Only a row that stands out is looked at singly."""
        flat, offsets = part.column(0).values, part.column(0).offsets.to_numpy()
        width, ends_blank = len(self._table.names), mask(flat.take(offsets[1:] - 1), "^$")
        lines, starts, widths = np.asarray(part.lines, int), offsets[:-1], np.diff(offsets)
        is_kept, bad = lines > self._above, [row for row in part.bad if row.line > self._above]
        firsts = pc.utf8_trim_whitespace(flat.take(starts))
        is_odd = mask(firsts, rf"(?i)^({COMMENT.pattern}|({_SUMMARY}):?$|$)")
        is_odd |= np.asarray(pc.is_in(firsts, pa.array(self._header[:1], pa.string())))
        is_odd |= (widths < self._needed) | (widths - ends_blank > width)
        for at in np.flatnonzero(is_odd & is_kept).tolist():
            cells = [cell.strip() for cell in part.column(0)[at].as_py()]
            if self._is_remark(cells) or (cells == self._header and not cells[0][:1].isdigit()):
                self._table.passed["repeated header" if cells == self._header else "comment"] += 1
            elif any(cells):
                if not (cause := self._fault(cells)):
                    continue
                bad.append(BadRow(int(lines[at]), cause))
            is_kept[at] = False
        starts, widths = starts[is_kept], widths[is_kept]
        columns = [flat.take(pa.array(starts + at, mask=widths <= at)) for at in range(width)]
        return Block(lines[is_kept].tolist(), columns, sorted(bad))

    def _fault(self, cells: Sequence[str]) -> str | None:
        """Among categories, only a total is a summary: max is a fine name for a mode."""
        width, first = len(self._table.names), next(filter(None, cells))
        if re.fullmatch(f"(?i)({_SUMMARY}):?", first) and self._firsts[first] < 2:
            is_whole = _filled(cells) >= min(map(_filled, self._body))
            is_category = is_whole and cells.index(first) in self._categories
            if not is_category or re.match(f"(?i){_TOTAL}", first):
                return f"it begins with {first!r}, like a summary of other rows"
        if len(cells) < self._needed or any(cells[width:]):
            return f"the table has {width} columns, but it has {len(cells)}"
        return None

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """A comment among the samples. A whole row is one only if its first cell is not text."""
        is_row = len(cells) == self._width and _filled(cells) > 1 and 0 not in self._empty
        is_text = 0 in self._texts or re.fullmatch(r"#\S+", cells[0])
        return _is_comment(cells) and not (is_row and is_text)

    def _is_numeric(self, cells: Sequence[str]) -> bool:
        cells = [cell for cell in cells if cell.lower() not in NUMBER_BLANKS]
        return sum(cell in self._figures for cell in cells) > len(cells) / 2

    def _readings(self, cells: Sequence[str], blanks: set[str] = NUMBER_BLANKS) -> Readings:
        """How many numbers and times a row has where others do, and the words in their place."""
        own = [cells[at] for at in self._numeric if at < len(cells)]
        others = [cell for cell in own if cell not in self._figures]
        return len(own) - len(others), [cell for cell in others if cell.lower() not in blanks]

    def _is_sample(self, cells: Sequence[str]) -> bool:
        figures, words = self._readings(cells)
        return figures > len(words) and self._is_full(cells) and not self._is_remark(cells)

    def _is_flawless(self, cells: Sequence[str]) -> bool:
        has_more = any(cells[at] for at in self._empty if at < len(cells))
        return not (has_more or self._readings(cells)[1])

    def _is_full(self, cells: Sequence[str]) -> bool:
        return _filled(cells) > self._filled / 2 and len(cells) >= self._filled - 1

    def _recurs(self, at: int, cell: str) -> bool:
        return sum(cells[at : at + 1] == (cell,) for cells in self._distinct) > 1

    def _is_failed_sample(self, cells: Sequence[str]) -> bool:
        """Whether its categories are the usual ones, and its sensors all say ERR or nothing."""
        _, words = self._readings(cells)
        is_usual = all(self._recurs(at, cells[at]) for at in self._texts if at < len(cells))
        return is_usual and (not words or bool(self._texts and len(words) > 1 == len(set(words))))

    def _find_header(self, rows: ByLine, samples: list[int]) -> tuple[int, list[str]] | None:
        """A preamble's settings may look like samples, so it runs to the first flawless one."""
        options, lines = self._table.options, [*rows]
        wanted = {folded(name) for name in options.wanted if plain_number(name) is None} - {"last"}
        flawless = (line for line in samples if self._is_flawless(rows[line]))
        end = lines.index(next(flawless, samples[0])) if samples else len(rows)
        ranks, section = {}, 0
        for at, line in enumerate(lines[: end + 1]):
            names = rows[line]
            if is_comment := _is_comment(names) and line not in samples:
                names = [COMMENT.sub("", names[0], count=1).strip() or "#", *names[1:]]
            section += _filled(names) == 1 < self._filled and not is_comment
            named = [pair for pair in enumerate(names) if folded(pair[1]) in wanted]
            if is_comment:
                is_header = len(names) == self._width and (bool(named) or at + 1 == end)
                is_header |= len(names) == self._width - 1 and bool(named)
            elif line in samples:
                is_header = any(not self._recurs(*pair) for pair in named)
                is_header |= line == samples[0] and (options.header or self._is_numbering(names))
            else:
                is_header = options.header or not self._is_failed_sample(names)
            if is_header and self._is_full(names):
                # Of rows that name about as many columns, the first: units come after names.
                count = _filled(names) if named else min(_filled(names), self._filled - 1)
                fit = len(names) == self._width, count, self._numbers.isdisjoint(names)
                ranks[bool(named), not is_comment, section, fit, -at] = line, names
        return ranks[max(ranks)] if ranks else None

    def _is_numbering(self, cells: Sequence[str]) -> bool:
        """True of the header that pandas gives to unnamed columns: 0, 1, 2..."""
        numbers = [cell for cell in cells if cell in self._numbers]
        return len(numbers) > 3 and numbers == [str(n) for n in range(len(numbers))]

    def _with_header(self, rows: ByLine) -> None:
        self._table.names = names = [" ".join(name.split()) for name in self._header]
        if len(names) == self._width - 1 and self._has_row_names():
            names.insert(0, "")
        self._needed = max(at for at, name in enumerate(names) if name) + 1
        if self._above > min(rows):
            self._note(f"The header is on {self._unit} {self._above}.")
        if self._needed > self._width > 1:
            self._note(f"The rows have cells for the first {self._width} of {self._needed} names.")
            self._needed = self._width
        for line in [line for line in rows if line > self._above][:-1][:_UNIT_ROWS_MAX]:
            if not self._is_units(rows[line]):
                break
            self._above = line
            self._note(f"Skipped {self._unit} {line}, which looks like a row of units.")

    def _without_header(self, above: ByLine) -> None:
        table, self._needed = self._table, self._width
        titles = [n for n, row in above.items() if len(row) != self._width or _filled(row) < 2]
        if titles:
            self._above, title = titles[-1], above[titles[-1]]
            if _filled(title) > 1 and all_matching(table.options.wanted, title):
                raise BadInput(
                    f"the header on {self._unit} {self._above} of {table.name} has "
                    f"{_filled(title)} names for {self._width - len(self._empty)} columns; "
                    "name each, or go by number"
                )
            self._note(f"The table begins after {self._unit} {self._above}.")
        table.names = list(table.options.names)
        if len(table.names) != self._width:
            table.names = [str(at) for at in range(self._width)]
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
        figures, words = self._readings(cells, BLANKS)
        if figures or not words or _is_comment(cells):
            return False
        pairs = (zip(cells, row, strict=False) for row in self._body)
        return not any(a == b and a.lower() not in BLANKS for a, b in chain.from_iterable(pairs))


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_comment(cells: Sequence[str]) -> bool:
    return COMMENT.match(cells[0]) is not None and cells[0].lower() not in BLANKS
