"""Finds the table in a grid that a person laid out: with titles, units and totals around it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from streamcl.errors import BadInput
from streamcl_adapters.tables.cells import BLANKS, NUMBER_BLANKS
from streamcl_adapters.tables.formats.lines import COMMENT
from streamcl_adapters.tables.formats.rows import BadRow, Hints, Item, Row
from streamcl_adapters.tables.header import folded
from streamcl_adapters.tables.numerals import is_number
from streamcl_adapters.tables.times import looks_like_time

HEAD_ROWS = 300  # The header must be among these.
_UNIT_ROWS_MAX = 3
_SUMMARY = re.compile(
    r"\s*((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|median|count|std"
    r"|min(imum)?|max(imum)?):?\s*",
    re.IGNORECASE,
)


class Grid:
    """`names` are the columns, and the samples come after line `last_above`."""

    def __init__(self, head: Sequence[Row], name: str, hints: Hints, unit: str = "line") -> None:
        rows = [Row(line, [cell.strip() for cell in cells]) for line, cells in head]
        rows = [row for row in rows if any(row.cells)]
        plain = [row for row in rows if not _is_comment(row.cells)] or rows
        if not rows:
            raise BadInput(f"{name} is empty; it needs a row for each sample")
        self.notes: list[str] = []
        self._unit = unit
        self._body = [row.cells for row in plain[len(plain) // 2 :]]
        self._width = Counter(map(len, self._body)).most_common(1)[0][0]
        self._body = [cells for cells in self._body if len(cells) == self._width]
        self._filled = median(map(_filled, self._body))
        self._numeric = [at for at in range(self._width) if self._is_numeric(at)]
        header = None if hints.header is False else self._find_header(rows, hints)
        if header is None:
            self._header = []
            self._without_header(plain, hints.names)
        else:
            self._header = header.cells
            self._with_header(header, rows)
        firsts = Counter(next(filter(None, row.cells)) for row in plain)
        self._usual_firsts = {cell for cell, count in firsts.items() if count > 1}

    def samples(self, items: Iterable[Item]) -> Iterator[Item]:
        """The rows of the body, each as wide as `names`."""
        width, header = len(self.names), self._header
        for item in items:
            if not isinstance(item, Row):
                yield item
                continue
            line, cells = item
            if len(cells) != width or not cells[0].lstrip(" -")[:1].isdigit():
                stripped = [cell.strip() for cell in cells]
                if not any(stripped) or stripped == header or _is_remark(stripped, width):
                    continue
                first = next(filter(None, stripped))
                if _SUMMARY.fullmatch(first) and first not in self._usual_firsts:
                    item = BadRow(line, f"it begins with {first!r}, like a summary of other rows")
                elif len(cells) < self._needed or any(stripped[width:]):
                    item = BadRow(line, f"the table has {width} columns, but it has {len(cells)}")
                else:
                    item = Row(line, (cells + [""] * width)[:width])
            yield item

    def _is_numeric(self, at: int) -> bool:
        cells = [row[at] for row in self._body[:40] if row[at].lower() not in NUMBER_BLANKS]
        return sum(map(_is_figure, cells)) > len(cells) / 2

    def _is_sample(self, cells: Sequence[str]) -> bool:
        numeric = [cells[at] for at in self._numeric if at < len(cells)]
        figures = sum(map(_is_figure, numeric))
        words = sum(cell.lower() not in NUMBER_BLANKS for cell in numeric) - figures
        return figures > words and self._is_full(cells) and not _is_comment(cells)

    def _is_full(self, cells: Sequence[str]) -> bool:
        return _filled(cells) > self._filled / 2 and len(cells) >= self._filled - 1

    def _find_header(self, rows: Sequence[Row], hints: Hints) -> Row | None:
        wanted = {folded(name) for name in hints.wanted if not is_number(name)} - {"last"}
        first = next((at for at, row in enumerate(rows) if self._is_sample(row.cells)), len(rows))
        best, best_rank = None, (False, False, False, 0.0, False)
        for at, (line, cells) in enumerate(rows[: first + 1]):
            is_comment = _is_comment(cells)
            names = _uncommented(cells) if is_comment else cells
            is_named = not wanted.isdisjoint(map(folded, names))
            fits = self._width - 1 <= len(names) <= self._width or not is_comment
            if not fits or not self._is_full(names):
                continue
            if at == first and not (is_named or hints.header or self._is_numbering(names)):
                continue
            if is_comment and not is_named and (len(names) != self._width or at + 1 != first):
                continue
            # Of rows that name about as many columns, the first: units come after names.
            named = _filled(names) if is_named else min(_filled(names), self._filled - 1)
            is_wordy = not any(map(is_number, names))
            rank = (is_named, not is_comment, len(names) == self._width, named, is_wordy)
            if best is None or rank > best_rank:
                best, best_rank = Row(line, names), rank
        return best

    def _is_numbering(self, cells: Sequence[str]) -> bool:
        """True of the header that pandas gives to unnamed columns: 0, 1, 2..."""
        numbers = [cell for cell in cells if is_number(cell)]
        return len(numbers) > 3 and numbers == [str(n) for n in range(len(numbers))]

    def _with_header(self, header: Row, rows: Sequence[Row]) -> None:
        names = [" ".join(name.split()) for name in header.cells]
        if len(names) == self._width - 1 and self._has_row_names():
            names.insert(0, "")
        self.names = names
        self._needed = max(at for at, name in enumerate(names) if name) + 1
        self.last_above = header.line
        if header.line > rows[0].line:
            self.notes.append(f"The header is on {self._unit} {header.line}.")
        below = [row for row in rows if row.line > header.line][:-1]
        for row in below[:_UNIT_ROWS_MAX]:
            if not self._is_units(row.cells):
                break
            self.last_above = row.line
            self.notes.append(f"Skipped {self._unit} {row.line}, which looks like a row of units.")

    def _without_header(self, rows: Sequence[Row], earlier: Sequence[str]) -> None:
        first = next((row for row in rows if self._is_sample(row.cells)), rows[0])
        above = [row for row in rows if row.line < first.line]
        titles = [row for row in above if len(row.cells) != self._width or _filled(row.cells) < 2]
        self.last_above = titles[-1].line if titles else 0
        self._needed = self._width
        if titles:
            self.notes.append(f"The table begins after {self._unit} {self.last_above}.")
        if len(earlier) == self._width:
            self.names = list(earlier)
        else:
            self.names = [str(at) for at in range(self._width)]
            self.notes.append(f"There is no header, so the columns are 0 to {self._width - 1}.")

    def _has_row_names(self) -> bool:
        """R writes no name over its row numbers, and a space parts a date from its time."""
        firsts = [cells[0] for cells in self._body]
        if not any(cells[-1] for cells in self._body) or len(firsts) < 2:
            return False
        if all(map(looks_like_time, firsts + [cells[1] for cells in self._body])):
            return True
        start = int(firsts[0]) if firsts[0].isdecimal() else 0
        return firsts == [str(start + n) for n in range(len(firsts))]

    def _is_units(self, cells: Sequence[str]) -> bool:
        numeric = [cells[at] for at in self._numeric if at < len(cells)]
        if not numeric or any(map(_is_figure, numeric)) or _is_comment(cells):
            return False
        words = {(at, cell) for at, cell in enumerate(cells) if cell.lower() not in BLANKS}
        is_usual = any(at < self._width and row[at] == w for at, w in words for row in self._body)
        return not is_usual and any(cell.lower() not in BLANKS for cell in numeric)


def _is_figure(cell: str) -> bool:
    return is_number(cell) or looks_like_time(cell)


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_comment(cells: Sequence[str]) -> bool:
    return COMMENT.match(cells[0]) is not None and cells[0].lower() not in BLANKS


def _is_remark(cells: Sequence[str], width: int) -> bool:
    """A comment among the samples. A cell such as #12 or #N/A makes none."""
    return _is_comment(cells) and (len(cells) != width or not re.fullmatch(r"#\S+", cells[0]))


def _uncommented(cells: list[str]) -> list[str]:
    return [COMMENT.sub("", cells[0], count=1).strip() or "#", *cells[1:]]
