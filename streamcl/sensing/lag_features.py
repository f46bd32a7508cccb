"""The features from which a forecast is made: the latest values, and how they have changed."""

import math

import numpy as np

from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.bounds import LARGEST, bounded
from streamcl.numerics.jit import entry
from streamcl.schema.options import FORECAST_LAGS


class LagFeatures:
    """Every channel has its last value and change. Those that are forecast have all the lags."""

    def __init__(self, forecast: tuple[str, ...]) -> None:
        self._forecast = forecast

    def parts(self, channel: int, name: str) -> dict[str, int]:
        """The features of a numeric channel, and their columns in `table`."""
        lags = FORECAST_LAGS if name in self._forecast else FORECAST_LAGS[:1]
        return {"last": 0} | {f"change{lag}": column for column, lag in enumerate(lags, 1)}

    def table(self, readings: Doubles, columns: Integers) -> Doubles:
        features = np.full((len(columns), 1 + len(FORECAST_LAGS)), math.nan)
        measure_changes(readings, columns, features)
        return features


@entry
def measure_changes(readings: Doubles, columns: Integers, features: Doubles) -> None:
    """A missing reading counts as the one before it."""
    for channel in range(len(columns)):
        out, value = features[channel], math.nan
        for i in range(len(readings)):
            if not math.isnan(readings[i, columns[channel]]):
                value = bounded(readings[i, columns[channel]], LARGEST)
            for place, lag in enumerate(FORECAST_LAGS):
                if lag == len(readings) - 1 - i:
                    out[1 + place] = value
        out[0] = value
        for place in range(1, len(out)):
            out[place] = value - out[place]
