"""Reads numbers: plain ones a column at a time, and singly those such as 1.234,5 and 3.3 V."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse, islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from streamcl_adapters.tables.formats.rows import Cells
from streamcl_adapters.tables.options import Mark

_TWO_WAYS = re.compile(r"[^\d.,]*[1-9]\d{0,2}[.,]\d{3}($|[^\d.,eE])")
"""Such as 1,234 and 1.234, the only numbers whose value depends on the decimal mark."""
DOUBTFUL = re.compile(_TWO_WAYS.pattern.replace("[.,]", ","))
BRACKETED = re.compile(r"^\(\D?\d|\d-$")  # As accountants write a negative number.
GLUED = re.compile(r"[-+]?\d+[^\W\d_]+")  # Such as 3D and 12rpm, which may be codes.

_COMMA = re.compile(r"(?!.*,\d{3},).*,\d+[^.,]*$")
_POINT = re.compile(r"(?!.*\.\d{3}\.).*(\.\d+[^.,]*$|,\d{3},)")
_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TYPOGRAPHIC = str.maketrans({"\u2019": "'", "∞": "inf", "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"})
_NUMERAL = re.compile(
    r"""'?(?P<sign>[-+]|(?P<bracket>\())?(?P<money>[$€£¥]?)\ ?(?P<late>-?)(?=[.,]?\d)
    (?P<whole>[1-9]\d{0,2}(?P<group>[.,'\ ])\d{3}(?:(?P=group)\d{3})*(?![eE][-+]?\d)|\d*)
    (?:(?!(?P=group))(?:\.|,(?=\d))(?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?(?P<last>-?)
    (?P<unit>\ ?[%$€£°][^\d\s()]{0,3}|\ [^\W\d_][^\s()]{0,6}|[^\W\d_]{0,4})(?(bracket)\))""",
    re.VERBOSE,
)


def plain_number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell)  # Python alone reads 1_2 as 12.
    except ValueError:
        return None


def plain_numbers(cells: Cells, mark: Mark | None) -> NDArray[np.float64]:
    """The cells' numbers, with NaN for each that needs `numeral`, or is no number.

    >>> plain_numbers(pa.array([" -1,5", "1.234", "2 V", None]), "comma").tolist()
    [-1.5, nan, nan, nan]
    """
    if mark == "comma" and cells.type == pa.string():
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.array(cells.cast(pa.float64(), safe=False))
    is_plain = pc.match_substring_regex(cells := pc.utf8_trim_whitespace(cells), _PLAIN)
    return np.array(pc.if_else(is_plain, cells, None).cast(pa.float64()))


def numeral(cell: str, mark: Mark | None) -> tuple[float, str]:
    """A cell's number, or NaN, and its unit. With no mark, a doubtful number is NaN.

    >>> [numeral(cell, "comma") for cell in ("(1.234,5)", "1,234 V", "'-2.5e3", "10.100.100.1")]
    [(-1234.5, ''), (1.234, 'V'), (-2500.0, ''), (nan, '')]
    """
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHIC)
    if not (found := _NUMERAL.fullmatch(text)):
        return float(text) if re.fullmatch("(?ai)[-+]?inf(inity)?", text) else math.nan, ""
    sign, _, money, late, whole, group, fraction, exponent, last, unit = found.groups("")
    if len(sign := sign + late + last) > 1 or (mark is None and DOUBTFUL.match(text)):
        return math.nan, ""
    if group == ("," if mark == "comma" else ".") and _TWO_WAYS.match(text):
        whole, fraction = whole.split(group)
    number = float(f"{whole.replace(group, '')}.{fraction}{exponent}")
    return -number if sign in ("-", "(") else number, money + unit.lstrip()


def is_number(cell: str) -> bool:
    return not (math.isnan(numeral(cell, "point")[0]) or GLUED.fullmatch(cell))


def proven_mark(cells: Iterable[str]) -> Mark | None:
    """The decimal mark that most of the first telling numbers prove, if any does."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    sure = list(islice(filter(is_number, filterfalse(_TWO_WAYS.match, marked)), 50))
    commas, points = (sum(map(bool, map(proof.match, sure))) for proof in (_COMMA, _POINT))
    return "comma" if commas > points else "point" if points else None
