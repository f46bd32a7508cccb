"""Labels that are given as time spans in a file of their own."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.cells import Column, each_distinct
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.formats.rows import Block
from streamcl_adapters.tables.header import folded, listed, matching
from streamcl_adapters.tables.options import ReadOptions
from streamcl_adapters.tables.survey import Survey
from streamcl_adapters.tables.targets import Targets
from streamcl_adapters.tables.times import DAY_S, Clock

SPANS_MAX = 1_000_000  # All are held in memory.
_STARTS = ("start", "from", "begin", "onset", "t0", "tstart", "starttime")
_ENDS = ("end", "to", "stop", "offset", "until", "t1", "tend", "endtime", "finish")
_SHARED = ("targets", "kind", "model_kind", "missing", "decimal")  # Options of both files.


class LabelledSpan(NamedTuple):
    start: float
    end: float
    line: int
    y: Any


class Spans:
    """These are the spans of a file of labels. Each labels the rows in it, ends included."""

    def __init__(self, options: ReadOptions, clock: Clock) -> None:
        shared = {name: getattr(options, name) for name in _SHARED}
        with open_rows(ReadOptions(file=options.labels or "", keep=_STARTS, **shared)) as rows:
            self._rows, survey = rows, Survey(rows)
            self._ends = [self._column(words, survey.columns) for words in (_STARTS, _ENDS)]
            keys = options.keys[:2]
            self._keys = [survey.one(k) if k and matching(k, rows.names) else None for k in keys]
            rest = [c for c in survey.columns if c.name and c not in (*self._ends, *self._keys)]
            is_plain = len(rest) == 1 and not options.targets
            self.targets = Targets(rows, rest if is_plain else survey.targets())
            first = [cell for end in self._ends for cell in end.first.to_pylist()]
            self._clock = own = Clock(self._ends[0].name, first, options.day_first, like=clock)
            self._by_key, self.count = defaultdict[object, list[LabelledSpan]](list), 0
            for block in filter(None, chain(survey.first, rows.blocks)):
                self._add(block)
        is_mixed = (own.offset_s and clock.is_local) or (clock.offset_s and own.is_local)
        if own.has_dates and is_mixed:
            raise BadInput(f"give the time zone in both {rows.name} and the samples, or in neither")
        for spans in self._by_key.values():
            self._order(spans)
        self._daily_shift_s = clock.offset_s if own.is_time_of_day and clock.has_dates else None

    @cached_property
    def crc(self) -> int:
        """A checksum of the spans, which is never 0."""
        return crc32(ascii([*self._by_key.items()]).encode()) or 1

    def label(self, time: float | None, model: str | None, source: str | None) -> Any:
        if time is None:
            return None
        spans = self._by_key.get((self._keys[0] and model, self._keys[1] and source), ())
        time = time if self._daily_shift_s is None else (time + self._daily_shift_s) % DAY_S
        at = bisect_right(spans, time, key=lambda span: span.start) - 1
        return spans[at].y if at >= 0 and time <= spans[at].end else None

    def _column(self, words: Sequence[str], columns: Sequence[Column]) -> Column:
        for column in (c for word in words for c in columns if word in folded(c.name).split(".")):
            return column
        file, names = self._rows.name, listed(self._rows.names)
        raise BadInput(f"{file} needs the columns start, end and a label; it has {names}")

    def _add(self, block: Block) -> None:
        """Keep a block's spans. A bad one stops the reading, or its loss would go unnoticed."""
        read = self._clock.seconds
        times = (each_distinct(column.cells(block), read, block.faults) for column in self._ends)
        spans = map(LabelledSpan, *times, block.lines, self.targets.read(block))
        keys = (c.keys(block, False) if c else [None] * len(block.lines) for c in self._keys)
        for row, (span, *key) in enumerate(zip(spans, *keys, strict=True)):
            if row not in block.faults and span.end < span.start:
                block.faults[row] = "the span ends before it starts"
            if span.y is not None:
                self._by_key[tuple(key)].append(span)
                self.count += 1
        for line, cause in block.every_bad():
            raise BadInput(f"{self._rows.name}, {self._rows.unit} {line}: {cause}")
        if self.count > SPANS_MAX:
            raise BadInput(f"{self._rows.name} has over {SPANS_MAX:,} spans; split it")

    def _order(self, spans: list[LabelledSpan]) -> None:
        """Sort in place. Where one span ends as the next starts, the later one has that moment."""
        spans.sort(key=lambda span: span[:3])
        for at in range(1, len(spans)):
            before, span = spans[at - 1], spans[at]
            if span.start < before.end and span.y != before.y:
                raise BadInput(
                    f"the spans on lines {before.line} and {span.line} of {self._rows.name} "
                    f"overlap, with the labels {brief(before.y)} and {brief(span.y)}"
                )
            spans[at] = span._replace(end=max(span.end, before.end))
