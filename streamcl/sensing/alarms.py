"""Alarms are raised on readings that have no label. docs/alarms.md has the rules.

With the option `normal`, each source is watched from its first reading. Any other model watches
only a sensor that has stayed far out of its range, until it returns or its readings get a label.
"""

import math
from collections.abc import Sequence
from heapq import heappop, heappush, nlargest
from typing import Any

import numpy as np

from streamcl.errors import BadInput, brief
from streamcl.numerics.arrays import Doubles
from streamcl.results import Alarm, Prediction, Silence, described
from streamcl.schema.features import Features
from streamcl.schema.limits import require_within
from streamcl.schema.options import Options
from streamcl.sensing import health
from streamcl.sensing.channel_group import ChannelGroup, values_held
from streamcl.sensing.novelty import Novelty
from streamcl.sensing.preprocessing import Inputs, Preprocessor
from streamcl.sensing.sources import SOURCE_VALUES_MAX, Note, Source
from streamcl.sensing.watch import Watch

ALARMS_MAX, TRACES_MAX = 100, 10  # In a report. The first is also for silent sources.
NOVEL = 0.99  # A less novel reading is like some that the model knows, perhaps of another source.
_SOURCES_NAMED = 5


class Alarms:
    """This keeps each source's alarm, and writes it into the predictions for the source's rows."""

    def __init__(
        self, options: Options, features: Features, preprocessor: Preprocessor, note: Note
    ) -> None:
        self._options, self._normal = options, options.normal
        self._hop, self._windowed = options.hop or 1, preprocessor.windowed
        self._sources, self._note = preprocessor.sources, note
        self._features = features if self._normal else preprocessor.channels
        self._width, self._columns, self._texts = 0, list[int](), list[int]()
        """How many features it has sorted, and the numeric and other ones that are not ignored."""
        self._deadlines: list[tuple[float, str]] = []
        """A heap of the sources that may fall silent, each with a time before which it cannot."""

    def check_size(self, features: Features) -> None:
        values = values_held(self._options, len(features.names))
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
        return source.live.until(watch.room(self._normal) if watch else self._normal)

    def observe(
        self,
        inputs: Inputs,
        times: Sequence[float] | None,
        predictions: list[Prediction],
        novelty: Novelty | None,
    ) -> None:
        """Advance the source's alarm over new readings, which have a prediction for each row."""
        name, source, count = inputs.name, inputs.source, len(inputs.readings)
        if not source.readings:  # There was no room for it.
            return
        stamps = times or range(source.readings - count, source.readings)
        if self._normal:
            watch = source.watch = source.watch or Watch()
            if watch.columns is not self._watched():
                watch.follow(self._columns)
            for time in times[:count] if times else ():
                self._hear(name, watch, time)
            if inputs.carried:
                self._annotate(predictions[0], watch)
            if self._windowed:
                stamps = [stamps[start] for start in inputs.starts]
            self._advance(name, watch, inputs.rows, stamps, predictions, inputs.carried)
            return
        ends_a_row = len(inputs.rows) > inputs.carried
        if novelty and inputs.verdicts is not None and ends_a_row and not source.watch:
            source.watch = self._range_watch(inputs, novelty)
        if source.watch:
            last = predictions[-1:] or [Prediction()]
            self._advance(name, source.watch, inputs.readings[-1:], [stamps[count - 1]], last, 0)
            source.watch = source.watch if source.watch.alarmed else None

    def preview(self, inputs: Inputs, predictions: list[Prediction]) -> None:
        """Give each row the alarm that it would bring next. Under windows, the one that stands."""
        if (watch := inputs.source.watch) is None:
            return
        cadence, is_scored = watch.cadence, self._normal and not self._windowed
        time = inputs.source.readings if cadence.heard is None else cadence.time
        for row, prediction in enumerate(predictions):
            x = inputs.rows[row : row + 1]
            self._annotate(prediction, watch.after(x, time, self._options) if is_scored else watch)

    def unwatched(self, source: Source) -> list[int]:
        """The columns of a row that are text, or that the source's normal running does not have."""
        watch, columns = source.watch, self._watched()
        if not (watch and self._normal):
            return []
        newer = columns[len(watch.columns) :]
        return self._texts + watch.unwatched(self._normal) + newer

    def seconds_to_silence(self) -> float:
        """How long a wait with no reading could leave a source silent."""
        return self._deadlines[0][0] - self._sources.latest_time if self._deadlines else math.inf

    def wait(self, seconds: float) -> None:
        """Name each source that is silent so long after the latest time of any."""
        now = self._sources.latest_time + seconds
        while self._deadlines and self._deadlines[0][0] < now:
            deadline, name = heappop(self._deadlines)
            watch = self._sources.find(name).watch
            if watch is None or watch.awaited_until != deadline:  # That source was dropped.
                continue
            if watch.cadence.deadline() < now:
                watch.cadence.is_silent = True
                self._note("silent", f"source {brief(name)} has fallen silent", name)
            self._await(name, watch)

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
        if self._normal and source.watch:
            source.watch.accept(forget, self._options)
        else:
            source.watch = None
        message = f"the present state of source {brief(name)} is accepted as normal"
        self._note("accept", message, name)

    def summary(self) -> dict[str, Any]:
        """The fields of a Report that tell of alarms."""
        active, watches = self._sources.active(), self._watches()
        alarmed = [name for name, watch in watches.items() if watch.alarmed]
        silent = {name: w.cadence.time for name, w in watches.items() if w.cadence.is_silent}
        scored = {name: w.anomaly for name, w in watches.items() if w.anomaly is not None}
        alarms, hop = list[Alarm](), self._hop if self._normal else 1
        for name in nlargest(ALARMS_MAX, alarmed, key=scored.__getitem__):
            watch, readings = watches[name], watches[name].alarmed * hop
            alarms.append(Alarm(source=name, anomaly=scored[name], causes=[], readings=readings))
            self._annotate(alarms[-1], watch)
            if len(alarms) <= TRACES_MAX:
                alarms[-1].trace = watch.trace(self._features.names)
        highest = max((scored.get(name, 0.0) for name in (*active, *alarmed)), default=None)
        latest = nlargest(ALARMS_MAX, silent, key=silent.__getitem__)
        return {
            "alarms": alarms,
            "anomaly": highest if scored else None,
            "silent": [Silence(source=name, since=silent[name]) for name in latest],
            "sources": len({*active, *alarmed}),
            "sources_in_alarm": len(alarmed),
            "sources_learning": len(active.keys() - scored) if self._normal else 0,
            "sources_silent": len(silent),
            "spikes": sum(watch.spikes() for watch in watches.values()),
        }

    def check_restored(self) -> None:
        """Check the restored watches, and have them follow the option `ignore`."""
        for name, watch in self._watches().items():
            if not watch.fits(len(self._features.names)):
                raise ValueError("a source's normal running does not fit the model")
            if self._normal:
                watch.follow(self._watched())
            self._await(name, watch)

    def _watches(self) -> dict[str, Watch]:
        return {name: each.watch for name, each in self._sources.by_name.items() if each.watch}

    def _watched(self) -> list[int]:
        """The columns to watch. The list is the same one until the features grow."""
        features = self._features
        if self._width != len(features.names):
            self._width = len(features.names)
            self._columns, self._texts = map(self._kept, (features.numeric, features.categorical))
        return self._columns

    def _kept(self, columns: dict[str, int]) -> list[int]:
        """Those that `ignore` does not name. Under windows it may name a feature's channel."""
        ignored = self._options.ignore
        return sorted(
            column
            for name, column in columns.items()
            if name not in ignored and not (self._windowed and name.rpartition(".")[0] in ignored)
        )

    def _hear(self, name: str, watch: Watch, time: float) -> None:
        sources, cadence = self._sources, watch.cadence
        if cadence.is_silent:
            self._note("cleared", f"source {brief(name)} is sending again", name)
        cadence.time, sources.latest_time = time, max(sources.latest_time, time)
        cadence.hear(sources.latest_time)
        if watch.awaited_until == math.inf:
            self._await(name, watch)
        self.wait(0)

    def _await(self, name: str, watch: Watch) -> None:
        """A deadline only moves later, so one entry serves until its time has come."""
        watch.awaited_until = watch.cadence.deadline()
        if watch.awaited_until < math.inf:
            heappush(self._deadlines, (watch.awaited_until, name))

    def _advance(
        self,
        name: str,
        watch: Watch,
        rows: Doubles,
        times: Sequence[float],
        predictions: list[Prediction],
        done: int,
    ) -> None:
        stamps = np.array(times, float)
        while done < len(rows):
            was_alarmed = watch.alarmed
            part = (rows[done:], stamps[done:]) if done else (rows, stamps)
            for anomaly in watch.advance(*part, self._options):
                prediction, done = predictions[done], done + 1
                prediction.anomaly = anomaly
            if watch.alarmed:
                self._annotate(prediction, watch)
            if watch.alarmed and not was_alarmed:
                message = f"source {brief(name)} is in alarm: {described(prediction)}"
                self._note("alarm", message, name)
            elif was_alarmed and not watch.alarmed:
                self._note("cleared", f"source {brief(name)} is back to normal", name)

    def _annotate(self, answer: Prediction | Alarm, watch: Watch) -> None:
        if isinstance(answer, Prediction):
            answer.anomaly, answer.alarm = watch.anomaly, watch.alarmed > 0
        if watch.alarmed:
            causes = {self._features.names[at]: values for at, values in watch.causes().items()}
            answer.causes, answer.since = [*causes], watch.since
            answer.measured = {name: x for name, (x, _) in causes.items() if math.isfinite(x)}
            answer.expected = {name: x for name, (_, x) in causes.items() if math.isfinite(x)}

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
        low, high = records[lasting][:, [health.LOW, health.HIGH]].T
        return Watch(ChannelGroup.of_range(np.flatnonzero(lasting), low, high, health.FAR))


def _out_of_range(source: Source) -> Any:
    """For each of the source's sensors, whether it has long been out of its range."""
    return source.records[:, health.FAULT] == health.OUT_OF_RANGE
