"""The health check judges each sensor against its own past. docs/signals.md has the rules."""

import math

from streamcl.numerics.arrays import Bytes, Doubles, Integers
from streamcl.numerics.bounds import ABSURD, INFINITE, LARGEST, bounded, has_infinity
from streamcl.numerics.jit import entry, inlined, inner

# The fields of a sensor's record, which is stored in this order. TOP and BOTTOM are the extremes,
# and HIGH and LOW the usual range. FAULT is a verdict that has lasted, and LOGGED is the last that
# an event told of. COMMON is the value that the sensor has most often, by a majority vote.
PRESENT, CHANGES, LAST, RUN, USUAL_RUN, GAP, USUAL_GAP, TOP, BOTTOM, HIGH, LOW = range(11)
VERDICT, STREAK, FAULT, LOGGED, COMMON, VOTES, STUCK_AT, STUCK_TIMES, ABSENT_TIMES = range(11, 20)
FIELDS = 20
SOUND, STUCK, ABSENT, OUT_OF_RANGE = range(4)

READINGS_MIN = 100  # Before which no value is out of range.
CHANGES_MIN = 20  # Of value, before which a sensor does not count as a moving one.
RUN_MIN = 32.0  # Equal readings, or missing ones, that are never a fault.
PATIENCE = 3.0  # A fault is a run this many times the longest that is usual.
FAR = 2.0  # Widths of the usual range by which a value must miss it.
STRETCH = 0.01  # Of its width, by which the range gives way to each value that is far out.
RESTING = 10.0  # Times as long may a sensor keep the value that it has in most readings.
RECURRENCES = 4  # Of a named run or gap, before it counts as usual. At one value, two are enough.
EXPIRY_MIN, EXPIRY_MAX = 1000, 100_000  # Readings. Between these, as many as there have been.


def is_outgrown(record: Doubles) -> bool:
    """Whether a sensor that was logged as out of range is still far from its early extremes."""
    top, bottom, last = record[[TOP, BOTTOM, LAST]].tolist()
    is_far = max(last - top, bottom - last) > FAR * (top - bottom)
    return bool(is_far and record[LOGGED] == OUT_OF_RANGE)


@inlined
def _allowed(usual: float) -> float:
    return max(RUN_MIN, PATIENCE * usual)


@inlined
def _is_far(record: Doubles, value: float) -> bool:
    """Also updates the range. While young it leaves out each extreme, which may be a spike."""
    if record[PRESENT] <= READINGS_MIN or record[CHANGES] <= CHANGES_MIN:
        record[HIGH] = max(record[HIGH], min(record[TOP], value))
        record[LOW] = min(record[LOW], max(record[BOTTOM], value))
        record[TOP], record[BOTTOM] = max(record[TOP], value), min(record[BOTTOM], value)
        return False
    width, beyond = record[HIGH] - record[LOW], max(value - record[HIGH], record[LOW] - value)
    far: bool = beyond > FAR * width
    if far and (record[RUN] > 1 or beyond > ABSURD * width):
        return True
    reach = STRETCH * width if far else math.inf
    record[HIGH] = max(record[HIGH], min(value, record[HIGH] + reach))
    record[LOW] = min(record[LOW], max(value, record[LOW] - reach))
    return far


@inlined
def _allowed_run(record: Doubles) -> float:
    is_resting = record[LAST] == record[COMMON] and record[VOTES] > RUN_MIN / 2
    return _allowed(record[USUAL_RUN]) * (RESTING if is_resting else 1.0)


@inlined
def _end_run(record: Doubles) -> None:
    """A run that was named teaches nothing, so the next is named too, unless they keep coming."""
    run, value = record[RUN], record[LAST]
    if record[CHANGES] >= CHANGES_MIN and run > _allowed_run(record):
        repeats = record[STUCK_TIMES] > 0 and value == record[STUCK_AT]
        record[STUCK_TIMES] += RECURRENCES if repeats else 1
        record[STUCK_AT] = value
        if record[STUCK_TIMES] < RECURRENCES:
            return
        record[STUCK_TIMES] = 0
    record[USUAL_RUN] = max(record[USUAL_RUN], run)
    record[VOTES] += run if value == record[COMMON] else -run
    if record[VOTES] < 0:
        record[COMMON], record[VOTES] = value, -record[VOTES]


@inlined
def _end_gap(record: Doubles) -> None:
    gap, record[GAP] = record[GAP], 0
    if gap > _allowed(record[USUAL_GAP]):
        record[ABSENT_TIMES] += 1
        if record[ABSENT_TIMES] < RECURRENCES:
            return
        record[ABSENT_TIMES] = 0
    record[USUAL_GAP] = max(record[USUAL_GAP], gap)


@inlined
def _judge_gap(record: Doubles) -> int:
    """A sensor that has been absent for as long as it was present is taken to be retired."""
    record[GAP] += 1
    overdue = record[GAP] - _allowed(record[USUAL_GAP])
    if record[PRESENT] and overdue > min(max(record[PRESENT], EXPIRY_MIN), EXPIRY_MAX):
        logged = record[LOGGED]
        for field in range(FIELDS):
            record[field] = 0
        record[LOGGED] = logged
    return ABSENT if record[PRESENT] >= CHANGES_MIN and overdue > 0 else SOUND


@inlined
def _judge(record: Doubles, value: float, numeric: bool) -> int:
    if math.isnan(value):
        return _judge_gap(record)
    value = bounded(value, LARGEST)
    if record[PRESENT] == 0:
        record[LAST], record[GAP] = value, 0
        record[TOP] = record[HIGH] = -LARGEST
        record[BOTTOM] = record[LOW] = LARGEST
    record[PRESENT] += 1
    if record[GAP]:
        _end_gap(record)
    if value != record[LAST]:
        if record[CHANGES]:  # The wait for the first change says nothing of how a sensor moves.
            _end_run(record)
        record[CHANGES] += 1
        record[LAST], record[RUN] = value, 0
    record[RUN] += 1
    far = numeric and _is_far(record, value)
    if record[CHANGES] >= CHANGES_MIN and record[RUN] > _allowed_run(record):
        return STUCK
    return OUT_OF_RANGE if far else SOUND


@inner
def _judge_row(
    records: Doubles, first_row: Integers, x: Doubles, verdicts: Bytes
) -> tuple[int, bool]:
    """Returns the count of suspects, and whether a fault differs from the last that was logged."""
    suspects, is_news = 0, False
    for column in range(len(records)):
        record = records[column]
        verdict = _judge(record, x[column], first_row[column] >= 0)
        record[STREAK] = record[STREAK] + 1 if verdict else 0
        record[VERDICT] = verdicts[column] = verdict
        if verdict != OUT_OF_RANGE or record[STREAK] >= RUN_MIN:
            record[FAULT] = verdict
        is_news |= record[FAULT] != record[LOGGED]
        suspects += verdict != SOUND
    return suspects, is_news


@entry
def judge_rows(
    records: Doubles, first_row: Integers, xs: Doubles, verdicts: Bytes
) -> tuple[int, int]:
    """Take consecutive readings into `records`, [columns, FIELDS], until a fault begins or ends.

    Returns their count of suspect values, and how many it took if it stopped for a fault.
    """
    suspects = 0
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE, 0
        found, is_news = _judge_row(records, first_row, xs[i], verdicts[i])
        suspects += found
        if is_news:
            return suspects, i + 1
    return suspects, 0


@entry
def preview_rows(
    start: Doubles, records: Doubles, first_row: Integers, xs: Doubles, verdicts: Bytes
) -> int:
    """Judge all the readings, each from `start` if that has records, and count the suspects."""
    suspects = 0
    for i in range(len(xs)):
        for column in range(len(start)):
            for field in range(FIELDS):
                records[column, field] = start[column, field]
        suspects += _judge_row(records, first_row, xs[i], verdicts[i])[0]
    return suspects
