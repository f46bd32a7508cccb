"""Some labels lie in a table's own later rows: a forecast's, and the time left in a run."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from streamcl.errors import BadInput
from streamcl_adapters.tables.formats.rows import BadRow, Block, Rows
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.table import Table
from streamcl_adapters.tables.targets import Targets

RUNS_MAX = 1_000_000

_Run = tuple[str | None, str | None, int]  # A model, a source, and the run's number for them.


def unlabelled(sample: Sample) -> Sample:
    """A forecast's sample as its model takes it, which is to observe."""
    return replace(sample, y=None)


class RunsTable(Table):
    """This table labels each sample with its time to the end of its run, at most `cap`.

    `surveyed` is the same file, opened once more to find the ends.
    """

    def __init__(self, rows: Rows, surveyed: Table, cap: float) -> None:
        super().__init__(rows)
        self._cap, self._ends, latest = cap, dict[_Run, float](), dict[object, tuple[int, float]]()
        shortest = math.inf
        for sample in chain.from_iterable(surveyed.batches(lambda _: None)):
            run, time = _placed(sample, latest)
            shortest = min(shortest, time - self._ends.get(run, time) or math.inf)
            self._ends[run] = time
            if len(self._ends) > RUNS_MAX:
                raise BadInput(f"{rows.name} has over {RUNS_MAX:,} runs; check --source-column")
        line = self._timeline
        unit = "rows" if not line else "seconds" if line.clock.has_dates else "time"
        if cap < shortest < math.inf:
            raise BadInput(
                f"--time-to-end {cap:g} is less than the {shortest:g} {unit} from one reading to "
                "the next, so no wear would be learned; give a larger cap"
            )
        self.targets = _TimeLeft(
            f"Learning the {unit} left in each run, up to {cap:g}. Runs found: "
            f"{len(self._ends):,}; each source begins one, and so does a time that goes back."
        )
        self.notes += self.targets.notes

    def batches(
        self, skip: Callable[[BadRow], None], idle: Callable[[], None] = lambda: None
    ) -> Iterator[list[Sample]]:
        latest: dict[object, tuple[int, float]] = {}
        for batch in super().batches(skip, idle):
            places = [_placed(sample, latest) for sample in batch]
            left = [self._ends.get(run, -math.inf) - time for run, time in places]
            if min(left) < 0:
                raise BadInput(f"{self.rows.name} grew while it was read; wait for its end")
            yield [replace(s, y=min(y, self._cap)) for s, y in zip(batch, left, strict=True)]


def _placed(sample: Sample, latest: dict[object, tuple[int, float]]) -> tuple[_Run, float]:
    """A sample's run and time, which become its machine's `latest`. With no times, rows count."""
    machine = sample.model, sample.source
    number, before = latest.get(machine, (0, -math.inf))
    time = max(before, 0) + 1 if sample.time is None else sample.time
    latest[machine] = (number := number + (time < before)), time
    return (*machine, number), time


class _TimeLeft(Targets):
    """A target that no column holds."""

    def __init__(self, note: str) -> None:
        self.columns, self.names, self.kind = (), ["time left"], "regressor"
        self.notes = [note]

    def read(self, block: Block) -> list[Any]:
        return [None] * len(block.lines)
