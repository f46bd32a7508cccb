"""Long format, as InfluxDB, Home Assistant and historians export it: time, sensor, value."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

from streamcl.errors import BadInput, brief
from streamcl.samples import as_records
from streamcl_adapters.tables.cells import each_distinct
from streamcl_adapters.tables.formats.aligning import Reading, aligned
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, Block, Rows, texts_of
from streamcl_adapters.tables.header import all_matching, folded, matching, suggestion
from streamcl_adapters.tables.numerals import numbers_among
from streamcl_adapters.tables.times import Clock, SummerTime, looks_like_time

# For each of the three columns, patterns of its name in the order of preference.
_TIMES = r"time time.?stamp date.?time ts last.changed last.updated date t"
_SENSORS = r"field entity.id (sensor|tag|metric|variable|signal|channel|parameter).?(name|id)? name"
_VALUES = "value val reading state"
_MACHINE = re.compile(r"(device|host|machine|robot|station|asset)\.?(id|name)?")
_TAG = re.compile(rf"(table|quality|status|id)$|{_MACHINE.pattern}")  # These may be numbers.
_GAPS = ("unavailable", "unknown")  # Home Assistant's.

_Stored = tuple[int, int, str, str]  # A line, its time in ns, its sensor, and its fields in JSON.


def pivot(rows: Rows) -> None:
    """A column for each sensor, if the table is long and the options do not take it as it is."""
    first = next((block for block in rows.blocks if block and (block.lines or block.bad)), None)
    rows.blocks = chain([first] if first else [], rows.blocks)
    if first is None or (found := _find(rows, first)) is None:
        return
    (time, sensor, value), options = found, rows.options
    if options.follow:
        raise BadInput(f"{rows.name} has a row for each sensor, which --follow cannot put in order")
    clock = Clock(time, _texts(first, rows.names.index(time)), options.day_first)
    store = rows.enter_context(closing(sqlite3.connect("")))  # It spills to a temporary file.
    store.execute("CREATE TABLE log (line, time_ns, sensor, fields)")
    summer_time = SummerTime(clock, rows.notes)
    for block in filter(None, rows.blocks):
        times = each_distinct(block.column(rows.names.index(time)), clock.seconds, block.faults)
        keys = [sensor, *all_matching(filter(None, options.keys[:2]), rows.names)]
        sources = zip(*(_texts(block, rows.names.index(key)) for key in keys), strict=True)
        stored = _stored(block, rows, found, summer_time.undone([*sources], times))
        store.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", stored)
    query = "SELECT sensor, count(*) FROM log WHERE sensor != '' GROUP BY 1 ORDER BY 1 LIMIT ?"
    counts = dict(store.execute(query, [COLUMNS_MAX]))
    every, others = _every(counts, rows), [name for name in rows.names if name not in ("", *found)]
    readings = _readings(store.execute("SELECT * FROM log ORDER BY time_ns, line"), others, rows)
    rows.names, rows.spare = [*dict.fromkeys([time, *counts, *others])], set(others)
    rows.blocks = rows.in_blocks(aligned(readings, every, options.max_age_s))
    rows.share_read = lambda _: None
    rows.notes.append(
        f"Each name in {brief(sensor)} is a column of its {brief(value)}. "
        f"There is a row for each reading of {brief(every)}; --every overrides this."
    )


def _find(rows: Rows, first: Block) -> tuple[str, str, str] | None:
    """The columns of times, of sensors' names and of values."""
    names, options, targets = rows.names, rows.options, rows.options.own_targets
    if len(names) < 3 or (targets and all(matching(name, names) for name in targets)):
        return None
    left = {name: at for at, name in enumerate(names) if name}
    asked = {name for name in options.wanted if not matching(name, names)}

    def take(patterns: str, otherwise: Iterable[str]) -> str:
        named = (n for form in patterns.split() for n in left if re.fullmatch(form, folded(n)))
        left.pop(name := next(chain(named, otherwise), ""), None)
        return name

    dated = (n for n, at in left.items() if any(map(looks_like_time, _texts(first, at)[:1])))
    time = take(" ".join(re.escape(folded(name)) for name in options.time) or _TIMES, dated)
    if asked & {"last", "-1"} or not time:
        return None
    holders = [name for name, at in left.items() if asked and asked & {*_texts(first, at)}]
    times = _texts(first, names.index(time))
    sharers = (name for name, at in left.items() if _shares_times(_texts(first, at), times))
    if not (sensor := take(_SENSORS, chain(holders, sharers))):
        return None
    figures = [name for name, at in left.items() if numbers_among(_texts(first, at)[:100])]
    value = take(_VALUES, figures if len(figures) == 1 else [*left] * (len(left) == 1))
    exact = [name for name in (*options.wanted, *options.known) if "*" not in name]
    others = (_texts(first, at) for name, at in left.items() if not _TAG.match(folded(name)))
    is_wide = sensor not in holders and any(len(numbers_among(cells)) > 1 for cells in others)
    is_long = value and not (is_wide or all_matching(exact, [sensor, value]))
    return (time, sensor, value) if is_long else None


def _shares_times(cells: Sequence[str], times: Sequence[str]) -> bool:
    """Whether the cells are names that recur, and each time stands once for each of several."""
    names, pairs = set(cells), len(set(zip(cells, times, strict=True)))
    is_key = pairs > 0.8 * len(cells) and pairs > 1.4 * len(set(times))
    return is_key and 1 < len(names) < len(cells) / 3 and not numbers_among(names)


def _texts(block: Block, at: int) -> list[str]:
    return list(texts_of(block.column(at)).to_pylist())


def _stored(block: Block, rows: Rows, found: Sequence[str], times: list[Any]) -> Iterator[_Stored]:
    _, sensor, value = found
    columns = {name: _texts(block, at) for at, name in enumerate(rows.names) if name}
    for row, fields in enumerate(as_records(columns, len(times))):
        name, cell = fields.pop(sensor), fields.pop(value)
        if not name:
            block.faults[row] = f"{brief(sensor)} is empty"
        if row not in block.faults:
            fields[name] = "" if cell in _GAPS else cell
            time_ns = min(round(times[row] * 1e9), 2**63 - 1)
            yield block.lines[row], time_ns, name, json.dumps(fields)
    yield from ((line, 0, "", json.dumps(cause)) for line, cause in block.every_bad())


def _every(counts: dict[str, int], rows: Rows) -> str:
    """The one that was asked for, or the first feature, or else the busiest but the targets."""
    sensors, options = [*counts], rows.options
    for name in filter(None, [options.every, *options.features[:1]]):
        if not (found := matching(name, sensors)):
            raise BadInput(f"{rows.name} has no sensor {brief(name)}; {suggestion(name, sensors)}")
        return found[0]
    labels = all_matching(options.own_targets, sensors)
    return max(sensors, key=lambda sensor: (sensor not in labels, counts[sensor]), default="")


def _readings(stored: Iterable[_Stored], others: Sequence[str], rows: Rows) -> Iterator[Reading]:
    """Stops if the readings of one sensor seem to come from several machines."""
    keys = all_matching(filter(None, rows.options.keys[:2]), others)
    tags = [name for name in others if name not in keys + all_matching(rows.options.ignore, others)]
    machines = [tag for tag in tags if _MACHINE.fullmatch(folded(tag))]
    latest: dict[object, tuple[int, dict[str, str]]] = {}
    for line, time_ns, sensor, text in stored:
        fields = json.loads(text)
        source = tuple(fields.get(key) for key in keys) if sensor else None
        before_ns, before = latest.get((sensor, source), (time_ns, fields))
        latest[sensor, source] = time_ns, fields
        suspects = (machines + tags * (before_ns == time_ns)) if sensor else ()
        if tag := next((tag for tag in suspects if before.get(tag) != fields.get(tag)), None):
            machine, other = (brief(each.get(tag)) for each in (before, fields))
            raise BadInput(
                f"{rows.name} has {brief(sensor)} for {machine} and {other} of {brief(tag)}; "
                "name that column with --source-column, or with --ignore"
            )
        yield Reading(line, time_ns, sensor, fields, source=source)
