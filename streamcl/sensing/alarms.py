"""Alarms are raised on readings that have no label. docs/alarms.md has the rules.

With the option `normal`, each source is watched from its first reading. Any other model watches
only a sensor that has stayed far out of its range, until it returns or its readings get a label.
"""

from heapq import nlargest
from typing import Any

import numpy as np

from streamcl.errors import BadInput, brief
from streamcl.numerics.arrays import Doubles
from streamcl.results import Alarm, Prediction
from streamcl.schema.features import Features
from streamcl.schema.limits import require_within
from streamcl.schema.options import Options
from streamcl.sensing import health
from streamcl.sensing.novelty import Novelty
from streamcl.sensing.preprocessing import Inputs, Preprocessor
from streamcl.sensing.reference import Reference, values_held
from streamcl.sensing.sources import SOURCE_VALUES_MAX, Note, Source
from streamcl.sensing.watch import Watch

ALARMS_MAX = 100  # In a report.
NOVEL = 0.99  # A less novel reading is like some that the model knows, perhaps of another source.
_SOURCES_NAMED = 5


class Alarms:
    """This keeps each source's alarm, and writes it into the predictions for the source's rows."""

    def __init__(
        self, options: Options, features: Features, preprocessor: Preprocessor, note: Note
    ) -> None:
        self._normal, self._tolerance = options.normal, options.tolerance
        self._hop, self._windowed = options.hop or 1, preprocessor.windowed
        self._sources, self._note = preprocessor.sources, note
        self._features = features if self._normal else preprocessor.channels

    def check_size(self, features: Features) -> None:
        values = values_held(self._normal, len(features.names)) if self._normal else 0
        fix = "use a smaller 'normal', or fewer features"
        require_within(values, SOURCE_VALUES_MAX, "values of normal running", fix)

    def room(self, source: Source, readings: int) -> int:
        """How many of so many readings may be observed together.

        A sensor that is out of range is followed reading by reading, and what is watched changes
        once normal running has been learned.
        """
        watch = source.watch
        if not self._normal:
            return 1 if watch or (readings > 1 and _out_of_range(source).any()) else readings
        if watch and watch.normal is None:
            return readings
        return source.live.until(self._normal - len((watch and watch.normal) or ()))

    def observe(
        self, inputs: Inputs, predictions: list[Prediction], novelty: Novelty | None
    ) -> None:
        """Advance the source's alarm over new readings, which have a prediction for each row."""
        name, source = inputs.name, inputs.source
        if self._normal:
            for place, (row, prediction) in enumerate(zip(inputs.rows, predictions, strict=True)):
                source.watch = source.watch or Watch()
                if place or not inputs.carried:
                    self._advance_and_note(name, source.watch, row)
                self._annotate(prediction, source.watch)
            return
        ends_a_row = len(inputs.rows) > inputs.carried
        if novelty and inputs.verdicts is not None and ends_a_row and not source.watch:
            source.watch = self._range_watch(inputs, novelty)
        if source.watch:
            self._advance_and_note(name, source.watch, inputs.readings[-1])
            source.watch = source.watch if source.watch.alarmed else None
        if source.watch and predictions:
            self._annotate(predictions[-1], source.watch)

    def preview(self, inputs: Inputs, predictions: list[Prediction]) -> None:
        """Give each row the alarm that it would bring next. Under windows, the one that stands."""
        if (watch := inputs.source.watch) is None:
            return
        is_scored = self._normal and watch.normal is None and not self._windowed
        for row, prediction in zip(inputs.rows, predictions, strict=True):
            trial = watch.copy() if is_scored else watch
            if is_scored:
                self._advance(trial, row)
            self._annotate(prediction, trial)

    def unwatched(self, source: Source) -> list[int]:
        """The columns of a row that the source's normal running did not have."""
        reference = source.watch and source.watch.reference
        if not reference:
            return []
        return [*reference.uncharted, *range(reference.channels, len(self._features.names))]

    def check_source(self, name: str) -> None:
        known = self._sources.by_name
        if name not in known:
            latest = ", ".join(map(brief, [*known][-_SOURCES_NAMED:])) or "none"
            raise BadInput(f"there is no source {brief(name)}; the latest to send were {latest}")

    def accept(self, name: str, forget: bool) -> None:
        """Take a source's present state as normal, beside what was normal before or instead."""
        self.check_source(name)
        source = self._sources.by_name[name]
        source.dismiss_suspects(forget)
        if self._normal and source.watch and not forget:
            source.watch.accept()
        else:
            source.watch = None
        self._note(
            "accept", f"the present state of source {brief(name)} is accepted as normal", name
        )

    def summary(self) -> dict[str, Any]:
        """The fields of a Report that tell of alarms."""
        active = self._sources.active()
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
        columns, sources = len(self._features.names), self._sources.by_name.values()
        if not all(source.watch.fits(columns) for source in sources if source.watch):
            raise ValueError("a source's normal running does not fit the model")

    def _annotate(self, prediction: Prediction, watch: Watch) -> None:
        prediction.anomaly, prediction.alarm = watch.anomaly, watch.alarmed > 0
        prediction.causes = self._causes(watch)

    def _advance_and_note(self, name: str, watch: Watch, x: Doubles) -> None:
        was_alarmed = watch.alarmed
        self._advance(watch, x)
        if watch.alarmed and not was_alarmed:
            causes = ", ".join(map(brief, self._causes(watch)))
            self._note("alarm", f"source {brief(name)} is in alarm; most to blame: {causes}", name)
        elif was_alarmed and not watch.alarmed:
            self._note("cleared", f"source {brief(name)} is back to normal", name)

    def _advance(self, watch: Watch, x: Doubles) -> None:
        if watch.normal is None:
            watch.score(x, self._tolerance if self._normal else 1.0)
            return
        numbers = x.copy()
        numbers[[*self._features.categorical.values()]] = np.nan
        assert self._normal
        watch.learn(numbers, self._normal)

    def _range_watch(self, inputs: Inputs, novelty: Novelty) -> Watch | None:
        """A watch for the last reading, if it ends a row at which a sensor's streak has doubled."""
        records, lasting = inputs.source.records, _out_of_range(inputs.source)
        if inputs.starts[-1] != len(inputs.readings) - 1 or not np.count_nonzero(lasting):
            return None
        streak = int(records[lasting, health.STREAK].max())
        if streak.bit_length() == max(streak - self._hop, 0).bit_length():
            return None
        if (rank := novelty.ranks(inputs.rows[-1:])[0]) is not None and rank < NOVEL:
            return None
        low, high = np.where(lasting, records[:, [health.LOW, health.HIGH]].T, np.nan)
        return Watch(Reference.of_range(low, high, health.FAR, inputs.readings[-1]))

    def _causes(self, watch: Watch) -> list[str]:
        return [self._features.names[column] for column in watch.causes()]


def _out_of_range(source: Source) -> Any:
    """For each of the source's sensors, whether it has long been out of its range."""
    return source.records[:, health.FAULT] == health.OUT_OF_RANGE
