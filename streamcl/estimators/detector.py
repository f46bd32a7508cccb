"""The anomaly detector. Pickles name this module and class, so neither may move."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from river import base

from streamcl.estimators.base import Observer, locked
from streamcl.model.detector import NORMAL_READINGS, check_detector_options


@dataclass(kw_only=True, eq=False, repr=False)
class Detector(Observer, base.AnomalyDetector):
    """A detector learns each source's normal running, and raises an alarm when it departs from it.

    It needs no labels. docs/alarms.md describes the method, and docs/options.md the options.

    >>> import random
    >>> noise, pump = random.Random(0).gauss, Detector(normal=200)
    >>> for step in range(300):
    ...     answer = pump.observe_one({"flow": noise(30, 1), "heat": noise(60, 1)})
    >>> answer.alarm
    False
    >>> for step in range(20):
    ...     answer = pump.observe_one({"flow": noise(30, 1), "heat": noise(66, 1)})
    >>> answer.alarm, answer.causes
    (True, ['heat'])
    """

    normal: int = NORMAL_READINGS
    tolerance: float = 1.0
    adapt: bool = True
    ignore: Sequence[str] = ()
    window: int | None = None
    hop: int | None = None
    seasons: Sequence[float] | None = None
    timezone: str = "UTC"

    _kind = "detector"

    def __new__(cls, **options: Any) -> Self:
        check_detector_options(options)
        return super().__new__(cls, **options)

    @locked
    def learn_one(self, x: Any, *, source: str | None = None) -> None:
        """river's name for `observe_one`."""
        self._model.observe(x, source=source)

    @locked
    def score_one(self, x: Any, *, source: str | None = None) -> float:
        """The `anomaly` that `observe_one` would give.

        It is 0.0 while the source's normal running is learned, and NaN for `x` that is not usable
        or, once any source has been learned, for a source that has never sent a reading.
        """
        doubted = self._model.warnings.unknown_inputs
        anomaly = self._model.predict(x, source=source).anomaly
        if anomaly is not None:
            return anomaly
        is_doubted = self._model.warnings.unknown_inputs > doubted
        return math.nan if is_doubted or self._model.is_stranger(source) else 0.0
