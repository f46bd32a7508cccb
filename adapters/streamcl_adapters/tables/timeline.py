"""The one check of a table's times: their order, repeats, spacing and clock changes."""

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.cells import EVIDENCE_ROWS, Column, each_distinct
from streamcl_adapters.tables.formats.rows import Block, Cells, texts_of
from streamcl_adapters.tables.header import all_matching
from streamcl_adapters.tables.survey import Survey
from streamcl_adapters.tables.times import DAY_S, Clock

SOURCES_MAX = 100_000  # Past so many, what is remembered of each source starts afresh.
_HOUR_S = 3600
_CLOCK_CHANGE = "The clock changes for summer time, and the rows keep their order."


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
        self._last_rows: dict[Hashable, bytes] = {}
        self._last_times: dict[Hashable, tuple[float, ...]] = {}  # A time, two steps and a shift.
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
        """The same times, on a clock that is not put back in autumn, nor at midnight."""
        if max(len(self._last_rows), len(self._last_times)) > SOURCES_MAX:
            self._last_rows, self._last_times = {}, {}
        from_sunday = (np.array(times, float) - 3 * DAY_S + 4 * _HOUR_S) % (7 * DAY_S)
        is_due = _CLOCK_CHANGE in self._rows.notes or (from_sunday < 10 * _HOUR_S).any()
        if self.clock.is_local and (is_due or self.clock.is_time_of_day):
            return list(map(self._shifted, self._sources(block), times))
        return times

    def copies(self, block: Block) -> set[int]:
        """The rows that only repeat their source's last one, if the table has that habit."""
        found: set[int] = set()
        for row, source in enumerate(self._sources(block) if self._drops_copies else ()):
            if self._last_rows.get(source) == block.contents[row]:
                found.add(row)
                self._rows.passed["repeated row"] += 1
            self._last_rows[source] = block.contents[row]
        return found

    def _sources(self, block: Block) -> list[Hashable]:
        keys = (key.cells(block) for key in self._keys)
        return list(_joined(keys).to_pylist() if self._keys else [None] * len(block.lines))

    def check(self, first: Sequence[Block]) -> None:
        """Stop if the first rows are out of order, and note what else is odd."""
        latest, found, copies = dict[Hashable, tuple[float, Block, int]](), list[float](), 0
        distinct = set[tuple[Hashable, float]]()
        for block in first:
            sources, times = self._sources(block), self.elapsed(block, self.read(block))
            for row, time in ((row, time) for row, time in enumerate(times) if time is not None):
                if before := latest.get(sources[row]):
                    found.append(step := time - before[0])
                    copies += not step and before[1].contents[before[2]] == block.contents[row]
                latest[sources[row]] = time, block, row
                distinct.add((sources[row], time))
        self._last_times.clear()  # These rows are yet to be read as samples.
        steps, options, note = np.array(found), self._rows.options, self._rows.notes.append
        on, back, repeats = (steps > 0).sum(), (steps < 0).sum(), (steps == 0).sum()
        count, its = f"of its first {len(steps):,} steps", f"The time {brief(self.clock.name)}"
        where = f"{brief(self.clock.name)} of {self._rows.name}"
        advice = f"or pass --ignore {brief(self._columns[0].name)} to take the rows as they stand"
        ignored = all_matching([*options.ignore, *options.keep], self._rows.names)
        is_judged = self._columns[0].name not in ignored
        if is_judged and back > 4 * on + 3:
            other = "" if options.ahead else f", {advice}"  # That would forecast the past.
            raise BadInput(f"the times {where} run backwards; put the oldest row first{other}")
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

    def _shifted(self, source: Hashable, time: float | None) -> float | None:
        if time is None:
            return None
        before, last, earlier, shift = self._last_times.get(source, (time, 0, 0, 0))
        step, usual = time - before, min(last, earlier)
        if self.clock.is_time_of_day:
            shift += DAY_S * (-DAY_S < step < -0.9 * DAY_S)
        elif abs(abs(step - usual) - _HOUR_S) < usual / 2 <= _HOUR_S / 2:
            then = datetime.fromtimestamp(time + _HOUR_S, UTC)  # Some zones change before midnight.
            if then.weekday() == 6 and then.hour < 5 and then.month in (3, 4, 9, 10, 11):
                shift = _HOUR_S if step < usual else 0
                if shift and _CLOCK_CHANGE not in self._rows.notes:
                    self._rows.notes.append(_CLOCK_CHANGE)
        self._last_times[source] = time, step, last, shift
        return time + shift


def _joined(columns: Iterable[Cells]) -> Cells:
    return texts_of(pc.binary_join_element_wise(*map(texts_of, columns), " "))


def _extent(clock: Clock, cells: Cells) -> float:
    """Give the seconds that the times span, which are more if day and month are swapped."""
    return float(np.ptp([*filter(None, each_distinct(cells, clock.seconds, {}))] or [0]))
