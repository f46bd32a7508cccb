"""Joins the readings of sensors that report separately into rows, without looking ahead."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Fields, Record


class Reading(NamedTuple):
    line: int
    time_ns: int
    topic: str
    fields: Fields
    publisher: Hashable = None  # Tells apart those who share a topic, as an arm and a gripper do.
    source: Hashable = None  # Readings join only those of the same machine.


def aligned(readings: Iterable[Reading], every: str, max_age_s: float | None) -> Iterator[Record]:
    """A row for each reading of one topic, with the latest that the others had said by then."""
    max_age_ns = math.inf if max_age_s is None else max_age_s * 1e9
    sources = defaultdict[Hashable, dict[Hashable, Reading]](dict)
    # What was recorded at the same instant counts as known, in whichever order it is stored.
    for now_ns, together in groupby(readings, lambda each: each.time_ns):
        for reading in sorted(together, key=lambda each: each.topic == every):
            latest, key = sources[reading.source], (reading.topic, reading.publisher)
            latest.pop(key if len(latest) < COLUMNS_MAX else next(iter(latest)), None)
            latest[key] = reading
            if isinstance(reading.fields, str):
                yield reading.line, reading.fields
            elif reading.topic == every:
                record: dict[str, Any] = {}
                for _, time_ns, _, fields, _, _ in latest.values():
                    if 0 <= now_ns - time_ns <= max_age_ns and not isinstance(fields, str):
                        record |= fields
                yield reading.line, record
