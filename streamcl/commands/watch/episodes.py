"""This is what `watch` keeps of a file's answers: its alarms, their score, and a trace to plot."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamcl_adapters.tables.sample import Sample

from streamcl.results import Prediction

EPISODES_MAX = 1000  # Later ones are only counted.
TRACED_SOURCES_MAX = 100  # From their start. As many more are traced from their first alarm.
POINTS_MAX = 1000  # In a trace. Past it, neighbours are merged in pairs.
TRACED_FEATURES_MAX = 256


@dataclass
class Episode:
    """An episode is one alarm, from the row at `start` to the first that is normal again."""

    source: str | None
    start: int
    time: str
    """Of its start, as the file has it."""
    causes: list[str]
    measured: dict[str, float]
    expected: dict[str, float]
    """These three are as they were at its start."""
    end: int | None = None
    readings: int = 0
    peak: float = 0.0


class Point(NamedTuple):
    """A point stands for a stretch of a source's readings, by the worst of them."""

    reading: int
    anomaly: float | None
    alarm: bool
    is_faulty: bool
    x: dict[str, Any]
    expected: dict[str, float]

    def rank(self) -> tuple[bool, float]:
        return self.alarm, self.anomaly or 0


@dataclass
class Trace:
    points: list[Point] = field(default_factory=list)
    readings: int = 0
    step: int = 1

    def add(self, sample: Sample, answer: Prediction, is_faulty: bool) -> None:
        is_new = self.readings % self.step == 0
        if is_new or (answer.alarm, answer.anomaly or 0) > self.points[-1].rank():
            x = dict(sample.x) if len(sample.x) <= TRACED_FEATURES_MAX else {}
            if not is_new:
                self.points.pop()
            state = answer.anomaly, answer.alarm, is_faulty
            self.points.append(Point(self.readings, *state, x, answer.expected))
        self.readings += 1
        if self.readings == POINTS_MAX * self.step:
            pairs = zip(self.points[::2], self.points[1::2], strict=True)
            self.points = [max(pair, key=Point.rank) for pair in pairs]
            self.step *= 2


class AlarmLog:
    def __init__(self, is_traced: bool) -> None:
        self.episodes: list[Episode] = []
        self.traces = defaultdict[str | None, Trace](Trace)
        self.raised = self.scored = self.alarmed = self.faulty_while_learning = 0
        self._is_traced = is_traced
        self._open: dict[str | None, Episode] = {}
        self._outcomes = Counter[tuple[bool, bool]]()  # By whether in alarm, and whether faulty.

    def add(
        self,
        sample: Sample,
        answer: Prediction,
        is_faulty: bool | None,
        time: Callable[[Sample], str],
    ) -> Episode | None:
        """Give the episode that starts or ends at this row, if one does."""
        has_room = len(self.traces) < TRACED_SOURCES_MAX * (1 + answer.alarm)
        if self._is_traced and (sample.source in self.traces or has_room):
            self.traces[sample.source].add(sample, answer, bool(is_faulty))
        if answer.anomaly is None:
            self.faulty_while_learning += bool(is_faulty)
            return None
        self.scored += 1
        if is_faulty is not None:
            self._outcomes[answer.alarm, is_faulty] += 1
        if not answer.alarm:
            if ended := self._open.pop(sample.source, None):
                ended.end = sample.line
            return ended
        if (episode := self._open.get(sample.source)) is None:
            causes = answer.causes, answer.measured, answer.expected
            episode = Episode(sample.source, sample.line, time(sample), *causes)
            self._open[sample.source] = episode
            self.raised += 1
            if self.raised <= EPISODES_MAX:
                self.episodes.append(episode)
        episode.readings, episode.peak = episode.readings + 1, max(episode.peak, answer.anomaly)
        self.alarmed += 1
        return episode if episode.readings == 1 else None

    def score(self) -> dict[str, float | None]:
        """Score the readings that have both an anomaly score and a truth."""

        def share(part: int, whole: int) -> float | None:
            return part / whole if whole else None

        outcomes = self._outcomes
        found, false, missed = outcomes[True, True], outcomes[True, False], outcomes[False, True]
        return {
            "f1": share(2 * found, 2 * found + false + missed),
            "false_alarms": share(false, false + outcomes[False, False]),
            "missed": share(missed, missed + found),
        }
