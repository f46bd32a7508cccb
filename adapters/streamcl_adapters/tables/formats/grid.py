"""Finds the table in a grid that a person laid out: with titles, units and totals around it.

The later half of the first rows shows which columns hold figures, which are numbers or times. A
sample has figures there, and the header is the row above the samples that best names the columns.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, dropwhile
from statistics import median, mode

from streamcl.errors import BadInput
from streamcl_adapters.tables.cells import BLANKS, NUMBER_BLANKS
from streamcl_adapters.tables.formats.lines import COMMENT
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Block, Record, Rows
from streamcl_adapters.tables.header import all_matching, folded
from streamcl_adapters.tables.numerals import numbers_among, plain_number
from streamcl_adapters.tables.times import looks_like_time

HEAD_ROWS = 300  # The header must be among these.
_SUMMARY = re.compile(
    r"(?i)((?P<total>(grand |sub)?totals?|sum|summe|gesamt)"
    r"|average|avg|mean|median|count|std|min(imum)?|max(imum)?):?"
)


def table_in(
    records: Iterator[Record | None], head_lines: int, table: Rows, aligned: Mapping[int, str]
) -> Iterator[Block | None]:
    """The records up to line `head_lines` show the layout. `aligned` has their text, if spaced."""
    head: list[Record] = []
    for record in filter(None, records):
        head.append(record)
        if record[0] >= head_lines:
            break
    rows = {line: [c.strip() for c in cells] for line, cells in head if isinstance(cells, list)}
    if not (rows := {line: cells for line, cells in rows.items() if any(cells)}):
        raise BadInput(f"{table.name} is empty; it needs a row for each sample")
    return table.in_blocks(Grid(rows, table, aligned).samples(chain(head, records)))


class Grid:
    """Gives `table` its names, and notes there what it found and what it passed over."""

    def __init__(self, rows: dict[int, list[str]], table: Rows, aligned: Mapping[int, str]) -> None:
        self._rows, self._table, self._note, self._unit = (
            rows,
            table,
            table.notes.append,
            table.unit,
        )
        plain = [*dropwhile(_is_comment, rows.values())] or [*rows.values()]
        later = plain[len(plain) // 2 :]
        if sum(map(_is_comment, later)) <= len(later) / 2:  # Else a first column begins like them.
            later = [cells for cells in later if not _is_comment(cells)]
        self._needed = self._width = mode(map(len, later))
        if self._width > COLUMNS_MAX:
            raise BadInput(f"{table.name} has over {COLUMNS_MAX:,} columns; remove some")
        self._body = [cells for cells in later if len(cells) == self._width]
        cells = set(chain.from_iterable(rows.values()))
        self._figures = (numbers := numbers_among(cells)) | {
            *filter(looks_like_time, cells - numbers)
        }
        self._distinct = set(map(tuple, plain))
        self._filled = median(map(_filled, self._body))
        self._columns = columns = list(zip(*self._body, strict=True))
        self._numeric = [at for at, cells in enumerate(columns) if self._is_numeric(cells[:40])]
        self._empty = {at for at, cells in enumerate(columns) if not any(cells)}
        self._texts = set(range(self._width)) - {*self._numeric, *self._empty}
        # A preamble's settings may look like samples, so it runs to the first flawless one.
        samples = [line for line in rows if self._is_sample(rows[line])]
        first = min(samples, key=lambda line: self._has_flaw(rows[line]), default=0)
        self._above, self._header = self._find_header(first)
        if self._header:
            self._with_header(aligned)
        else:
            self._without_header(min(samples, default=0))

    def samples(self, records: Iterator[Record | None]) -> Iterator[Record | None]:
        """Only a row that stands out is looked at closely."""
        width = len(self._table.names)
        for record in records:
            if record and record[0] <= self._above:
                continue
            cells = record[1] if record else ""
            if record is None or not isinstance(cells, list) or self._is_plain(cells, width):
                yield record
            elif self._is_remark(cells := [c.strip() for c in cells]) or cells == self._header:
                self._table.passed["repeated header" if cells == self._header else "comment"] += 1
            elif any(cells):
                yield record[0], self._fault(cells) or record[1]

    def _is_plain(self, cells: Sequence[str], width: int) -> bool:
        return cells[0].lstrip(" -")[:1].isdigit() and self._needed <= len(cells) <= width

    def _fault(self, cells: Sequence[str]) -> str | None:
        """Among categories, only a total is a summary: max is a fine name for a mode."""
        width, first = len(self._table.names), next(filter(None, cells))
        if (word := _SUMMARY.fullmatch(first)) and not self._recurs(
            at := cells.index(first), first
        ):
            is_category = at in self._texts and len({*self._columns[at]}) <= len(self._body) / 2
            if word["total"] or not is_category or _filled(cells) < self._filled:
                return f"it begins with {first!r}, like a summary of other rows"
        if len(cells) < self._needed or any(cells[width:]):
            return f"the table has {width} columns, but it has {len(cells)}"
        return None

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """A comment among the samples. A whole row is one only if its first cell is not text."""
        if not _is_comment(cells):
            return False
        is_row = len(cells) == self._width and _filled(cells) > 1 and 0 not in self._empty
        return not (is_row and (0 in self._texts or re.fullmatch(r"#\S+", cells[0])))

    def _is_numeric(self, cells: Sequence[str]) -> bool:
        cells = [cell for cell in cells if cell.lower() not in NUMBER_BLANKS]
        return sum(cell in self._figures for cell in cells) > len(cells) / 2

    def _counts(self, cells: Sequence[str], blanks: set[str] = NUMBER_BLANKS) -> tuple[int, int]:
        """How many figures a row has where others do, and how many words in their place."""
        own = [cells[at] for at in self._numeric if at < len(cells)]
        others = [cell for cell in own if cell not in self._figures]
        return len(own) - len(others), sum(cell.lower() not in blanks for cell in others)

    def _is_full(self, cells: Sequence[str]) -> bool:
        return _filled(cells) > self._filled / 2 and len(cells) >= self._filled - 1

    def _is_sample(self, cells: Sequence[str]) -> bool:
        figures, words = self._counts(cells)
        return figures > words and self._is_full(cells) and not self._is_remark(cells)

    def _has_flaw(self, cells: Sequence[str]) -> bool:
        return bool(self._counts(cells)[1] or any(cells[a] for a in self._empty if a < len(cells)))

    def _recurs(self, at: int, cell: str) -> bool:
        return sum(own[at : at + 1] == (cell,) for own in self._distinct) > 1

    def _is_failed_sample(self, cells: Sequence[str]) -> bool:
        """Whether its categories are usual ones or, with none, its sensors all say nothing."""
        own = [self._recurs(at, cells[at]) for at in self._texts if at < len(cells)]
        return all(own) if own else not self._counts(cells)[1]

    def _find_header(self, first: int) -> tuple[int, list[str]]:
        options, ranks = self._table.options, {}
        wanted = {folded(name) for name in options.wanted if plain_number(name) is None} - {"last"}
        above = [line for line in self._rows if line <= first or not first]
        for line in () if options.header is False else above:
            names = self._rows[line]
            if is_comment := _is_comment(names) and line != first:
                names = [COMMENT.sub("", names[0], count=1).strip() or "#", *names[1:]]
            named = [(at, name) for at, name in enumerate(names) if folded(name) in wanted]
            fits, numbers = abs(len(names) - self._width) <= 1, self._figures.intersection(names)
            if is_comment:
                is_header = fits if named else len(names) == self._width and [line] == above[-2:-1]
            elif self._is_sample(names):  # Names may be wavelengths, or pandas' 0, 1, 2...
                is_numbering = len(numbers) > 3 and names[: len(numbers)] == _numbered(len(numbers))
                is_header = is_numbering or any(not self._recurs(*pair) for pair in named)
            else:
                is_header = bool(named) or not self._is_failed_sample(names)
            if (is_header or (options.header and not is_comment)) and self._is_full(names):
                rank = bool(named), not is_comment, not numbers, fits, _filled(names) * bool(first)
                ranks[*rank, -line] = line, names
        return ranks[max(ranks)] if ranks else (0, [])

    def _with_header(self, aligned: Mapping[int, str]) -> None:
        self._table.names = names = [" ".join(name.split()) for name in self._header]
        upper = self._rows.get(self._above - 1, [])
        if (
            len({*filter(None, names)}) < _filled(names) and _filled(upper) > 1
        ):  # They are in two rows.
            if aligned:
                upper = _words_over(aligned[self._above], aligned[self._above - 1])
            if len(upper) == len(names):
                names[:] = (f"{a} {b}".strip() for a, b in zip(upper, names, strict=True))
        if len(names) == self._width - 1 and self._has_row_names():
            names.insert(0, "")
        self._needed = max(at for at, name in enumerate(names) if name) + 1
        if self._above > min(self._rows):
            self._note(f"The header is on {self._unit} {self._above}.")
        if self._needed > self._width > 1:
            self._note(f"The rows have cells for the first {self._width} of {self._needed} names.")
            self._needed = self._width
        for line in [line for line in self._rows if line > self._above][:-1][:3]:
            figures, words = self._counts(cells := self._rows[line], BLANKS)
            is_usual = any(
                cells[at] in self._columns[at] for at in self._texts if any(cells[at:][:1])
            )
            if figures or not words or is_usual or _is_comment(cells):
                break
            self._above = line
            self._note(f"Skipped {self._unit} {line}, which looks like a row of units.")

    def _without_header(self, first: int) -> None:
        table = self._table
        for line, cells in self._rows.items():
            is_title = len(cells) != self._width or _filled(cells) < 2
            if line < first and is_title and not _is_comment(cells):
                self._above = line
                if _filled(cells) > 1 and all_matching(table.options.wanted, cells):
                    raise BadInput(
                        f"the header on {self._unit} {line} of {table.name} has {_filled(cells)} "
                        f"names for {self._width - len(self._empty)} columns; name each, "
                        "or go by number"
                    )
        if self._above:
            self._note(f"The table begins after {self._unit} {self._above}.")
        table.names = list(table.options.names)
        if len(table.names) != self._width:
            table.names = _numbered(self._width)
            self._note(f"There is no header, so the columns are 0 to {self._width - 1}.")

    def _has_row_names(self) -> bool:
        """R writes no name over its row numbers, and a space parts a date from its time."""
        firsts, seconds = self._columns[:2]
        start = int(firsts[0]) if firsts[0].isdecimal() else 0
        is_count = len(firsts) > 1 and firsts == tuple(str(start + n) for n in range(len(firsts)))
        is_time = all(map(looks_like_time, firsts + seconds))
        return (is_count or is_time) and self._width - 1 not in self._empty


def _words_over(lower: str, upper: str) -> list[str]:
    """What stands over each word of a line."""
    words = list(re.finditer(r"\S+", upper))
    spans = (word.span() for word in re.finditer(r"\S+", lower))
    return [" ".join(w[0] for w in words if w.start() < b and w.end() > a) for a, b in spans]


def _numbered(count: int) -> list[str]:
    return list(map(str, range(count)))


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_comment(cells: Sequence[str]) -> bool:
    return COMMENT.match(cells[0]) is not None and cells[0].lower() not in BLANKS
