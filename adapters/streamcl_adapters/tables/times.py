"""Recognises times, and reads them as seconds."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from statistics import median

from dateutil import parser

from streamcl.errors import BadInput, BadSample, brief
from streamcl_adapters.tables.header import folded
from streamcl_adapters.tables.numerals import plain_number

DAY_S = 86_400
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME_LIKE = re.compile(
    r"\[?([a-z]{3,9},? |\d+ days? )?"
    r"(\d{4}([-/.])\d\d?\3\d\d?(?!\d)|\d\d?([-/.])\d\d?\4\d\d(\d\d)?(?!\d)|\d+:\d\d(?!\d)|\d{8}T\d{4}"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH}\.? +\d\d?,? \d\d)",
    re.IGNORECASE,
)
_CLOCK = re.compile(  # After a date, points may stand for colons. With none, hours may pass 23.
    r"(?:^(?P<elapsed>\d{1,6}):|(?<=\d)(?:T|[\s_,]+)(?P<hours>\d\d?)[:.])"
    r"(?P<minutes>[0-5]\d)(?:[:.](?P<seconds>[0-6]\d(?:[.,]\d+)?))?(?![\d.])"
)
_STAMP = re.compile(r"(\d{10}) (\d{1,9})")  # ROS's seconds and nanoseconds.
_EPOCH = datetime(1970, 1, 1)
_SERIAL_EPOCH = 25_569  # That day, as a spreadsheet counts days.
_PER_SECOND = {"ms": 1e3, "millis": 1e3, "msec": 1e3, "milliseconds": 1e3, "us": 1e6, "μs": 1e6}
_PER_SECOND |= {"micros": 1e6, "usec": 1e6, "ns": 1e9, "nanos": 1e9, "s": 1.0, "sec": 1.0}
_PER_SECOND |= {"min": 1 / 60, "minutes": 1 / 60, "h": 1 / 3600, "hours": 1 / 3600}


def looks_like_time(cell: str) -> bool:
    """
    >>> [looks_like_time(cell) for cell in ("10/03/2004", "18.00.00", "3 Jan 2024", "1.234.567")]
    [True, True, True, False]
    """
    return _TIME_LIKE.match(cell) is not None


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
        self.name, self._zone = name, zone
        texts = [text for text in first if text]
        numbers = [number for text in texts if (number := _number(text)) is not None]
        named = next((_PER_SECOND[w] for w in folded(name).split(".") if w in _PER_SECOND), None)
        by_size = epoch_ticks(median(numbers)) if numbers else None
        self._ticks: float = by_size or named or (like._ticks if like and not like._is_epoch else 1)
        self._is_serial = not named and _are_serial_dates(numbers)
        self._is_epoch: bool = by_size is not None or self._is_serial
        written = [text for text in texts if _number(text) is None]
        dated = [text for text in written if not _CLOCK.match(text)]
        self.has_dates = bool(dated) or self._is_epoch
        self.is_time_of_day = bool(written) and not dated
        if day_first is None:
            day_first = self._order(dated, like.day_first if like else None)
        self.day_first: bool | None = day_first
        moments = [found[0] for text in written if (found := _moment(text, day_first))]
        offsets = [offset for moment in moments if (offset := moment.utcoffset()) is not None]
        self.offset_s = offsets[0].total_seconds() if offsets else 0
        self.is_local = bool(written) and not offsets

    def seconds(self, text: str) -> float:
        """
        >>> Clock("t", [], day_first=True).seconds("02/01/1970 1:00:00.5 pm +01:00") - DAY_S
        43200.5
        """
        if (number := _number(text)) is not None:
            if self._is_serial:
                return round((number - _SERIAL_EPOCH) * DAY_S, 3)
            return number / self._ticks
        if (found := _moment(text, self.day_first)) is None:
            raise BadSample(f"{brief(self.name)} is {brief(text)}, which is not a time")
        moment, more_s = found
        zone = moment.tzinfo or (UTC if moment.date() == _EPOCH.date() else self._zone)
        return moment.replace(tzinfo=zone).timestamp() + more_s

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


def _are_serial_dates(numbers: Sequence[float]) -> bool:
    """A spreadsheet's days of this century: odd fractions, each of which is a whole second."""
    fit = all(36_526 <= n < 73_051 and (n * DAY_S + 0.01) % 1 < 0.02 for n in numbers)
    return fit and any(round(number, 6) != number for number in numbers)


def _number(text: str) -> float | None:
    if stamp := _STAMP.fullmatch(text):
        return int(stamp[1]) + int(stamp[2]) / 1e9
    number = plain_number(text.replace(",", "" if "." in text else "."))
    return number if number is not None and number - number == 0 else None


def _moment(text: str, day_first: bool | None) -> tuple[datetime, float] | None:
    """The time to the minute, which is parsed once for many rows, and the seconds to add."""
    more_s = 0.0
    if clock := _CLOCK.search(text):
        days, hours = divmod(int(clock["elapsed"] or clock["hours"]), 24)
        more_s = days * DAY_S + float((clock["seconds"] or "0").replace(",", "."))
        text = f"{text[: clock.start()]} {hours}:{clock['minutes']}{text[clock.end() :]}".strip()
    moment = _parsed(text, day_first) if looks_like_time(text) or text[:8].isdecimal() else None
    return None if moment is None else (moment, more_s)


@lru_cache(maxsize=4096)
def _parsed(text: str, day_first: bool | None) -> datetime | None:
    """None if it is no time, or is a date such as 1/2/24 that is not in the given order."""
    either, is_dotted = re.match(r"(\d\d?)[-/]\d", text), re.match(r"\d\d?\.", text)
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
