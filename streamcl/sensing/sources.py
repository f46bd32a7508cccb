"""What a model keeps for each machine that sends it readings."""

import math
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice

import msgspec
import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.numerics.arrays import Doubles, State
from streamcl.results import EventKind, Suspect, SuspectReason
from streamcl.schema.limits import checked_name
from streamcl.schema.options import Options
from streamcl.sensing import health
from streamcl.sensing.backlog import DROP_DIVISOR, Backlog, Observed, Span
from streamcl.sensing.segments import SEGMENTS, Segments
from streamcl.sensing.watch import Watch
from streamcl.sensing.windows import Buffer

DEFAULT_SOURCE = "default"
SOURCES_MAX = 10_000  # Past this or the next, the source that has been silent longest is forgotten.
SOURCE_VALUES_MAX = 2**25  # 256 MiB of float64, in all the sources' buffers and health records.
OBSERVED_BYTES_MAX = 2**27  # Past this or `observed_max`, the fullest sources lose their oldest.
STALEST = 6  # Each level of staleness holds four times as many samples as the one before.
SUSPECTS_MAX = 100  # In a report.
_END_SHARE = 0.01  # Of a sensor's range.
_REASONS: dict[float, SuspectReason] = {
    health.STUCK: "stuck",
    health.ABSENT: "absent",
    health.OUT_OF_RANGE: "out_of_range",
}

Note = Callable[[EventKind, str], None]
"""Takes an event's kind and message."""


def source_name(source: object) -> str:
    if source is None:
        return DEFAULT_SOURCE
    if not isinstance(source, str) or not source:
        raise BadSample(f"source is {brief(source)}; name it with a string, or leave it out")
    return checked_name(source, "source")


class Source:
    def __init__(self, options: Options) -> None:
        self.readings = self.labelled_until = 0
        """How many it has sent, and how many of them came up to the newest with a label."""
        self.seen = 0
        """How many readings the model had taken, from all sources, after this one's latest."""
        self.watch: Watch | None = None
        self.records = np.zeros((0, health.FIELDS))
        self.suspects = 0
        self.live, self.labelled = Buffer(options), Buffer(options)
        """Readings as they come, and observed ones as their labels come."""
        self.backlog = Backlog()

    def records_for(self, columns: int) -> Doubles:
        """A copy of the health records, with fresh ones for the columns that have come since."""
        records = np.zeros((columns, health.FIELDS))
        records[: len(self.records)] = self.records
        return records

    def dismiss_suspects(self, forget: bool) -> None:
        """Judge the suspect sensors afresh from now on, or with `forget` all of them."""
        self.records[forget | self.records[:, [health.VERDICT, health.LOGGED]].any(axis=1)] = 0
        self.suspects = 0

    def state(self, segments: Segments) -> State:
        buffers = (self.live, self.labelled)
        return {
            "readings": self.readings,
            "seen": self.seen,
            "labelled_until": self.labelled_until,
            "watch": self.watch and self.watch.state(),
            "health": _packed(self.records),
            "buffers": [[b.next, *map(_packed, b.held())] for b in buffers],
            "window": None if self.live.window is None else _packed(self.live.window),
            "backlog": self.backlog.state(segments),
        }

    def restore(self, state: State, segments: Segments) -> None:
        self.readings = int(state["readings"])
        self.labelled_until = int(state.get("labelled_until", 0))
        self.seen = int(state.get("seen", self.seen))
        self.watch = Watch.from_state(state["watch"]) if state.get("watch") else None
        if "health" in state:
            self.records = _unpacked(state["health"]).reshape(-1, health.FIELDS)
        else:
            old = _unpacked(state["records"]).reshape(-1, health.FIELDS_IN_FORMAT_1)
            self.records = np.pad(old, ((0, 0), (0, health.FIELDS - old.shape[1])))
        verdicts = self.records[:, [health.VERDICT, health.FAULT, health.LOGGED]]
        if not np.isin(verdicts, [health.SOUND, *_REASONS]).all():
            raise ValueError("a sensor's health record is damaged")
        self.suspects = int(np.count_nonzero(self.records[:, health.VERDICT]))
        for buffer, stored in zip((self.live, self.labelled), state["buffers"], strict=True):
            buffer.next, readings, classes = int(stored[0]), *map(_unpacked, stored[1:])
            if len(classes):
                rows = readings.reshape(len(classes), len(readings) // len(classes))
                buffer.hold(rows, classes, rows.shape[1])
        self.live.window = None if state["window"] is None else _unpacked(state["window"])
        self.backlog.restore(state["backlog"], segments)


class Sources:
    def __init__(self, options: Options, note: Note) -> None:
        self._options, self._note = options, note
        self.by_name: OrderedDict[str, Source] = OrderedDict()
        self.readings = self.observed = self.expired = self._observed_bytes = 0
        self.detects_steps = True
        """False keeps each source's readings in one run, to replay what format 1 logged."""

    def find(self, name: str) -> Source:
        """For reading. An unknown source is an empty one."""
        return self.by_name.get(name) or Source(self._options)

    def use(self, name: str, columns: int, watched: int) -> Source:
        """Make a source, or widen it, for so many columns, and `watched` values in its watch."""
        source = self.by_name[name] = self.find(name)
        source.records = source.records_for(columns)
        self.by_name.move_to_end(name)
        values = (columns + 1) * (health.FIELDS + 4 * self._options.buffered) + watched
        while len(self.by_name) > min(SOURCES_MAX, max(SOURCE_VALUES_MAX // values, 1)):
            self._expire([*self.by_name.popitem(last=False)[1].backlog])
        return source

    def staleness(self, source: Source | None, number: int) -> int:
        """How stale the source's last label is for the answer to its reading `number`, as a level.

        0 is for the sample after a label, 1 for the next 3, 2 for the next 12, and so on.
        """
        options = self._options
        if not options.widen_stale or options.forecast:
            return 0
        if source is None or not source.labelled_until:
            return STALEST
        if options.hop:
            ended = number - (number + 1 - options.buffered) % options.hop
            samples = max(ended - source.labelled_until, 0) // options.hop
        else:
            samples = number - source.labelled_until
        return min((samples.bit_length() + 1) // 2, STALEST)

    def keep(self, source: Source, readings: list[Observed], ages: bool) -> None:
        """Add consecutive readings. The outcome is the same however they are batched."""
        options, done = self._options, 0
        age_max = options.observed_age_s if ages else math.inf
        while done < len(readings):
            part = readings[done : done + max(options.observed_max - self.observed, 1)]
            done += len(part)
            has_room = len(part) > 1 and self._observed_bytes + _size(part) <= OBSERVED_BYTES_MAX
            if has_room and source.backlog.extend(part, age_max):
                self._count(part, 1)
                continue
            for reading in part:
                self.observed += 1
                self._observed_bytes += reading.nbytes
                if expired := source.backlog.add(reading, age_max, self.detects_steps):
                    self._expire(expired)
                self._make_room()

    def release(self, span: Span, count: int) -> None:
        """Remove a span's first readings, which have got their label."""
        self._count(span.take(count), -1)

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
                self._note("suspect", f"{sensor} is {_REASONS[fault].replace('_', ' ')}{detail}")
            elif record[health.PRESENT]:
                was = _REASONS[record[health.LOGGED]].replace("_", " ")
                self._note("cleared", f"{sensor} is no longer {was}")
            else:
                self._note("cleared", f"{sensor} has been absent so long that it counts as retired")
            record[health.LOGGED] = fault

    def note_label(self, name: str, source: Source, number: int) -> None:
        """The reading of this number has a label. That ends an alarm for a sensor's range."""
        watch, source.labelled_until = source.watch, max(source.labelled_until, number + 1)
        if watch and not self._options.normal and number >= source.readings - watch.alarmed:
            source.watch = None
            self._note("cleared", f"the state of source {brief(name)} has a label now")

    def suspects(self, names: list[str]) -> list[Suspect]:
        found = (
            Suspect(source=name, feature=feature, reason=_REASONS[verdict], readings=int(streak))
            for name, source in sorted(item for item in self.active().items() if item[1].suspects)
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
            "each": np.frombuffer(msgspec.msgpack.encode(each), "B"),
            SEGMENTS: segments,
        }

    def restore(self, state: State) -> None:
        self.readings, self.expired = int(state["readings"]), int(state["expired"])
        stored = msgspec.msgpack.decode(state["each"].tobytes(), type=list[tuple[str, State]])
        for name, each in stored:
            source = self.by_name[name] = Source(self._options)
            source.seen = self.readings
            source.restore(each, state.get(SEGMENTS, []))
            self._count([*source.backlog], 1)

    def _make_room(self) -> None:
        while (
            self.observed > self._options.observed_max or self._observed_bytes > OBSERVED_BYTES_MAX
        ):
            backlogs = [each.backlog for each in self.by_name.values() if each.backlog]
            fair = self.observed // len(backlogs)
            for backlog in backlogs:
                if len(backlog) >= fair:
                    self._expire(backlog.take_oldest(len(backlog) // DROP_DIVISOR + 1))

    def _expire(self, readings: list[Observed]) -> None:
        self.expired += len(readings)
        self._count(readings, -1)

    def _count(self, readings: list[Observed], sign: int) -> None:
        self.observed += sign * len(readings)
        self._observed_bytes += sign * _size(readings)


def _stuck_value(record: Doubles) -> str:
    """A sound sensor also rests at an end of its range, as a sonar does with no echo."""
    value, low, high = record[[health.LAST, health.LOW, health.HIGH]].tolist()
    if low > high:  # A category has no range.
        return ""
    is_at_end = min(abs(value - low), abs(value - high)) <= _END_SHARE * (high - low)
    return f" at {value:g}" + (", an end of its range, so it may be saturated" if is_at_end else "")


def _size(readings: list[Observed]) -> int:
    return sum(reading.nbytes for reading in readings)


def _packed(values: Doubles) -> bytes:
    return values.astype("<f8", copy=False).tobytes()


def _unpacked(data: bytes) -> Doubles:
    return np.frombuffer(data, "<f8").astype(np.float64)
