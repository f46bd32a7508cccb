"""Sensor health: each sensor is judged against its own past. docs/signals.md has the rules."""

import math

from streamcl.learner import Doubles, Integers
from streamcl.learner.kernel.jit import entry, inlined
from streamcl.learner.kernel.scaling import ABSURD, INFINITE, LARGEST, bounded, has_infinity

# The fields of a sensor's record, which is stored in this order. TOP and BOTTOM are the extremes,
# and HIGH and LOW the usual range.
PRESENT, CHANGES, LAST, RUN, USUAL_RUN, GAP, USUAL_GAP, TOP, BOTTOM, HIGH, LOW = range(11)
VERDICT, STREAK, FIELDS = 11, 12, 13
SOUND, STUCK, ABSENT, OUT_OF_RANGE = range(4)

READINGS_MIN = 100  # Before which no value is out of range.
CHANGES_MIN = 20  # Of value, before which a sensor does not count as a moving one.
RUN_MIN = 32.0  # Equal readings, or missing ones, that are never a fault.
PATIENCE = 3.0  # A fault is a run this many times the longest that is usual.
FAR = 2.0  # Widths of the usual range by which a value must miss it.
STRETCH = 0.01  # Of its width, by which the range gives way to each value that is far out.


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
def _judge(record: Doubles, value: float, numeric: bool) -> int:
    if math.isnan(value):
        record[GAP] += 1
        missed = record[PRESENT] >= CHANGES_MIN and record[GAP] > _allowed(record[USUAL_GAP])
        return ABSENT if missed else SOUND
    value = bounded(value, LARGEST)
    if record[PRESENT] == 0:
        record[LAST], record[GAP] = value, 0
        record[TOP] = record[HIGH] = -LARGEST
        record[BOTTOM] = record[LOW] = LARGEST
    record[PRESENT] += 1
    # A run that was named makes only as much usual as was allowed, so a fault is named again
    # while a pause that keeps recurring soon is not.
    if record[GAP]:
        record[USUAL_GAP] = max(record[USUAL_GAP], min(record[GAP], _allowed(record[USUAL_GAP])))
        record[GAP] = 0
    if value != record[LAST]:
        moving = record[CHANGES] >= CHANGES_MIN
        run = min(record[RUN], _allowed(record[USUAL_RUN])) if moving else record[RUN]
        if record[CHANGES]:  # The wait for the first change says nothing of how a sensor moves.
            record[USUAL_RUN] = max(record[USUAL_RUN], run)
        record[CHANGES] += 1
        record[LAST], record[RUN] = value, 0
    record[RUN] += 1
    far = numeric and _is_far(record, value)
    if record[CHANGES] >= CHANGES_MIN and record[RUN] > _allowed(record[USUAL_RUN]):
        return STUCK
    return OUT_OF_RANGE if far else SOUND


@entry
def judge_rows(records: Doubles, first_row: Integers, xs: Doubles, blanks: bool) -> int:
    """Take consecutive readings into `records`, [columns, FIELDS]. Counts the last one's suspects.

    With `blanks`, each suspect value in `xs` becomes missing.
    """
    suspects = 0
    for i in range(len(xs)):
        if has_infinity(xs[i]):
            return INFINITE
        suspects = 0
        for column in range(len(records)):
            record = records[column]
            verdict = _judge(record, xs[i, column], first_row[column] >= 0)
            record[STREAK] = record[STREAK] + 1 if verdict else 0
            record[VERDICT] = verdict
            suspects += verdict != SOUND
            if verdict and blanks:
                xs[i, column] = math.nan
    return suspects
