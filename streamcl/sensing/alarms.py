"""Alarms for readings that have no label. docs/alarms.md has the rules.

With the option `normal`, each source is watched from its first reading. Any other model watches
only a sensor that has stayed far out of its range, until it returns or its readings get a label.
"""

from heapq import nlargest
from typing import Any

import numpy as np

from streamcl.errors import BadInput, brief
from streamcl.learner import Learner
from streamcl.numerics.arrays import Doubles
from streamcl.results import Alarm, Prediction
from streamcl.sensing import health
from streamcl.sensing.novelty import Novelty
from streamcl.sensing.preprocessing import Preprocessor
from streamcl.sensing.reference import Reference
from streamcl.sensing.sources import Note, Source
from streamcl.sensing.watch import Watch

ALARMS_MAX = 100  # In a report.
NOVEL = 0.99  # A less novel reading is like some that the model knows, perhaps of another source.
_SOURCES_NAMED = 5


class Alarms:
    def __init__(
        self, learner: Learner, preprocessor: Preprocessor, novelty: Novelty, note: Note
    ) -> None:
        self._normal, self._tolerance = learner.options.normal, learner.options.tolerance
        self._hop = learner.options.hop or 1
        self._preprocessor, self._novelty, self._note = preprocessor, novelty, note
        self._features = learner.features if self._normal else preprocessor.channels

    def observe(self, name: str, source: Source, reading: Doubles, row: Doubles | None) -> None:
        """`row` is the learner's, or None if no window ends at this reading."""
        was_alarmed = source.watch is not None and source.watch.alarmed
        if self._normal:
            source.watch = source.watch or Watch()
        elif source.suspects and not source.watch and row is not None:
            source.watch = self._range_watch(source, reading, row)
        x = row if self._normal else reading
        if source.watch is None or x is None:
            return
        self._advance(source.watch, x)
        if source.watch.alarmed and not was_alarmed:
            causes = ", ".join(map(brief, self._causes(source.watch)))
            self._note("alarm", f"source {brief(name)} is in alarm; most to blame: {causes}")
        elif was_alarmed and not source.watch.alarmed:
            self._note("cleared", f"source {brief(name)} is back to normal")
        if not (self._normal or source.watch.alarmed):
            source.watch = None

    def annotate(self, prediction: Prediction, watch: Watch | None) -> None:
        if watch is not None:
            prediction.anomaly, prediction.alarm = watch.anomaly, watch.alarmed > 0
            prediction.causes = self._causes(watch)

    def preview(self, name: str, row: Doubles | None) -> Watch | None:
        """The source's watch as it would be after this row. Under windows, as it stands."""
        source = self._preprocessor.sources.by_name.get(name)
        watch = source.watch if source else None
        is_scoring = watch and self._normal and watch.normal is None
        if watch and is_scoring and row is not None and not self._preprocessor.windowed:
            watch = watch.copy()
            self._advance(watch, row)
        return watch

    def check_source(self, name: str) -> None:
        known = self._preprocessor.sources.by_name
        if name not in known:
            latest = ", ".join(map(brief, [*known][-_SOURCES_NAMED:])) or "none"
            raise BadInput(f"there is no source {brief(name)}; the latest to send were {latest}")

    def accept(self, name: str, forget: bool) -> None:
        """Take a source's present state as normal, beside what was normal before or instead."""
        self.check_source(name)
        source = self._preprocessor.sources.by_name[name]
        source.dismiss_suspects(forget)
        if self._normal and source.watch and not forget:
            source.watch.accept()
        else:
            source.watch = None
        self._note("accept", f"the present state of source {brief(name)} is accepted as normal")

    def summary(self) -> dict[str, Any]:
        """The Report's fields."""
        active = self._preprocessor.sources.active()
        watches = {name: source.watch for name, source in active.items() if source.watch}
        scored = {name: w.anomaly for name, w in watches.items() if w.anomaly is not None}
        alarmed = [name for name, watch in watches.items() if watch.alarmed]
        alarms = [
            Alarm(
                source=name,
                anomaly=scored[name],
                causes=self._causes(watches[name]),
                readings=watches[name].alarmed,
            )
            for name in nlargest(ALARMS_MAX, alarmed, key=scored.__getitem__)
        ]
        return {
            "alarms": alarms,
            "anomaly": max(scored.values(), default=None),
            "sources": len(active),
            "sources_in_alarm": len(alarmed),
            "sources_learning": len(active) - len(scored) if self._normal else 0,
        }

    def check_restored(self) -> None:
        columns, sources = len(self._features.names), self._preprocessor.sources.by_name.values()
        if not all(source.watch.fits(columns) for source in sources if source.watch):
            raise ValueError("a source's normal running does not fit the model")

    def _advance(self, watch: Watch, x: Doubles) -> None:
        if watch.normal is None:
            watch.score(x, self._tolerance if self._normal else 1.0)
            return
        numbers = x.copy()
        numbers[[*self._features.categorical.values()]] = np.nan
        assert self._normal
        watch.learn(numbers, self._normal)

    def _range_watch(self, source: Source, reading: Doubles, row: Doubles) -> Watch | None:
        """Novelty is costly, so it is asked for only when a sensor's streak has doubled."""
        records = source.records
        lasting = records[:, health.FAULT] == health.OUT_OF_RANGE
        streak = int(records[lasting, health.STREAK].max(initial=0))
        if not streak or streak.bit_length() == max(streak - self._hop, 0).bit_length():
            return None
        if (novelty := self._novelty.rank(row)) is not None and novelty < NOVEL:
            return None
        low, high = np.where(lasting, records[:, [health.LOW, health.HIGH]].T, np.nan)
        return Watch(Reference.of_range(low, high, health.FAR, reading))

    def _causes(self, watch: Watch) -> list[str]:
        return [self._features.names[column] for column in watch.causes()]
