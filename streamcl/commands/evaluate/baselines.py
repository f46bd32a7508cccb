"""The baselines of `evaluate --compare`, which get the same samples with the same delay."""

from collections import defaultdict, deque
from statistics import fmean
from typing import Any

from streamcl_adapters.tables.sample import Sample

from streamcl.results import Kind

FOREST, NO_CHANGE = "river's forest", "no change"

Inputs = dict[str, float]


class Baselines:
    """The baselines are river's adaptive random forest, and no change from the last label known.

    With windows, the forest gets each channel's mean, spread, least and greatest value.
    """

    def __init__(self, kind: Kind, window: int | None, hop: int | None) -> None:
        self._kind = kind
        self._window, self._hop = window, hop or 1
        self._readings = defaultdict[str | None, deque[Inputs]](lambda: deque(maxlen=window))
        self._counts = defaultdict[str | None, int](int)
        self._forests: dict[str | None, Any] = defaultdict(self._new_forest)
        self._last: dict[str | None, Any] = {}

    def observe(self, sample: Sample) -> Inputs | None:
        """Give the forest's inputs, or None if no window ends at this reading."""
        x = _numeric(dict(sample.x))
        if self._window is None:
            return x
        readings = self._readings[sample.source]
        readings.append(x)
        self._counts[sample.source] += 1
        past = self._counts[sample.source] - self._window
        return _summary(readings) if past >= 0 and past % self._hop == 0 else None

    def predict(self, x: Inputs, y: Any) -> dict[str, Any]:
        """Give each baseline's prediction. `y` only shows which targets there are."""
        names = list(y) if isinstance(y, dict) else [None]
        by_forest = {name: self._forests[name].predict_one(x) for name in names}
        if isinstance(y, dict):
            return {FOREST: by_forest, NO_CHANGE: dict(self._last)}
        return {FOREST: by_forest[None], NO_CHANGE: self._last.get(None)}

    def learn(self, x: Inputs, y: Any) -> None:
        for name, value in y.items() if isinstance(y, dict) else [(None, y)]:
            if value is not None:
                self._forests[name].learn_one(x, value)
                self._last[name] = value

    def _new_forest(self) -> Any:
        from river import forest, preprocessing  # It is slow to import.

        if self._kind == "classifier":
            return forest.ARFClassifier(seed=0)
        return preprocessing.StandardScaler() | forest.ARFRegressor(seed=0)


def _numeric(given: dict[str, Any]) -> Inputs:
    """Give a reading as numbers, with a column for each category."""
    x: Inputs = {}
    for name, value in given.items():
        if isinstance(value, str):
            x[f"{name}={value}"] = 1.0
        elif value is not None:
            x[name] = float(value)
    return x


def _summary(readings: deque[Inputs]) -> Inputs:
    channels = defaultdict[str, list[float]](list)
    for reading in readings:
        for name, value in reading.items():
            channels[name].append(value)
    x: Inputs = {}
    for name, values in channels.items():
        mean = fmean(values)
        spread = fmean([(value - mean) * (value - mean) for value in values]) ** 0.5
        x |= {f"{name}.mean": mean, f"{name}.spread": spread}
        x |= {f"{name}.least": min(values), f"{name}.greatest": max(values)}
    return x
