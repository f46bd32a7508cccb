"""The one check of a table's times: their order, repeats, spacing and clock changes."""

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.cells import EVIDENCE_ROWS, Column, each_distinct
from streamcl_adapters.tables.formats.rows import Block, Cells, texts_of
from streamcl_adapters.tables.header import all_matching
from streamcl_adapters.tables.survey import Survey
from streamcl_adapters.tables.times import Clock, ClockChanges


class Timeline:
    """The times of a table's rows. `keys` name their sources.

    Unless `is_strict`, a row whose time cannot be read is sound, and has none.
    """

    def __init__(
        self, survey: Survey, columns: Sequence[Column], keys: Sequence[Column], is_strict: bool
    ) -> None:
        self._rows, self._columns, self._keys = survey.rows, columns, keys
        options, names = survey.rows.options, [column.name for column in columns]
        self._is_strict = is_strict
        first = _joined(column.first for column in columns)
        try:
            self.clock = Clock(" ".join(names), first.to_pylist(), options.day_first)
        except BadInput:
            if self._is_strict:
                raise
            clocks = [Clock(" ".join(names), first.to_pylist(), order) for order in (True, False)]
            self.clock = min(clocks, key=lambda clock: _extent(clock, first))
        self._changes = ClockChanges(self.clock, self._rows.notes)
        self._latest: dict[Hashable, bytes] = {}
        self._drops_copies = False

    def read(self, block: Block) -> list[Any]:
        """Each row's time on the file's own clock, or None."""
        cells = _joined(column.cells(block) for column in self._columns)
        with suppress(pa.ArrowInvalid):  # Arrow reads plain ISO 8601 and numbers far faster.
            if not self.clock.is_count:
                form = pa.timestamp("us", None if self.clock.is_local else "UTC")
                return list((cells.cast(form).cast(pa.int64()).to_numpy() / 1e6).tolist())
            if np.isfinite(counts := cells.cast(pa.float64()).to_numpy()).all():
                return list((counts / self.clock.ticks).tolist())
        return each_distinct(cells, self.clock.seconds, block.faults if self._is_strict else {})

    def elapsed(self, block: Block, times: list[Any]) -> list[Any]:
        """The same times, on a clock that is not put back in autumn."""
        return self._changes.undone(self._sources(block), times)

    def copies(self, block: Block) -> set[int]:
        """The rows that only repeat their source's last one, if the table has that habit."""
        found: set[int] = set()
        for row, source in enumerate(self._sources(block) if self._drops_copies else ()):
            if self._latest.get(source) == block.contents[row]:
                found.add(row)
                self._rows.passed["repeated row"] += 1
            self._latest[source] = block.contents[row]
        return found

    def _sources(self, block: Block) -> list[Hashable]:
        keys = (key.cells(block) for key in self._keys)
        return list(_joined(keys).to_pylist() if self._keys else [None] * len(block.lines))

    def check(self, first: Sequence[Block]) -> None:
        """Stop if the first rows are out of order, and note what else is odd."""
        latest, found, copies = dict[Hashable, tuple[float, Block, int]](), list[float](), 0
        distinct = set[tuple[Hashable, float]]()
        changes = ClockChanges(self.clock, [])
        for block in first:
            times = changes.undone(sources := self._sources(block), self.read(block))
            for row, time in ((row, time) for row, time in enumerate(times) if time is not None):
                if before := latest.get(sources[row]):
                    found.append(step := time - before[0])
                    copies += not step and before[1].contents[before[2]] == block.contents[row]
                latest[sources[row]] = time, block, row
                distinct.add((sources[row], time))
        steps, options, note = np.array(found), self._rows.options, self._rows.notes.append
        on, back, repeats = (steps > 0).sum(), (steps < 0).sum(), (steps == 0).sum()
        count, its = f"of its first {len(steps):,} steps", f"The time {brief(self.clock.name)}"
        where = f"{brief(self.clock.name)} of {self._rows.name}"
        advice = f"or pass --ignore {brief(self._columns[0].name)} to take the rows as they stand"
        ignored = all_matching([*options.ignore, *options.keep], self._rows.names)
        is_judged = self._columns[0].name not in ignored
        if is_judged and back > 4 * on + 3:
            raise BadInput(f"the times {where} run backwards; put the oldest row first, {advice}")
        # With a coarse clock, rows that share a time are different readings, even if some agree.
        self._drops_copies = copies > 0.9 * repeats and on >= EVIDENCE_ROWS / 2
        is_judged &= len(steps) >= EVIDENCE_ROWS
        is_shuffled = back > on / 3 and (options.ahead or options.window or options.time_to_end)
        again = len(steps) + len(latest) - len(distinct) if self.clock.has_dates else repeats
        is_shared = options.ahead and again > on / 3 and not self._drops_copies
        if is_judged and (is_shuffled or is_shared):
            raise BadInput(
                f"the time {where} goes back or repeats in {max(back + repeats, again):,} {count}; "
                f"sort the rows, name their machines with --source-column, {advice}"
            )
        if self._drops_copies:
            note(f"{its} repeats in {repeats:,} {count}, with the whole row.")
            self._drops_copies = not options.keeps_copies
        elif is_judged and (back or (repeats > on / 3 and on)):
            note(f"{its} goes back in {back:,} and repeats in {repeats:,} {count}.")
        usual = np.median(steps[steps > 0]) if on else math.inf
        if (options.ahead or options.window) and (gaps := (steps > 1.5 * usual).sum()):
            note(f"{its} has a gap in {gaps:,} {count}, which are mostly {usual:g} long.")


def _joined(columns: Iterable[Cells]) -> Cells:
    return texts_of(pc.binary_join_element_wise(*map(texts_of, columns), " "))


def _extent(clock: Clock, cells: Cells) -> float:
    """From the first time to the last. Dates with their day and month swapped lie further apart."""
    return float(np.ptp([*filter(None, each_distinct(cells, clock.seconds, {}))] or [0]))
