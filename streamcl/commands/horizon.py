"""This pairs each reading with those at its leads: a forecast's truth, or its `future` inputs."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

from streamcl_adapters.tables.header import all_matching, matching, suggestion
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.table import Table

from streamcl.commands.leads import forecast_options
from streamcl.errors import BadInput, brief
from streamcl.sensing.steps import Grid

ROWS_AHEAD_MAX = 100_000  # A row whose last lead lies further on goes without its future.

T = TypeVar("T")
Readings = list[Mapping[str, Any]]
"""There is a reading for each lead. It is empty if the source had none at that step."""


class _Source(Generic[T]):
    def __init__(self, every: float | None) -> None:
        self.grid, self.step = Grid(every, bool(every)), 0
        self.waiting = deque[tuple[int, T]]()
        self.readings: dict[int, Mapping[str, Any]] = {}


class Horizon(Generic[T]):
    """A horizon holds an item for each reading, until its source reaches the last lead.

    >>> horizon = Horizon(["kw"], [1, 2], every=None)
    >>> [horizon.exchange("oven", time, {"kw": time}, f"at {time}") for time in (0, 10, 30)]
    [[], [], [('at 0', [{'kw': 10}, {}]), ('at 10', [{}, {'kw': 30}])]]
    """

    def __init__(self, names: Sequence[str], leads: Sequence[int], every: float | None) -> None:
        self._names, self._leads = names, leads
        self._sources = defaultdict[object, _Source[T]](lambda: _Source(every))

    def exchange(
        self, source: object, time: float | None, x: Mapping[str, Any], item: T
    ) -> list[tuple[T, Readings]]:
        """Keep a reading's item, and give those that it completes. A late reading is left out."""
        own = self._sources[source]
        if (steps := own.grid.advance(time)) <= 0:
            return []
        own.step += steps
        own.readings[own.step] = {name: x.get(name) for name in self._names}
        own.waiting.append((own.step, item))
        return [*self._taken(own, own.step - self._leads[-1])]

    def rest(self) -> Iterator[tuple[T, Readings]]:
        """Give the items that still wait, with the readings that they have."""
        return chain.from_iterable(self._taken(own, own.step) for own in self._sources.values())

    def flattened(self, y: Mapping[str, Any] | None) -> dict[int, Any] | None:
        """Give each name and lead a key of its own. A lone value stands for every lead."""
        if y is None:
            return None
        curves = (
            v if isinstance(v, list) else [v] * len(self._leads) for v in map(y.get, self._names)
        )
        return dict(enumerate(chain.from_iterable(curves)))

    def truth(self, readings: Readings) -> dict[int, Any] | None:
        """Give the readings' values by the keys of `flattened`, if they have any."""
        values = [reading.get(name) for name in self._names for reading in readings]
        return dict(enumerate(values)) if values.count(None) < len(values) else None

    def _taken(self, own: _Source[T], last_step: int) -> Iterator[tuple[T, Readings]]:
        while own.waiting and own.waiting[0][0] <= last_step:
            step, item = own.waiting.popleft()
            del own.readings[step]
            yield item, [own.readings.get(step + lead, {}) for lead in self._leads]


def with_futures(
    batches: Iterator[list[Sample]],
    columns: Sequence[str],
    table: Table,
    ahead: str,
    model_options: Mapping[str, Any],
) -> Iterator[list[Sample]]:
    """Give the same batches, with each sample's `future` read from these columns of later rows."""
    features = table.features
    if lacking := [column for column in columns if not matching(column, features)]:
        fix = suggestion(lacking[0], features)
        raise BadInput(f"--future is {brief(lacking[0])}, which is no feature of the file; {fix}")
    if (first := next(batches, None)) is None:
        return
    names = all_matching(columns, features)
    targets = model_options.get("forecast") or (table.targets.names if table.targets else ())
    for name in names:
        if name in targets or any(isinstance(each.x.get(name), str) for each in first):
            fault = "is forecast" if name in targets else "has text"
            raise BadInput(f"--future is {brief(name)}, which {fault}; name a column of numbers")
    options = {**model_options, **forecast_options(ahead, names, model_options, first)}
    leads = options["ahead"] if isinstance(options["ahead"], list) else [options["ahead"]]
    horizon = Horizon[Readings](names, leads, options.get("every"))
    waiting, rows = deque[list[Sample]](), 0
    for batch in chain([first], batches):
        for each in batch:
            each.future, source = [], (each.model, each.source)
            for future, readings in horizon.exchange(source, each.time, each.x, each.future):
                future += readings
        waiting.append(batch)
        rows += len(batch)
        while waiting and (rows > ROWS_AHEAD_MAX or all(each.future for each in waiting[0])):
            rows -= len(waiting[0])
            yield waiting.popleft()
    for future, readings in horizon.rest():
        future += readings
    yield from waiting
