"""Chooses a bag's topics and fields, and reads them as rows."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from streamcl.errors import BadInput, brief
from streamcl_adapters.bags.fields import fields_of, is_bookkeeping, range_limits
from streamcl_adapters.bags.recording import Bag
from streamcl_adapters.tables.formats.aligning import Reading, aligned
from streamcl_adapters.tables.formats.rows import Rows
from streamcl_adapters.tables.header import all_matching, folded, listed, matching, suggestion

TIME = "time"
_SHARED_TOPIC_MESSAGES = 200  # Of JointState, among which each publisher is looked for.
_NOT_SENSORS = re.compile(r"(.*/)?(rosout(_agg)?|tf(_static)?|clock|parameter_events|diagnostics)")
_NOT_SENSOR_TYPES = re.compile(
    r"(dynamic_reconfigure|rcl_interfaces|lifecycle_msgs|tf2?_msgs|rosgraph_msgs)/.*"
    r"|.*/((Compressed)?Image|CameraInfo|PointCloud2|OccupancyGrid|Path)"
)


class Catalog:
    """The fields of these topics, as their first messages show them, or else their faults."""

    def __init__(self, bag: Bag, topics: Iterable[str]) -> None:
        self._bag, self.fields, self.faults = bag, dict[str, dict[str, Any]](), dict[str, str]()
        for topic in topics:
            count = _SHARED_TOPIC_MESSAGES if _is_shared(topic, bag) else 1
            for found in map(fields_of, islice(bag.messages([topic]), count)):
                if isinstance(found, dict):
                    self.fields.setdefault(topic, {}).update(found)
                elif topic not in self.fields:
                    self.faults[topic] = found
        self.paths = {path: value for own in self.fields.values() for path, value in own.items()}

    def topics_of(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if not (found := set(matching(name, [*self.paths]))):
                raise BadInput(self._why_not(name))
            yield from (topic for topic, own in self.fields.items() if not found.isdisjoint(own))

    def _why_not(self, name: str) -> str:
        for topic in (topic for topic in (*self.faults, *self.fields) if _is_under(name, topic)):
            advice = suggestion(name, [*self.fields.get(topic, ())])
            return self.faults.get(topic, f"{self._bag.name} has no field {brief(name)}; {advice}")
        advice = suggestion(name, [topic for topic, of in self._bag.topics.items() if of.messages])
        return f"{self._bag.name} has no topic with messages for {brief(name)}; {advice}"


def read(bag: Bag, rows: Rows) -> None:
    options, names = rows.options, [*rows.options.wanted, rows.options.every or ""]
    is_open = not options.features or any("*" in name for name in names)
    usual = [topic for topic in bag.topics if is_open and _is_sensor(topic, bag)]
    asked = [topic for topic in bag.topics if any(_is_under(name, topic) for name in names)]
    catalog = Catalog(bag, sorted({*usual, *asked}))  # No other topic is decoded.
    named = [*catalog.topics_of(name for name in options.wanted if folded(name) != TIME)]
    labels = [*catalog.topics_of(options.own_targets)]
    sensors = [*catalog.topics_of(options.features)] or [t for t in usual if t in catalog.fields]
    faults = [f"Left out a topic, since {why}." for why in catalog.faults.values()]
    if not sensors:
        advice = " ".join(faults) or "`streamcl topics` lists what it has"
        raise BadInput(f"{bag.name} has no topic of readings; {advice}")
    busiest = max(sensors, key=lambda topic: (topic not in labels, bag.topics[topic].messages))
    every = next(catalog.topics_of(filter(None, [options.every, *options.features])), busiest)
    topics = list(dict.fromkeys([every, *sensors, *named]))
    rows.notes += bag.notes + faults
    if not options.features and (unused := sorted({*bag.topics} - {*usual, *asked})):
        rows.notes.append(f"Left out as no readings: {listed(unused)}. --feature overrides this.")
    rows.notes.append(f"There is a row for each message of {brief(every)}; --every overrides this.")
    wanted = [name for name in options.wanted if is_bookkeeping(f".{folded(name)}")]
    kept = frozenset(all_matching(wanted, [*catalog.paths]))

    def readings() -> Iterator[Reading]:
        count = 0
        for message in bag.messages(topics):
            count += message.topic == every
            if isinstance(found := fields_of(message, kept), dict):
                found[TIME] = "{}.{:09}".format(*divmod(message.time_ns, 10**9))
            publisher = frozenset(found) if _is_shared(message.topic, bag) else None
            yield Reading(count, message.time_ns, message.topic, found, publisher)

    paths = (path for topic in topics for path in catalog.fields[topic])
    rows.names = [TIME, *(path for path in paths if path in kept or not is_bookkeeping(path))]
    rows.blocks = rows.in_blocks(aligned(readings(), every, options.max_age_s))
    rows.share_read = lambda count: count / bag.topics[every].messages
    rows.unit, rows.absent, rows.limits = "message", "", dict(range_limits(catalog.paths))
    rows.spare = {path for topic in labels if topic != every for path in catalog.fields[topic]}


def _is_shared(topic: str, bag: Bag) -> bool:
    """Whether several publishers may each send their own part of it."""
    return bag.topics[topic].type.endswith("/JointState")


def _is_under(name: str, topic: str) -> bool:
    return f"{folded(name)}.".startswith(f"{folded(topic)}.")


def _is_sensor(topic: str, bag: Bag) -> bool:
    kind = bag.topics[topic].type
    return not (_NOT_SENSORS.fullmatch(topic) or _NOT_SENSOR_TYPES.fullmatch(kind))
