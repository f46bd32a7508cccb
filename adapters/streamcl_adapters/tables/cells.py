"""What a column holds, worked out from its first cells, and how its later cells are then read."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import compress
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamcl.errors import BadSample, brief
from streamcl.results import Label
from streamcl.wire.requests import NAME_CHARACTERS_MAX
from streamcl_adapters.tables import numerals
from streamcl_adapters.tables.formats.rows import Block, Cells, Rows, texts_of
from streamcl_adapters.tables.options import Mark

CODES_MAX = 20  # Whole numbers with more distinct values than this are amounts, not codes.
EVIDENCE_ROWS = 20  # Fewer show no pattern.
SPELLINGS_MAX = 2000  # Remembered for each column.
_STRAY_SHARE = 0.1  # Words rarer than this among codes are faults, not more codes.

BLANKS = {"", "na", "n/a", "n.a.", "nan", "#n/a", "#nv", "<na>", "nat", "?", "\\n", "null"}
NUMBER_BLANKS = BLANKS | {"none", "nil", "missing", "-", "--", "---", "\N{EM DASH}", ".", "-nan"}
"""These are blanks only among numbers, since "none" is a fine name for a class."""
_BOOLEANS = {"true": True, "false": False}
_AMOUNT = re.compile(r"[^\w#]{0,3}\d+[.,]\d+\D{0,12}")
GARBLED = re.compile(r"\ufffd|([ÂÃÄÅÎÐÑ]|[à-ï][\xa0-\xbf\u0152-\u2122])[\xa0-\xbf\u0152-\u2122]")
"""A byte that could not be decoded, or UTF-8 that was read as Windows-1252."""
RECODE = "which is garbled; give the file's --encoding, such as utf-8 or cp1252"
NEEDS_MARK = "whose comma could mark a fraction or thousands; pass --decimal comma or point"
_NAME_IT = "if that marks a missing value, name it with --missing"

Form = Literal["number", "boolean", "category"]
Role = Literal["times", "ids", "free text", "evenly rising", "settings", "always infinite"]


class Missing:
    """The user's own spellings of a missing value. -200 also stands for -200.0 and -200,0."""

    def __init__(self, spellings: Iterable[str], blanks: Iterable[str] = BLANKS) -> None:
        self.texts = {*(text.strip().casefold() for text in spellings), *blanks}
        given = [n for text in self.texts - BLANKS if (n := _number(text)) is not None]
        self.numbers: set[float] = {*given, *pa.array(given, pa.float32()).to_pylist()}

    def covers(self, cell: str) -> bool:
        return cell.casefold() in self.texts or bool(self.numbers and _number(cell) in self.numbers)


class Column:
    """Reads one column, a block at a time. A bad cell's row is noted in the block's faults."""

    mark: Mark | None = None
    role: Role | None = None  # What keeps it from being a feature.

    def __init__(self, name: str, index: int, rows: Rows) -> None:
        self.name, self.index, self._rows = name, index, rows
        self._is_exact = rows.is_typed or name in rows.categories
        self.missing = Missing(rows.options.missing, ("", "?") if self._is_exact else BLANKS)
        self._respelled: set[str] = set()

    def judge(self, cells: Cells) -> None:
        """Work out what the column holds. `form` is None while every cell is missing."""
        vars(self).pop("first_numbers", None)
        self.first = texts_of(cells)
        self.seen = Counter[str](self.first.to_pylist())
        self.gaps = list(filter(self.missing.covers, self.seen))
        for cell in self.gaps:
            del self.seen[cell]
        # A workbook's or JSON's own numbers have points, whatever the text beside them has.
        self.is_localised = self._rows.is_localised or "," in "".join(self.seen)
        if self.is_localised:
            self.mark = self._rows.options.decimal or numerals.proven_mark(self.seen) or self.mark
        self.form = self._form(self._read_seen(), self._is_exact and cells.type == pa.string())
        common = self.seen.most_common(SPELLINGS_MAX if self.form == "category" else 0)
        self._usual = {_loosely(cell): cell for cell, _ in reversed(common)}

    def cells(self, block: Block) -> Cells:
        cells = block.column(self.index)
        return cells.fill_null(self._rows.absent) if self._rows.absent else cells

    def seldom_repeats(self) -> bool:
        """True of timestamps, ids and amounts, which are of no use as categories or classes."""
        return len(self.seen) > max(CODES_MAX, self.seen.total() / 2)

    @cached_property
    def first_numbers(self) -> NDArray[np.float64]:
        numbers = self.numbers(self.first, {})
        return numbers[np.isfinite(numbers)]

    def values(self, block: Block) -> Cells:
        if self.form == "number":
            return pa.array(self.amounts(block), from_pandas=True)
        return pa.array(self.labels(block, False)) if self.form else pa.nulls(len(block.lines))

    def amounts(self, block: Block) -> NDArray[np.float64]:
        """Give a block's numbers. An infinite one is missing, and is counted."""
        numbers = self.numbers(self.cells(block), block.faults)
        if rows := np.isinf(numbers).nonzero()[0].tolist():
            self._rows.passed["infinite value"] += len(rows)
            block.infinite.update(rows)
            numbers[rows] = np.nan
        return numbers

    def labels(self, block: Block, any_text: bool) -> list[Any]:
        """Give a block's classes. Among whole numbers, all else is bad unless `any_text` is set."""
        read: Callable[[str], Any] = self._boolean if self.form == "boolean" else self._category
        if self.form == "number":
            read = partial(self._class, any_text=any_text)
        return each_distinct(self.cells(block), read, block.faults)

    def keys(self, block: Block, is_needed: bool) -> list[Any]:
        """The names of models, sources or tasks."""
        return each_distinct(self.cells(block), partial(self._key, is_needed), block.faults)

    def numbers(self, cells: Cells, faults: dict[int, str]) -> NDArray[np.float64]:
        numbers = numerals.plain_numbers(cells, self.mark)
        is_unread = np.isnan(numbers)
        if cells.type == pa.string() and np.count_nonzero(is_unread) > cells.null_count:
            rows = is_unread.nonzero()[0]
            for row, cell in zip(rows.tolist(), cells.take(rows).to_pylist(), strict=True):
                try:
                    numbers[row] = self._number((cell or "").strip())
                except BadSample as error:
                    faults.setdefault(row, str(error))
        if self._rows.limits is not None:
            limits = self._rows.limits.get(self.name, (np.nan, np.nan))
            numbers[numbers == -np.inf], numbers[numbers == np.inf] = limits
        for sentinel in self.missing.numbers:
            numbers[numbers == sentinel] = np.nan
        return numbers

    def _number(self, cell: str) -> float:
        """One cell's number, which is NaN if it is missing. Raises BadSample if it is bad."""
        if self._is_blank(cell):
            return math.nan
        number, unit = numerals.numeral(cell, self.mark)
        if unit in ("", self.unit) and not math.isnan(number):
            return number
        fault = f"which is not a number; {_NAME_IT}"
        if unit and (self.unit or not numerals.GLUED.fullmatch(cell)):
            fault = (
                f"but its other numbers {f'are in {self.unit}' if self.unit else 'have no unit'}"
            )
        elif self.mark is None and numerals.DOUBTFUL.match(cell):
            fault = NEEDS_MARK
        raise self.bad(cell, fault)

    def _class(self, cell: str, any_text: bool) -> Label | None:
        try:
            number = self._number(cell)
        except BadSample:
            if any_text:
                return cell
            raise
        if not math.isfinite(number):
            return None
        if number.is_integer():
            return int(cell) if cell.lstrip("+-").isdecimal() else int(number)
        if any_text:
            return str(number)
        fault = "but its classes are whole numbers; if it is an amount, pass --kind regressor"
        raise self.bad(cell, fault)

    def _key(self, is_needed: bool, text: str) -> str | None:
        if len(text) > NAME_CHARACTERS_MAX:
            raise BadSample(f"{brief(self.name)} has over {NAME_CHARACTERS_MAX} characters")
        if not self.missing.covers(text):
            return text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text
        if is_needed:
            raise BadSample(f"{brief(self.name)} is empty, and each row needs one")
        return None

    def _boolean(self, cell: str) -> bool | None:
        if self._is_blank(cell):
            return None
        if cell.lower() not in _BOOLEANS and cell not in ("0", "1"):
            raise self.bad(cell, f"which is neither true nor false; {_NAME_IT}")
        return _BOOLEANS.get(cell.lower(), cell == "1")

    def _category(self, cell: str) -> str | None:
        """Read a category, taking a rare spelling for the usual one."""
        if self.missing.covers(cell):
            return None
        if not self._rows.is_typed and GARBLED.search(cell):
            raise self.bad(cell, RECODE)
        common = self._usual.get(_loosely(cell), cell)
        text, usual = (unicodedata.normalize("NFC", each) for each in (cell, common))
        is_slip = len(usual) > 1 and self.seen[cell] <= _STRAY_SHARE * self.seen[common]
        if usual == text or not (is_slip or usual.split() == text.split()):
            return text
        if len(self._respelled) < CODES_MAX and cell not in self._respelled:
            self._respelled.add(cell)
            self._rows.notes.append(f"Read {brief(cell)} as {brief(usual)} in {brief(self.name)}.")
        return usual

    def _read_seen(self) -> dict[str, float]:
        """Find the usual `unit`, and give the number of each cell seen that has it or has none."""
        plain = numerals.plain_numbers(pa.array(list(self.seen), pa.string()), self.mark)
        numbers = dict(compress(zip(self.seen, plain.tolist(), strict=True), ~np.isnan(plain)))
        self.not_plain = list(compress(self.seen, np.isnan(plain)))
        has_codes = not self.seldom_repeats()
        cells = (c for c in self.not_plain if not (has_codes and numerals.GLUED.fullmatch(c)))
        read = {cell: numerals.numeral(cell, self.mark or "point") for cell in cells}
        units = Counter(unit for _, unit in read.values() if unit)
        self.unit: str = max(units, key=units.__getitem__, default="")
        fitting = {cell: n for cell, (n, unit) in read.items() if unit in ("", self.unit)}
        return numbers | {cell: n for cell, n in fitting.items() if not math.isnan(n)}

    def _form(self, numbers: dict[str, float], is_exact: bool) -> Form | None:
        others = {cell for cell in self.not_plain if cell not in numbers}
        blanks = {cell for cell in others if cell.lower() in NUMBER_BLANKS}
        count, total = len(self.seen) - len(blanks), self.seen.total() - self._count(blanks)
        words = others - blanks
        booleans = self._count(word for word in words if word.lower() in _BOOLEANS)
        if total - booleans <= _STRAY_SHARE / 2 * total:
            return "boolean" if total else "category" if is_exact and blanks else None
        if len(self.seen) <= CODES_MAX and not any("." in cell or "," in cell for cell in numbers):
            padded = {cell.lstrip("0") or "0" for cell in numbers if re.match(r"0\d", cell)}
            if padded & numbers.keys() or (is_exact and (padded or len(numbers) < len(self.seen))):
                return "category"  # As numbers, some would merge or go missing.
            if self.unit and count <= total / 2:  # Such as 50% and 75%, which are codes.
                numbers = {cell: n for cell, n in numbers.items() if cell not in self.not_plain}
                words = self.seen.keys() - numbers - blanks
        amounts = len(numbers) + sum(bool(_AMOUNT.fullmatch(word)) for word in words)
        is_mostly_amounts = self.seldom_repeats() and amounts > count / 2
        if is_mostly_amounts or self._count(words) <= _STRAY_SHARE * total:
            return "number"
        values = set(filter(math.isfinite, numbers.values()))
        are_amounts = len(values) > CODES_MAX or not all(value.is_integer() for value in values)
        return "number" if are_amounts and len(values) >= len(words) else "category"

    def _count(self, cells: Iterable[str]) -> int:
        return sum(map(self.seen.__getitem__, cells))

    def _is_blank(self, cell: str) -> bool:
        return self.missing.covers(cell) or cell.lower() in NUMBER_BLANKS

    def bad(self, cell: str, fault: str) -> BadSample:
        return BadSample(f"{brief(self.name)} is {brief(cell)}, {fault}")


def each_distinct(cells: Cells, read: Callable[[str], Any], faults: dict[int, str]) -> list[Any]:
    """Read each distinct text once. `read` raises BadSample for a bad one, which gives None."""
    encoded = texts_of(cells).dictionary_encode()
    values, codes = np.full(len(encoded.dictionary), None), encoded.indices.to_numpy()
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[code] = read(text)
        except BadSample as error:
            for row in np.flatnonzero(codes == code).tolist():
                faults.setdefault(row, str(error))
    return list(values.take(codes).tolist())


def _number(cell: str) -> float | None:
    return numerals.plain_number(cell.replace(",", "."))


def _loosely(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
