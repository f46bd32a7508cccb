"""Numbers as people and spreadsheets write them: 1.234,5, (12.5), 3.3 V."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec

Mark = Literal["point", "comma"]
"""What stands before a number's fraction."""

_NUMERAL = re.compile(
    r"""(?P<bracket>\()? (?P<sign>[-+])? (?P<money>[$€£¥]\ ?)? (?P<late_sign>-)?
    (?P<whole> [1-9]\d{0,2} (?P<group>[,.'\ ]) \d{3} (?:(?P=group)\d{3})* | \d* )
    (?: (?P<mark>[.,]) (?P<fraction>\d+) )?
    (?P<exponent>[eE][-+]?\d+)? (?P<last_sign>-)?
    (?P<unit> \ ?[%$€£°][^\d\s()]{0,3} | \ [^\W\d_][^\s()]{0,6} | (?(mark)[^\W\d_]{1,4}|(?!)) )?
    (?(bracket)\))""",
    re.VERBOSE,
)
_PLAIN = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\u2019": "'"})
_TWO_WAYS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_NUMERAL_CHARACTERS_MAX = 64
_FLOATS = list[float]


class Numeral(NamedTuple):
    by_point: float
    by_comma: float
    """The value under each decimal mark. They differ only for such as 1,234 and 1.234."""
    mark: Mark | None
    """The decimal mark that this number proves."""
    unit: str


def plain_number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell)  # Python alone reads 1_2 as 12.
    except ValueError:
        return None


def finite_numbers(cells: Sequence[str]) -> list[float] | None:
    """None unless every cell is a plain, finite number.

    >>> finite_numbers(["1", "2.5e3"]), finite_numbers([" +1", ".5"]), finite_numbers(["1", "nan"])
    ([1.0, 2500.0], [1.0, 0.5], None)
    """
    try:  # Several times as fast as `float`, but only for numbers as JSON writes them.
        numbers = msgspec.convert(cells, _FLOATS, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        try:
            numbers = list(map(float, cells))
        except ValueError:
            return None
        if "_" in "".join(cells):
            return None
    return numbers if math.isfinite(sum(numbers)) else None


def numeral(cell: str) -> Numeral | None:
    """Read a number that may be dressed up.

    >>> numeral("(1.234,5)")
    Numeral(by_point=-1234.5, by_comma=-1234.5, mark='comma', unit='')
    >>> numeral("1,234 V")
    Numeral(by_point=1234.0, by_comma=1.234, mark=None, unit='V')
    >>> numeral("1.2.3"), numeral("3D"), numeral("-")
    (None, None, None)
    """
    if len(cell) > _NUMERAL_CHARACTERS_MAX:
        return None
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_PLAIN)
    found = _NUMERAL.fullmatch(text.strip())
    if found is None:
        return None
    whole, group, mark, fraction = found.group("whole", "group", "mark", "fraction")
    signs = [sign for sign in found.group("bracket", "sign", "late_sign", "last_sign") if sign]
    if not (whole or fraction) or len(signs) > 1 or (group and group == mark):
        return None
    sign, exponent = "-" if signs and signs != ["+"] else "", found["exponent"] or ""
    unit = (found["money"] or "").strip() + (found["unit"] or "").strip()
    value = float(f"{sign}{whole.replace(group or ' ', '') or 0}.{fraction or 0}{exponent}")
    if not mark and _TWO_WAYS.fullmatch(whole):
        small = float(f"{sign}{whole.replace(',', '.')}{exponent}")
        if exponent:
            return Numeral(small, small, "comma" if group == "," else "point", unit)
        return (
            Numeral(value, small, None, unit) if group == "," else Numeral(small, value, None, unit)
        )
    proven: Mark | None = "comma" if mark == "," else "point" if mark or group == "," else None
    return Numeral(value, value, proven, unit)


def is_number(cell: str) -> bool:
    number = plain_number(cell)
    return number == number if number is not None else numeral(cell) is not None


def proven_mark(numerals: Iterable[Numeral]) -> Mark | None:
    """The decimal mark that most of these numbers prove, if any does."""
    marks = [each.mark for each in numerals if each.mark]
    if not marks:
        return None
    return "comma" if marks.count("comma") > len(marks) / 2 else "point"
