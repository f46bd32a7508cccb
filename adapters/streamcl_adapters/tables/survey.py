"""Reads a table's first rows, judges its columns by them, and finds those that the user named."""

import math
import re
import time
from collections.abc import Sequence
from itertools import chain

import pyarrow as pa

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.cells import GARBLED, RECODE, Column
from streamcl_adapters.tables.formats.rows import Block, Rows, texts_of
from streamcl_adapters.tables.header import distinct, listed, matching, suggestion
from streamcl_adapters.tables.roles import assign_roles

# What each column holds is decided from the first rows, within both of these bounds.
ROWS_MAX = 10_000
CELLS_MAX = 250_000
WAIT_S = 1.5  # For a live input, which may bring only a few rows a second.


class Survey:
    """A survey judges a table's columns by its `first` blocks, which it keeps for later use."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.first, self.columns = rows, list[Block](), list[Column]()
        self.is_whole = self._read_first()
        if not any(block.lines for block in self.first):
            causes = (f"; {rows.unit} {line}: {why}" for b in self.first for line, why in b.bad)
            raise BadInput(f"{rows.name} has no samples{next(causes, '')}")
        self._check_names()
        self.grow(rows.names, self.first)
        # A column that does not prove its own decimal mark follows the others.
        localised = [column for column in self.columns if column.is_localised]
        marks = {column.mark for column in localised if column.form == "number"} - {None}
        for column in localised if len(marks) == 1 else ():
            column.mark = column.mark or next(iter(marks))
        assign_roles(self.columns)

    def grow(self, names: Sequence[str], blocks: Sequence[Block]) -> list[Column]:
        """Make columns of the names that have come since the last call, judged by `blocks`."""
        start = len(self.columns)
        for at, name in enumerate(distinct(names)[start:] if len(names) > start else (), start):
            self.columns.append(column := Column(name, at, self.rows))
            parts = [column.cells(block) for block in blocks if block.lines]
            if len({part.type for part in parts}) != 1:
                parts = [pa.array([], pa.string()), *map(texts_of, parts)]
            column.judge(pa.concat_arrays(parts)[: self._rows_max()])
        return self.columns[start:]

    def named(self, wanted: str) -> list[Column]:
        """The columns that a user's name stands for: at least one."""
        if found := self._matching(wanted):
            return found
        names = [column.name for column in self.columns if column.name]
        advice = suggestion(wanted, names)
        if names[:2] == ["0", "1"] and self.rows.target is None:
            advice = f"it has no header, so give a number from 0 to {len(names) - 1}, or last"
        elif "," in wanted and all(map(self._matching, wanted.split(","))):
            advice = "give the option once for each column"
        elif len(names) == 1 and self.rows.unit == "line":
            advice += "; if that should be several columns, pass --separator"
        raise BadInput(f"{self.rows.name} has no column {brief(wanted)}; {advice}")

    def one(self, wanted: str) -> Column:
        first, *others = found = self.named(wanted)
        if others or (self.rows.names.count(first.name) > 1 and not wanted.isdecimal()):
            names = listed([self.rows.names[column.index] for column in found])
            raise BadInput(f"{brief(wanted)} could be several columns of {self.rows.name}: {names}")
        return first

    def targets(self) -> list[Column]:
        if not (wanted := self.rows.options.targets or [*filter(None, [self.rows.target])]):
            file, names = self.rows.name, listed([c.name for c in self.columns if c.name])
            raise BadInput(f"pass --target with the column to predict, or last; {file} has {names}")
        if self.rows.absent == "" and not self.is_whole:
            self.rows.names += [name for name in wanted if not self._matching(name)]  # Yet to come.
            self.grow(self.rows.names, [])
        found = (own if len(own := self.named(name)) > 1 else [self.one(name)] for name in wanted)
        return list(dict.fromkeys(chain.from_iterable(found)))

    def _check_names(self) -> None:
        rows, count = self.rows, sum(len(block.lines) for block in self.first)
        for name in () if rows.options.encoding else filter(GARBLED.search, rows.names):
            raise BadInput(f"{rows.name} has the column {brief(name)}, {RECODE}")
        listing = re.search(r"(?m)^(.+?)\.9(\.|$)", "\n".join(rows.names))
        if listing and count == 1 and self.is_whole and not rows.options.known:
            shape = f"a single record, with lists such as {brief(listing[1])}"
            raise BadInput(f"{rows.name} is {shape}; make each sample a record of its own")

    def _rows_max(self) -> int:
        return min(ROWS_MAX, math.ceil(CELLS_MAX / max(len(self.rows.names), 1)))

    def _read_first(self) -> bool:
        """Wait for one row, then take those that follow it soon enough. True if that was all."""
        count, deadline = 0, math.inf
        for block in self.rows.blocks:
            if block:
                self.first.append(block)
                count += len(block.lines) + len(block.bad)
                deadline = min(deadline, time.monotonic() + WAIT_S) if count else deadline
            if count >= self._rows_max() or (block is None and time.monotonic() >= deadline):
                return False
        return True

    def _matching(self, wanted: str) -> list[Column]:
        columns = {column.name: column for column in self.columns if column.name}
        if wanted in ("last", "-1") and wanted not in map(str.lower, columns):
            # With no header, a separator at the end of each row makes no column.
            return [c for c in columns.values() if c.seen or c.name != str(c.index)][-1:]
        if found := matching(wanted, [*columns]):
            return [columns[name] for name in found]
        if self.rows.absent == "0":  # LIBSVM's label has no real name.
            return self.columns[:1] if wanted in self.rows.options.targets else []
        return [column for column in columns.values() if wanted == str(column.index)]
