"""Recognises times, and reads them as seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from statistics import median

from dateutil import parser

from streamcl.errors import BadInput, BadSample, brief
from streamcl_adapters.tables.header import folded
from streamcl_adapters.tables.numerals import plain_number

DAY_S = 86_400
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME_LIKE = re.compile(
    r"[\[(] *(?:\d{10}|\d+\.\d{6})|\[?([a-z]{3,9},? |\d+ days? )?"
    r"(\d{4}([-/.])\d\d?\3\d\d?(?!\d)|\d\d?([-/.])\d\d?\4\d\d(\d\d)?(?!\d)|\d+:\d\d(?!\d)"
    rf"|\d{{8}}[-T:_ ]\d{{4}}|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH}\.? +\d\d?,? \d\d)",
    re.IGNORECASE,
)
_CLOCK = re.compile(  # After a date, points may stand for colons. With none, hours may pass 23.
    r"(?:^(?P<elapsed>\d{1,6}):(?!\S+ \d+:)|(?<=\d)(?:T|[\s_,]+)(?P<hours>\d\d?)[:.])"
    r"(?P<minutes>[0-5]\d)(?:[:.](?P<seconds>[0-6]\d(?:[.,]\d+)?))?(?![\d.])"
    r"(?P<half> ?[AaPp]\.?[Mm])?"
)
_STAMP = re.compile(r"(\d{10}) (\d{1,9})")  # ROS's seconds and nanoseconds.
_CALENDAR = re.compile(r"\d{4}( \d\d?){2,5}(\.\d+)?")  # A year, a month and so on, from columns.
_COMPACT = re.compile(
    r"(19\d\d|20\d\d)(0[1-9]|1[0-2])([0-3]\d)([01]\d|2[0-3])?([0-5]\d)?([0-5]\d)?"
)
_EPOCH = datetime(1970, 1, 1)
_SERIAL_EPOCH = 25_569  # That day, as a spreadsheet counts days.
_TICKS = {"ms|msec|milli.*": 1e3, "us|μs|usec|micro.*": 1e6, "ns|nano.*": 1e9, "s|sec.*": 1.0}
_TICKS |= {"min|minutes": 1 / 60, "h|hours": 1 / 3600}  # In a second, by the unit's name.


def looks_like_time(cell: str) -> bool:
    """Tell whether a cell begins as a date or a time of day does.

    >>> [looks_like_time(cell) for cell in ("10/03/2004", "18.00.00", "3 Jan 2024", "1.234.567")]
    [True, True, True, False]
    """
    return _TIME_LIKE.match(cell) is not None


def is_time(cell: str) -> bool:
    """Whether a clock could read it."""
    return _number(cell) is not None or any(_moment(cell, order) for order in (True, False))


def epoch_ticks(number: float) -> float | None:
    """How many make a second, if this is a recent date as Unix counts it."""
    return next((ticks for ticks in (1.0, 1e3, 1e6, 1e9) if 1e9 <= number / ticks < 3e9), None)


class Clock:
    """Reads one column's times as seconds. A date and time with no zone is in `zone`.

    `like` is the clock of the samples, whose habits a file of spans shares unless it shows its own.
    """

    def __init__(
        self,
        name: str,
        first: Sequence[str],
        day_first: bool | None,
        like: "Clock | None" = None,
        zone: tzinfo = UTC,
    ) -> None:
        self.name, self._zone, words = name, zone, folded(name).split(".")
        self._is_compact = len(first) > 1 and all(map(_COMPACT.fullmatch, filter(None, first)))
        first = list(map(self._spaced, first))
        numbers = [number for text in first if (number := _number(text)) is not None]
        named = (_TICKS[unit] for word in words for unit in _TICKS if re.fullmatch(unit, word))
        by_size = epoch_ticks(median(numbers)) if numbers else None
        usual = like.ticks if like and not like.has_dates else 1
        self.ticks: float = by_size or next(named, usual)
        # A spreadsheet's days of this century are told by their fractions, which are whole seconds.
        fit = all(36_526 <= n < 73_051 and (n * DAY_S + 0.01) % 1 < 0.02 for n in numbers)
        self._is_serial = fit and any(round(number, 6) != number for number in numbers)
        written = [text for text in first if text and _number(text) is None]
        dated = [text for text in written if not _CLOCK.match(text)]
        self.has_dates: bool = bool(dated or by_size or self._is_serial)
        self.is_count = bool(numbers) and not (written or self._is_serial or self._is_compact)
        self.is_time_of_day = bool(written) and not dated
        if day_first is None:
            day_first = self._order(dated, like.day_first if like else None)
        self.day_first: bool | None = day_first
        moment = next(filter(None, (_moment(text, day_first) for text in written)), _EPOCH)
        self.offset_s = (moment.utcoffset() or timedelta()).total_seconds()
        self.is_local = bool(written) and moment.tzinfo is None

    def seconds(self, text: str) -> float:
        """Read one time, or raise BadSample.

        >>> Clock("t", [], day_first=True).seconds("02/01/1970 1:00:00.5 pm +01:00") - DAY_S
        43200.5
        """
        if (number := _number(text := self._spaced(text))) is not None:
            days = number - _SERIAL_EPOCH
            return round(days * DAY_S, 3) if self._is_serial else number / self.ticks
        if (moment := _moment(text, self.day_first)) is None:
            raise BadSample(f"{brief(self.name)} is {brief(text)}, which is not a time")
        zone = moment.tzinfo or (UTC if moment.year == _EPOCH.year else self._zone)
        return moment.replace(tzinfo=zone).timestamp()

    def _spaced(self, text: str) -> str:
        """202403130900 as 2024 03 13 09 00, in a column of such numbers."""
        parts = self._is_compact and _COMPACT.fullmatch(text)
        return " ".join(filter(None, parts.groups())) if parts else text

    def _order(self, dated: Sequence[str], usual: bool | None) -> bool | None:
        dates = {_CLOCK.split(text)[0]: text for text in dated}
        readings = [(date, _moment(t, True), _moment(t, False)) for date, t in dates.items()]
        for _, by_day, by_month in readings:
            if (by_day is None) != (by_month is None):
                return by_month is None
        for date, by_day, by_month in readings:
            if by_day != by_month and usual is None:
                raise BadInput(
                    f"{brief(self.name)} has the date {brief(date)}, which can be read two ways; "
                    "pass --day-first or --month-first"
                )
        return usual


def _number(text: str) -> float | None:
    if ":" in text:
        return None
    if stamp := _STAMP.fullmatch(text):
        return int(stamp[1]) + int(stamp[2]) / 1e9
    number = plain_number(text.strip("[()]").replace(",", "" if "." in text else "."))
    return number if number is not None and number - number == 0 else None


def _moment(text: str, day_first: bool | None) -> datetime | None:
    """Read a written time. The slow parser gets no time of day, and so meets each date once."""
    with suppress(ValueError):
        if _CALENDAR.fullmatch(text):
            year, month, day, *rest = map(float, text.split())
            rest_s = sum(part * unit for part, unit in zip(rest, (3600, 60, 1), strict=False))
            return datetime(int(year), int(month), int(day)) + timedelta(seconds=rest_s)
        if "." not in text[:19]:  # It would take 10.30 for a fraction of an hour.
            return datetime.fromisoformat(text)
    more_s, text = 0.0, text.strip("[]")
    if clock := _CLOCK.search(text):
        hours, seconds = int(clock["elapsed"] or clock["hours"]), clock["seconds"] or "0"
        hours, start = (hours % 12, f"12:00{clock['half']}") if clock["half"] else (hours, "00:00")
        more_s = 3600 * hours + 60 * int(clock["minutes"]) + float(seconds.replace(",", "."))
        text = f"{text[: clock.start()]} {start}{text[clock.end() :]}".strip()
    moment = _parsed(text, day_first) if looks_like_time(text) or text[:8].isdecimal() else None
    return moment and moment + timedelta(seconds=more_s)


@lru_cache(maxsize=4096)
def _parsed(text: str, day_first: bool | None) -> datetime | None:
    """Parse a time with dateutil. None if it is no time, or its day and month are misordered."""
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # As a camera writes a date.
    either, is_dotted = re.match(r"(\d\d?)[-/]\d", text), re.match(r"\d\d?\.", text)
    text = re.sub(r"(GMT|UTC)(?=[-+]\d)", "", text)  # dateutil would reverse the sign of GMT+1.
    try:
        moment = parser.parse(
            text, default=_EPOCH, dayfirst=bool(is_dotted or (either and day_first)), tzinfos=_zone
        )
    except (ValueError, OverflowError):
        return None
    first = None if day_first is None else moment.day if day_first else moment.month
    return None if either and int(either[1]) != first else moment


def _zone(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:
        raise ValueError(f"{name} may stand for several zones")
    return offset_s
