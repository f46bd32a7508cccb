"""Numbers as people write them: 1.234,5, (12.5), 3.3 V. Arrow parses the digits."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import filterfalse, islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from streamcl_adapters.tables.formats.rows import Cells
from streamcl_adapters.tables.options import Mark

TWO_WAYS = re.compile(r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}($|[^\d.,eE])")
"""Such as 1,234 and 1.234, the only numbers whose value depends on the decimal mark."""
DOUBTFUL = TWO_WAYS.pattern.replace("[.,]", ",")
BRACKETED = r"^\(\D?\d|\d-$"  # As accountants write a negative number.
GLUED = re.compile(r"[-+]?\d+[^\W\d_]+")  # Such as 3D and 12rpm, which may be codes.

_COMMA = re.compile(r"(?!.*,\d{3},).*,\d+[^.,]*$")
_POINT = re.compile(r"(?!.*\.\d{3}\.).*(\.\d+[^.,]*$|,\d{3},)")
_NUMERAL = (  # The first way to read the whole part that fits is taken.
    r"^'?(?P<sign>[-+(]?)(?P<money>[$€£¥]?) ?(?P<late>-?)"
    r"(?P<whole>(?i:infinity|inf)|[1-9]\d{0,2}(?:(?:THOUSANDS\d{3})+|(?:[' ]\d{3})+)|\d*"
    r"|[1-9]\d{0,2}(?:[.,]\d{3})+)"
    r"(?:[.,](?P<fraction>\d*))?(?P<exponent>(?:[eE][-+]?\d+)?)(?P<last>-?)"
    r"(?P<unit> ?[%$€£°][^\d\s()]{0,3}| \pL[^\s()]{0,6}|\pL{0,4})\)?$"
)
_UNSOUND = (  # A mark that parts both thousands and the fraction, a lone bracket, or no digit.
    r"(,\d{3},|\.\d{3}\.)(\d{0,2}|\d{4,})(\D|$)|[.,].*(\..*,|,.*\.)|^\([^)]*$|^[^(]*\)|,$|^\D*[eE]|^\D*$"
)


def plain_number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell)  # Python alone reads 1_2 as 12.
    except ValueError:
        return None


def mask(cells: Cells, pattern: str) -> NDArray[np.bool_]:
    return np.array(pc.match_substring_regex(cells, pattern).fill_null(False))


def numerals(cells: Cells, mark: Mark | None) -> tuple[NDArray[np.float64], Cells | None]:
    """Each cell's number, or NaN, and its unit. The units are None if all cells are plain.

    >>> cells = pa.array(["(1.234,5)", "1,234 V", "'-2.5e3", "1.2.3", "10.100.100.1", "-", "-inf"])
    >>> numerals(cells, "comma")[0].tolist(), numerals(cells, "point")[1][1].as_py()
    ([-1234.5, 1.234, -2500.0, nan, nan, nan, -inf], 'V')
    """
    if mark != "comma" or cells.type != pa.string():
        with suppress(pa.ArrowInvalid):
            return np.array(cells.cast("float64", safe=False)), None
    cells = pc.utf8_trim_whitespace(cells)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2019", "'")
        cells = pc.replace_substring(cells, "\N{INFINITY}", "inf")
        cells = pc.replace_substring_regex(cells, "[\N{MINUS SIGN}\N{EN DASH}]", "-")
    is_unsound = mask(cells, _UNSOUND) & ~mask(cells, "(?i)^[-+]?inf(inity)?$")
    if mark is None:
        is_unsound |= mask(cells, DOUBTFUL)
    pattern = _NUMERAL.replace("THOUSANDS", r"\." if mark == "comma" else ",")
    parts = pc.extract_regex(pc.if_else(is_unsound, None, cells), pattern)
    sign, money, late, whole, fraction, exponent, last, unit = parts.flatten()
    whole = pc.replace_substring_regex(whole, r"[.,' ]", "")
    digits = pc.binary_join_element_wise(whole, ".", fraction, exponent, "")
    digits = pc.if_else(mask(digits, r"\d|^[iI]"), pc.utf8_rtrim(digits, "."), None)
    signs = pc.binary_join_element_wise(sign, late, last, "")
    factors = np.select([mask(signs, r"^\+?$"), mask(signs, "^.$")], [1, -1], np.nan)
    units = pc.binary_join_element_wise(money, pc.utf8_ltrim(unit, " "), "")
    return factors * np.array(digits.cast("float64")), units.fill_null("")


def numbers_among(cells: Collection[str]) -> set[str]:
    texts = [cell for cell in cells if not GLUED.fullmatch(cell)]
    numbers, _ = numerals(pa.array(texts, pa.string()), "point")
    return {text for text, number in zip(texts, numbers.tolist(), strict=True) if number == number}


def proven_mark(numbers: Iterable[str]) -> Mark | None:
    """The decimal mark that most of the first telling numbers prove, if any does."""
    marked = (text for text in numbers if "." in text or "," in text)
    sure = list(islice(filterfalse(TWO_WAYS.match, marked), 50))
    commas, points = (sum(map(bool, map(proof.match, sure))) for proof in (_COMMA, _POINT))
    return "comma" if commas > points else "point" if points else None
