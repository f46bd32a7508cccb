"""The target columns: which kind of model they need, and each row's label."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamcl.errors import BadInput
from streamcl.results import Kind
from streamcl.samples import as_records
from streamcl_adapters.tables.cells import CODES_MAX, Column
from streamcl_adapters.tables.formats.rows import Block, Cells, Rows, texts_of
from streamcl_adapters.tables.header import listed, words_of

_CLASS = re.compile(r"(.*\.)?(class|label|category|activity|object|gesture|species)(\.?id)?")
_FEW = f"holds no more than {CODES_MAX} different whole numbers"
_BALANCED_MAX, _BALANCED_ROWS_MIN = 100, 20


class Targets:
    def __init__(self, rows: Rows, columns: Sequence[Column]) -> None:
        self.columns, self.names = columns, [column.name for column in columns]
        self._holds_codes = self.names[0] in rows.categories
        self._any_text = rows.options.kind is not None or self._holds_codes
        self.kind, why = self._choose(rows.options.kind or rows.options.model_kind, rows.name)
        is_guess = _FEW in why and not _CLASS.fullmatch(words_of(self.names[0]))
        self._codes = set[float]() if is_guess else None
        self.notes = [f"Learning {listed(self.names)} as a {self.kind}{why}."]
        if gaps := [cell for column in columns for cell in column.gaps if cell]:
            self.notes.append(f"A target of {listed(gaps)} counts as missing.")

    def read(self, block: Block) -> list[Any]:
        """Give each row's label, or None if it has none."""
        if self.kind == "classifier":
            if (column := self.columns[0]).form is None:
                column.judge(column.cells(block))
            self._watch_codes(column, block)
            return column.labels(block, self._any_text)
        numbers = np.array([column.amounts(block) for column in self.columns])
        ys: list[list[Any]] = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
        if len(ys) == 1:
            return ys[0]
        records = as_records(dict(zip(self.names, ys, strict=True)), len(block.lines))
        return [None if {*y.values()} == {None} else y for y in records]

    def as_columns(self, ys: list[Any]) -> dict[str, Cells]:
        """A regressor's labels, with a column for each target."""
        if len(self.names) == 1:
            return {self.names[0]: pa.array(ys, pa.float64())}
        return {name: pa.array([y and y[name] for y in ys], pa.float64()) for name in self.names}

    def classes(self, block: Block, ys: list[Any]) -> list[Any]:
        """Each row's class, if there are classes. One that cannot be read is its text."""
        if self.kind != "classifier" or not block.faults:
            return ys * (self.kind == "classifier")
        column = self.columns[0]
        pairs = zip(ys, texts_of(column.cells(block)).to_pylist(), strict=True)
        return [text if y is None and not column.missing.covers(text) else y for y, text in pairs]

    def _watch_codes(self, column: Column, block: Block) -> None:
        """Stops if a target that was taken for classes, for its few numbers, turns to amounts."""
        if self._codes is not None:
            numbers = column.numbers(column.cells(block), {})
            self._codes.update(numbers[np.isfinite(numbers)].tolist())
            if len(self._codes) > CODES_MAX:
                raise BadInput(
                    f"{listed(self.names)} began like classes, but has {len(self._codes):,} "
                    "different numbers by now; pass --kind regressor or --kind classifier"
                )

    def _choose(self, given: Kind | None, file: str) -> tuple[Kind, str]:
        names, target = listed(self.names), self.columns[0]
        if len(self.columns) > 1:
            if given == "classifier":
                raise BadInput(f"a classifier has one target, not {names}; give --target once")
            return "regressor", ", since there are several targets"
        kind, why = self._inferred(target)
        if given == "classifier" and why == "holds fractions" and target.seldom_repeats():
            raise BadInput(f"{names} holds amounts, not classes; learn it with a regressor")
        if given is not None:
            return given, ""
        if kind == "classifier" and target.seldom_repeats() and not self._holds_codes:
            advice = "check --target, or if those really are classes, pass --kind classifier"
            raise BadInput(f"{names} has different text in most rows; {advice}")
        if not target.seen:
            advice = "check --target, or say what comes later with --kind"
            raise BadInput(f"{names} has no value in the rows of {file} so far; {advice}")
        return kind, f", since it {why}; --kind overrides this"

    def _inferred(self, target: Column) -> tuple[Kind, str]:
        if target.form != "number":
            return "classifier", f"holds {'true and false' if target.form == 'boolean' else 'text'}"
        if self._holds_codes:
            return "classifier", "is declared as a list of values"
        numbers, counts = np.unique(target.first_numbers), target.seen.values()
        if (numbers % 1).any():
            return "regressor", "holds fractions"
        if len(numbers) <= CODES_MAX:
            return "classifier", _FEW
        if _CLASS.fullmatch(words_of(target.name)) and len(numbers) <= sum(counts) / 5:
            return "classifier", "is named like a class, and its whole numbers repeat"
        is_full = numbers[0] in (0, 1) and np.ptp(numbers) + 1 == len(numbers) <= _BALANCED_MAX
        if is_full and _BALANCED_ROWS_MIN <= min(counts) >= max(counts) / 1.5:
            return "classifier", "counts up from 0 or 1, with each about as common as the next"
        return "regressor", f"holds over {CODES_MAX} different whole numbers"
