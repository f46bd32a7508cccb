"""Reads a table's first rows, and gives each column its part."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, starmap

import pyarrow as pa

from streamcl.errors import BadInput, brief
from streamcl.results import Kind
from streamcl_adapters.tables.cells import Column, texts_of, two_ways
from streamcl_adapters.tables.formats.rows import Block, Rows
from streamcl_adapters.tables.formats.sparse import LIBSVM_TARGET
from streamcl_adapters.tables.header import distinct, listed, matching, suggestion
from streamcl_adapters.tables.numerals import DOUBTFUL, Mark, mask
from streamcl_adapters.tables.roles import REASONS, roles_of, sentinel_of
from streamcl_adapters.tables.tally import Tally

# What each column holds is decided from the first rows, within both of these bounds.
ROWS_MAX = 10_000
CELLS_MAX = 250_000
WAIT_S = 1.5  # For a live input, which may bring only a few rows a second.
SEARCHED_ROWS_MAX = 2_000_000  # For a target that the first rows do not show.
_SEARCHED_VALUES = 1000
_LAST_RESORTS = (
    "time",
    "id",
    "remarks",
)  # Where there is nothing else, their numbers are features.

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
    skip_bad: bool = False

    @property
    def keys(self) -> tuple[str | None, str | None, str | None]:
        return self.model_column, self.source_column, self.task_column


def left_out_note(reason: str, names: Sequence[str]) -> str:
    return f"Left out as {reason}: {listed(names)}. --keep overrides this."


class Survey:
    """`first` holds the rows that were read, which are still to be used: all, if `is_whole`."""

    def __init__(self, rows: Rows, choices: Choices, reopen: Reopen | None) -> None:
        self.rows = rows
        self.notes: list[str] = []
        self.is_whole = False
        self.first = list(self._first_blocks())
        self._choices = choices
        self._reopen = reopen if rows.is_regular else None
        if not any(block.lines for block in self.first):
            tally = Tally(rows, is_lenient=True)
            tally.add(0, [row for block in self.first for row in block.bad], {}, {})
            tally.check_share()
            raise BadInput(f"{rows.name} has no samples")
        self.columns: list[Column] = []
        self.grow(rows.names, self.first)
        # A column that does not prove its own decimal mark follows the others.
        marks = {column.mark for column in self.columns if column.form == "number"} - {None}
        for column in self.columns if len(marks) == 1 else ():
            column.mark = column.mark or next(iter(marks))
        self.roles = roles_of(self.columns)

    def grow(self, names: Sequence[str], blocks: Sequence[Block]) -> list[Column]:
        """Make columns of the names that have come since the last call, judged by `blocks`."""
        start = len(self.columns)
        for at, name in list(enumerate(distinct(names)))[start:]:
            column = Column(name, at, self.rows, self._choices.missing, self._choices.decimal)
            parts = [column.cells(block) for block in blocks if block.lines]
            is_one_type = len({part.type for part in parts}) == 1
            column.judge(
                pa.concat_arrays(
                    parts if is_one_type else [pa.array([], pa.string()), *map(texts_of, parts)]
                )
            )
            self.columns.append(column)
        return self.columns[start:]

    def named(self, wanted: str) -> list[Column]:
        """The columns that a user's name stands for: at least one."""
        names = [column.name for column in self.columns if column.name]
        found = set(self._matching(wanted))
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
            if self.rows.absent is not None and not self._matching(name):
                self._await_column(name)
            for column in self.named(name):
                found[column.name] = self._with_later_cells(self.one(column.name))
        return list(found.values())

    def features(self, used: Iterable[Column], known: set[str], only_known: bool) -> list[Column]:
        """Those of the other columns that can teach. Each of the rest is named with its reason."""
        choices, others = self._choices, {column.name for column in used}
        chosen, ignored, kept = (
            {column.name for name in names for column in self.named(name)}
            for names in (choices.features, choices.ignore, choices.keep)
        )
        kept |= {found[0].name for found in map(self.named, choices.features) if len(found) == 1}
        if twice := sorted(others & chosen & kept):
            raise BadInput(
                f"{brief(twice[0])} is named by --feature, but it is also the target, the time or "
                "a row's key; name it only once"
            )
        for column in self.columns:
            if column.seen and not column.name:
                self.notes.append(f"Left out column {column.index + 1}, which has no name.")
        names = ((chosen or {c.name for c in self.columns}) | kept) - others - ignored - {""}
        columns = [column for column in self.columns if column.name in names]
        reasons = dict.fromkeys(names if only_known else (), "unknown to the model")
        reasons |= {name: REASONS[role] for name, role in self.roles.items()}
        reasons |= dict.fromkeys(self.rows.spare - chosen, "no readings")
        kept |= known
        readings = [column for column in columns if reasons.get(column.name) != "no readings"]
        if not names & kept and all(self.roles.get(c.name) in _LAST_RESORTS for c in readings):
            kept |= {column.name for column in readings if column.form == "number"}
        left_out = defaultdict[str, list[str]](list)
        for name in (c.name for c in columns if c.name in reasons and c.name not in kept):
            left_out[reasons[name]].append(name)
        self.notes += starmap(left_out_note, left_out.items())
        return [c for c in columns if c.name in kept or c.name not in reasons]

    def check_numbers(self, columns: Sequence[Column]) -> None:
        numeric = [column for column in columns if column.form == "number"]
        lines = [line for block in self.first for line in block.lines]
        for column in (column for column in numeric if column.mark is None):
            for row in mask(column.first, DOUBTFUL)[: len(lines)].nonzero()[0]:
                cause = two_ways(column.name, column.first[row].as_py())
                raise BadInput(f"{self.rows.unit} {lines[row]}: {cause}")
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

    def _first_blocks(self) -> Iterator[Block]:
        """Wait for one row, then take those that follow it soon enough."""
        rows, count, deadline = self.rows, 0, math.inf
        for block in rows.blocks:
            if block is None:
                if time.monotonic() >= deadline:
                    return
                continue
            room = max(1, min(ROWS_MAX, math.ceil(CELLS_MAX / max(len(rows.names), 1))) - count)
            if room < len(block.lines):
                block, rest = block.split(room)
                rows.blocks = chain([rest], rows.blocks)
            yield block
            if (size := len(block.lines) + len(block.bad)) >= room:
                return
            count += size
            deadline = min(deadline, time.monotonic() + WAIT_S) if count else deadline
        self.is_whole = True

    def _matching(self, wanted: str) -> list[str]:
        names = [column.name for column in self.columns if column.name]
        if wanted in ("last", "-1") and wanted not in map(str.lower, names):
            # With no header, a separator at the end of each row makes no column.
            return [c.name for c in self.columns if c.name and (c.seen or c.name != str(c.index))][
                -1:
            ]
        if found := matching(wanted, names):
            return found
        if self.rows.target == LIBSVM_TARGET and self.rows.absent == "0":  # It has no real name.
            return [LIBSVM_TARGET] if wanted in self._choices.targets else []
        return [c.name for c in self.columns if c.name and wanted == str(c.index)]

    def _later(self) -> Iterator[tuple[list[str], Block]]:
        """The names so far and the block, for each block of a second reading."""
        if self._reopen is not None:
            with self._reopen() as again:
                count = 0
                for block in filter(None, again.blocks):
                    yield again.names, block
                    if (count := count + len(block.lines)) > SEARCHED_ROWS_MAX:
                        return

    def _await_column(self, wanted: str) -> None:
        """Columns come in the same order each time, so those of a second reading can be adopted."""
        for names, _ in self._later():
            if matching(wanted, names):
                self.roles |= roles_of(self.grow(names, []))
                return

    def _with_later_cells(self, column: Column) -> Column:
        if len(column.seen) < 2 and column.form not in ("category", "boolean"):
            later: list[str] = []
            for _, block in self._later():
                cells = texts_of(column.cells(block)).to_pylist()
                later += (c for c in cells if c not in column.seen and not column.missing.covers(c))
                if len(later) >= _SEARCHED_VALUES:
                    break
            if later:
                column.judge(pa.array(column.first.to_pylist() + later[:_SEARCHED_VALUES]))
        return column
