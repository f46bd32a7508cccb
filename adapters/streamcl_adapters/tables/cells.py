"""What a column holds, worked out from its first cells, and how each later cell is then read."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from streamcl.errors import BadSample, brief
from streamcl.results import Label
from streamcl_adapters.tables.numerals import Mark, numeral, plain_number, proven_mark

CODES_MAX = 20  # Whole numbers with more distinct values than this are amounts, not codes.
SPELLINGS_MAX = 2000  # Remembered for each column. Later ones are read afresh each time.
_STRAY_SHARE = 0.1  # Words rarer than this among codes are faults, not more codes.
_JUDGED_MAX = 200  # Distinct cells, of those that Python reads as numbers.

BLANKS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "#n/a", "#nv", "<na>", "nat", "?", "\\n", "null"}
)
NUMBER_BLANKS = BLANKS | {"none", "nil", "missing", "-", "--", "---", "\N{EM DASH}", ".", "-nan"}
"""These are blanks only among numbers, since "none" is a fine name for a class."""
_BOOLEANS = {"true": True, "false": False}

Form = Literal["number", "boolean", "category"]


class Missing:
    """The user's own spellings of a missing value. -200 also stands for -200.0 and -200,0."""

    def __init__(self, spellings: Iterable[str]) -> None:
        self.texts = frozenset(text.strip().casefold() for text in spellings) | BLANKS
        self.numbers = frozenset(
            n for text in self.texts - BLANKS if (n := _number(text)) is not None
        )

    def covers(self, cell: str) -> bool:
        return cell.casefold() in self.texts or bool(self.numbers and _number(cell) in self.numbers)


class Column:
    """Reads the cells of one column. A missing cell is None, and a bad one raises BadSample."""

    def __init__(self, name: str, index: int, first_cells: Iterable[str], missing: Missing) -> None:
        self.name = name
        self.index = index
        self.missing = missing
        self.seen = Counter[str]()
        for cell, count in Counter(first_cells).items():
            if not missing.covers(cell := cell.strip()):
                self.seen[cell] += count
        plain = [cell for cell in self.seen if plain_number(cell) is not None]
        dressed = {c: n for c in self.seen if plain_number(c) is None and (n := numeral(c))}
        numerals = [*dressed.values(), *filter(None, map(numeral, plain[:_JUDGED_MAX]))]
        self.mark: Mark | None = proven_mark(dressed.values()) or proven_mark(numerals)
        self.doubt = next(
            (c for c, n in dressed.items() if "," in c and n.by_point != n.by_comma), None
        )
        """A cell that cannot be read until `mark` is known."""
        units = Counter(each.unit for each in dressed.values() if each.unit)
        self.unit = units.most_common(1)[0][0] if units else ""
        self.is_plain = not dressed
        self.form = self._form(
            set(plain), {c for c, n in dressed.items() if n.unit in ("", self.unit)}
        )
        """None while every cell so far is missing: the first one that is not decides."""
        self.respelled: dict[str, str] = {}
        """Rare spellings of a category, each with the usual one that it is read as."""
        self._spellings: dict[str, str | None] = {}
        self._usual: dict[str, tuple[str, int]] = {}
        for cell, count in self.seen.most_common(SPELLINGS_MAX if self.form == "category" else 0):
            self._usual.setdefault(_loosely(cell), (unicodedata.normalize("NFC", cell), count))

    def seldom_repeats(self) -> bool:
        """True of timestamps, ids and amounts, which are of no use as categories or classes."""
        return len(self.seen) > max(CODES_MAX, self.seen.total() / 2)

    def numbers(self, cells: Iterable[str] | None = None) -> list[float]:
        """Those of the cells that are sound numbers. By default, of the distinct first cells."""
        found = []
        for cell in self.seen if cells is None else cells:
            try:
                found.append(self.number(cell))
            except BadSample:
                continue
        return [number for number in found if number is not None]

    def value(self, cell: str) -> float | str | None:
        if self.form == "number":
            return self.number(cell)
        if self.form == "category":
            return self._spellings[cell] if cell in self._spellings else self._category(cell)
        cell = cell.strip()
        if self._is_blank(cell):
            return None
        if self.form is None:
            is_boolean = cell.lower() in _BOOLEANS
            self.form = (
                "boolean" if is_boolean else "category" if _number(cell) is None else "number"
            )
            return self.value(cell)
        if cell.lower() not in _BOOLEANS and cell not in ("0", "1"):
            raise self._bad(cell, "neither true nor false")
        return _BOOLEANS.get(cell.lower(), cell == "1")

    def number(self, cell: str) -> float | None:
        number = plain_number(cell) if self.mark != "comma" or "." not in cell else None
        if number is None or number - number != 0:
            if self._is_blank(cell := cell.strip()):
                return None
            number = self._dressed(cell)
        return None if number in self.missing.numbers else number

    def label(self, cell: str, any_text: bool) -> Label | None:
        """A class. Among whole numbers, anything else is bad unless `any_text` is set."""
        if self.form is None and cell.strip().lower() in NUMBER_BLANKS:
            return self._category(cell)
        if self.form != "number":
            value = self.value(cell)
            return self.label(cell, any_text) if isinstance(value, float) else value
        try:
            number = self.number(cell)
        except BadSample:
            if any_text:
                return cell.strip()
            raise
        if number is None:
            return None
        if number.is_integer():
            return int(cell) if cell.strip().lstrip("+-").isdecimal() else int(number)
        if any_text:
            return str(number)
        raise BadSample(
            f"{brief(self.name)} is {brief(cell)}, but its classes are whole numbers; "
            "if it is an amount, pass --kind regressor"
        )

    def _is_blank(self, cell: str) -> bool:
        return cell.casefold() in self.missing.texts or cell.lower() in NUMBER_BLANKS

    def _dressed(self, cell: str) -> float:
        found = numeral(cell)
        number = plain_number(cell) if found is None else found.by_point
        if found is not None and found.unit not in ("", self.unit):
            usual = f"are in {self.unit}" if self.unit else "have no unit"
            raise BadSample(f"{brief(self.name)} is {brief(cell)}, but its other numbers {usual}")
        if found is not None and found.by_point != found.by_comma:
            if self.mark is None and "," in cell:
                raise BadSample(two_ways(self.name, cell))
            number = found.by_comma if self.mark == "comma" else found.by_point
        if number is None or not math.isfinite(number):
            raise self._bad(cell, "not a number" if number is None else "not finite")
        return number

    def _category(self, raw: str) -> str | None:
        cell = raw.strip()
        text: str | None = unicodedata.normalize("NFC", cell)
        usual, count = self._usual.get(_loosely(cell), (text, 0))
        if self.missing.covers(cell):
            text = None
        elif usual and usual != text and len(usual) > 1 and self.seen[cell] <= _STRAY_SHARE * count:
            text = usual
            if len(self.respelled) < CODES_MAX:
                self.respelled[cell] = usual
        if len(self._spellings) < SPELLINGS_MAX:
            self._spellings[raw] = text
        return text

    def _form(self, plain: set[str], dressed: set[str]) -> Form | None:
        cells = [cell for cell in self.seen if cell.lower() not in NUMBER_BLANKS]
        total = self._count(cells)
        if not cells:
            return None
        if (
            self._count([c for c in cells if c.lower() not in _BOOLEANS])
            <= _STRAY_SHARE / 2 * total
        ):
            return "boolean"
        is_few = len(cells) <= min(CODES_MAX, total / 2)
        if self.unit and is_few and not any("." in cell or "," in cell for cell in dressed):
            dressed = set()  # Such as 50% and 75%, which are codes.
        words = [cell for cell in cells if cell not in plain and cell not in dressed]
        if self._count(words) <= _STRAY_SHARE * total:
            return "number"
        numbers = {n for cell in plain | dressed if (n := _number(cell)) is not None}
        amounts = len(numbers) > CODES_MAX or not all(number.is_integer() for number in numbers)
        return "number" if amounts and len(numbers) >= len(words) else "category"

    def _count(self, cells: Sequence[str]) -> int:
        return sum(map(self.seen.__getitem__, cells))

    def _bad(self, cell: str, fault: str) -> BadSample:
        return BadSample(
            f"{brief(self.name)} is {brief(cell)}, which is {fault}; "
            "if that marks a missing value, name it with --missing"
        )


def two_ways(name: str, cell: str) -> str:
    return (
        f"{brief(name)} is {brief(cell)}, whose comma could mark a fraction or thousands; "
        "pass --decimal comma or --decimal point"
    )


def _number(cell: str) -> float | None:
    number = plain_number(cell)
    if number is None and (found := numeral(cell)):
        number = found.by_comma
    return number if number is not None and math.isfinite(number) else None


def _loosely(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
