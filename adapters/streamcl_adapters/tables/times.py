"""Recognises times, and reads them as seconds."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from statistics import median

from streamcl.errors import BadInput, BadSample, brief
from streamcl_adapters.tables.header import folded
from streamcl_adapters.tables.numerals import numeral, plain_number

DAY_S = 86_400
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME_LIKE = re.compile(
    r"\[?([a-z]{3,9},? |\d+ days? )?"
    r"(\d{4}([-/.])\d\d?\3\d\d?(?!\d)|\d\d?([-/.])\d\d?\4\d\d(\d\d)?(?!\d)|\d+:\d\d(?!\d)|\d{8}T\d{4}"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH}\.? +\d\d?,? \d\d)",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(?:(?P<date>.+?)(?:T|[\s_,]+))?"
    r"(?P<h>\d{1,6})(?(date)[:.]|:)(?P<m>[0-5]\d)(?:[:.](?P<s>[0-6]\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?:Z|UTC|(?P<zone>[-+]\d\d):?(?P<zone_m>\d\d)?)?",
    re.IGNORECASE,
)
_SURE = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y")
_SURE_TOO = ("%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%Y%m%d")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y")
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
        self._is_epoch: bool = by_size is not None
        clocks = [_CLOCK.fullmatch(text) for text in texts if _number(text) is None]
        dates = {clock["date"] for clock in clocks if clock and clock["date"]}
        dates |= {text for text in texts if _number(text) is None and not _CLOCK.fullmatch(text)}
        self.has_dates = bool(dates) or self._is_epoch
        self.is_time_of_day = bool(clocks) and not dates
        self.offset_s = next((_offset_s(clock) for clock in clocks if clock), 0)
        self.is_local = bool(clocks) and not any(clock and _has_zone(clock) for clock in clocks)
        if day_first is None:
            day_first = self._order(sorted(dates), like.day_first if like else None)
        self.day_first: bool | None = day_first

    def seconds(self, text: str) -> float:
        """
        >>> Clock("t", [], day_first=True).seconds("02/01/1970 1:00:00.5 pm +01:00") - DAY_S
        43200.5
        """
        if (number := _number(text)) is not None:
            return number / self._ticks
        clock = _CLOCK.fullmatch(text)
        date = clock["date"] if clock else text
        midnight = 0.0 if clock and not date else _midnight(date, self.day_first)
        if midnight is None:
            raise BadSample(f"{brief(self.name)} is {brief(text)}, which is not a time")
        if clock is None:
            return self._from_local(midnight)
        hours = int(clock["h"])
        if clock["half"]:
            hours = hours % 12 + 12 * (clock["half"].lower() == "pm")
        whole_s = 3600 * hours + 60 * int(clock["m"]) - _offset_s(clock)
        seconds = midnight + whole_s + float((clock["s"] or "0").replace(",", "."))
        return self._from_local(seconds) if date and not _has_zone(clock) else seconds

    def _from_local(self, seconds: float) -> float:
        if self._zone is UTC:
            return seconds
        local = datetime(1970, 1, 1, tzinfo=self._zone) + timedelta(seconds=seconds)
        return local.timestamp()

    def _order(self, dates: Sequence[str], usual: bool | None) -> bool | None:
        readings = [(date, _midnight(date, True), _midnight(date, False)) for date in dates]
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


def _has_zone(clock: re.Match[str]) -> bool:
    return bool(clock["zone"]) or clock[0].upper().endswith(("Z", "UTC"))


def _offset_s(clock: re.Match[str]) -> int:
    zone = clock["zone"] or "0"
    return 3600 * int(zone) + 60 * int(clock["zone_m"] or 0) * (-1 if zone[0] == "-" else 1)


def _number(text: str) -> float | None:
    if (number := plain_number(text)) is not None:
        return number if number - number == 0 else None
    found = numeral(text)
    return found.by_comma if found and not found.unit else None


@lru_cache(maxsize=1024)
def _midnight(date: str, day_first: bool | None) -> float | None:
    unsure = () if day_first is None else _DAY_FIRST if day_first else _MONTH_FIRST
    for form in (*_SURE, *_SURE_TOO, *unsure):
        try:
            return datetime.strptime(date, form).replace(tzinfo=UTC).timestamp()
        except ValueError:
            continue
    return None
