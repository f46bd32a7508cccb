"""Long format, as InfluxDB, Home Assistant and historians export it: time, sensor, value."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain

from msgspec import json

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.cells import Column
from streamcl_adapters.tables.formats.aligning import Reading, aligned
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Block, Rows, texts_of
from streamcl_adapters.tables.header import all_matching, folded, matching, suggestion
from streamcl_adapters.tables.roles import time_columns
from streamcl_adapters.tables.survey import Survey
from streamcl_adapters.tables.timeline import Timeline

# A table that is sorted by sensor may show only one in its first rows, and then only names tell.
_SENSOR = re.compile(r"field|name|(entity|sensor|tag|metric|variable|signal|channel).?(name|id)?")
_VALUES = ("value", "val", "reading", "state")
_MACHINE = re.compile(r"(device|host|machine|robot|station|asset)\.?(id|name)?")
_GAPS = ("unavailable", "unknown")  # Home Assistant's.

_Stored = tuple[int, int, str, bytes]  # A line, its time in ns, its sensor, and its fields in JSON.


def pivoted(survey: Survey) -> Survey:
    """Give each sensor a column, if the table is long and the options do not take it as it is."""
    rows, options = survey.rows, survey.rows.options
    times = [*map(survey.one, options.time)] or time_columns(survey.columns)
    if not times or rows.unit not in ("line", "row") or not (found := _find(survey, times)):
        return survey
    if options.follow:
        raise BadInput(f"{rows.name} has a row for each sensor, which --follow cannot put in order")
    (sensor, value), keys = found, [survey.one(name).name for name in options.keys[:2] if name]
    timeline = Timeline(survey, times, [sensor, *map(survey.one, keys)], is_strict=True)
    store = rows.enter_context(closing(sqlite3.connect("")))  # It spills to a temporary file.
    store.execute("CREATE TABLE log (line, time_ns, sensor, fields)")
    for block in filter(None, chain(survey.first, rows.blocks)):
        stored = _stored(block, rows.names, sensor.name, value.name, timeline)
        store.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", stored)
    query = "SELECT sensor, count(*) FROM log WHERE sensor != '' GROUP BY 1 ORDER BY 1 LIMIT ?"
    counts = dict(store.execute(query, [COLUMNS_MAX]))
    others = [n for n in rows.names if n not in ("", times[0].name, sensor.name, value.name)]
    tags = [name for name in others if name not in keys + all_matching(options.ignore, others)]
    readings = _readings(store.execute("SELECT * FROM log ORDER BY time_ns, line"), keys, tags)
    rows.names, rows.spare = [*dict.fromkeys([times[0].name, *counts, *others])], set(others)
    every = _every(counts, rows)
    rows.blocks = rows.in_blocks(aligned(readings, every, options.max_age_s))
    rows.share_read = lambda _: None
    rows.notes.append(
        f"Each name in {brief(sensor.name)} is a column of its {brief(value.name)}. "
        f"There is a row for each reading of {brief(every)}; --every overrides this."
    )
    return Survey(rows)


def _find(survey: Survey, times: Sequence[Column]) -> tuple[Column, Column] | None:
    """The sensors' names, and their values. The names are asked for, or share their times."""
    options, names = survey.rows.options, survey.rows.names
    asked = {name for name in options.wanted if not matching(name, names)}
    if asked & {"last", "-1"} or all_matching(options.own_targets, names):
        return None
    taken = all_matching([*options.time, *filter(None, options.keys)], names)
    free = [column for column in survey.columns if column.seen and column.name not in ("", *taken)]
    holders = [column for column in free if asked & column.seen.keys()]
    sure = holders or [column for column in free if _shares_times(column, times)]
    titled = [column for column in free if _SENSOR.fullmatch(folded(column.name))]
    if not (sensor := next(iter([*holders, *titled, *sure]), None)):
        return None
    named = [column for name in _VALUES for column in free if folded(column.name) == name]
    rest = [column for column in free if column is not sensor and column.role != "times"]
    numbers = [c for c in rest if c.form == "number" and len(c.seen) > 1 and not c.role]
    only = [each[0] for each in (rest, numbers * (sensor in sure)) if len(each) == 1]
    if not (value := next(iter(named + only), None)) or value is sensor:
        return None
    # Other whole numbers beside a number are tags, such as a quality code.
    others = (column.first_numbers for column in numbers if column is not value)
    is_wide = any(value.form != "number" or (each % 1).any() for each in others)
    exact = [name for name in (*options.wanted, *options.known) if "*" not in name]
    is_long = holders or not (is_wide or all_matching(exact, [sensor.name, value.name]))
    return (sensor, value) if is_long else None


def _shares_times(column: Column, times: Sequence[Column]) -> bool:
    """Whether it holds names that recur, and most times stand once for each of them."""
    if (column.first_numbers % 1).any() or not 1 < len(column.seen) < len(column.first) / 3:
        return False
    moments = [*zip(*(time.first.to_pylist() for time in times), strict=True)]
    pairs = len({*zip(moments, column.first.to_pylist(), strict=True)})
    return pairs > 0.8 * len(moments) and pairs > 0.7 * len(column.seen) * len({*moments})


def _stored(
    block: Block, names: Sequence[str], sensor: str, value: str, timeline: Timeline
) -> Iterator[_Stored]:
    times = timeline.elapsed(block, timeline.read(block))
    columns = (texts_of(block.column(at)).to_pylist() for at in range(len(names)))
    for row, cells in enumerate(zip(*columns, strict=True)):
        fields = {name: cell for name, cell in zip(names, cells, strict=True) if name}
        if not (name := fields.pop(sensor)):
            block.faults[row] = f"{brief(sensor)} is empty"
        if row not in block.faults:
            fields[name] = "" if (cell := fields.pop(value)) in _GAPS else cell
            time_ns = min(round(times[row] * 1e9), 2**63 - 1)
            yield block.lines[row], time_ns, name, json.encode(fields)
    yield from ((line, 0, "", json.encode(cause)) for line, cause in block.every_bad())


def _every(counts: dict[str, int], rows: Rows) -> str:
    """Choose the sensor that makes the rows: --every, the first --feature, or the busiest."""
    sensors, options = [*counts], rows.options
    for name in filter(None, [options.every, *options.features[:1]]):
        if not (found := matching(name, sensors)):
            raise BadInput(f"{rows.name} has no sensor {brief(name)}; {suggestion(name, sensors)}")
        return found[0]
    labels = all_matching(options.own_targets, sensors)
    return max(sensors, key=lambda sensor: (sensor not in labels, counts[sensor]), default="")


def _readings(stored: Iterable[_Stored], keys: list[str], tags: list[str]) -> Iterator[Reading]:
    """Give the stored readings, and stop if one sensor's seem to come from several machines."""
    machines = [tag for tag in tags if _MACHINE.fullmatch(folded(tag))]
    latest: dict[object, tuple[int, dict[str, str]]] = {}
    for line, time_ns, sensor, text in stored:
        fields = json.decode(text)
        source = tuple(fields.get(key) for key in keys) if sensor else None
        before_ns, before = latest.get((sensor, source), (time_ns, fields))
        latest[sensor, source] = time_ns, fields
        for tag in (machines + tags * (before_ns == time_ns)) if sensor else ():
            if before.get(tag) != fields.get(tag):
                raise BadInput(
                    f"there is {brief(sensor)} for {brief(before[tag])} and {brief(fields[tag])} "
                    f"of {brief(tag)}; name that column with --source-column, or with --ignore"
                )
        yield Reading(line, time_ns, sensor, fields, source=source)
