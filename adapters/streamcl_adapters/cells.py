"""What a column holds, worked out from its first cells, and how each later cell is then read."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from streamcl.errors import BadSample, brief
from streamcl.results import Kind, Label

CODES_MAX = 20  # Whole numbers with more distinct values than this are amounts, not codes.
_STRAY_SHARE = 0.1  # Words rarer than this among codes are faults, not more codes.

_BLANKS = frozenset({"", "na", "n/a", "nan", "#n/a", "<na>", "?"})
# These are blanks only among numbers, since "none" is a fine name for a class.
_NUMBER_BLANKS = _BLANKS | {"none", "null", "-", "--", "-nan"}
_BOOLEANS = {"true": True, "false": False}
# Such as 1,5 or 1 200 or 12% or 3.3 V: as categories, these would lose their meaning unnoticed.
_DRESSED_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}(]?[$€£]?\s?"
    r"(\d+([,'\s]\d+)*(\.\d+)?|\d+(\.\d{3})+,\d+)"
    r"(\s?[-%)$€£]|\s[^\d\s]{1,4}|(?<=\.\d)[^\d\s]{1,4}|(?<=\.\d\d)[^\d\s]{1,4})?"
)

Form = Literal["number", "boolean", "category"]


class Missing:
    """The user's own spellings of a missing value. -200 also stands for -200.0."""

    def __init__(self, spellings: Iterable[str]) -> None:
        self.texts = frozenset(text.strip() for text in spellings)
        self.numbers = frozenset(n for text in self.texts if (n := _number(text)) is not None)

    def covers(self, cell: str) -> bool:
        if cell in self.texts or cell.lower() in _BLANKS:
            return True
        return bool(self.numbers) and _number(cell) in self.numbers


class Column:
    """Reads the cells of one column. A missing cell is None, and a bad one raises BadSample."""

    def __init__(self, name: str, index: int, first_cells: Iterable[str], missing: Missing) -> None:
        self.name = name
        self.index = index
        self._missing = missing
        self._seen = [cell for cell in first_cells if not missing.covers(cell)]
        # None while every cell so far is missing: the first one that is not decides.
        self.form = _form(self._seen)

    def is_empty(self) -> bool:
        return not self._seen

    def seldom_repeats(self) -> bool:
        """True of timestamps, ids and amounts, which are of no use as categories or classes."""
        return len(set(self._seen)) > max(CODES_MAX, len(self._seen) / 2)

    def has_fractions(self) -> bool:
        return not all(number.is_integer() for number in _finite_numbers(self._seen))

    def kind(self) -> tuple[Kind, str]:
        """The kind of model that would predict this column, and why."""
        if self.form != "number":
            return "classifier", "holds true and false" if self.form == "boolean" else "holds text"
        if self.has_fractions():
            return "regressor", "holds fractions"
        if len(_finite_numbers(self._seen)) > CODES_MAX:
            return "regressor", f"holds over {CODES_MAX} different whole numbers"
        return "classifier", f"holds no more than {CODES_MAX} different whole numbers"

    def value(self, cell: str) -> float | str | None:
        if self.form == "number":
            return self.number(cell)
        if self._missing.covers(cell):
            return None
        if self.form == "category":
            return cell
        if self.form is None:
            self.form = _form([cell])
            return self.value(cell) if self.form else None
        truth = _BOOLEANS.get(cell.lower())
        if truth is None and cell.lower() not in _NUMBER_BLANKS:
            raise self._bad(cell, "neither true nor false")
        return truth

    def number(self, cell: str) -> float | None:
        number = _number(cell)
        if number is not None and math.isfinite(number):
            return None if number in self._missing.numbers else number
        if self._missing.covers(cell) or cell.lower() in _NUMBER_BLANKS:
            return None
        if number is None and _DRESSED_NUMBER.fullmatch(cell):
            raise BadSample(
                f"{brief(self.name)} is {brief(cell)}; write numbers plainly, such as -1234.5"
            )
        raise self._bad(cell, "not a number" if number is None else "not finite")

    def label(self, cell: str, any_text: bool) -> Label | None:
        """A class. Among whole numbers, anything else is bad unless `any_text` is set."""
        if self.form is None and cell.lower() in _NUMBER_BLANKS:
            return None if self._missing.covers(cell) else cell
        if self.form != "number":
            value = self.value(cell)
            return self.label(cell, any_text) if isinstance(value, float) else value
        try:
            number = self.number(cell)
        except BadSample:
            if any_text:
                return cell
            raise
        if number is None:
            return None
        if number.is_integer():
            return int(cell) if cell.lstrip("+-").isdecimal() else int(number)
        if any_text:
            return str(number)
        raise BadSample(
            f"{brief(self.name)} is {brief(cell)}, but its classes are whole numbers; "
            "if it is an amount, pass --kind regressor"
        )

    def _bad(self, cell: str, fault: str) -> BadSample:
        return BadSample(
            f"{brief(self.name)} is {brief(cell)}, which is {fault}; "
            "if that marks a missing value, name it with --missing"
        )


def _number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell)  # Python alone reads 1_2 as 12.
    except ValueError:
        return None


def _finite_numbers(cells: Iterable[str]) -> set[float]:
    return {n for cell in set(cells) if (n := _number(cell)) is not None and math.isfinite(n)}


def _form(cells: Sequence[str]) -> Form | None:
    """Decide what a column holds from cells that are not missing.

    >>> _form(["0.5", "ERR", "0.7"]), _form(["1", "2", "R"]), _form(["TRUE", "false"])
    ('number', 'category', 'boolean')
    """
    cells = [cell for cell in cells if cell.lower() not in _NUMBER_BLANKS]
    if not cells:
        return None
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return "boolean"
    words = [cell for cell in cells if _number(cell) is None]
    if len(set(cells)) > min(CODES_MAX, len(cells) / 2):  # A few that repeat, as 50%, are codes.
        words = [word for word in words if not _DRESSED_NUMBER.fullmatch(word)]
    if len(words) <= _STRAY_SHARE * len(cells):
        return "number"
    numbers = _finite_numbers(cells)
    amounts = len(numbers) > CODES_MAX or not all(number.is_integer() for number in numbers)
    return "number" if amounts and len(numbers) >= len(set(words)) else "category"
