"""Chooses a bag's topics and fields, and reads them as rows."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from streamcl.errors import BadInput, brief
from streamcl_adapters.bags.fields import fields_of, is_bookkeeping, range_limits
from streamcl_adapters.bags.recording import Bag
from streamcl_adapters.tables.formats.aligning import Reading, aligned
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Columns, Hints, Rows, in_blocks
from streamcl_adapters.tables.header import folded, listed, matching, suggestion

TIME = "time"
_SHARED_TOPIC_MESSAGES = 200  # Of JointState, among which each publisher is looked for.
_NOT_SENSORS = re.compile(r"(.*/)?(rosout(_agg)?|tf(_static)?|clock|parameter_events|diagnostics)")
_NOT_SENSOR_TYPES = re.compile(
    r"(dynamic_reconfigure|rcl_interfaces|lifecycle_msgs|tf2?_msgs|rosgraph_msgs)/.*"
    r"|.*/((Compressed)?Image|CameraInfo|PointCloud2|OccupancyGrid|Path)"
)

FirstFields = dict[str, dict[str, Any] | str]
"""Each topic's fields, or why it cannot be read."""


def rows_of(bag: Bag, hints: Hints) -> Rows:
    first = first_fields(bag, _candidates(bag, hints))
    fields = {p: v for found in first.values() if isinstance(found, dict) for p, v in found.items()}

    def topics_of(names: Sequence[str]) -> list[str]:
        return [topic for name in names for topic in _topics_of(name, first, [*fields], bag)]

    named = topics_of([name for name in hints.wanted if folded(name) != TIME])
    labels = topics_of([name for name in hints.targets if name in hints.wanted])
    sensors = topics_of(hints.features) or [
        topic for topic in first if isinstance(first[topic], dict) and _is_sensor(topic, bag)
    ]
    notes = [f"Left out a topic, since {why}." for why in first.values() if isinstance(why, str)]
    if not sensors:
        advice = " ".join(notes) or "`streamcl topics` lists what it has"
        raise BadInput(f"{bag.name} has no topic of readings; {advice}")
    if hints.every is not None:
        every = topics_of([hints.every])[0]
    elif hints.features:
        every = sensors[0]
    else:
        every = max(sensors, key=lambda topic: (topic not in labels, bag.topics[topic].messages))
    topics = list(dict.fromkeys([every, *sensors, *named]))
    if not hints.features and (unused := [topic for topic in bag.topics if topic not in first]):
        notes.append(f"Left out as no readings: {listed(unused)}. --feature overrides this.")
    notes.append(f"There is a row for each message of {brief(every)}; --every overrides this.")
    wanted = [name for name in hints.wanted if is_bookkeeping(f".{folded(name)}")]
    asked = {path for name in wanted for path in matching(name, [*fields])}
    is_kept = lru_cache(COLUMNS_MAX)(lambda path: path in asked or not is_bookkeeping(path))
    columns = Columns([TIME, *(p for t in topics for p in _sound(first, t) if is_kept(p))])
    count = 0

    def readings() -> Iterator[Reading]:
        nonlocal count
        for message in bag.messages(topics):
            topic, time_ns, _ = message
            count += topic == every
            if isinstance(found := fields_of(message), dict):
                found = {path: value for path, value in found.items() if is_kept(path)}
                found[TIME] = f"{time_ns // 10**9}.{time_ns % 10**9:09}"
            publisher = frozenset(found) if _is_shared(topic, bag) else None
            yield Reading(count, time_ns, topic, found, publisher)

    return Rows(
        name=bag.name,
        names=columns.names,
        blocks=in_blocks(aligned(readings(), every, hints.max_age_s, columns)),
        share_read=lambda: count / bag.topics[every].messages,
        notes=bag.notes + notes,
        unit="message",
        absent="",
        limits=dict(range_limits(fields)),
        spare={path for topic in labels if topic != every for path in _sound(first, topic)},
    )


def first_fields(bag: Bag, topics: Sequence[str]) -> FirstFields:
    found: FirstFields = {}
    for topic in topics:
        count = _SHARED_TOPIC_MESSAGES if _is_shared(topic, bag) else 1
        for fields in map(fields_of, islice(bag.messages([topic]), count)):
            known = found.setdefault(topic, fields)
            if isinstance(known, dict) and isinstance(fields, dict):
                known |= fields
    return found


def _is_shared(topic: str, bag: Bag) -> bool:
    """Whether several publishers may each send their own part of it."""
    return bag.topics[topic].type.endswith("/JointState")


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
    return not (
        _NOT_SENSORS.fullmatch(topic) or _NOT_SENSOR_TYPES.fullmatch(bag.topics[topic].type)
    )


def _sound(first: FirstFields, topic: str) -> dict[str, Any]:
    fields = first[topic]
    if isinstance(fields, str):
        raise BadInput(fields)
    return fields


def _topics_of(name: str, first: FirstFields, paths: Sequence[str], bag: Bag) -> list[str]:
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
