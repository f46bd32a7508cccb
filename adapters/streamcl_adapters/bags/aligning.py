"""Joins a bag's topics into rows, without looking ahead."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from streamcl.errors import BadInput, BadSample, brief
from streamcl_adapters.bags.fields import fields_of, is_bookkeeping
from streamcl_adapters.bags.recording import Bag
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, BadRow, Columns, Hints, Item, Rows
from streamcl_adapters.tables.header import folded, matching, suggestion

TIME = "time"
_NOT_SENSORS = (
    "rosout",
    "rosout_agg",
    "tf",
    "tf_static",
    "clock",
    "parameter_events",
    "diagnostics",
)
_NOT_SENSOR_TYPES = (
    "Image",
    "CompressedImage",
    "CameraInfo",
    "PointCloud2",
    "OccupancyGrid",
    "Path",
)


def aligned(bag: Bag, hints: Hints) -> Rows:
    """A row for each message of one topic, with the latest that the others had said by then."""
    first = first_fields(bag, _candidates(bag, hints))
    paths = [path for fields in first.values() if isinstance(fields, dict) for path in fields]

    def topics_of(names: Sequence[str]) -> list[str]:
        return [topic for name in names for topic in _topics_of(name, first, paths, bag)]

    named = topics_of([name for name in hints.wanted if folded(name) != TIME])
    labels = topics_of([name for name in hints.targets if name in hints.wanted])
    sensors = topics_of(hints.features) or [
        topic for topic in first if isinstance(first[topic], dict) and _is_sensor(topic, bag)
    ]
    if not sensors:
        raise BadInput(f"{bag.name} has no topic of readings; `streamcl topics` lists what it has")
    if hints.every is not None:
        every = topics_of([hints.every])[0]
    elif hints.features:
        every = sensors[0]
    else:
        every = max(sensors, key=lambda topic: (topic not in labels, bag.topics[topic].messages))
    topics = list(dict.fromkeys([every, *sensors, *named]))
    asked = {
        path
        for name in hints.wanted
        if is_bookkeeping(f".{folded(name)}")
        for path in matching(name, paths)
    }
    columns = Columns()
    known = [
        path
        for topic in topics
        for path in _sound(first, topic)
        if path in asked or not is_bookkeeping(path)
    ]
    columns.row(0, dict.fromkeys([TIME, *known], ""))
    joiner = _Joiner(bag, columns, asked, hints.max_age_s)
    notes = [
        f"Left out a topic, since {cause}." for cause in first.values() if isinstance(cause, str)
    ]
    notes.append(f"There is a row for each message of {brief(every)}; --every overrides this.")
    return Rows(
        name=bag.name,
        names=columns.names,
        items=joiner.rows(topics, every),
        share_read=lambda: joiner.count / bag.topics[every].messages,
        notes=bag.notes + notes,
        unit="message",
        absent="",
        spare={
            path
            for path in known
            if any(path.startswith(f"{t}.") for t in topics if t in labels and t != every)
        },
    )


def first_fields(bag: Bag, topics: Sequence[str]) -> dict[str, dict[str, str] | str]:
    """Each topic's first message, or why it cannot be read."""
    found: dict[str, dict[str, str] | str] = {}
    for topic in topics:
        for message in bag.messages([topic]):
            try:
                found[topic] = fields_of(message)
            except BadSample as error:
                found[topic] = str(error)
            break
    return found


class _Joiner:
    def __init__(
        self, bag: Bag, columns: Columns, asked: set[str], max_age_s: float | None
    ) -> None:
        self.count = 0
        self._bag = bag
        self._columns = columns
        self._asked = asked
        self._max_age_ns = math.inf if max_age_s is None else max_age_s * 1e9
        self._latest: dict[str, tuple[int, dict[str, str]]] = {}
        self._is_kept: dict[str, bool] = {}

    def rows(self, topics: Sequence[str], every: str) -> Iterator[Item]:
        # What was recorded at the same instant counts as known, in whichever order it is stored.
        for time_ns, together in groupby(self._bag.messages(topics), lambda each: each.time_ns):
            for message in sorted(together, key=lambda each: each.topic == every):
                self.count += message.topic == every
                try:
                    fields = fields_of(message)
                except BadSample as error:
                    self._latest.pop(message.topic, None)
                    yield BadRow(self.count, str(error))
                    continue
                self._latest[message.topic] = (
                    time_ns,
                    {p: v for p, v in fields.items() if self._keeps(p)},
                )
                if message.topic == every:
                    yield self._columns.row(self.count, self._record(time_ns))

    def _record(self, now_ns: int) -> dict[str, str]:
        record = {TIME: f"{now_ns // 10**9}.{now_ns % 10**9:09}"}
        for time_ns, fields in self._latest.values():
            if 0 <= now_ns - time_ns <= self._max_age_ns:
                record |= fields
        return record

    def _keeps(self, path: str) -> bool:
        if path not in self._is_kept:
            if len(self._is_kept) > COLUMNS_MAX:
                self._is_kept.clear()
            self._is_kept[path] = path in self._asked or not is_bookkeeping(path)
        return self._is_kept[path]


def _candidates(bag: Bag, hints: Hints) -> list[str]:
    """The topics that could be wanted, so that no others are decoded."""
    names = [*hints.wanted, hints.every or ""]
    is_open = not hints.features or any("*" in name for name in names)
    return [
        topic
        for topic in bag.topics
        if (is_open and _is_sensor(topic, bag)) or any(_is_under(name, topic) for name in names)
    ]


def _is_under(name: str, topic: str) -> bool:
    return f"{folded(name)}.".startswith(f"{folded(topic)}.")


def _is_sensor(topic: str, bag: Bag) -> bool:
    short_type = bag.topics[topic].type.rpartition("/")[2]
    return topic.strip("/") not in _NOT_SENSORS and short_type not in _NOT_SENSOR_TYPES


def _sound(first: dict[str, dict[str, str] | str], topic: str) -> dict[str, str]:
    fields = first[topic]
    if isinstance(fields, str):
        raise BadInput(fields)
    return fields


def _topics_of(
    name: str, first: dict[str, dict[str, str] | str], paths: Sequence[str], bag: Bag
) -> list[str]:
    found = set(matching(name, paths))
    topics = [topic for topic, fields in first.items() if not found.isdisjoint(fields)]
    if topics:
        return topics
    for topic in first:
        if _is_under(name, topic):
            advice = suggestion(name, [*_sound(first, topic)])
            raise BadInput(f"{bag.name} has no field {brief(name)}; {advice}")
    advice = suggestion(name, [topic for topic, about in bag.topics.items() if about.messages])
    raise BadInput(f"{bag.name} has no topic with messages for {brief(name)}; {advice}")
