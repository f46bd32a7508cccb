"""Long format, as InfluxDB, Home Assistant and historians export it: time, sensor, value."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain

from streamcl.errors import BadInput, BadSample, brief
from streamcl_adapters.tables.cells import texts_of
from streamcl_adapters.tables.formats.aligning import Reading, aligned
from streamcl_adapters.tables.formats.rows import (
    COLUMNS_MAX,
    Block,
    Columns,
    Hints,
    Rows,
    in_blocks,
)
from streamcl_adapters.tables.header import folded, matching, suggestion
from streamcl_adapters.tables.numerals import numbers_among
from streamcl_adapters.tables.times import Clock, looks_like_time

_TIMES = ("time", "time.?stamp", "date.?time", "ts", "last.changed", "last.updated", "date", "t")
_SENSORS = (
    "field",
    "entity.id",
    "(sensor|tag|metric|variable|signal|channel|parameter).?(name|id)?",
    "name",
    "key",
    "measurement",
)
_VALUES = ("value", "val", "reading", "state")
_MACHINE = re.compile(r"(device|host|machine|robot|station|asset)\.?(id|name)?")
_TAG = re.compile(rf"(table|quality|status|id)$|{_MACHINE.pattern}")  # These may be numbers.
_GAPS = ("unavailable", "unknown")  # Home Assistant's.


def pivoted(rows: Rows, hints: Hints, stack: ExitStack) -> Rows:
    """A column for each sensor, if the table is long and the options do not take it as it is."""
    first = next((block for block in rows.blocks if block and (block.lines or block.bad)), None)
    rows.blocks = chain([first] if first else [], rows.blocks)
    if (
        first is None
        or rows.unit == "message"
        or (found := _find(rows.names, first, hints)) is None
    ):
        return rows
    time, sensor, value = (rows.names[at] for at in found)
    if hints.follow:
        raise BadInput(f"{rows.name} has a row for each sensor, which --follow cannot put in order")
    others = {name: at for at, name in enumerate(rows.names) if name and at not in found}
    clock = Clock(time, texts_of(first.column(found[0])).to_pylist(), hints.day_first)
    store = stack.enter_context(closing(sqlite3.connect("")))  # It spills to a temporary file.
    store.execute("CREATE TABLE log (line, time_ns, sensor, fields)")

    def records(block: Block) -> Iterator[tuple[int, int, str, str]]:
        yield from ((line, 0, "", json.dumps(cause)) for line, cause in block.bad)
        columns = (texts_of(block.column(at)).to_pylist() for at in (*found, *others.values()))
        for line, when, name, cell, *rest in zip(block.lines, *columns, strict=True):
            fields = dict(zip(others, rest, strict=True)) | {
                time: when,
                name: "" if cell in _GAPS else cell,
            }
            try:
                if not name:
                    raise BadSample(f"{brief(sensor)} is empty")
                yield (
                    line,
                    min(round(clock.seconds(when) * 1e9), 2**63 - 1),
                    name,
                    json.dumps(fields),
                )
            except BadSample as error:
                yield line, 0, "", json.dumps(str(error))

    for block in filter(None, rows.blocks):
        store.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", records(block))
    query = "SELECT sensor, count(*) FROM log WHERE sensor != '' GROUP BY 1 ORDER BY 1 LIMIT ?"
    counts = dict(store.execute(query, [COLUMNS_MAX]))
    every = _every(counts, hints, rows.name)
    keys = [
        n
        for key in (hints.model_column, hints.source_column)
        if key
        for n in matching(key, [*others])
    ]
    ignored = {name for pattern in hints.ignore for name in matching(pattern, [*others])}
    tags = [name for name in others if name not in (*keys, *ignored)]
    stored = store.execute("SELECT * FROM log ORDER BY time_ns, line")
    columns = Columns([time, *counts, *others])
    items = aligned(_readings(stored, keys, tags, rows.name), every, hints.max_age_s, columns)
    rows.notes.append(
        f"Each name in {brief(sensor)} is a column of its {brief(value)}. "
        f"There is a row for each reading of {brief(every)}; --every overrides this."
    )
    return replace(
        rows,
        names=columns.names,
        blocks=in_blocks(items),
        spare=set(others),
        share_read=lambda: None,
    )


def _find(names: Sequence[str], first: Block, hints: Hints) -> tuple[int, int, int] | None:
    """The columns of times, of sensors' names and of values."""
    if len(names) < 3 or (hints.targets and all(matching(name, names) for name in hints.targets)):
        return None
    left = {at: folded(name) for at, name in enumerate(names) if name}

    def take(patterns: Sequence[str], otherwise: Iterable[int]) -> int | None:
        named = (at for pattern in patterns for at in left if re.fullmatch(pattern, left[at]))
        left.pop(at := next(chain(named, otherwise), -1), None)
        return None if at < 0 else at

    def seen(at: int) -> list[str]:
        return list(texts_of(first.column(at)).unique().to_pylist())

    asked = {name for name in hints.wanted if not matching(name, names)}
    sensor = take(_SENSORS, (at for at in left if not asked.isdisjoint(seen(at))))
    if sensor is None:
        return None
    times = [re.escape(folded(name)) for name in hints.time] or _TIMES
    time = take(times, (at for at in left if any(map(looks_like_time, seen(at)[:1]))))
    value = take(_VALUES, [*left] if len(left) == 1 and asked else ())
    if time is None or value is None:
        return None
    own, others = [names[sensor], names[value]], [at for at in left if not _TAG.match(left[at])]
    is_named = any(matching(name, own) for name in (*hints.wanted, *hints.known) if "*" not in name)
    has_readings = any(len(numbers_among(seen(at))) > 1 for at in others)
    is_wide = has_readings and asked.isdisjoint(seen(sensor))
    return None if is_named or is_wide or asked & {"last", "-1"} else (time, sensor, value)


def _every(counts: dict[str, int], hints: Hints, file: str) -> str:
    """The one that was asked for, or the first feature, or else the busiest but the targets."""
    for name in filter(None, [hints.every, *hints.features[:1]]):
        if not (found := matching(name, [*counts])):
            raise BadInput(f"{file} has no sensor {brief(name)}; {suggestion(name, [*counts])}")
        return found[0]
    labels = {sensor for name in hints.targets for sensor in matching(name, [*counts])}
    return max(counts, key=lambda sensor: (sensor not in labels, counts[sensor]), default="")


def _readings(
    stored: Iterable[tuple[int, int, str, str]], keys: Sequence[str], tags: Sequence[str], file: str
) -> Iterator[Reading]:
    """Stops if the readings of one sensor seem to come from several machines."""
    latest: dict[object, tuple[int, dict[str, str]]] = {}
    machines = [tag for tag in tags if _MACHINE.fullmatch(folded(tag))]
    for line, time_ns, sensor, text in stored:
        fields = json.loads(text)
        source = tuple(fields[key] for key in keys) if sensor else None
        before_ns, before = latest.get((sensor, source), (time_ns, fields))
        latest[sensor, source] = time_ns, fields
        suspects = (machines + [*tags] * (before_ns == time_ns)) if sensor else ()
        if tag := next((tag for tag in suspects if before[tag] != fields[tag]), None):
            raise BadInput(
                f"{file} has {brief(sensor)} for {brief(before[tag])} and {brief(fields[tag])} "
                f"of {brief(tag)}; name that column with --source-column, or with --ignore"
            )
        yield Reading(line, time_ns, sensor, fields, source=source)
