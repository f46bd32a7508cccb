"""A source is a machine that sends readings, and this is what a model keeps for each.

When the sources fill their room, a new one replaces the one that has been silent longest. If more
than fit report in turn, that would drop each before it was of any use. So a source that was dropped
is refused when it returns, until another has stayed silent through `health.EXPIRY_MIN` of its
readings.
"""

import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.numerics.arrays import Doubles, State
from streamcl.results import EventKind, Suspect, SuspectReason
from streamcl.schema.limits import checked_name
from streamcl.schema.options import Options
from streamcl.sensing import health
from streamcl.sensing.backlog import Backlog, BacklogSpan, Reading
from streamcl.sensing.channel_group import values_held
from streamcl.sensing.segments import SEGMENTS, Segments, packed, unpacked
from streamcl.sensing.watch import Watch
from streamcl.sensing.windows import Buffer

DEFAULT_SOURCE = "default"
SOURCES_MAX = 10_000
DROPPED_MAX = 100_000  # Names of dropped sources. Past this, the oldest counts as new again.
SOURCE_VALUES_MAX = 2**25  # 256 MiB of float64, in all the sources' buffers and health records.
WATCHED_VALUES_MAX = 7 * 2**24  # 896 MiB, in what has been learned of all their normal running.
OBSERVED_BYTES_MAX = 2**27  # Past this or `observed_max`, the fullest sources are thinned.
OVERHEAD_BYTES = 300  # Of a waiting reading.
STALEST = 6  # Each level of staleness holds four times as many samples as the one before.
SUSPECTS_MAX = 100  # In a report.
_END_SHARE = 0.01  # Of a sensor's range.
_REASONS: dict[float, SuspectReason] = {
    health.STUCK: "stuck",
    health.ABSENT: "absent",
    health.OUT_OF_RANGE: "out_of_range",
}


class Note(Protocol):
    """A note makes an event."""

    def __call__(self, kind: EventKind, message: str, source: str | None = None) -> None: ...


def source_name(source: object) -> str:
    if source is None:
        return DEFAULT_SOURCE
    if not isinstance(source, str) or not source:
        raise BadSample(f"source is {brief(source)}; name it with a string, or leave it out")
    return checked_name(source, "source")


class LabelledRun(NamedTuple):
    """This is the newest reading that got a late label, and the tag of its clock's run."""

    number: int = -1
    time: float = math.inf
    tag: int = 0

    def after(self, reading: Reading, new_tag: int) -> "LabelledRun":
        """A newer reading with an earlier time begins another run."""
        if reading.number <= self.number:
            return self
        tag = new_tag if reading.time < self.time else self.tag
        return LabelledRun(reading.number, reading.time, tag)


class Source:
    """A source has its own counts, health records, windows, alarm and waiting readings."""

    def __init__(self, options: Options) -> None:
        self.readings = self.labelled_until = 0
        """How many it has sent, and how many of them came up to the newest with a label."""
        self.labelled_run = LabelledRun()
        self.seen = 0
        """How many readings the model had taken, from all sources, after this one's latest."""
        self.watch: Watch | None = None
        self.records = np.zeros((0, health.FIELDS))
        self.live, self.labelled = Buffer(options), Buffer(options)
        """Readings as they come, and observed ones as their labels come."""
        self.backlog = Backlog(options.window or 0, options.hop or 1)

    def records_for(self, columns: int) -> Doubles:
        """A copy of the health records, with fresh ones for the columns that have come since."""
        records = np.zeros((columns, health.FIELDS))
        records[: len(self.records)] = self.records
        return records

    def dismiss_suspects(self, forget: bool) -> None:
        """Judge the suspect sensors afresh from now on, or with `forget` all of them."""
        self.records[forget | self.records[:, [health.VERDICT, health.LOGGED]].any(axis=1)] = 0

    def state(self, segments: Segments) -> State:
        buffers = (self.live, self.labelled)
        return {
            "readings": self.readings,
            "seen": self.seen,
            "labelled_until": self.labelled_until,
            "labelled_run": [*self.labelled_run],
            "watch": self.watch and self.watch.state(),
            "health": packed(self.records),
            "buffers": [[b.next, *map(packed, b.held())] for b in buffers],
            "window": None if self.live.window is None else packed(self.live.window),
            "backlog": self.backlog.state(segments),
        }

    def restore(self, state: State, segments: Segments, columns: int, options: Options) -> None:
        self.readings, self.seen = int(state["readings"]), int(state["seen"])
        self.labelled_until = int(state["labelled_until"])
        self.labelled_run = msgspec.convert(state["labelled_run"], LabelledRun)
        self.watch = state["watch"] and Watch.from_state(state["watch"], options)
        self.records = unpacked(state["health"]).reshape(-1, health.FIELDS)
        verdicts = self.records[:, [health.VERDICT, health.FAULT, health.LOGGED]]
        if len(self.records) > columns or not np.isin(verdicts, [health.SOUND, *_REASONS]).all():
            raise ValueError("a sensor's health record is damaged")
        for buffer, stored in zip((self.live, self.labelled), state["buffers"], strict=True):
            buffer.next, readings, classes, times = int(stored[0]), *map(unpacked, stored[1:])
            if len(classes):
                rows = readings.reshape(len(classes), len(readings) // len(classes))
                buffer.hold(rows, classes, times, min(rows.shape[1], columns))
        self.live.window = None if state["window"] is None else unpacked(state["window"])
        self.backlog.restore(state["backlog"], segments)
        if any(not 0 <= reading.staleness <= STALEST for reading in self.backlog):
            raise ValueError("a waiting reading is damaged")


class Sources:
    """These are a model's sources, with the one that has been silent longest first."""

    def __init__(self, options: Options, note: Note) -> None:
        self._options, self._note = options, note
        self.clear()

    def clear(self) -> None:
        self.by_name: OrderedDict[str, Source] = OrderedDict()
        self.readings = self.observed = self.expired = self.refused = self._observed_bytes = 0
        self.latest_time = 0.0
        """Of any watched source's reading."""
        self._room = SOURCES_MAX
        self.values_each = 0
        """The most values that the model itself holds for a source."""
        self._dropped: OrderedDict[str, tuple[int, int]] = OrderedDict()
        """For each, a value of `readings`, and how many of its own were refused since."""

    def find(self, name: str) -> Source:
        """The source of this name, for reading only. An unknown source is an empty one."""
        return self.by_name.get(name) or Source(self._options)

    def refuse(self, name: str, count: int) -> int:
        """Count and return how many of a source's next readings there is no room for."""
        if name not in self._dropped or len(self.by_name) < self._room:
            return 0
        since, refused = self._dropped.pop(name)
        if next(iter(self.by_name.values())).seen > since:
            since, refused = self.readings, 0
        count = min(count, health.EXPIRY_MIN - refused)
        self._dropped[name] = since, refused + count
        if count and not self.refused:
            self._note("capacity", f"only {self._room:,} sources fit, so others are refused")
        self.refused += count
        return count

    def use(self, name: str, columns: int, features: int) -> Source:
        """Make a source, or widen it, for readings of `columns` and rows of `features`."""
        source = self.by_name[name] = self.find(name)
        source.records, self._room = source.records_for(columns), self._room_for(columns, features)
        self.by_name.move_to_end(name)
        self._dropped.pop(name, None)
        while len(self.by_name) > self._room:
            quietest, dropped = self.by_name.popitem(last=False)
            self._dropped[quietest] = dropped.seen, 0
            self._expire([*dropped.backlog])
        while len(self._dropped) > DROPPED_MAX:
            self._dropped.popitem(last=False)
        return source

    def count(self, name: str, source: Source, readings: int) -> None:
        self.by_name.move_to_end(name)
        source.readings += readings
        source.seen = self.readings = self.readings + readings

    def staleness(self, source: Source, numbers: Sequence[int]) -> list[int]:
        """How stale the source's last label is for the answers to these readings, as levels.

        0 is for the sample after a label, 1 for the next 3, 2 for the next 12, and so on.
        """
        options, until = self._options, source.labelled_until
        if not options.widen_stale:
            return [0] * len(numbers)
        if not until:
            return [STALEST] * len(numbers)
        hop, phase = options.hop or 1, 1 - options.buffered
        if hop > 1:  # A window is as stale as the reading that ended it.
            numbers = [until + max(n - (n + phase) % hop - until, 0) // hop for n in numbers]
        return [min(((number - until).bit_length() + 1) // 2, STALEST) for number in numbers]

    def keep(self, source: Source, readings: list[Reading], ages: bool) -> None:
        """Add consecutive readings. The outcome is the same however they are batched."""
        options, done = self._options, 0
        age_max = (ages and options.observed_age_s) or math.inf
        while done < len(readings):
            part = readings[done : done + max(options.observed_max - self.observed, 1)]
            done += len(part)
            has_room = len(part) > 1 and self._observed_bytes + _size(part) <= OBSERVED_BYTES_MAX
            if has_room and source.backlog.extend(part, age_max):
                self._tally(part, 1)
                continue
            for reading in part:
                self._tally([reading], 1)
                if expired := source.backlog.add(reading, age_max):
                    self._expire(expired)
                self._make_room()

    def release(self, span: BacklogSpan, count: int) -> None:
        """Remove a span's first readings, which have got their label."""
        self._tally(span.take(count), -1)

    def active(self) -> dict[str, Source]:
        """All but those that were silent while the others each sent as much as they ever had."""

        def is_active(source: Source) -> bool:
            patience = min(max(source.readings, health.EXPIRY_MIN), health.EXPIRY_MAX)
            return self.readings - source.seen <= patience * (len(self.by_name) - 1)

        return {name: source for name, source in self.by_name.items() if is_active(source)}

    def log_faults(self, name: str, source: Source, features: list[str]) -> None:
        """Make an event of each sensor's fault that has begun or ended."""
        records = source.records
        for column in np.flatnonzero(records[:, health.FAULT] != records[:, health.LOGGED]):
            record = records[column]
            sensor = f"{brief(features[column])} of source {brief(name)}"
            if fault := record[health.FAULT]:
                detail = _stuck_value(record) if fault == health.STUCK else ""
                news = f"is {_REASONS[fault].replace('_', ' ')}{detail}"
            elif record[health.PRESENT] and health.is_outgrown(record):
                news = "has been out of range so long that its range has grown to take it in"
            elif record[health.PRESENT]:
                news = f"is no longer {_REASONS[record[health.LOGGED]].replace('_', ' ')}"
            else:
                news = "has been absent so long that it counts as retired"
            self._note("suspect" if fault else "cleared", f"{sensor} {news}", name)
            record[health.LOGGED] = fault

    def note_label(self, name: str, source: Source, number: int) -> None:
        """The reading of this number has a label. That ends an alarm for a sensor's range."""
        watch, source.labelled_until = source.watch, max(source.labelled_until, number + 1)
        if watch:
            watch.cadence.heard = None  # It may go on with labelled readings alone.
        if watch and not self._options.normal and number >= source.readings - watch.alarmed:
            source.watch = None
            self._note("cleared", f"the state of source {brief(name)} has a label now", name)

    def suspects(self, names: list[str]) -> list[Suspect]:
        found = (
            Suspect(source=name, feature=feature, reason=_REASONS[verdict], readings=int(streak))
            for name, source in sorted(self.active().items())
            if source.records[:, health.VERDICT].any()
            for feature, (verdict, streak) in zip(
                names, source.records[:, [health.VERDICT, health.STREAK]].tolist(), strict=False
            )
            if verdict
        )
        return list(islice(found, SUSPECTS_MAX))

    def state(self) -> State:
        """The sources are one array of MessagePack, because there may be thousands."""
        segments: Segments = []
        each = [[name, source.state(segments)] for name, source in self.by_name.items()]
        return {
            "readings": self.readings,
            "expired": self.expired,
            "refused": self.refused,
            "room": self._room,
            "latest_time": self.latest_time,
            "each": np.frombuffer(msgspec.msgpack.encode(each), "B"),
            "dropped": np.frombuffer(msgspec.msgpack.encode([*self._dropped.items()]), "B"),
            SEGMENTS: segments,
        }

    def restore(self, state: State, columns: int) -> None:
        self.readings, self.expired = int(state["readings"]), int(state["expired"])
        self.refused, self._room = int(state["refused"]), max(int(state["room"]), 1)
        self.latest_time, decode = float(state["latest_time"]), msgspec.msgpack.decode
        self._dropped.update(decode(state["dropped"].data, type=list[tuple[str, tuple[int, int]]]))
        for name, each in decode(state["each"].data, type=list[tuple[str, msgspec.Raw]]):
            source = self.by_name[name] = Source(self._options)
            source.restore(decode(each, type=State), state[SEGMENTS], columns, self._options)
            self._tally([*source.backlog], 1)

    def _room_for(self, columns: int, features: int) -> int:
        """How many sources fit."""
        own = (columns + 1) * (health.FIELDS + 4 * self._options.buffered) + self.values_each
        watched = max(values_held(self._options, features), 1)
        return max(min(SOURCES_MAX, SOURCE_VALUES_MAX // own, WATCHED_VALUES_MAX // watched), 1)

    def _make_room(self) -> None:
        most = self._options.observed_max
        while self.observed > most or self._observed_bytes > OBSERVED_BYTES_MAX:
            backlogs = [each.backlog for each in self.by_name.values() if each.backlog]
            fair = self.observed // len(backlogs)
            for backlog in backlogs:
                if len(backlog) >= fair:
                    self._expire(backlog.make_room())

    def _expire(self, readings: list[Reading]) -> None:
        self.expired += len(readings)
        self._tally(readings, -1)

    def _tally(self, readings: list[Reading], sign: int) -> None:
        self.observed += sign * len(readings)
        self._observed_bytes += sign * _size(readings)


def _stuck_value(record: Doubles) -> str:
    """A sound sensor also rests at an end of its range, as a sonar does with no echo."""
    value, low, high = record[[health.LAST, health.LOW, health.HIGH]].tolist()
    if low > high:  # A category has no range.
        return ""
    is_at_end = min(abs(value - low), abs(value - high)) <= _END_SHARE * (high - low)
    return f" at {value:g}" + (", an end of its range, so it may be saturated" if is_at_end else "")


def _size(readings: list[Reading]) -> int:
    return sum([OVERHEAD_BYTES + len(r.row) + len(r.answer) + len(r.baseline) for r in readings])
