"""Labels that are given as time spans in a file of their own."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from streamcl.errors import BadInput, brief
from streamcl.results import Kind
from streamcl_adapters.tables.cells import Column, each_distinct, texts_of
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.formats.rows import BadRow, Block, Hints
from streamcl_adapters.tables.header import folded, listed, matching
from streamcl_adapters.tables.survey import Choices, Survey
from streamcl_adapters.tables.targets import Targets
from streamcl_adapters.tables.times import DAY_S, Clock

SPANS_MAX = 1_000_000  # All are held in memory.
_STARTS = ("start", "from", "begin", "onset", "t0", "tstart", "starttime")
_ENDS = ("end", "to", "stop", "offset", "until", "t1", "tend", "endtime", "finish")

Key = tuple[str | None, str | None]
"""A model and a source. None where the spans are for all."""


class Span(NamedTuple):
    start: float
    end: float
    line: int
    y: Any


class Spans:
    """A row gets the label of the span that holds its time, ends included."""

    def __init__(self, path: str, choices: Choices, clock: Clock, model_kind: Kind | None) -> None:
        with open_rows(path, Hints(wanted=[*choices.targets, *_STARTS])) as rows:
            self._survey = survey = Survey(rows, choices, None)
            self._ends = [self._column(_STARTS), self._column(_ENDS)]
            names = [column.name for column in survey.columns]
            self._keys = [
                survey.one(name) if name and matching(name, names) else None
                for name in choices.keys[:2]
            ]
            rest = [c for c in survey.columns if c.name and c not in (*self._ends, *self._keys)]
            is_plain = len(rest) == 1 and not choices.targets
            self.targets = Targets(
                survey, rest if is_plain else survey.targets(), choices.kind, model_kind
            )
            first = [cell for end in self._ends for cell in end.first.to_pylist()]
            self._clock = Clock(self._ends[0].name, first, choices.day_first, like=clock)
            self._by_key, self.count = defaultdict[Key, list[Span]](list), 0
            for block in filter(None, chain(survey.first, rows.blocks)):
                self._add(block)
                if self.count > SPANS_MAX:
                    raise BadInput(f"{rows.name} has over {SPANS_MAX:,} spans; split it")
        self._check_comparable(clock)
        for spans in self._by_key.values():
            self._order(spans)
        self._is_daily = self._clock.is_time_of_day and clock.has_dates
        self._shift_s = clock.offset_s if self._is_daily else 0

    def label(self, time: float | None, model: str | None, source: str | None) -> Any:
        if time is None:
            return None
        key = (model if self._keys[0] else None, source if self._keys[1] else None)
        spans = self._by_key.get(key, ())
        time = (time + self._shift_s) % DAY_S if self._is_daily else time
        at = bisect_right(spans, time, key=lambda span: span.start) - 1
        return spans[at].y if at >= 0 and time <= spans[at].end else None

    def _column(self, words: Sequence[str]) -> Column:
        for word in words:
            for column in self._survey.columns:
                if word in folded(column.name).split("."):
                    return column
        names = listed([column.name for column in self._survey.columns])
        raise BadInput(
            f"{self._survey.rows.name} needs the columns start, end and a label; it has {names}"
        )

    def _check_comparable(self, samples: Clock) -> None:
        own, name = self._clock, self._survey.rows.name
        if own.has_dates and any(
            a.offset_s and b.is_local for a, b in ((own, samples), (samples, own))
        ):
            raise BadInput(
                f"only one of {name} and the samples gives its time zone; write it in both"
            )

    def _add(self, block: Block) -> None:
        """A label that is lost would go unnoticed, so a bad span stops everything."""
        reads = [each_distinct(end.cells(block), self._clock.seconds) for end in self._ends]
        reads.append(self.targets.read(block))
        bad = [BadRow(block.lines[row], why) for read in reads for row, why in read.faults.items()]
        keys = (
            texts_of(c.cells(block)).to_pylist() if c else [None] * len(block.lines)
            for c in self._keys
        )
        for line, model, source, start, end, y in zip(
            block.lines, *keys, *(r.values for r in reads), strict=True
        ):
            if None not in (start, end) and end < start:
                bad.append(BadRow(line, "the span ends before it starts"))
            if y is not None:
                self._by_key[model, source].append(Span(start, end, line, y))
                self.count += 1
        for line, cause in sorted(bad + block.bad):
            raise BadInput(f"{self._survey.rows.name}, {self._survey.rows.unit} {line}: {cause}")

    def _order(self, spans: list[Span]) -> None:
        """Sort in place. Where one span ends as the next starts, the later one has that moment."""
        spans.sort(key=lambda span: span[:3])
        for at in range(1, len(spans)):
            before, span = spans[at - 1], spans[at]
            if span.start < before.end and span.y != before.y:
                raise BadInput(
                    f"the spans on lines {before.line} and {span.line} of {self._survey.rows.name} "
                    f"overlap, with the labels {brief(before.y)} and {brief(span.y)}"
                )
            spans[at] = span._replace(end=max(span.end, before.end))
