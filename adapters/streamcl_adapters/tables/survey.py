"""Reads a table's first rows, and gives each column its part."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice

from streamcl.errors import BadInput, brief
from streamcl.results import Kind
from streamcl_adapters.tables.cells import Column, Missing, two_ways
from streamcl_adapters.tables.formats.rows import BadRow, Item, Row, Rows
from streamcl_adapters.tables.formats.sparse import LIBSVM_TARGET
from streamcl_adapters.tables.header import distinct, listed, matching, suggestion
from streamcl_adapters.tables.numerals import Mark
from streamcl_adapters.tables.roles import REASONS, Role, role_of, sentinel_of

# What each column holds is decided from the first rows, within both of these bounds.
ROWS_MAX = 10_000
CELLS_MAX = 250_000
WAIT_S = 1.5  # For a live input, which may bring only a few rows a second.
SEARCHED_ROWS_MAX = 2_000_000  # For a target that the first rows do not show.
_SEARCHED_VALUES = 1000

Reopen = Callable[[], AbstractContextManager[Rows]]


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the user said about the columns."""

    targets: Sequence[str] = ()
    kind: Kind | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: Mark | None = None
    time: Sequence[str] = ()
    day_first: bool | None = None
    model_column: str | None = None
    source_column: str | None = None
    task_column: str | None = None

    @property
    def keys(self) -> tuple[str | None, str | None, str | None]:
        return self.model_column, self.source_column, self.task_column


def taken(
    items: Iterator[Item],
    rows_max: int,
    cells_max: int,
    wait_s: float,
    idle: Callable[[], None] = lambda: None,
) -> list[Row | BadRow]:
    """Wait for one row, then take those that follow it soon enough. Empty only at the end."""
    rows: list[Row | BadRow] = []
    cells, deadline, has_paused = 0, 0.0, False
    for item in items:
        if item is None:
            has_paused = True
            idle()
        else:
            rows.append(item)
            cells += len(item.cells) if type(item) is Row else 1
            deadline = deadline or time.monotonic() + wait_s
            if len(rows) == rows_max or cells >= cells_max:
                break
        if has_paused and rows and time.monotonic() >= deadline:
            break
    return rows


class Survey:
    """`first` holds the rows that were read, which are still to be used."""

    def __init__(self, rows: Rows, choices: Choices, reopen: Reopen | None) -> None:
        self.rows = rows
        self.notes: list[str] = []
        self.first = taken(rows.items, ROWS_MAX, CELLS_MAX, WAIT_S)
        self._choices = choices
        self._reopen = reopen if rows.is_regular else None
        self._missing = Missing(choices.missing)
        self._sound = [row.cells for row in self.first if isinstance(row, Row)]
        if not self.first:
            raise BadInput(f"{rows.name} has no samples")
        self.refuse_if_mostly_bad(self.first)
        self.columns: list[Column] = []
        self._mark = choices.decimal
        self.grow()
        self._settle_marks()
        self.roles: dict[str, Role] = {
            c.name: role for c in self.columns if (role := role_of(c, self.cells(c.index)))
        }

    def grow(self) -> list[Column]:
        """Make columns of the names that have come since the last call."""
        names = list(enumerate(distinct(self.rows.names)))[len(self.columns) :]
        new = [Column(name, at, self.cells(at), self._missing) for at, name in names]
        for column in new:
            column.mark = self._mark or column.mark
        self.columns += new
        return new

    def cells(self, index: int) -> list[str]:
        absent = self.rows.absent or ""
        return [cells[index] if index < len(cells) else absent for cells in self._sound]

    def named(self, wanted: str) -> list[Column]:
        """The columns that a user's name stands for: at least one."""
        names = [column.name for column in self.columns if column.name]
        found = set(self._matching(wanted, names))
        if not found:
            advice = suggestion(wanted, names)
            if names[:2] == ["0", "1"] and self.rows.target is None:
                advice = f"it has no header, so give a number from 0 to {len(names) - 1}, or last"
            elif len(names) == 1:
                advice += "; if that should be several columns, pass --separator"
            raise BadInput(f"{self.rows.name} has no column {brief(wanted)}; {advice}")
        return [column for column in self.columns if column.name in found]

    def one(self, wanted: str) -> Column:
        first, *others = found = self.named(wanted)
        if others or self.rows.names.count(first.name) > 1:
            names = listed([self.rows.names[column.index] for column in found])
            raise BadInput(f"{brief(wanted)} could be several columns of {self.rows.name}: {names}")
        return first

    def targets(self) -> list[Column]:
        """A target that hardly shows in the first rows is judged by what comes later."""
        wanted = self._choices.targets or [self.rows.target or ""]
        if wanted == [""]:
            names = listed([column.name for column in self.columns if column.name])
            raise BadInput(
                f"pass --target with the column to predict; {self.rows.name} has {names}"
            )
        found: dict[str, Column] = {}
        for name in wanted:
            if self.rows.absent is not None and not self._matching(name, self.rows.names):
                self._await_column(name)
            for column in self.named(name):
                found[column.name] = self._with_later_cells(self.one(column.name))
        return list(found.values())

    def features(self, used: Iterable[Column], known: set[str]) -> list[Column]:
        """Those of the other columns that can teach, with a note on each kind that cannot."""
        choices = self._choices
        chosen, ignored, kept = (
            {column.name for name in names for column in self.named(name)}
            for names in (choices.features, choices.ignore, choices.keep)
        )
        kept |= {found[0].name for found in map(self.named, choices.features) if len(found) == 1}
        others = {column.name for column in used} | ignored
        columns = [
            c
            for c in self.columns
            if c.name not in others
            and (c.name in chosen or c.name in kept or not (chosen or c.name in self.rows.spare))
        ]
        for column in columns:
            if not column.name and column.seen:
                self.notes.append(f"Left out column {column.index + 1}, which has no name.")
        columns = [column for column in columns if column.name]
        kept |= known
        if not any(c.name in kept or c.name not in self.roles for c in columns):
            kept |= {column.name for column in columns if column.form == "number"}
        for role, reason in REASONS.items():
            if names := [
                c.name for c in columns if self.roles.get(c.name) == role and c.name not in kept
            ]:
                self.notes.append(f"Left out as {reason}: {listed(names)}. --keep overrides this.")
        return [c for c in columns if c.name in kept or c.name not in self.roles]

    def check_numbers(self, columns: Sequence[Column]) -> None:
        numeric = [column for column in columns if column.form == "number"]
        for column in numeric:
            if column.mark is None and column.doubt is not None:
                row = next(
                    r
                    for r in self.first
                    if isinstance(r, Row) and column.doubt in map(str.strip, r.cells)
                )
                raise BadInput(
                    f"{self.rows.unit} {row.line}: {two_ways(column.name, column.doubt)}"
                )
        if any(column.mark == "comma" for column in numeric):
            self.notes.append("Numbers have decimal commas; --decimal overrides this.")
        if with_units := [f"{column.name} in {column.unit}" for column in numeric if column.unit]:
            self.notes.append(f"Read as numbers, without their units: {listed(with_units)}.")
        odd = {column.name: number for column in numeric if (number := sentinel_of(column))}
        if odd:
            number = next(iter(odd.values()))
            names = listed([name for name in odd if odd[name] == number])
            self.notes.append(
                f"If {number:g} in {names} means no reading, pass --missing {number:g}"
            )

    def refuse_if_mostly_bad(self, rows: Iterable[object]) -> None:
        """When most rows are bad, the table is misunderstood, and the rest would be too."""
        bad = [row for row in rows if isinstance(row, BadRow)]
        if len(bad) > len(self.first) / 2:
            raise BadInput(
                f"{len(bad)} of the first {len(self.first)} rows of {self.rows.name} cannot "
                f"be read, beginning with {self.rows.unit} {bad[0].line}: {bad[0].cause}"
            )

    def _matching(self, wanted: str, names: Sequence[str]) -> list[str]:
        if wanted in ("last", "-1") and wanted not in map(str.lower, names):
            return list(names[-1:])
        if found := matching(wanted, names):
            return found
        if self.rows.target == LIBSVM_TARGET and self.rows.absent == "0":  # It has no real name.
            return [LIBSVM_TARGET] if wanted in self._choices.targets else []
        return []

    def _settle_marks(self) -> None:
        """A column that does not prove its own decimal mark follows the others."""
        marks = {column.mark for column in self.columns if column.form == "number"} - {None}
        usual = marks.pop() if len(marks) == 1 else None
        for column in self.columns:
            column.mark = column.mark or usual

    def _later(self) -> Iterator[tuple[list[str], list[str]]]:
        """The names so far and the cells, for each row of a second reading."""
        if self._reopen is not None:
            with self._reopen() as again:
                for item in islice(again.items, SEARCHED_ROWS_MAX):
                    if isinstance(item, Row):
                        yield again.names, item.cells

    def _await_column(self, wanted: str) -> None:
        """Columns come in the same order each time, so those of a second reading can be adopted."""
        width = len(self.columns)
        for names, cells in self._later():
            if len(names) > width and matching(wanted, names[width:]):
                for at, name in list(enumerate(distinct(names)))[len(self.columns) :]:
                    self.columns.append(Column(name, at, cells[at : at + 1], self._missing))
                    if role := role_of(self.columns[at], cells[at : at + 1]):
                        self.roles[name] = role
                return
            width = max(width, len(names))

    def _with_later_cells(self, column: Column) -> Column:
        if len(column.seen) > 1 or column.form in ("category", "boolean"):
            return column
        later: list[str] = []
        for _, cells in self._later():
            cell = cells[column.index].strip() if column.index < len(cells) else ""
            if cell not in column.seen and not self._missing.covers(cell):
                later.append(cell)
                if len(later) == _SEARCHED_VALUES:
                    break
        better = Column(column.name, column.index, [*column.seen.elements(), *later], self._missing)
        better.mark = self._mark or better.mark or column.mark
        self.columns[column.index] = better
        return better
