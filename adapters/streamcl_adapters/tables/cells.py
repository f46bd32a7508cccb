"""What a column holds, worked out from its first cells, and how its later cells are then read."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from streamcl.errors import BadSample, brief
from streamcl.results import Label
from streamcl_adapters.tables.formats.rows import Block, Cells, Rows
from streamcl_adapters.tables.numerals import (
    DOUBTFUL,
    GLUED,
    Mark,
    numerals,
    plain_number,
    proven_mark,
)

CODES_MAX = 20  # Whole numbers with more distinct values than this are amounts, not codes.
SPELLINGS_MAX = 2000  # Remembered for each column.
_STRAY_SHARE = 0.1  # Words rarer than this among codes are faults, not more codes.

BLANKS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "#n/a", "#nv", "<na>", "nat", "?", "\\n", "null"}
)
NUMBER_BLANKS = BLANKS | {"none", "nil", "missing", "-", "--", "---", "\N{EM DASH}", ".", "-nan"}
"""These are blanks only among numbers, since "none" is a fine name for a class."""
_BOOLEANS = {"true": True, "false": False}
_AMOUNT = re.compile(r"[^\w#]{0,3}\d+[.,]\d+\D{0,12}")

Form = Literal["number", "boolean", "category"]


class Read(NamedTuple):
    values: NDArray[Any]
    """Floats with NaN where one is missing, or else objects with None."""
    faults: dict[int, str]
    """Why a cell is bad, by its row."""


class Missing:
    """The user's own spellings of a missing value. -200 also stands for -200.0 and -200,0."""

    def __init__(self, spellings: Iterable[str], blanks: Iterable[str] = BLANKS) -> None:
        self.texts = {*(text.strip().casefold() for text in spellings), *blanks}
        self.numbers = {n for text in self.texts - BLANKS if (n := _number(text)) is not None}

    def covers(self, cell: str) -> bool:
        return cell.casefold() in self.texts or bool(self.numbers and _number(cell) in self.numbers)


class Column:
    """Reads one column, a block at a time. `mark` is the decimal mark, if it is known."""

    def __init__(
        self, name: str, index: int, rows: Rows, missing: Iterable[str], mark: Mark | None
    ) -> None:
        self.name, self.index, self.mark = name, index, mark
        self._is_exact = rows.is_typed or name in rows.categories
        self.missing = Missing(missing, ("", "?") if self._is_exact else BLANKS)
        self._absent, self._given_mark = rows.absent, mark
        self._limits = None if rows.limits is None else rows.limits.get(name, (np.nan, np.nan))
        self.respelled: dict[str, str] = {}
        """Rare spellings of a category, each with the usual one that it is read as."""
        self._class_number = lru_cache(SPELLINGS_MAX)(lambda cell: self.numbers(pa.array([cell])))

    def judge(self, cells: Cells) -> None:
        """Work out what the column holds. `form` is None while every cell is missing."""
        self.first = texts_of(cells)
        self.seen = Counter[str](self.first.to_pylist())
        self.gaps = list(filter(self.missing.covers, self.seen))
        for cell in self.gaps:
            del self.seen[cell]
        self._is_tidy = not self.gaps and self.first.equals(cells)
        distinct = pa.array(self.seen, pa.string())
        numbers, units = numerals(distinct, "point")
        is_number = ~np.isnan(numbers)
        if units is not None and not self.seldom_repeats():
            is_number &= np.array([not GLUED.fullmatch(cell) for cell in self.seen], bool)
        written = distinct.filter(is_number)
        self.mark = self._given_mark or proven_mark(written) or self.mark
        named = Counter(filter(None, units.filter(is_number).to_pylist() if units else ()))
        self.unit: str = max(named, key=named.__getitem__, default="")
        is_number &= ~self._has_other_unit(units)
        parsed = dict(compress(zip(self.seen, numbers.tolist(), strict=True), is_number))
        self.form = self._form(parsed, self._is_exact and cells.type == pa.string())
        self._usual: dict[str, tuple[str, int]] = {}
        for cell, count in self.seen.most_common(SPELLINGS_MAX if self.form == "category" else 0):
            self._usual.setdefault(_loosely(cell), (unicodedata.normalize("NFC", cell), count))

    def cells(self, block: Block) -> Cells:
        cells = block.column(self.index)
        return cells.fill_null(self._absent) if self._absent else cells

    def seldom_repeats(self) -> bool:
        """True of timestamps, ids and amounts, which are of no use as categories or classes."""
        return len(self.seen) > max(CODES_MAX, self.seen.total() / 2)

    def first_numbers(self) -> NDArray[np.float64]:
        numbers: NDArray[np.float64] = self.numbers(self.first).values
        return numbers[~np.isnan(numbers)]

    def values(self, cells: Cells) -> Read:
        if self.form == "number":
            return self.numbers(cells)
        return each_distinct(
            cells,
            {"boolean": self._boolean, "category": self._category}.get(
                self.form or "", lambda _: None
            ),
        )

    def numbers(self, cells: Cells) -> Read:
        is_text = cells.type == pa.string()
        if is_text and not self._is_tidy:  # Without this, they would take the slow way of parsing.
            cells = pc.utf8_trim_whitespace(cells)
            cells = pc.if_else(pc.is_in(cells, pa.array(["", *self.gaps])), None, cells)
        numbers, units = numerals(cells, self.mark)
        is_unread = np.isnan(numbers) & np.array(cells.is_valid()) & is_text
        if self._limits:
            numbers[numbers == -np.inf], numbers[numbers == np.inf] = self._limits
        rows = np.flatnonzero(is_unread | np.isinf(numbers) | self._has_other_unit(units)).tolist()
        texts = texts_of(cells.take(rows)).to_pylist() if rows else []
        faults = {
            row: self._fault(cell, numbers[row])
            for row, cell in zip(rows, texts, strict=True)
            if not self._is_blank(cell)
        }
        numbers[rows] = np.nan
        for sentinel in self.missing.numbers:
            numbers[numbers == sentinel] = np.nan
        return Read(numbers, faults)

    def labels(self, cells: Cells, any_text: bool) -> Read:
        """Classes. Among whole numbers, anything else is bad unless `any_text` is set."""
        if self.form == "number":
            return each_distinct(cells, partial(self._class, any_text=any_text))
        return each_distinct(cells, self._boolean if self.form == "boolean" else self._category)

    def _class(self, cell: str, any_text: bool) -> Label | None:
        (number,), faults = self._class_number(cell)
        if faults and not any_text:
            raise BadSample(faults[0])
        if math.isnan(number):
            return cell if faults else None
        if number.is_integer():
            return int(cell) if cell.lstrip("+-").isdecimal() else int(number)
        if any_text:
            return str(number)
        raise BadSample(
            f"{brief(self.name)} is {brief(cell)}, but its classes are whole numbers; "
            "if it is an amount, pass --kind regressor"
        )

    def _boolean(self, cell: str) -> bool | None:
        if self._is_blank(cell):
            return None
        if cell.lower() not in _BOOLEANS and cell not in ("0", "1"):
            raise BadSample(self._bad(cell, "neither true nor false"))
        return _BOOLEANS.get(cell.lower(), cell == "1")

    def _category(self, cell: str) -> str | None:
        if self.missing.covers(cell):
            return None
        if "\N{REPLACEMENT CHARACTER}" in cell and cell not in self.seen:
            raise BadSample(
                f"{brief(self.name)} is {brief(cell)}, which is garbled; check --encoding"
            )
        text = unicodedata.normalize("NFC", cell)
        usual, count = self._usual.get(_loosely(cell), (text, 0))
        is_slip = len(usual) > 1 and self.seen[cell] <= _STRAY_SHARE * count
        if usual == text or not (is_slip or usual.split() == text.split()):
            return text
        if len(self.respelled) < CODES_MAX:
            self.respelled[cell] = usual
        return usual

    def _form(self, numbers: dict[str, float], is_exact: bool) -> Form | None:
        blanks = {cell for cell in self.seen.keys() - numbers if cell.lower() in NUMBER_BLANKS}
        count, total = len(self.seen) - len(blanks), self.seen.total() - self._count(blanks)
        words = self.seen.keys() - numbers - blanks
        booleans = self._count(word for word in words if word.lower() in _BOOLEANS)
        if total - booleans <= _STRAY_SHARE / 2 * total:
            return "boolean" if total else "category" if is_exact and blanks else None
        is_few = len(self.seen) <= CODES_MAX
        if is_few and not any("." in cell or "," in cell for cell in numbers):
            padded = {cell.lstrip("0") or "0" for cell in numbers if re.match(r"0\d", cell)}
            if padded & numbers.keys() or (is_exact and (padded or len(numbers) < len(self.seen))):
                return "category"  # As numbers, some would merge or go missing.
            if self.unit and count <= total / 2:  # Such as 50% and 75%, which are codes.
                numbers = {cell: n for cell, n in numbers.items() if plain_number(cell) is not None}
                words = self.seen.keys() - numbers - blanks
        amounts = len(numbers) + sum(bool(_AMOUNT.fullmatch(word)) for word in words)
        if self._count(words) <= _STRAY_SHARE * total or (
            self.seldom_repeats() and amounts > count / 2
        ):
            return "number"
        values = set(filter(math.isfinite, numbers.values()))
        are_amounts = len(values) > CODES_MAX or not all(value.is_integer() for value in values)
        return "number" if are_amounts and len(values) >= len(words) else "category"

    def _count(self, cells: Iterable[str]) -> int:
        return sum(map(self.seen.__getitem__, cells))

    def _is_blank(self, cell: str) -> bool:
        return cell.casefold() in self.missing.texts or cell.lower() in NUMBER_BLANKS

    def _has_other_unit(self, units: Cells | None) -> Any:
        return np.False_ if units is None else ~np.array(pc.is_in(units, pa.array(["", self.unit])))

    def _fault(self, cell: str, number: float) -> str:
        if math.isfinite(number) and (self.unit or not GLUED.fullmatch(cell)):
            usual = f"are in {self.unit}" if self.unit else "have no unit"
            return f"{brief(self.name)} is {brief(cell)}, but its other numbers {usual}"
        if self.mark is None and re.search(DOUBTFUL, cell):
            return two_ways(self.name, cell)
        return self._bad(cell, "not finite" if math.isinf(number) else "not a number")

    def _bad(self, cell: str, fault: str) -> str:
        return (
            f"{brief(self.name)} is {brief(cell)}, which is {fault}; "
            "if that marks a missing value, name it with --missing"
        )


def texts_of(cells: Cells) -> Cells:
    """Without surrounding spaces, and empty where a cell is null."""
    cells = pc.if_else(cells.is_nan(), None, cells) if cells.type == pa.float64() else cells
    return pc.utf8_trim_whitespace(cells.cast("string")).fill_null("")


def each_distinct(cells: Cells, read: Callable[[str], Any]) -> Read:
    """Read each distinct text once. `read` raises BadSample for a bad one."""
    encoded = texts_of(cells).dictionary_encode()
    values, causes = np.full(len(encoded.dictionary), None), {}
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[code] = read(text)
        except BadSample as error:
            causes[code] = str(error)
    codes = encoded.indices.to_numpy()
    rows = np.flatnonzero(np.isin(codes, [*causes])).tolist() if causes else ()
    return Read(values[codes], {row: causes[codes[row]] for row in rows})


def two_ways(name: str, cell: str) -> str:
    return (
        f"{brief(name)} is {brief(cell)}, whose comma could mark a fraction or thousands; "
        "pass --decimal comma or --decimal point"
    )


def _number(cell: str) -> float | None:
    return plain_number(cell.replace(",", "."))


def _loosely(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
