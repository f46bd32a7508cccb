"""Tables whose labels lie in their own later rows: forecasts, and runs that end in a failure."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from streamcl.errors import BadInput
from streamcl_adapters.tables.formats.rows import BadRow, Block, Rows
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.table import Table
from streamcl_adapters.tables.targets import Targets

RUNS_MAX = 1_000_000

_Machine = tuple[str | None, str | None]  # A model and a source.


class ForecastTable(Table):
    """The targets are features too. A sample's `y` maps them to their values in its own row."""

    @property
    def features(self) -> list[str]:
        return super().features + (self.targets.names if self.targets else [])

    def batches(
        self, skip: Callable[[BadRow], None], idle: Callable[[], None] = lambda: None
    ) -> Iterator[list[Sample]]:
        for batch in super().batches(skip, idle):
            yield list(map(self._with_targets, batch))

    def _with_targets(self, sample: Sample) -> Sample:
        assert self.targets
        if sample.y is None:
            return sample
        y = sample.y if isinstance(sample.y, dict) else {self.targets.names[0]: sample.y}
        return replace(sample, own_x={**sample.x, **y}, y=y)


def unlabelled(sample: Sample) -> Sample:
    """A forecast's sample as its model takes it, which is to observe."""
    return replace(sample, y=None)


class RunsTable(Table):
    """A sample's `y` is its time to the end of its run, or `cap` if that is less.

    `surveyed` is the same file, opened once more to find the ends.
    """

    def __init__(self, rows: Rows, surveyed: Table, cap: float) -> None:
        super().__init__(rows)
        self._cap, self._ends, runs = cap, defaultdict[_Machine, deque[float]](deque), _Runs()
        for batch in surveyed.batches(lambda _: None):
            for machine, time, begins in map(runs.place, batch):
                if not begins:
                    self._ends[machine].pop()
                self._ends[machine].append(time)
            if runs.count > RUNS_MAX:
                raise BadInput(f"{rows.name} has over {RUNS_MAX:,} runs; check --source-column")
        self.targets = _TimeLeft()
        unit = "time" if self._timeline else "rows"
        self.notes.append(
            f"Learning the {unit} left in each run, up to {cap:g}. Runs found: {runs.count:,}; "
            "each source begins one, and so does a time that goes back."
        )

    def batches(
        self, skip: Callable[[BadRow], None], idle: Callable[[], None] = lambda: None
    ) -> Iterator[list[Sample]]:
        runs, ends = _Runs(), dict[_Machine, float]()
        for batch in super().batches(skip, idle):
            labelled = []
            for sample, (machine, time, begins) in zip(batch, map(runs.place, batch), strict=True):
                if begins and self._ends[machine]:
                    ends[machine] = self._ends[machine].popleft()
                if time > ends.get(machine, -math.inf):
                    raise BadInput(f"{self.rows.name} grew while it was read; wait for its end")
                labelled.append(replace(sample, y=min(ends[machine] - time, self._cap)))
            yield labelled


class _Runs:
    """Follows each machine's clock. A table with no times counts the machine's rows."""

    def __init__(self) -> None:
        self.count = 0
        self._latest: dict[_Machine, float] = {}

    def place(self, sample: Sample) -> tuple[_Machine, float, bool]:
        """The sample's machine and time, and whether it begins a run."""
        machine = sample.model, sample.source
        before = self._latest.get(machine)
        time = (before or 0.0) + 1 if sample.time is None else sample.time
        begins = before is None or time < before
        self._latest[machine] = time
        self.count += begins
        return machine, time, begins


class _TimeLeft(Targets):
    """A target that no column holds."""

    def __init__(self) -> None:
        self.columns, self.names, self.kind = (), ["time left"], "regressor"
        self.notes = []

    def read(self, block: Block) -> list[Any]:
        return [None] * len(block.lines)
