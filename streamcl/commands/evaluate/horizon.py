"""This pairs each forecast with the readings that it was for, by their times."""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from streamcl.model import Options
from streamcl.sensing.steps import Grid

T = TypeVar("T")


class _Waiting(Generic[T]):
    def __init__(self, every: float | None) -> None:
        self.grid, self.step = Grid(every, bool(every)), 0
        self.forecasts = deque[tuple[int, T]]()
        self.readings: dict[int, Mapping[str, Any]] = {}


class Horizon(Generic[T]):
    """A horizon holds each forecast until the time of its last lead.

    >>> horizon = Horizon(Options.parse({"forecast": "kw", "ahead": [1, 2]}))
    >>> [horizon.exchange("oven", time, {"kw": time}, f"at {time}") for time in (0, 10, 30)]
    [[], [], [('at 0', {'kw+1': 10, 'kw+2': None}), ('at 10', {'kw+1': None, 'kw+2': 30})]]
    """

    def __init__(self, options: Options) -> None:
        self._names, self._leads = options.forecast or (), options.leads
        self._keys = [(f"{n}+{lead}", n, lead) for n in self._names for lead in self._leads]
        self._sources = defaultdict[str | None, _Waiting[T]](lambda: _Waiting(options.every))

    def flattened(self, y: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """Give each target and lead a key of its own. A lone value stands for every lead."""
        if y is None:
            return None
        curves = (y.get(name) for name in self._names)
        values = (v for c in curves for v in (c if isinstance(c, list) else [c] * len(self._leads)))
        return {key: value for (key, _, _), value in zip(self._keys, values, strict=True)}

    def exchange(
        self, source: str | None, time: float | None, x: Mapping[str, Any], forecast: T
    ) -> list[tuple[T, dict[str, Any]]]:
        """Keep a reading's forecast, and give those that it completes, each with its truth."""
        own, completed = self._sources[source], []
        if (steps := own.grid.advance(time)) <= 0:
            return []
        own.step += steps
        own.readings[own.step] = {name: x.get(name) for name in self._names}
        own.forecasts.append((own.step, forecast))
        while own.forecasts[0][0] + self._leads[-1] <= own.step:
            step, earlier = own.forecasts.popleft()
            del own.readings[step]
            y = {key: own.readings.get(step + lead, {}).get(name) for key, name, lead in self._keys}
            if any(value is not None for value in y.values()):
                completed.append((earlier, y))
        return completed
